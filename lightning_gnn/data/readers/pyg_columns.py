"""The fields of PyG graphs' nodes or edges, gathered graph by graph."""

import numpy as np

from lightning_gnn.data.arrays import Spool, side_by_side
from lightning_gnn.data.graphset import Annotations
from registry.errors import UserError

Tables = dict[str, np.ndarray]  # a graph's fields of one kind, each [nodes or edges, columns]


class Columns:
    """The field `main`, which gives labels if it holds integers, and the `extra` ones, which give attributes."""

    def __init__(self, main: str, extra: list[str]) -> None:
        self.names = [main, *extra]
        self._first: tuple[int, dict[str, str]] | None = None  # the first graph's position, and its kinds of field
        self._labels: dict[str, Spool] = {}
        self._attributes: dict[str, Spool] = {}

    def append(self, tables: Tables, position: int) -> None:
        kinds = {name: _kind(tables.get(name)) for name in self.names}
        if self._first is None:
            self._first = position, kinds
            for name, values in tables.items():
                if name == self.names[0] and values.dtype.kind in "iu":
                    self._labels[name] = Spool(np.uint64 if values.dtype == np.uint64 else np.int64)
                else:
                    self._attributes[name] = Spool(np.float32)
        first, usual = self._first
        for name in self.names if kinds != usual else []:
            require_alike({first: usual[name], position: kinds[name]}, name)
        for name, values in tables.items():
            (self._labels.get(name) or self._attributes[name]).append(values)

    def annotations(self, count: int) -> Annotations:
        """Of all `count` rows."""
        labels = next((spool.array() for spool in self._labels.values()), None)
        arrays = {name: spool.array() for name, spool in self._attributes.items()}
        attributes = [arrays[name] for name in self.names if name in arrays]
        return Annotations.of(
            count, labels, side_by_side(attributes) if attributes[1:] else next(iter(attributes), None)
        )


class WeightColumn:
    """As in PyG, a graph without weights has edges of weight 1."""

    def __init__(self) -> None:
        self._spool: Spool | None = None
        self._unweighted: list[int] = []  # how many edges each graph had, before the first with weights

    def append(self, weights: np.ndarray | None, count: int) -> None:
        if self._spool is None and weights is not None:
            self._spool = Spool(np.float32)
            for earlier in self._unweighted:
                self._spool.append(np.ones(earlier))
        if self._spool is None:
            self._unweighted.append(count)
        else:
            self._spool.append(np.ones(count) if weights is None else weights)

    def array(self) -> np.ndarray | None:
        return None if self._spool is None else self._spool.array()


def require_alike(kinds: dict[int, str], name: str) -> None:
    first, usual = next(iter(kinds.items()))
    for i, kind in kinds.items():
        if kind != usual:
            raise UserError(f"The graphs differ in `{name}`: {usual} at position {first}, but {kind} at position {i}.")


def _kind(table: np.ndarray | None) -> str:
    return "none" if table is None else f"{table.shape[1]} {'integer' if table.dtype.kind in 'iu' else 'real'} columns"
