"""Molecules with OGB's atom and bond features, whether they come from an OGB archive or from SMILES."""

import sys
from collections.abc import Sequence
from dataclasses import replace
from importlib import import_module
from types import ModuleType
from typing import Any

import numpy as np

from lightning_gnn.data.graphset import Annotations, GraphSet, join_pairs, pack
from lightning_gnn.data.limits import check_sizes
from registry.errors import UserError

_SYMBOLS = """
    H He Li Be B C N O F Ne Na Mg Al Si P S Cl Ar K Ca Sc Ti V Cr Mn Fe Co Ni Cu Zn Ga Ge As Se Br Kr Rb Sr Y Zr Nb Mo
    Tc Ru Rh Pd Ag Cd In Sn Sb Te I Xe Cs Ba La Ce Pr Nd Pm Sm Eu Gd Tb Dy Ho Er Tm Yb Lu Hf Ta W Re Os Ir Pt Au Hg Tl
    Pb Bi Po At Rn Fr Ra Ac Th Pa U Np Pu Am Cm Bk Cf Es Fm Md No Lr Rf Db Sg Bh Hs Mt Ds Rg Cn Nh Fl Mc Lv Ts Og *
"""
# Our name for each of OGB's columns, in OGB's order, and its own.
ATOM_COLUMNS = {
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
BOND_COLUMNS = {"bond": "bond_type", "stereo": "bond_stereo", "conjugated": "is_conjugated"}

Molecule = tuple[np.ndarray, np.ndarray]  # atoms [n, 9]; bonds [b, 2 + 3]: two atoms, then the features
NO_MOLECULE = (np.empty((0, len(ATOM_COLUMNS)), np.uint8), np.empty((0, 2 + len(BOND_COLUMNS)), np.int32))


def ogb_features() -> ModuleType:
    sys.modules["outdated"] = None  # type: ignore[assignment]  # or importing ogb asks PyPI for its latest version
    return import_module("ogb.utils.features")


def rdkit(module: str) -> ModuleType:
    try:
        return import_module(f"rdkit.{module}")
    except ImportError as error:
        raise UserError("Reading SMILES needs RDKit: pip install rdkit (the extra `molecules`).") from error


def parse_smiles(smiles: Sequence[str]) -> tuple[list[Molecule], dict[int, str]]:
    """Each string's molecule, and why some of them are empty."""
    chem, features = rdkit("Chem"), ogb_features()
    options = chem.SmilesParserParams()
    options.parseName = False  # or "CC O" is ethane, named O
    molecules, errors = [NO_MOLECULE] * len(smiles), {}
    with rdkit("rdBase").BlockLogs():
        for i, text in enumerate(smiles):
            molecule = chem.MolFromSmiles(text, options) if text.isascii() else None
            if not text or molecule is None:
                errors[i] = f"{text[:80]!r} is not a valid SMILES" if text else "the SMILES is empty"
                continue
            try:
                molecules[i] = _describe(molecule, features)
            except ValueError:
                errors[i] = f"{text[:80]!r} has a kind of stereo bond that OGB's features lack"
    return molecules, errors


def _describe(molecule: Any, features: ModuleType) -> Molecule:
    # By index, since RDKit's iterators are several times slower.
    atoms = map(molecule.GetAtomWithIdx, range(molecule.GetNumAtoms()))
    bonds = map(molecule.GetBondWithIdx, range(molecule.GetNumBonds()))
    rows = [[b.GetBeginAtomIdx(), b.GetEndAtomIdx(), *features.bond_to_feature_vector(b)] for b in bonds]
    return (
        np.array([features.atom_to_feature_vector(atom) for atom in atoms], np.uint8).reshape(-1, len(ATOM_COLUMNS)),
        np.array(rows, np.int32).reshape(-1, 2 + len(BOND_COLUMNS)),
    )


def scaffolds(smiles: Sequence[str]) -> list[str]:
    """Each molecule's Bemis-Murcko scaffold. One that this RDKit rejects is its own."""
    chem, murcko = rdkit("Chem"), rdkit("Chem.Scaffolds.MurckoScaffold")
    with rdkit("rdBase").BlockLogs():
        parsed = ((text, chem.MolFromSmiles(text)) for text in smiles)
        return [text if molecule is None else murcko.MurckoScaffoldSmiles(mol=molecule) for text, molecule in parsed]


def pack_molecules(
    sizes: np.ndarray, atoms: np.ndarray, bond_counts: np.ndarray, bonds: np.ndarray, **fields: Any
) -> GraphSet:
    """From all molecules' atoms and bonds, end to end, and how many of them each has [G]."""
    check_sizes(sizes)
    pairs = join_pairs(bonds[:, :2], bond_counts, sizes)
    return pack(sizes, pairs, _named(atoms, ATOM_COLUMNS), _named(bonds[:, 2:], BOND_COLUMNS), **fields)


def _named(codes: np.ndarray, columns: dict[str, str]) -> Annotations:
    """Spell out OGB's codes: element 6 becomes N."""
    words = ogb_features().allowable_features | {"possible_atomic_num_list": _SYMBOLS.split()}
    annotations = Annotations.of(len(codes), codes)
    vocabulary = {
        name: [str(words[f"possible_{key}_list"][int(code)]) for code in seen]
        for (name, key), seen in zip(columns.items(), annotations.vocabulary.values(), strict=True)
    }
    return replace(annotations, vocabulary=vocabulary)
