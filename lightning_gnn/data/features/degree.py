"""Each node's degree, one-hot."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from lightning_gnn.data.arrays import selected
from lightning_gnn.data.features.structural import Structural
from lightning_gnn.data.graphset import GraphSet

# The lowest degree of each column: exact below 32, then four columns per doubling, so hubs stay cheap.
BINS = np.concatenate([np.arange(32), np.round(2 ** np.arange(5, 20, 0.25))]).astype(np.int64)


@dataclass(frozen=True)
class Degree(Structural):
    bins: list[int]  # those in which a training node falls

    option = modality = "degree"
    default = True

    @classmethod
    def fit(cls, setting: bool, graphs: GraphSet, training: np.ndarray) -> Self:
        blocks = selected(graphs.degrees, graphs.node_ptr, training)
        seen = np.concatenate([np.flatnonzero(np.bincount(degrees)) for degrees in blocks])
        return cls(np.unique(BINS[BINS.searchsorted(seen, side="right") - 1]).tolist())

    @property
    def names(self) -> list[str]:
        ranges = zip(self.bins, BINS[BINS.searchsorted(self.bins) + 1] - 1, strict=True)
        return [f"degree = {low}" if high == low else f"degree = {low} to {high}" for low, high in ranges]

    def measure(self, rowptr: np.ndarray, neighbours: np.ndarray) -> np.ndarray:
        return np.diff(rowptr)

    def measured(self, graphs: GraphSet) -> np.ndarray:
        return graphs.degrees

    def write(self, columns: np.ndarray, values: np.ndarray) -> None:
        columns[np.arange(len(columns)), self._columns.take(values, mode="clip")] = 1

    @cached_property
    def _columns(self) -> np.ndarray:
        """Each degree's column. One that training never saw takes the nearest column below it, or the first."""
        return np.searchsorted(self.bins[1:], np.arange(self.bins[-1] + 1), side="right")
