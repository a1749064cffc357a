"""What a feature that follows from a graph's edges must give.

Graphs come as one symmetric CSR matrix: `rowptr` [N + 1], and `neighbours` [E], ascending within each row.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np

from lightning_gnn.data.arrays import joined, selected
from lightning_gnn.data.cache import derived
from lightning_gnn.data.features.moments import moments
from lightning_gnn.data.graphset import GraphSet

LEAST_DEVIATION = 1e-3  # so that standardising does not blow up rounding errors


class Structural(ABC):
    """A frozen dataclass of plain values, which the checkpoint stores."""

    option: ClassVar[str]  # the argument of `GraphDataModule` that switches it on
    modality: ClassVar[str]
    default: ClassVar[bool] = False

    @classmethod
    @abstractmethod
    def fit(cls, setting: Any, graphs: GraphSet, training: np.ndarray) -> Self:
        """Fit to the graphs that `training` [G] marks. `setting` is the option's value."""

    @property
    @abstractmethod
    def names(self) -> list[str]:
        """Of its columns."""

    @abstractmethod
    def measure(self, rowptr: np.ndarray, neighbours: np.ndarray) -> np.ndarray:
        """The raw values [N, ...]."""

    @abstractmethod
    def measured(self, graphs: GraphSet) -> np.ndarray:
        """`measure` for a whole dataset, which is done once."""

    @abstractmethod
    def write(self, columns: np.ndarray, values: np.ndarray) -> None:
        """Fill `columns` [n, width], which are zero, from raw `values` [n, ...]."""


@dataclass(frozen=True)
class Standardized(Structural):
    """`size` real columns, cached and standardised. A subclass gives `option`, `modality`, `names` and `measure`."""

    size: int
    mean: list[float]
    deviation: list[float]

    @classmethod
    def fit(cls, setting: int, graphs: GraphSet, training: np.ndarray) -> Self:
        unfitted = cls(setting, [], [])
        mean, deviation = moments(lambda: selected(unfitted.measured(graphs), graphs.node_ptr, training), setting)
        return replace(unfitted, mean=mean.tolist(), deviation=deviation.clip(min=LEAST_DEVIATION).tolist())

    def measured(self, graphs: GraphSet) -> np.ndarray:
        parts = (self.measure(rowptr, neighbours) for _, rowptr, neighbours in graphs.chunks())
        return derived(graphs, f"{self.option} {self.size}", lambda: joined(parts))

    def write(self, columns: np.ndarray, values: np.ndarray) -> None:
        mean, deviation = np.array([self.mean, self.deviation], dtype=np.float32)
        columns[:] = (values - mean) / deviation
