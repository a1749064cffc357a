"""From SMILES to arrays of atoms and bonds. Worker processes run this, so it does not import torch."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate

import numpy as np

from lightning_gnn.data.molecules.featurizers import FEATURIZERS, NO_MOLECULE, Molecule
from lightning_gnn.data.molecules.libraries import rdkit
from lightning_gnn.data.molecules.structures import Unreadable, canonical, parse, parse_unmapped
from lightning_gnn.data.reading import Reading


@dataclass(frozen=True)
class Codes:
    """G molecules end to end, with N atoms and B bonds. One that could not be read has none."""

    smiles: list[str]  # the structures that the model sees
    sizes: np.ndarray  # [G]
    atoms: np.ndarray  # [N, 9]
    bond_counts: np.ndarray  # [G]
    bonds: np.ndarray  # [B, 2 + 3]
    errors: dict[int, str]  # why a position has no molecule
    changed: int  # how many differ from their parents

    @classmethod
    def join(cls, parts: Sequence["Codes"]) -> "Codes":
        starts = accumulate((len(part.sizes) for part in parts), initial=0)
        names = ("sizes", "atoms", "bond_counts", "bonds")
        return cls(
            smiles=[smiles for part in parts for smiles in part.smiles],
            errors={s + i: why for part, s in zip(parts, starts, strict=False) for i, why in part.errors.items()},
            changed=sum(part.changed for part in parts),
            **{name: np.concatenate([getattr(part, name) for part in parts]) for name in names},
        )


def as_written(reading: Reading) -> bool:
    """Whether molecules are to be exactly OGB's, down to the order of their atoms."""
    return reading.featurizer == "ogb" and not reading.standardize


def encode(texts: Sequence[str], reading: Reading, errors: dict[int, str] | None = None, lenient: bool = True) -> Codes:
    """The molecules of `texts`, for a resolved `reading`. Positions in `errors` are known to have none.

    If `lenient`, OGB's features read an atropisomer without its twist, for which they have no code.
    """
    errors, found = dict(errors or {}), []
    with rdkit("rdBase").BlockLogs():
        for i, text in enumerate(texts):
            try:
                found.append((text, NO_MOLECULE, False) if i in errors else _read(text, reading, lenient))
            except Unreadable as error:
                errors[i] = str(error)
                found.append((text, NO_MOLECULE, False))
    smiles, graphs, changed = zip(*found, strict=True)
    atoms, bonds = zip(*graphs, strict=True)
    sizes, bond_counts = np.array(list(map(len, atoms))), np.array(list(map(len, bonds)))
    return Codes(list(smiles), sizes, np.concatenate(atoms), bond_counts, np.concatenate(bonds), errors, sum(changed))


def _read(text: str, reading: Reading, lenient: bool) -> tuple[str, Molecule, bool]:
    if lenient and reading.featurizer == "ogb" and re.search(r"[|,]w[UD]:", text):
        text = text.split()[0]
    molecule = parse(text) if as_written(reading) else parse_unmapped(text)
    if molecule is None:
        raise Unreadable(f"{text[:80]!r} is not a valid SMILES" if text else "the SMILES is empty")
    smiles, changed = text, False
    if not as_written(reading):
        smiles, molecule, changed = canonical(molecule, text, reading.standardize, axes=reading.featurizer == "rdkit")
        if molecule is None:
            raise Unreadable(f"RDKit cannot read {text[:80]!r} again after writing it")
    return smiles, FEATURIZERS[reading.featurizer].describe(molecule, smiles), changed
