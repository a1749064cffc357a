"""The stage that drops nodes from the input graphs, before any convolution sees them."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any, ClassVar, Self

import torch
from torch import Tensor

from registry import Graphs
from registry.options import plain, validate

Modalities = Mapping[str, Sequence[int]]
"""The input columns of each kind of feature: `degree`, `clustering`, `attributes`, `labels` or `labels/NAME`."""

_TIE = 1e-4  # relative to a graph's mean score, so that rounding never prunes among equal scores


@dataclass(frozen=True)
class Pruned:
    graphs: Graphs
    kept: Tensor | None = None  # [N], over the input's nodes; None where the pruner drops nothing
    losses: dict[str, Tensor] = field(default_factory=dict)  # each [B]
    scores: Tensor | None = None  # [N]: the higher, the less a node belongs


@dataclass(eq=False, repr=False)
class Pruner(torch.nn.Module):
    """Keep every node."""

    name: ClassVar[str] = "none"

    def __post_init__(self) -> None:
        super().__init__()
        for option, value in validate(f"the pruner {self.name!r}", type(self), asdict(self)).items():
            setattr(self, option, value)

    def spec(self) -> dict[str, Any]:
        """The name and options, as plain values."""
        return {"name": self.name, **plain(type(self), asdict(self))}

    def build(self, channels: int, modalities: Modalities | None = None) -> Self:
        """Create the weights, for inputs of `channels` columns."""
        return self

    def forward(self, graphs: Graphs) -> Pruned:
        return Pruned(graphs)


def outlier_margin(graphs: Graphs, score: Tensor, multiplier: float) -> tuple[Tensor, Tensor]:
    """μ + kσ − s over each graph's non-negative scores [N], and whether each node is kept: [N] and [N]."""
    mean = graphs.spread(graphs.mean(score))
    below_mean = mean - score
    deviation = (graphs.mean(below_mean.square()) + 1e-20).sqrt()
    margin = below_mean.add(graphs.spread(deviation), alpha=multiplier)
    return margin, ~(margin.detach() < -_TIE * mean.detach())  # NaN keeps, so that the loss gets to report it
