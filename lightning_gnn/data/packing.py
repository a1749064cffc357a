"""From the lists of edges that a reader found to a `GraphSet`."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from lightning_gnn.data import arrays
from lightning_gnn.data.arrays import (
    Spool,
    blocks_of,
    grouped,
    joined,
    pointers,
    runs,
    side_by_side,
)
from lightning_gnn.data.edges import DIRECTION, DIRECTIONS, counted, symmetrize
from lightning_gnn.data.graphset import NO_NODES, Annotations, GraphSet
from lightning_gnn.data.reading import Reading
from lightning_gnn.data.triangles import clustering_coefficients


def pack(
    sizes: np.ndarray,
    pairs: np.ndarray,
    nodes: Annotations,
    edges: Annotations,
    errors: dict[int, str] | None = None,
    **fields: Any,
) -> GraphSet:
    """Build undirected graphs from `pairs` [P, 2] of dataset-wide node ids, listed in either direction or both.

    `edges` has a row for each pair. The first listing of a direction gives its annotations, or failing that the
    first listing of the opposite one.
    """
    return _assemble(sizes, pairs, nodes, edges, None, errors, **fields)[0]


def pack_directed(
    sizes: np.ndarray,
    pairs: np.ndarray,
    nodes: Annotations,
    edges: Annotations,
    reading: Reading,
    weights: np.ndarray | None = None,
    **fields: Any,
) -> GraphSet:
    """As `pack`, for formats whose pairs may have directions and `weights` [P]. `reading` says whether they count."""
    graphs, directions = _assemble(sizes, pairs, nodes, edges, weights, **fields)
    edges, weights, unused = graphs.edges, graphs.weights, list(graphs.unused)

    one_way = int(np.count_nonzero(directions))
    directed = 0 < one_way < len(directions) if reading.directed is None else reading.directed
    if directed:
        labels = side_by_side([edges.labels, directions[:, None]])
        edges = Annotations(labels, edges.vocabulary | {DIRECTION: DIRECTIONS}, edges.attributes)
    elif one_way:
        unused.append(f"the direction of {counted(one_way // 2, 'edge')} listed one way only (see --data.directed)")

    weighted = weights is not None and any((block != 1).any() for block in blocks_of(weights))
    if weighted and not reading.edge_weights:
        unused.append("the edge weights")
    return replace(
        graphs,
        edges=edges,
        weights=weights if reading.edge_weights else None,
        unused=unused,
        reading=replace(reading, directed=directed, edge_weights=reading.edge_weights and weighted),
    )


def _assemble(
    sizes: np.ndarray,
    pairs: np.ndarray,
    nodes: Annotations,
    edges: Annotations,
    weights: np.ndarray | None,
    errors: dict[int, str] | None = None,
    unused: Sequence[str] = (),
    **fields: Any,
) -> tuple[GraphSet, np.ndarray]:
    """The graphs, built a few at a time, and each edge's direction [E]."""
    rowptr, neighbours, clustering, directions = Spool(np.int64), Spool(np.int32), Spool(), Spool()
    labels, attributes, edge_weights = Spool(), Spool(), Spool(np.float32)
    dropped: Counter[str] = Counter()
    rowptr.append(np.array([written := 0]))
    for start, stop, rows in _chunks(pointers(sizes), pairs, 1 + edges.columns):
        merged = symmetrize(pairs[rows] - start, stop - start, edges.columns > 0 or weights is not None)
        rowptr.append(merged.rowptr[1:] + written)
        neighbours.append(merged.neighbours + start)
        clustering.append(clustering_coefficients(merged.rowptr, merged.neighbours))
        directions.append(merged.directions)
        written += len(merged.neighbours)
        dropped.update(merged.dropped)
        if merged.listings is not None:
            labels.append(edges.labels[rows].take(merged.listings, 0))
            attributes.append(edges.attributes[rows].take(merged.listings, 0))
        if weights is not None:
            edge_weights.append(weights[rows][merged.listings])
    graphs = GraphSet(
        sizes.astype(np.int64),
        rowptr.array(),
        neighbours.array(),
        clustering.array(),
        nodes,
        Annotations(labels.array(), edges.vocabulary, attributes.array()) if edges.columns else Annotations.of(written),
        weights=None if weights is None else edge_weights.array(),
        errors={i: (errors or {}).get(i, NO_NODES) for i in np.flatnonzero(sizes == 0).tolist()},
        unused=[*unused, *(counted(count, noun) for noun, count in dropped.items() if count)],
        **fields,
    )
    return graphs, directions.array()


def _chunks(node_ptr: np.ndarray, pairs: np.ndarray, width: int) -> Iterator[tuple[int, int, slice | np.ndarray]]:
    """Runs of whole graphs: where their nodes start and stop, and their rows of `pairs`, each graph's in order."""
    if node_ptr[-1] + len(pairs) * width <= arrays.CELLS:  # in one run, the pairs need no grouping
        yield 0, int(node_ptr[-1]), slice(None)
        return
    owners = (node_ptr[1:].searchsorted(block[:, 0], side="right").astype(np.int32) for block in blocks_of(pairs))
    counts, order = grouped(joined(owners), len(node_ptr) - 1)
    pair_ptr = pointers(counts)
    for first, end in runs(node_ptr + pair_ptr * width):
        rows = slice(pair_ptr[first], pair_ptr[end])
        yield int(node_ptr[first]), int(node_ptr[end]), rows if order is None else order[rows]


def join_pairs(pairs: np.ndarray, counts: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """Renumber `pairs` [P, 2], `counts` [G] of them to a graph, from each graph's own node ids to dataset-wide ones."""
    pair_ptr, starts = pointers(counts), pointers(sizes).astype(np.int32)
    return joined(
        pairs[pair_ptr[first] : pair_ptr[end]] + starts[first:end].repeat(counts[first:end])[:, None]
        for first, end in runs(pair_ptr)
    )
