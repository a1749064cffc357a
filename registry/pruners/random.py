from dataclasses import dataclass

from pydantic import NonNegativeInt
from torch import Tensor

from registry import Graphs, Pruned, Pruner, register_pruner
from registry.pruners.parts import Fraction, neighbour_count


@register_pruner("random")
@dataclass(repr=False)
class RandomPruner(Pruner):
    """Prune nodes at random. A graph always loses the same nodes, and keeps at least one.

    Args:
        share: Each node's probability of being pruned.
        seed: Changes the draw.
    """

    uses_node_order = True

    share: Fraction = 0.05
    seed: NonNegativeInt = 0

    def forward(self, graphs: Graphs) -> Pruned:
        # A hash of the graph stands in for a generator, whose draws would depend on the batch.
        position = graphs.nodes.position
        identity = graphs.sum(_scramble(_scramble(position + self.seed) + neighbour_count(graphs)))
        draw = _scramble(graphs.spread(_scramble(identity)) + position) / 2**31
        kept = (draw >= self.share) | (draw == graphs.spread(graphs.max(draw)))
        return Pruned(graphs.keep(kept), kept)


def _scramble(n: Tensor) -> Tensor:
    """A pseudo-random integer below 2³¹ for each integer."""
    for _ in range(3):
        n = (n % 2**31 * 1_103_515_245 + 12_345) % 2**31
        n = n ^ (n >> 15)
    return n
