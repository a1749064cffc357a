"""What one pass over a loader found, with each graph counted once on any number of ranks."""

from collections import Counter
from dataclasses import dataclass, field

import torch
from torch import Tensor

from lightning_gnn.data import Batch
from lightning_gnn.nn import Output
from lightning_gnn.training import metrics
from lightning_gnn.training.ranks import gather
from registry.errors import UserError


@dataclass(frozen=True)
class Evaluation:
    """G graphs, in order of their position in the dataset."""

    ids: Tensor  # [G]
    logits: Tensor  # [G, outputs]
    y: Tensor  # [G] or [G, T]
    figures: dict[str, float]  # losses, scores and shares pruned


@dataclass
class Tally:
    """Collects each step's tensors where they are, and does the arithmetic once, at the end."""

    weights: dict[str, float]  # of `cross_entropy`, `reconstruction` and `pool` in the loss
    metrics: set[str]
    _terms: list[str] = field(default_factory=list)
    _steps: list[tuple[Tensor, Tensor, Tensor, Tensor]] = field(default_factory=list)
    _kept: list[Tensor] = field(default_factory=list)
    _planted: list[Tensor] = field(default_factory=list)
    _checked: int = 0

    @property
    def started(self) -> bool:
        return bool(self._terms)

    def add(self, batch: Batch, output: Output, cross_entropy: Tensor) -> Tensor:
        """Record a step, and return its weighted loss, summed over its graphs."""
        names, losses = zip(("cross_entropy", cross_entropy), *output.losses, strict=True)
        sums = torch.stack(losses).sum(1)
        if not self.started:
            self._terms = list(names)
            self._term_weights = sums.new_tensor([self.weights[name.partition("/")[0]] for name in names])
        if batch.share:  # otherwise the batch only fills in for a rank with no graphs left
            self._steps.append((batch.ids, output.logits.detach(), batch.y, sums.detach()))
            kept = (
                batch.graphs.x.new_ones(len(batch.graphs.x), dtype=torch.bool) if output.kept is None else output.kept
            )
            self._kept.append(kept)
            self._planted += [] if batch.planted is None else [batch.planted]
        return (sums * self._term_weights).sum()

    def check_finite(self) -> None:
        """Name the terms of the first step whose loss is not finite: later steps only inherit the damage."""
        unchecked, self._checked = [step[3] for step in self._steps[self._checked :]], len(self._steps)
        if unchecked and not (finite := torch.stack(unchecked).isfinite()).all():
            first = finite[~finite.all(1)][0].tolist()
            names = ", ".join(dict.fromkeys(name for name, good in zip(self._terms, first, strict=True) if not good))
            raise UserError(f"The loss is not finite in: {names}. Try a lower --model.lr, and check the pool.")

    def finish(self) -> Evaluation:
        """Every rank must call this, and gets the same result."""
        mine = []
        if self._steps:
            *per_graph, sums = zip(*self._steps, strict=True)
            tensors = [torch.cat(parts).cpu() for parts in per_graph]
            mine.append((*tensors, torch.stack(sums).cpu().double().sum(0), self._count_nodes()))
        ids, logits, y, sums, nodes = zip(*gather(mine), strict=True)
        ordered_ids, order = torch.cat(ids).sort()
        all_logits, all_y = torch.cat(logits)[order].float(), torch.cat(y)[order]

        figures: dict[str, float] = dict.fromkeys(["loss", *self.weights], 0.0)
        for name, mean in zip(self._terms, (torch.stack(sums).sum(0) / len(order)).tolist(), strict=True):
            group = name.partition("/")[0]
            figures["loss"] += self.weights[group] * mean
            for key in dict.fromkeys([group, name]):
                figures[key] = figures.get(key, 0.0) + mean
        figures |= metrics.score(all_logits, all_y, self.metrics) | _shares_pruned(sum(nodes, Counter()))
        return Evaluation(ordered_ids, all_logits, all_y, figures | {"graphs": len(order)})

    def _count_nodes(self) -> Counter[str]:
        pruned = ~torch.cat(self._kept)
        counts = Counter(nodes=len(pruned), pruned=int(pruned.sum()))
        if self._planted:
            planted = torch.cat(self._planted)
            counts.update(planted=int(planted.sum()), planted_pruned=int((planted & pruned).sum()))
        return counts


def _shares_pruned(count: Counter[str]) -> dict[str, float]:
    shares = {"pruned": count["pruned"] / count["nodes"]}
    if count["planted"]:
        shares["pruned_planted"] = count["planted_pruned"] / count["planted"]
        shares["pruned_genuine"] = (count["pruned"] - count["planted_pruned"]) / (count["nodes"] - count["planted"])
    return shares
