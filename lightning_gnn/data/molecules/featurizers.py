"""The two sets of atom and bond features. Each gives a molecule whole-number codes, and spells them out."""

from collections.abc import Callable
from contextlib import suppress
from itertools import chain, repeat
from typing import Any

import numpy as np

from lightning_gnn.data.molecules.libraries import Mol, ogb_features, rdkit
from lightning_gnn.data.molecules.structures import Unreadable

ATOM_WIDTH, BOND_WIDTH = 9, 3
CIP_STEPS = 1_250_000  # RDKit's advice, about a second; a symmetric cage can take hours
CIP_CODES = ["none", "R", "S", "r", "s", "E", "Z", "e", "z", "M", "P", "m", "p"]
SYMBOLS = """
    H He Li Be B C N O F Ne Na Mg Al Si P S Cl Ar K Ca Sc Ti V Cr Mn Fe Co Ni Cu Zn Ga Ge As Se Br Kr Rb Sr Y Zr Nb Mo
    Tc Ru Rh Pd Ag Cd In Sn Sb Te I Xe Cs Ba La Ce Pr Nd Pm Sm Eu Gd Tb Dy Ho Er Tm Yb Lu Hf Ta W Re Os Ir Pt Au Hg Tl
    Pb Bi Po At Rn Fr Ra Ac Th Pa U Np Pu Am Cm Bk Cf Es Fm Md No Lr Rf Db Sg Bh Hs Mt Ds Rg Cn Nh Fl Mc Lv Ts Og *
"""

Molecule = tuple[np.ndarray, np.ndarray]  # atoms [n, 9]; bonds [b, 2 + 3]: two atoms, then the features
Columns = dict[str, Callable[[int], object]]  # each column's name, and what its codes stand for
NO_MOLECULE = (np.empty((0, ATOM_WIDTH), np.int16), np.empty((0, 2 + BOND_WIDTH), np.int32))


class RDKitFeatures:
    """Stereo is given by CIP labels, which do not depend on the order of the atoms."""

    @staticmethod
    def describe(molecule: Mol, smiles: str) -> Molecule:
        stereo = any(mark in smiles for mark in "@/\\|")
        if stereo:
            _label_stereo(molecule)
        chem, configuration = rdkit(), _cip_code if stereo else None
        atom, bond = chem.Atom, chem.Bond
        of_atoms = (
            atom.GetAtomicNum,
            configuration,
            atom.GetTotalDegree,
            atom.GetFormalCharge,
            atom.GetTotalNumHs,
            atom.GetNumRadicalElectrons,
            atom.GetHybridization,
            atom.GetIsAromatic,
            atom.IsInRing,
        )
        of_bonds = bond.GetBeginAtomIdx, bond.GetEndAtomIdx, bond.GetBondType, configuration, bond.GetIsConjugated
        return _table(list(_atoms(molecule)), of_atoms, np.int16), _table(list(_bonds(molecule)), of_bonds, np.int32)

    @staticmethod
    def columns() -> tuple[Columns, Columns]:
        chem, symbols = rdkit(), SYMBOLS.split()
        atoms: Columns = {
            "element": lambda number: symbols[number - 1],
            "configuration": CIP_CODES.__getitem__,
            "bonds": int,
            "charge": int,
            "hydrogens": int,
            "radical electrons": int,
            "hybridisation": chem.HybridizationType.values.get,
            "aromatic": bool,
            "in ring": bool,
        }
        return atoms, {"bond": chem.BondType.values.get, "configuration": CIP_CODES.__getitem__, "conjugated": bool}


class OGBFeatures:
    """The features of OGB's archives. Their chirality, clockwise or not, depends on the order of the atoms."""

    @staticmethod
    def describe(molecule: Mol, smiles: str) -> Molecule:
        features = ogb_features()
        try:
            bonds = [
                (bond.GetBeginAtomIdx(), bond.GetEndAtomIdx(), *features.bond_to_feature_vector(bond))
                for bond in _bonds(molecule)
            ]
        except ValueError as error:
            raise Unreadable(f"{smiles[:80]!r} has a kind of stereo bond that OGB's features lack") from error
        return _arrays([features.atom_to_feature_vector(atom) for atom in _atoms(molecule)], bonds)

    @staticmethod
    def columns() -> tuple[Columns, Columns]:
        words = ogb_features().allowable_features | {"possible_atomic_num_list": SYMBOLS.split()}

        def spelled(keys: dict[str, str]) -> Columns:
            return {name: words[f"possible_{key}_list"].__getitem__ for name, key in keys.items()}

        atoms = {
            "element": "atomic_num",
            "chirality": "chirality",
            "bonds": "degree",
            "charge": "formal_charge",
            "hydrogens": "numH",
            "radical electrons": "number_radical_e",
            "hybridisation": "hybridization",
            "aromatic": "is_aromatic",
            "in ring": "is_in_ring",
        }
        return spelled(atoms), spelled({"bond": "bond_type", "stereo": "bond_stereo", "conjugated": "is_conjugated"})


FEATURIZERS: dict[str, type[RDKitFeatures | OGBFeatures]] = {"rdkit": RDKitFeatures, "ogb": OGBFeatures}


def _label_stereo(molecule: Mol) -> None:
    with suppress(RuntimeError):
        rdkit("Chem.rdCIPLabeler").AssignCIPLabels(molecule, maxRecursiveIterations=CIP_STEPS)
        return
    rdkit().AssignStereochemistry(molecule, cleanIt=True, force=True)  # quick, and nearly always the same labels


def _cip_code(part: Any) -> int:
    """The label of an atom or a bond. RDKit documents this property as the place where it is found."""
    return CIP_CODES.index(part.GetProp("_CIPCode")) if part.HasProp("_CIPCode") else 0


# By index, since RDKit's iterators are several times slower.
def _atoms(molecule: Mol) -> Any:
    return map(molecule.GetAtomWithIdx, range(molecule.GetNumAtoms()))


def _bonds(molecule: Mol) -> Any:
    return map(molecule.GetBondWithIdx, range(molecule.GetNumBonds()))


def _table(parts: list[Any], columns: tuple[Callable[[Any], int] | None, ...], dtype: type) -> np.ndarray:
    """[len(parts), len(columns)], with zeros for None. Column by column, no loop runs in Python."""
    values = chain.from_iterable(map(column, parts) if column else repeat(0, len(parts)) for column in columns)
    return np.fromiter(values, dtype, len(parts) * len(columns)).reshape(len(columns), -1).T


def _arrays(atoms: list[Any], bonds: list[Any]) -> Molecule:
    return np.array(atoms, np.int16).reshape(-1, ATOM_WIDTH), np.array(bonds, np.int32).reshape(-1, 2 + BOND_WIDTH)
