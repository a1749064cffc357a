"""A digest of each graph that does not depend on node order. Graphs with one digest are twins.

Nodes start from their content, their clustering coefficient and their distances to the others, and are refined by
Weisfeiler-Lehman rounds. The distances tell apart most graphs that those rounds cannot, such as regular ones.
"""

from itertools import pairwise
from typing import TYPE_CHECKING

import numpy as np

from lightning_gnn.data.subtrees import RowHasher, hash_reals, mix, subtree_labels

if TYPE_CHECKING:
    from lightning_gnn.data.graphset import GraphSet

# Each limit keeps the work per edge bounded.
ROUNDS = 64
RADIUS = 12  # of the distances
LARGEST = 256  # nodes in a graph whose distances are found
CHUNK = 2**17  # nodes, edges and attributes at a time, which fit in the processor's cache


def graph_digests(graphs: "GraphSet") -> np.ndarray:
    """int64 [G]."""
    hash_nodes, hash_edges = RowHasher(graphs.nodes), RowHasher(graphs.edges)
    work = graphs.node_ptr * (1 + graphs.nodes.attributes.shape[1])
    work += graphs.edge_ptr * (1 + graphs.edges.attributes.shape[1])
    starts = np.unique(work[:-1] // CHUNK, return_index=True)[1]
    digests = np.zeros(len(graphs), dtype=np.uint64)
    for first, end in pairwise([*starts, len(graphs)]):
        nodes, edges = slice(*graphs.node_ptr[[first, end]]), slice(*graphs.edge_ptr[[first, end]])
        rowptr = graphs.rowptr[nodes.start : nodes.stop + 1] - edges.start
        neighbours, sizes = graphs.neighbours[edges] - nodes.start, graphs.sizes[first:end]
        labels = mix(hash_nodes(nodes)) + hash_reals(graphs.clustering[nodes, None])
        labels = mix(labels) + _distance_labels(sizes, rowptr, neighbours)
        edge_labels = hash_edges(edges) if graphs.edges.columns else np.zeros(len(neighbours), dtype=np.uint64)
        if graphs.weights is not None:
            weights = graphs.weights[edges]
            edge_labels += mix(hash_reals(weights[:, None])) * (weights != 1)  # weights of 1 are the same as none
        digests[first:end] = _refine(sizes, rowptr, neighbours, labels, edge_labels)
    return digests.view(np.int64)


def _refine(
    sizes: np.ndarray, rowptr: np.ndarray, neighbours: np.ndarray, labels: np.ndarray, edge_labels: np.ndarray
) -> np.ndarray:
    """Each graph's summed labels [G], at the first round that tells no more of its nodes apart."""
    digests, pending = np.zeros(len(sizes), dtype=np.uint64), sizes > 0
    starts = (sizes.cumsum() - sizes)[pending]
    ids, pending = np.flatnonzero(pending), pending[pending]
    if not len(ids):
        return digests
    owner = np.arange(len(ids), dtype=np.uint64).repeat(sizes[ids]) << np.uint64(46)  # a chunk has under 2¹⁸ graphs
    colours = np.zeros(len(ids), dtype=np.int64)
    for _, refined in zip(range(ROUNDS), subtree_labels(rowptr, neighbours, labels, edge_labels), strict=False):
        digests[ids[pending]] = np.add.reduceat(refined, starts)[pending]
        keys = np.sort(owner | refined >> np.uint64(18))
        counts = np.add.reduceat(np.append(True, keys[1:] != keys[:-1]), starts)
        pending &= counts > colours
        colours = counts
        if not pending.any():
            break
    return digests


def _distance_labels(sizes: np.ndarray, rowptr: np.ndarray, neighbours: np.ndarray) -> np.ndarray:
    """A hash of how many nodes lie at each distance from each node, and of its edges to nodes as far from them [N].

    All breadth-first searches run at once: a node holds one bit for each of 64 sources in its graph.
    """
    size, degrees = sizes.repeat(sizes), np.diff(rowptr)
    place = np.arange(len(size)) - (sizes.cumsum() - sizes).repeat(sizes)
    labels = np.zeros(len(size), dtype=np.uint64)
    for first in range(0, LARGEST, 64):
        inside = (first < size) & (size <= LARGEST) & (degrees > 0)
        if not inside.any():
            break
        nodes = np.flatnonzero(inside)
        sources = neighbours if inside.all() else (inside.cumsum() - 1)[neighbours[inside.repeat(degrees)]]
        starts, bit = degrees[nodes].cumsum() - degrees[nodes], place[nodes] - first
        reached = ((bit >= 0) & (bit < 64)).astype(np.uint64) << (bit % 64).astype(np.uint64)
        frontier, sums = reached.copy(), np.zeros(len(nodes), dtype=np.uint64)
        for node_code, edge_code in mix(np.arange(2 * RADIUS, dtype=np.uint64)).reshape(-1, 2):
            arriving = frontier.take(sources)
            level = np.bitwise_count(arriving & frontier.repeat(degrees[nodes]))
            frontier = np.bitwise_or.reduceat(arriving, starts) & ~reached
            sums += np.bitwise_count(frontier) * node_code + np.add.reduceat(level, starts, dtype=np.uint64) * edge_code
            if not frontier.any():
                break
            reached |= frontier
        labels[nodes] += sums
    return labels
