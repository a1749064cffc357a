"""Edge weights, as one more column of edge features and as the weights by which messages are summed."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from lightning_gnn.data.arrays import blockwise, joined, selected
from lightning_gnn.data.features.moments import moments
from lightning_gnn.data.graphset import GraphSet

LEAST = 1e-6  # for a weight of new input that is not positive, as all of training's were


@dataclass(frozen=True)
class Weights:
    """A weight w counts as asinh(w / scale): nearly w itself where it is small, and its logarithm where it is large."""

    scale: float
    mean: float
    deviation: float
    positive: bool  # only then can they weigh messages

    @classmethod
    def fit(cls, graphs: GraphSet, training: np.ndarray) -> "Weights | None":
        """Fit to the graphs that `training` [G] marks."""

        def blocks() -> Iterator[np.ndarray]:
            return filter(len, selected(weights_of(graphs), graphs.edge_ptr, training))

        if not any(block.any() for block in blocks()):
            return None
        sizes = joined((np.abs(block[block != 0]) for block in blocks()), writable=True)
        unscaled = cls(float(np.median(sizes, overwrite_input=True)), 0.0, 1.0, True)
        (mean,), (deviation,) = moments(lambda: (unscaled._compressed(block)[:, None] for block in blocks()), 1)
        ends = np.array([(block.min(), block.max()) for block in blocks()])
        varies = np.ptp(unscaled._compressed(ends)) > 0
        return cls(unscaled.scale, float(mean), float(deviation) if varies else 1.0, bool(ends.min() > 0))

    def applied(self, graphs: GraphSet) -> tuple[np.ndarray, np.ndarray | None]:
        """`column` and `symmetric` for a whole dataset, which is done once."""
        weights, column, symmetric = weights_of(graphs), f"column of {self}", f"symmetric {self}"
        if column not in graphs.derived:
            graphs.derived[column] = blockwise(self.column, weights)
            if self.positive:
                parts = (self.symmetric(weights[edges], neighbours) for edges, _, neighbours in graphs.chunks())
                graphs.derived[symmetric] = joined(parts)
        return graphs.derived[column], graphs.derived.get(symmetric)

    def column(self, weights: np.ndarray) -> np.ndarray:
        """Standardised: float32 [E]."""
        return ((self._compressed(weights) - self.mean) / self.deviation).astype(np.float32)

    def symmetric(self, weights: np.ndarray, neighbours: np.ndarray) -> np.ndarray:
        """The mean over each edge's two directions, with 1 for the usual weight: float32 [E]."""
        values = self._compressed(weights).clip(min=LEAST) / np.arcsinh(1)
        return ((values + values[neighbours.argsort(kind="stable")]) / 2).astype(np.float32)

    def _compressed(self, weights: np.ndarray) -> np.ndarray:
        return np.arcsinh(weights.astype(np.float64) / self.scale)


def weights_of(graphs: GraphSet) -> np.ndarray:
    """[E]. `Features.check` lets only a set without edges lack them."""
    return np.ones(0, dtype=np.float32) if graphs.weights is None else graphs.weights
