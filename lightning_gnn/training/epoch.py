"""What one pass over a loader found, with each graph counted once on any number of ranks."""

from collections import defaultdict

import torch
from torch import Tensor
from torchmetrics import Metric
from torchmetrics.utilities import dim_zero_cat

from lightning_gnn.data import Batch
from lightning_gnn.nn import Output
from registry.errors import UserError


class Evaluation:
    """G graphs, in order of their position in the dataset. Not a dataclass, whose tensors torchmetrics squeezes."""

    def __init__(self, ids: Tensor, outputs: Tensor, y: Tensor, metrics: dict[str, float]) -> None:
        self.ids, self.outputs, self.y = ids, outputs, y  # [G], [G, K], and [G] or [G, K]
        self.metrics = metrics
        self.members: Tensor | None = None  # [G, M, K]


class Epoch(Metric):
    """Collects each step's tensors where they are. `compute` gathers the ranks, and does the arithmetic once."""

    full_state_update = False
    ids: list[Tensor]
    outputs: list[Tensor]
    y: list[Tensor]
    sums: list[Tensor]  # each [1, terms]: a step's losses, summed over its graphs
    kept: list[Tensor]
    planted: list[Tensor]
    members: list[Tensor]

    def __init__(self, weights: dict[str, float]) -> None:
        """`weights` are those of the task's loss, `reconstruction` and `pool`."""
        super().__init__(compute_with_cache=False)
        self.weights, self.terms = weights, [""]
        for name in ("ids", "outputs", "y", "sums", "kept", "planted", "members"):
            self.add_state(name, [], "cat")

    def update(self, batch: Batch, output: Output, terms: list[str], sums: Tensor) -> None:
        self.terms[:] = terms
        kept = batch.graphs.x.new_ones(len(batch.graphs.x), dtype=torch.bool) if output.kept is None else output.kept
        step = {"ids": batch.ids, "outputs": output.logits.detach(), "y": batch.y, "sums": sums.detach()[None]}
        members = None if output.members is None else output.members.detach()
        for name, values in (step | {"kept": kept, "planted": batch.planted, "members": members}).items():
            if values is not None:  # a batch of weight 0 only fills in for a rank with no graphs left
                _append(getattr(self, name), values if batch.weight else values[:0])

    def check_finite(self) -> None:
        """Name the terms of the first step whose loss is not finite."""
        if self.sums and not (finite := torch.cat(self.sums).isfinite()).all():
            first = finite[~finite.all(1)][0].tolist()
            names = ", ".join(dict.fromkeys(name for name, good in zip(self.terms, first, strict=True) if not good))
            raise UserError(f"The loss is not finite in: {names}. Try a lower --model.lr, and check the pool.")

    def compute(self) -> Evaluation:
        ids, outputs, y, sums, kept = (
            dim_zero_cat(state).cpu() for state in (self.ids, self.outputs, self.y, self.sums, self.kept)
        )
        metrics: dict[str, float] = defaultdict(float, dict.fromkeys(["loss", *self.weights], 0.0))
        for name, mean in zip(self.terms, (sums.double().sum(0) / len(ids)).tolist(), strict=True):
            group = name.partition("/")[0]
            metrics["loss"] += self.weights[group] * mean
            for key in {group: None, name: None}:
                metrics[key] += mean
        metrics["pruned"] = _share(~kept)
        if len(self.planted) and (planted := dim_zero_cat(self.planted).cpu().bool()).any():
            metrics |= {"pruned_planted": _share(~kept[planted]), "pruned_genuine": _share(~kept[~planted])}
        ids, order = ids.sort()
        found = Evaluation(ids, outputs[order].float(), y[order], dict(metrics))
        found.members = dim_zero_cat(self.members).cpu()[order] if len(self.members) else None
        return found


def _append(parts: list[Tensor], values: Tensor) -> None:
    """Join them now and then. Each small tensor that stays splits the memory that a step freed, so the heap grows."""
    parts.append(values)
    while len(parts) > 1 and len(parts[-2]) <= 2 * len(parts[-1]):
        parts[-2:] = [torch.cat(parts[-2:])]


def _share(flags: Tensor) -> float:
    return int(flags.count_nonzero()) / len(flags)
