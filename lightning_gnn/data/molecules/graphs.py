"""From SMILES to packed graphs."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import torch

from lightning_gnn.data.graphset import Annotations, GraphSet
from lightning_gnn.data.limits import check_sizes
from lightning_gnn.data.molecules.codes import Codes, encode
from lightning_gnn.data.molecules.featurizers import FEATURIZERS, Columns
from lightning_gnn.data.molecules.workers import jobs, map_on_cores
from lightning_gnn.data.packing import join_pairs, pack
from lightning_gnn.data.reading import Featurizer, Reading
from registry.errors import UserError


def resolve(reading: Reading, featurizer: Featurizer) -> Reading:
    """Settle what `reading` leaves open, given the featuriser that `auto` stands for."""
    if reading.fields:
        raise UserError("--data.fields names fields of PyG graphs. Molecules have none.")
    return replace(
        reading, featurizer=featurizer if reading.featurizer == "auto" else reading.featurizer, directed=False
    )


@dataclass(frozen=True)
class Molecules:
    """One entry for each SMILES that was given."""

    reading: Reading
    codes: Codes

    @property
    def errors(self) -> dict[int, str]:
        return self.codes.errors

    @property
    def notes(self) -> list[str]:
        return standardising_notes(self.codes.changed, len(self.codes.sizes))

    def pack(self, **fields: Any) -> GraphSet:
        codes = self.codes
        arrays = codes.sizes, codes.atoms, codes.bond_counts, codes.bonds
        return pack_molecules(*arrays, reading=self.reading, smiles=codes.smiles, **fields)


def standardising_notes(changed: int, count: int) -> list[str]:
    if not changed:
        return []
    return [
        f"Standardising changed the salt, charge or tautomer of {changed:,} of {count:,} "
        "molecules. To read them as written, use --data.standardize false."
    ]


def read_smiles(texts: Sequence[str], reading: Reading) -> Molecules:
    """The molecules of `texts`, for a resolved `reading`."""
    parts = map_on_cores(partial(encode, reading=reading), jobs(texts, len), torch.get_num_threads())
    return Molecules(reading, Codes.join(list(parts)))


def pack_molecules(
    sizes: np.ndarray, atoms: np.ndarray, bond_counts: np.ndarray, bonds: np.ndarray, reading: Reading, **fields: Any
) -> GraphSet:
    """From all molecules' atoms [N, 9] and bonds [B, 2 + 3], end to end, and how many of them each has [G]."""
    check_sizes(sizes)
    atom_columns, bond_columns = FEATURIZERS[reading.featurizer].columns()
    pairs = join_pairs(bonds[:, :2], bond_counts, sizes)
    nodes, edges = _annotate(atoms, atom_columns), _annotate(bonds[:, 2:], bond_columns)
    return pack(sizes, pairs, nodes, edges, reading=reading, **fields)


def _annotate(codes: np.ndarray, columns: Columns) -> Annotations:
    """Labels from `codes` [n, len(columns)], in words: an element's code becomes N."""
    annotations = Annotations.of(len(codes), codes)
    vocabulary = {
        name: [str(spell(int(code))) for code in seen]
        for (name, spell), seen in zip(columns.items(), annotations.vocabulary.values(), strict=True)
    }
    return replace(annotations, vocabulary=vocabulary)
