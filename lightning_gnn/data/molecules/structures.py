"""From any spelling of a molecule to one SMILES."""

import re
from collections.abc import Iterator, Sequence
from itertools import chain, product

from lightning_gnn.data.molecules.libraries import Mol, rdkit
from lightning_gnn.data.molecules.parents import parents

MAX_ATOMS = 5_000  # RDKit writes a SMILES by recursion, and a far longer chain overflows the stack
MAX_STEREO_GROUPS = 8  # each doubles the ways to draw a molecule
NAMED = re.compile(r"(\S*(?:\s+\|[^|]*\|)?)\s*(.*)", re.DOTALL)


class Unreadable(ValueError):
    """Why a row holds no molecule."""


def split_name(text: str) -> tuple[str, str]:
    """A SMILES with its CXSMILES extension, if it has one, and the words that follow."""
    match = NAMED.fullmatch(text.strip())
    assert match
    return match[1], match[2]


def parse(smiles: str) -> Mol | None:
    """The molecule of a SMILES or CXSMILES that has no name after it."""
    chem = rdkit()
    options = chem.SmilesParserParams()
    options.parseName = False
    return chem.MolFromSmiles(smiles, options) if smiles and smiles.isascii() else None


def parse_unmapped(smiles: str) -> Mol | None:
    """The molecule without its atom maps, which would decide the order of its atoms and invent stereocentres."""
    molecule = parse(smiles)
    if molecule is not None and re.search(r":\d+]|molAtomMapNumber", smiles):
        for atom in molecule.GetAtoms():
            atom.SetAtomMapNum(0)
        rdkit().AssignStereochemistry(molecule, cleanIt=True, force=True)
    return molecule


def canonical(molecule: Mol, text: str, standardize: bool, axes: bool = True) -> tuple[str, Mol | None, bool]:
    """The one SMILES of the molecule read from `text`, or of its parent; its molecule; and whether the parent differs.

    The molecule comes from that SMILES alone, so that nothing of the spelling is left in it. With `axes`, an
    atropisomer is written as a CXSMILES that keeps its twist.
    """
    if molecule.GetNumAtoms() > MAX_ATOMS:
        raise Unreadable(f"the molecule has {molecule.GetNumAtoms():,} atoms, past the limit of {MAX_ATOMS:,}")
    smiles = _write(molecule, axes)
    parent = _parent(molecule, smiles) if standardize else molecule
    standard = smiles if parent is molecule else _write(parent, axes)
    if standard == smiles == text:
        return text, molecule, False
    parsed = parse(standard)
    # Writing an edited molecule once more drops the stereo marks that the edit made meaningless.
    if parent is not molecule and parsed is not None and (again := _write(parsed, axes)) != standard:
        standard, parsed = again, parse(again)
    return standard, parsed, standard != smiles


def _parent(molecule: Mol, smiles: str) -> Mol:
    if "[H]" in smiles:  # RDKit keeps the hydrogen of an imine if it is drawn as E or Z
        options = rdkit().RemoveHsParameters()
        options.removeDefiningBondStereo = True
        molecule = rdkit().RemoveHs(molecule, options)
    return parents()(molecule)


def _write(molecule: Mol, axes: bool) -> str:
    chem = rdkit()
    if molecule.GetStereoGroups():
        return min(_write(image, axes) for image in _mirror_images(molecule))
    fields = chem.CXSmilesFields.CX_BOND_ATROPISOMER if axes else chem.CXSmilesFields.CX_NONE
    return chem.MolToCXSmiles(molecule, chem.SmilesWriteParams(), fields)


def _mirror_images(molecule: Mol) -> Iterator[Mol]:
    """Each way to draw the groups of centres that are racemic, or of which only the relative stereo is known.

    A lone such centre says nothing, and loses its mark.
    """
    chem = rdkit()
    relative = [g for g in molecule.GetStereoGroups() if g.GetGroupType() != chem.StereoGroupType.STEREO_ABSOLUTE]
    groups = [[atom.GetIdx() for atom in group.GetAtoms()] for group in relative]
    kept = [group for group in groups if len(group) > 1]
    if len(kept) > MAX_STEREO_GROUPS:
        kept = []
    plain = chem.RWMol(molecule)
    plain.SetStereoGroups([])
    for k in chain(*(group for group in groups if group not in kept)):
        plain.GetAtomWithIdx(k).SetChiralTag(chem.ChiralType.CHI_UNSPECIFIED)
    for inverted in product(*(([], group) for group in kept)):
        image = chem.Mol(plain)
        for k in chain(*inverted):
            image.GetAtomWithIdx(k).InvertChirality()
        chem.AssignStereochemistry(image, cleanIt=True, force=True)
        yield image


def scaffolds(smiles: Sequence[str]) -> list[str]:
    """The Bemis-Murcko scaffold of each molecule's parent. A SMILES that RDKit rejects is its own."""
    chem, murcko, parent = rdkit(), rdkit("Chem.Scaffolds.MurckoScaffold"), parents()

    def scaffold(text: str) -> str:
        molecule = parse_unmapped(text)
        if molecule is None or molecule.GetNumAtoms() > MAX_ATOMS:
            return text
        # The tautomer is chosen again, since the side chains had a say in it.
        return chem.MolToSmiles(parent.tautomer(murcko.GetScaffoldForMol(parent(molecule))), isomericSmiles=False)

    with rdkit("rdBase").BlockLogs():
        return list(map(scaffold, smiles))
