"""The controls that MVP is measured against, and the table of all pruners."""

from dataclasses import dataclass
from typing import Annotated, ClassVar, Self

import torch
from pydantic import Field, NonNegativeInt, PositiveInt
from torch import Tensor

from lightning_gnn.nn.mvp import MVP, Multiplier
from lightning_gnn.nn.pruner import Modalities, Pruned, Pruner, outlier_margin
from lightning_gnn.nn.views import Overlap, ViewEncoder, Views, choose_columns
from registry import Graphs
from registry.errors import unknown
from registry.options import Spec, split_spec, validate

Share = Annotated[float, Field(ge=0, lt=1)]


@dataclass(eq=False, repr=False)
class AttentionPruner(Pruner):
    """Gate each node by attention learned from the task alone, and prune where it is unusually low.

    Args:
        views: A number of random views, `modalities` for one view per kind of feature, or lists of columns.
        overlap: The share of the next view's columns that each view also gets.
        threshold: Prune where attention lies more than this many deviations below its graph's mean.
    """

    name: ClassVar[str] = "attention"
    views: Views = 1
    overlap: Overlap = 0.0
    threshold: Multiplier = 2.0

    def build(self, channels: int, modalities: Modalities | None = None) -> Self:
        self.encode = ViewEncoder(channels, choose_columns(self.views, self.overlap, channels, modalities))
        self.attend = torch.nn.Linear(self.encode.width, 1)
        return self

    def forward(self, graphs: Graphs) -> Pruned:
        attention = self.attend(self.encode(graphs)).sigmoid()
        score = 1 - attention.detach()[:, 0]
        _, kept = outlier_margin(graphs, score, self.threshold)
        return Pruned(graphs.replace(x=graphs.x * attention).keep(kept), kept, scores=score)


@dataclass(eq=False, repr=False)
class DegreePruner(Pruner):
    """Prune the nodes of lowest degree. Each graph keeps at least one node.

    Args:
        share: The share of each graph's nodes to prune, rounded down.
        below: Prune every node of a lower degree than this, in place of a share.
    """

    name: ClassVar[str] = "degree"
    share: Share = 0.1
    below: PositiveInt | None = None

    def forward(self, graphs: Graphs) -> Pruned:
        rank = graphs.rank(graphs.degree)
        if self.below is None:
            kept = rank < graphs.spread(graphs.sizes - (graphs.sizes * self.share + 1e-3).floor()).clamp(min=1)
        else:
            kept = (graphs.degree >= self.below) | (rank == 0)
        return Pruned(graphs.keep(kept), kept)


@dataclass(eq=False, repr=False)
class RandomPruner(Pruner):
    """Prune nodes by lot. A graph always loses the same nodes, and keeps at least one.

    Args:
        share: Each node's chance of being pruned.
        seed: Changes the draw.
    """

    name: ClassVar[str] = "random"
    share: Share = 0.05
    seed: NonNegativeInt = 0

    def forward(self, graphs: Graphs) -> Pruned:
        # A hash of the graph stands in for a generator, whose draws would depend on the batch.
        position = graphs.nodes.rows - graphs.spread(graphs.nodes.ptr)
        identity = graphs.sum(_scramble(_scramble(position + self.seed) + graphs.degree.long()))
        draw = _scramble(graphs.spread(_scramble(identity)) + position) / 2**31
        kept = (draw >= self.share) | (draw == graphs.spread(graphs.max(draw)))
        return Pruned(graphs.keep(kept), kept)


def _scramble(n: Tensor) -> Tensor:
    """A pseudo-random integer below 2³¹ for each integer."""
    for _ in range(3):
        n = (n % 2**31 * 1_103_515_245 + 12_345) % 2**31
        n = n ^ (n >> 15)
    return n


PRUNERS = {pruner.name: pruner for pruner in (MVP, Pruner, RandomPruner, DegreePruner, AttentionPruner)}


def get_pruner(name: str) -> type[Pruner]:
    if name not in PRUNERS:
        raise unknown("pruner", str(name), PRUNERS)
    return PRUNERS[name]


def build_pruner(spec: Spec | Pruner) -> Pruner:
    """A new pruner with the options of `spec`, and no weights yet."""
    name, options = split_spec(spec.spec() if isinstance(spec, Pruner) else spec)
    pruner = get_pruner(name)
    return pruner(**validate(f"the pruner {name!r}", pruner, options))
