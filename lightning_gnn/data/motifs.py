"""A generated dataset whose true explanation is known."""

from itertools import combinations

import numpy as np

from lightning_gnn.data.graphset import Annotations, GraphSet
from lightning_gnn.data.packing import pack
from lightning_gnn.data.reading import Reading
from lightning_gnn.targets import Target, read_labels, unlabelled

MOTIF_SIZE = 5
# Every motif node lies on a triangle and no tree node does, so no class is merely the absence of the others.
MOTIFS = {
    "bowtie": [(0, 1), (1, 2), (2, 0), (2, 3), (3, 4), (4, 2)],
    "clique": list(combinations(range(MOTIF_SIZE), 2)),
    "wheel": [(0, 1), (1, 2), (2, 3), (3, 0), (4, 0), (4, 1), (4, 2), (4, 3)],
}


def generate_motifs(target: str | Target | None) -> GraphSet:
    """600 random trees, each joined by one edge to the motif that is its class. All else is noise."""
    rng = np.random.default_rng(0)
    shapes = list(MOTIFS.values())
    y = rng.permutation(np.arange(600) % len(shapes))
    sizes = MOTIF_SIZE + rng.integers(10, 21, len(y))
    pairs, motif = [], []
    for label, size, start in zip(y, sizes, sizes.cumsum() - sizes, strict=True):
        children = np.arange(MOTIF_SIZE + 1, size)
        tree = np.stack([children, rng.integers(MOTIF_SIZE, children)], 1)
        bridge = [(rng.integers(MOTIF_SIZE), rng.integers(MOTIF_SIZE, size))]
        places = rng.permutation(size)
        pairs.append(start + places[np.concatenate([shapes[label], tree, bridge])])
        motif.append(places.argsort() < MOTIF_SIZE)
    edges = np.concatenate(pairs)
    nodes = Annotations.of(sizes.sum(), rng.integers(4, size=(sizes.sum(), 1)))
    labels = {"motif": np.array(list(MOTIFS))[y].tolist()}
    target, y = unlabelled(len(y)) if target is None else read_labels(labels, "the dataset motifs", target)
    return pack(
        sizes,
        edges,
        nodes,
        Annotations.of(len(edges)),
        y=y,
        target=target,
        reading=Reading(directed=False, edge_weights=False),
        motif=np.concatenate(motif),
    )
