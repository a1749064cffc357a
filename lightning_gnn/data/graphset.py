"""A whole dataset as a few packed arrays: G graphs, N nodes, E directed edges. Large ones are read-only maps."""

import hashlib
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from lightning_gnn.data.arrays import (
    blocks,
    blocks_of,
    blockwise,
    joined,
    pointers,
    runs,
    taken,
)
from lightning_gnn.data.entries import remembered
from lightning_gnn.data.reading import Reading
from lightning_gnn.data.rows import Rows
from lightning_gnn.data.twins import graph_digests
from lightning_gnn.targets import Target

NO_NODES = "the graph has no nodes"
SLOW_DIGESTS = 2**26  # values in a dataset whose digests are worth a file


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
        values = [labels[:0, k] for k in range(labels.shape[1])]
        for block in blocks_of(labels):
            values = [np.union1d(seen, column) for seen, column in zip(values, block.T, strict=True)]

        def encode(block: np.ndarray) -> np.ndarray:
            codes = np.empty(block.shape, dtype=np.min_scalar_type(max(map(len, values), default=0)))
            for k, seen in enumerate(values):
                codes[:, k] = seen.searchsorted(block[:, k])
            return codes

        names = ["label"] if len(values) == 1 else [f"label {k}" for k in range(len(values))]
        vocabulary = {name: [str(int(value)) for value in seen] for name, seen in zip(names, values, strict=True)}
        attributes = np.empty((count, 0)) if attributes is None else attributes
        return cls(blockwise(encode, labels), vocabulary, np.ascontiguousarray(attributes, dtype=np.float32))

    @property
    def columns(self) -> int:
        return self.labels.shape[1] + self.attributes.shape[1]

    def take(self, rows: np.ndarray) -> "Annotations":
        return replace(self, labels=taken(self.labels, rows), attributes=taken(self.attributes, rows))

    def only(self, labels: bool, attributes: bool) -> "Annotations":
        """Without the kinds of column that are switched off."""
        return Annotations(
            self.labels if labels else self.labels[:, :0],
            self.vocabulary if labels else {},
            self.attributes if attributes else self.attributes[:, :0],
        )


@dataclass(frozen=True, eq=False, repr=False)
class GraphSet:
    """Graphs without self-loops or repeated edges, as one symmetric, block-diagonal CSR matrix."""

    sizes: np.ndarray  # int64 [G]
    rowptr: np.ndarray  # int64 [N + 1]
    neighbours: np.ndarray  # int32 [E]: dataset-wide node ids, ascending within each row
    clustering: np.ndarray  # float32 [N]
    nodes: Annotations
    edges: Annotations  # row k describes the edge from `neighbours[k]` to the node whose row holds it
    y: np.ndarray  # [G] or [G, T], as `target` codes the labels
    target: Target
    reading: Reading = field(default_factory=Reading)  # with what it left open settled by this data
    weights: np.ndarray | None = None  # float32 [E], in the order of `edges`
    errors: dict[int, str] = field(default_factory=dict)  # why a position has no nodes
    unused: list[str] = field(default_factory=list)  # each thing in the input that is not used, in a few words
    notes: list[str] = field(default_factory=list)  # whole sentences for the user
    parts: np.ndarray | None = None  # int8 [G]: 0, 1 or 2 for a given train, val or test part; -1 for none
    official: str = "scaffold"  # what an official split goes by
    rows: Rows | None = None
    ids: list[str] | None = None
    smiles: list[str] | None = None  # the structures that the model sees, with atoms in the order of the nodes
    planted: np.ndarray | None = None  # bool [N]: spurious nodes
    motif: np.ndarray | None = None  # bool [N]: the nodes that decide the class
    extras: Annotations | None = None  # a row for each graph; attributes are `reading.number_columns`, NaN if missing

    def __len__(self) -> int:
        return len(self.sizes)

    def __repr__(self) -> str:
        return f"GraphSet({len(self)} graphs, {self.node_ptr[-1]} nodes, {len(self.neighbours) // 2} edges)"

    @cached_property
    def node_ptr(self) -> np.ndarray:
        """Where each graph's nodes start [G + 1]."""
        return pointers(self.sizes)

    @cached_property
    def edge_ptr(self) -> np.ndarray:
        """Where each graph's edges start [G + 1]."""
        return self.rowptr[self.node_ptr]

    @cached_property
    def degrees(self) -> np.ndarray:
        return joined(np.diff(self.rowptr[rows.start : rows.stop + 1]) for rows in blocks(len(self.rowptr) - 1))

    def chunks(self) -> Iterator[tuple[slice, np.ndarray, np.ndarray]]:
        """Runs of whole graphs: their part of any per-edge array, and their own `rowptr` and `neighbours`."""
        for first, end in runs(self.node_ptr + self.edge_ptr):
            (start, stop), edges = self.node_ptr[[first, end]].tolist(), slice(*self.edge_ptr[[first, end]])
            yield edges, self.rowptr[start : stop + 1] - edges.start, self.neighbours[edges] - start

    @property
    def labelled(self) -> np.ndarray:
        """Whether each graph has a label, for one task at least [G]."""
        return self.target.known(self.y)

    @cached_property
    def fingerprint(self) -> str:
        """A digest of the graphs and their labels, whatever file they came from."""
        words = (*self.target.identity, self.nodes.vocabulary, self.edges.vocabulary)
        digest = hashlib.sha256(repr(words).encode())
        annotations = [array for part in (self.nodes, self.edges) for array in (part.labels, part.attributes)]
        for array in (self.sizes, self.rowptr, self.neighbours, self.y, *annotations):
            digest.update(array.ravel().data)
        if self.weights is not None and self.reading.edge_weights:
            digest.update(self.weights.data)
        if self.extras:
            digest.update(repr((self.reading.number_columns, self.extras.vocabulary)).encode())
            digest.update(self.extras.labels.tobytes() + self.extras.attributes.tobytes())
        return digest.hexdigest()

    @cached_property
    def digests(self) -> np.ndarray:
        """int64 [G]: equal for graphs that are identical up to node order, in any file or process."""
        if self.node_ptr[-1] * (1 + self.nodes.columns) + self.edge_ptr[-1] * (1 + self.edges.columns) < SLOW_DIGESTS:
            return graph_digests(self)
        return np.array(remembered(("digests", self.fingerprint), lambda: graph_digests(self)))

    def visible_digests(self, labels: bool, attributes: bool) -> np.ndarray:
        """`digests` for a model that may have labels or attributes switched off."""
        if labels and attributes:
            return self.digests
        if (name := f"digests {labels} {attributes}") not in self.derived:
            nodes, edges = self.nodes.only(labels, attributes), self.edges.only(labels, attributes)
            self.derived[name] = replace(self, nodes=nodes, edges=edges).digests
        return self.derived[name]

    @cached_property
    def derived(self) -> dict[str, np.ndarray]:
        """Arrays that were computed from these graphs, by name."""
        return {}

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
