"""A whole dataset as a few packed arrays: G graphs, N nodes, E directed edges."""

import hashlib
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from lightning_gnn.data.structure import clustering_coefficients

NO_NODES = "the graph has no nodes"


@dataclass(frozen=True, eq=False)
class Annotations:
    """What a dataset says about each of its nodes, or each of its edges."""

    labels: np.ndarray  # unsigned [n, L]: positions in the column's vocabulary
    vocabulary: dict[str, list[str]]  # each label column's name and values
    attributes: np.ndarray  # float32 [n, A]

    @classmethod
    def of(cls, count: int, labels: np.ndarray | None = None, attributes: np.ndarray | None = None) -> "Annotations":
        """From whole-number `labels` [count, L] and real `attributes` [count, A], where there are any."""
        labels = np.empty((count, 0)) if labels is None else labels
        values = [np.unique(column) for column in labels.T]
        codes = np.empty(labels.shape, dtype=np.min_scalar_type(max(map(len, values), default=0)))
        for k, seen in enumerate(values):
            codes[:, k] = seen.searchsorted(labels[:, k])
        names = ["label"] if len(values) == 1 else [f"label {k}" for k in range(len(values))]
        vocabulary = {name: [str(int(value)) for value in seen] for name, seen in zip(names, values, strict=True)}
        attributes = np.empty((count, 0)) if attributes is None else attributes
        return cls(codes, vocabulary, np.ascontiguousarray(attributes, dtype=np.float32))

    @property
    def columns(self) -> int:
        return self.labels.shape[1] + self.attributes.shape[1]

    def take(self, rows: np.ndarray) -> "Annotations":
        return replace(self, labels=self.labels.take(rows, 0), attributes=self.attributes.take(rows, 0))


@dataclass(frozen=True, eq=False, repr=False)
class GraphSet:
    """Undirected graphs without self-loops or repeated edges, as one block-diagonal CSR matrix."""

    sizes: np.ndarray  # int64 [G]
    rowptr: np.ndarray  # int64 [N + 1]
    neighbours: np.ndarray  # int32 [E]: dataset-wide node ids, ascending within each row
    clustering: np.ndarray  # float32 [N]
    nodes: Annotations
    edges: Annotations  # row k describes the edge from `neighbours[k]` to the node whose row holds it
    y: np.ndarray  # int64 [G], -1 where unlabelled; for several tasks float32 [G, T], NaN where missing
    classes: list[str]  # empty for several tasks
    tasks: list[str]  # empty for a single task
    self_loops: int = 0  # how many the source listed
    errors: dict[int, str] = field(default_factory=dict)  # why a position has no nodes
    smiles: list[str] | None = None
    metric: str | None = None  # a benchmark's own
    official: np.ndarray | None = None  # int8 [G]: 0, 1 or 2 for a benchmark's train, val or test part
    planted: np.ndarray | None = None  # bool [N]: spurious nodes
    motif: np.ndarray | None = None  # bool [N]: the nodes that decide the class

    def __len__(self) -> int:
        return len(self.sizes)

    def __repr__(self) -> str:
        return f"GraphSet({len(self)} graphs, {len(self.degrees)} nodes, {len(self.neighbours) // 2} edges)"

    @cached_property
    def node_ptr(self) -> np.ndarray:
        """Where each graph's nodes start [G + 1]."""
        return np.append(0, self.sizes.cumsum())

    @cached_property
    def edge_ptr(self) -> np.ndarray:
        """Where each graph's edges start [G + 1]."""
        return self.rowptr[self.node_ptr]

    @cached_property
    def degrees(self) -> np.ndarray:
        return np.diff(self.rowptr)

    @property
    def labelled(self) -> np.ndarray:
        """Whether each graph has a label, for one task at least [G]."""
        return ~np.isnan(self.y).all(1) if self.tasks else self.y >= 0

    def labels_vary(self, ids: np.ndarray) -> bool:
        """Whether these labelled graphs show two classes, in one task at least."""
        y = self.y[ids]
        return bool(((y == 0).any(0) & (y == 1).any(0)).any() if self.tasks else y.min() < y.max())

    @cached_property
    def fingerprint(self) -> str:
        """A digest of the graphs and their labels, whatever file they came from."""
        words = (self.classes, self.tasks, self.nodes.vocabulary, self.edges.vocabulary)
        digest = hashlib.sha256(repr(words).encode())
        annotations = [array for part in (self.nodes, self.edges) for array in (part.labels, part.attributes)]
        for array in (self.sizes, self.rowptr, self.neighbours, self.y, *annotations):
            digest.update(array.ravel().data)
        return digest.hexdigest()

    def node_range(self, i: int) -> slice:
        """Graph i's part of any per-node array, such as `motif`."""
        return slice(self.node_ptr[i], self.node_ptr[i + 1])

    def edge_index(self, i: int) -> np.ndarray:
        """Graph i's edges in both directions, sorted, with its nodes numbered from 0: int64 [2, e]."""
        sources = np.arange(self.sizes[i]).repeat(self.degrees[self.node_range(i)])
        return np.stack([sources, self.neighbours[self.edge_ptr[i] : self.edge_ptr[i + 1]] - self.node_ptr[i]])

    def edge_rows(self, i: int) -> np.ndarray:
        """The row of `edges` for each column of `edge_index(i)` [e]. An edge's two directions may differ."""
        start, end = self.edge_ptr[i : i + 2]
        return start + self.neighbours[start:end].argsort(kind="stable")

    def node_names(self, i: int) -> list[str] | None:
        """The element, or the first label, of each node of graph i."""
        if not self.nodes.vocabulary:
            return None
        values = next(iter(self.nodes.vocabulary.values()))
        return [values[code] for code in self.nodes.labels[self.node_range(i), 0]]


def pack(
    sizes: np.ndarray,
    pairs: np.ndarray,
    nodes: Annotations,
    edges: Annotations,
    errors: dict[int, str] | None = None,
    **fields: Any,
) -> GraphSet:
    """Build a set from `pairs` [P, 2] of dataset-wide node ids, listed in either direction or both, in any order.

    `edges` has a row for each pair. The first listing of a direction gives its annotations, or failing that the
    first listing of the opposite one.
    """
    keys: np.ndarray = np.empty((2, len(pairs)), dtype=np.int64)  # target in the high half, source in the low
    keys[:] = pairs.T[::-1]
    keys <<= 32
    keys |= pairs.T
    loops = pairs[:, 0] == pairs[:, 1]
    keys[:, loops] = -1
    keys = keys.ravel()
    if edges.columns:
        order = keys.argsort(kind="stable")
        keys = keys[order]
    else:
        keys.sort()  # in place, since the sets with most edges have nothing on them
    first = keys >= 0
    first[1:] &= keys[1:] != keys[:-1]
    keys = keys[first]
    edges = edges.take(order[first] % max(len(pairs), 1)) if edges.columns else Annotations.of(len(keys))
    rowptr = keys.searchsorted(np.arange(sizes.sum() + 1) << 32)
    neighbours = keys.astype(np.int32)
    del keys
    return GraphSet(
        sizes.astype(np.int64),
        rowptr,
        neighbours,
        clustering_coefficients(rowptr, neighbours),
        nodes,
        edges,
        self_loops=int(loops.sum()),
        errors={i: (errors or {}).get(i, NO_NODES) for i in np.flatnonzero(sizes == 0).tolist()},
        **fields,
    )


def join_pairs(pairs: np.ndarray, counts: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """Renumber `pairs` [P, 2], `counts` [G] of them to a graph, from each graph's own node ids to dataset-wide ones."""
    return pairs + (sizes.cumsum() - sizes).repeat(counts)[:, None]
