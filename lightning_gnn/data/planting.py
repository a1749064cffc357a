"""Spurious nodes, added to any dataset to see whether a pruner finds what does not belong."""

from dataclasses import replace

import numpy as np

from lightning_gnn.data.edges import DIRECTION
from lightning_gnn.data.graphset import Annotations, GraphSet
from lightning_gnn.data.packing import pack


def plant(graphs: GraphSet, fraction: float, seed: int) -> GraphSet:
    """Append `fraction` more nodes to each graph, each with random labels and edges to three of its nodes."""
    rng = np.random.default_rng([seed, 1])  # a stream apart from the split's
    extra = (graphs.sizes * fraction + rng.random(len(graphs))).astype(np.int64)
    count, owner = len(graphs.degrees), np.arange(len(graphs)).repeat(extra)
    size, start = graphs.sizes[owner], graphs.node_ptr[owner]

    # Three different steps round the graph from a random node; in a smaller graph they coincide.
    second, third = 1 + rng.integers(np.maximum(size - 1, 1)), 1 + rng.integers(np.maximum(size - 2, 1))
    steps = np.stack([np.zeros_like(size), second, third + (third >= second)], 1)
    anchors = start[:, None] + (rng.integers(size)[:, None] + steps) % size[:, None]  # [planted, 3]
    targets = np.arange(count + len(owner), dtype=np.int32).repeat(np.append(graphs.degrees, np.full(len(owner), 3)))
    pairs = np.stack([np.append(graphs.neighbours, anchors.astype(np.int32)), targets], 1)

    # Attributes are borrowed within the graph, so that none of a test graph's reach training.
    nodes = _extended(graphs.nodes, graphs.nodes.attributes[start + rng.integers(size)], rng)
    first, edge_count = graphs.edge_ptr[owner].repeat(3), np.diff(graphs.edge_ptr)[owner].repeat(3)
    # The weights travel as one more attribute.
    weights = np.empty((len(graphs.neighbours), 0), np.float32) if graphs.weights is None else graphs.weights[:, None]
    edges = replace(graphs.edges, attributes=np.hstack([graphs.edges.attributes, weights]))
    width = graphs.edges.attributes.shape[1]
    borrowed = np.zeros((anchors.size, edges.attributes.shape[1]), dtype=np.float32)
    borrowed[:, width:] = 1
    linked = edge_count > 0
    borrowed[linked] = edges.attributes[first[linked] + rng.integers(edge_count[linked])]

    order = np.append(np.arange(len(graphs)).repeat(graphs.sizes), owner).argsort(kind="stable")
    pairs, edges = order.argsort().astype(np.int32)[pairs], _extended(edges, borrowed, rng)
    grown = pack(graphs.sizes + extra, pairs, nodes.take(order), edges, y=graphs.y, target=graphs.target)
    return replace(
        graphs,
        sizes=grown.sizes,
        rowptr=grown.rowptr,
        neighbours=grown.neighbours,
        clustering=grown.clustering,
        nodes=grown.nodes,
        edges=replace(grown.edges, attributes=np.ascontiguousarray(grown.edges.attributes[:, :width])),
        weights=None if graphs.weights is None else grown.edges.attributes[:, width].copy(),
        smiles=None,
        planted=order >= count,
        motif=None if graphs.motif is None else np.pad(graphs.motif, (0, len(owner)))[order],
    )


def _extended(old: Annotations, attributes: np.ndarray, rng: np.random.Generator) -> Annotations:
    """`old`, then a row of uniformly random labels for each row of `attributes`."""
    vocabulary = {name: values or ["0"] for name, values in old.vocabulary.items()}  # a set may have no edge at all
    choices = np.array([len(values) for values in vocabulary.values()], dtype=np.int64)
    labels = rng.integers(choices, size=(len(attributes), len(choices))).astype(old.labels.dtype)
    labels[:, [name == DIRECTION for name in vocabulary]] = 0  # new edges run both ways
    return Annotations(np.vstack([old.labels, labels]), vocabulary, np.vstack([old.attributes, attributes]))
