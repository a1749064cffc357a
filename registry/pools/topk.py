from typing import Annotated

import torch
from pydantic import Field
from torch import Tensor

from registry import Graphs, Pool, Pooled, register_pool

Ratio = Annotated[float, Field(gt=0, le=1)]


def quota(graphs: Graphs, ratio: float) -> Tensor:
    """[N]: ⌈ratio · n⌉ for each node's graph."""
    kept = (graphs.sizes.double() * ratio * (1 - 1e-12)).ceil().long()  # 0.28 × 25 must not round up to 8
    return graphs.spread(kept)


def top_fraction(graphs: Graphs, score: Tensor, ratio: float) -> Tensor:
    """[N]: whether a node is among the `quota` best of its graph by `score` [N]."""
    return graphs.rank(score) < quota(graphs, ratio)


def keep_gated(graphs: Graphs, score: Tensor, ratio: float) -> Graphs:
    """The `top_fraction` of the nodes, scaled by tanh(`score`), through which the score is learned."""
    return graphs.replace(x=graphs.x * score.tanh()[:, None]).keep(top_fraction(graphs, score, ratio))


@register_pool("topk")
class TopK(Pool):
    """Keep the nodes that project highest on a learned vector p, gated by tanh(Xp / ‖p‖).

    Args:
        ratio: The fraction of each graph's nodes to keep, rounded up.
    """

    keeps_edge_features = True
    citation = "Gao and Ji, Graph U-Nets, ICML 2019"

    def __init__(self, channels: int, ratio: Ratio = 0.8) -> None:
        super().__init__()
        self.ratio = ratio
        self.direction = torch.nn.Parameter(torch.empty(channels))
        self.reset_parameters()

    @torch.no_grad()
    def reset_parameters(self) -> None:
        self.direction.uniform_(-1, 1).div_(len(self.direction) ** 0.5)

    def forward(self, graphs: Graphs) -> Pooled:
        score = graphs.x @ (self.direction / self.direction.norm())
        return Pooled(keep_gated(graphs, score, self.ratio))
