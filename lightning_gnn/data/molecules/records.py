"""One record of an SD file. RDKit is given one at a time, so that a broken one cannot hide the next."""

from typing import NamedTuple

from lightning_gnn.data.molecules.libraries import Mol, rdkit
from lightning_gnn.data.molecules.structures import MAX_ATOMS


class Record(NamedTuple):
    title: str
    smiles: str
    properties: dict[str, str]
    error: str  # why it has no SMILES


def read_record(text: str) -> Record:
    chem, smiles, error = rdkit(), "", ""
    with rdkit("rdBase").BlockLogs():
        molecule = _molecule(text, sanitize=True)
        if molecule is None:
            error = "the record is not a valid molecule"
            molecule = _molecule(text, sanitize=False)  # for its properties
        elif not 0 < molecule.GetNumAtoms() <= MAX_ATOMS:
            error = f"the record has {molecule.GetNumAtoms():,} atoms, not 1 to {MAX_ATOMS:,}"
        else:
            # Coordinates have given their stereo by now, and the rest of CXSMILES is not used.
            fields = chem.CXSmilesFields.CX_ENHANCEDSTEREO | chem.CXSmilesFields.CX_BOND_ATROPISOMER
            molecule.RemoveAllConformers()
            smiles = chem.MolToCXSmiles(molecule, chem.SmilesWriteParams(), fields)
    properties = {} if molecule is None else {key: molecule.GetProp(key) for key in molecule.GetPropNames()}
    return Record(text.partition("\n")[0], smiles, properties, error)


def _molecule(text: str, sanitize: bool) -> Mol | None:
    supplier = rdkit().SDMolSupplier()
    supplier.SetData(f"{text.rstrip()}\n\n$$$$\n", sanitize=sanitize)
    return next(supplier, None)
