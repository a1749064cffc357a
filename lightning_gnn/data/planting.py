"""Spurious nodes, added to any dataset to see whether a pruner finds what does not belong."""

import numpy as np

from lightning_gnn.data.graphset import Annotations, GraphSet, pack


def plant(graphs: GraphSet, share: float, seed: int) -> GraphSet:
    """Append `share` more nodes to each graph on average, each with random labels and edges to three of its nodes."""
    rng = np.random.default_rng([seed, 1])  # a stream apart from the split's
    extra = (graphs.sizes * share + rng.random(len(graphs))).astype(np.int64)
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
    borrowed = np.zeros((anchors.size, graphs.edges.attributes.shape[1]), dtype=np.float32)
    linked = edge_count > 0
    borrowed[linked] = graphs.edges.attributes[first[linked] + rng.integers(edge_count[linked])]

    order = np.append(np.arange(len(graphs)).repeat(graphs.sizes), owner).argsort(kind="stable")
    return pack(
        graphs.sizes + extra,
        order.argsort().astype(np.int32)[pairs],
        nodes.take(order),
        _extended(graphs.edges, borrowed, rng),
        graphs.errors,
        y=graphs.y,
        classes=graphs.classes,
        tasks=graphs.tasks,
        metric=graphs.metric,
        planted=order >= count,
        motif=None if graphs.motif is None else np.pad(graphs.motif, (0, len(owner)))[order],
    )


def _extended(old: Annotations, attributes: np.ndarray, rng: np.random.Generator) -> Annotations:
    """`old`, then a row of uniformly random labels for each row of `attributes`."""
    vocabulary = {name: values or ["0"] for name, values in old.vocabulary.items()}  # a set may have no edge at all
    choices = np.array([len(values) for values in vocabulary.values()], dtype=np.int64)
    labels = rng.integers(choices, size=(len(attributes), len(choices))).astype(old.labels.dtype)
    return Annotations(np.vstack([old.labels, labels]), vocabulary, np.vstack([old.attributes, attributes]))
