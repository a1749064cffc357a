"""The task's loss and metrics, and the score that chooses between checkpoints."""

import torch
from torch import Tensor

from lightning_gnn.nn import Output
from lightning_gnn.targets import Target, metrics
from lightning_gnn.training.epoch import Evaluation
from registry import LOSSES, METRICS, Choice
from registry.errors import UserError, unknown

RESAMPLES = 200


class Objective(torch.nn.Module):
    def __init__(
        self, target: Target, loss: Choice | None, label_smoothing: float, extra: list[Choice], select_by: str
    ) -> None:
        super().__init__()
        self.target, loss = target, loss or LOSSES.choose(target.default_loss)
        metrics.require_kind(f"The loss {loss.name!r}", loss.component, target)
        for argument, option, asked in (
            ("weight", "--data.weight_classes", target.weights),
            ("label_smoothing", "--model.label_smoothing", label_smoothing),
        ):
            if asked and (loss.instance is not None or not loss.takes(argument)):
                raise UserError(
                    f"{option} would have no effect, since the loss {loss.name!r} is given no `{argument}`."
                )
        weight = torch.tensor(target.weights) if target.weights else None
        self.criterion = loss.build(weight=weight, label_smoothing=label_smoothing)
        self.term: str = getattr(self.criterion, "term", loss.label)

        self.select_by = {"metric": str(target.metric), "last": str(target.metric), "loss": self.term}.get(
            select_by, select_by
        )
        named = [self.select_by] if self.select_by in METRICS else []
        each_epoch = [target.metric, *target.default_metrics, *named, *extra]
        self.score = metrics.Scorer(target, each_epoch)
        self.final_score = metrics.Scorer(target, [*each_epoch, *target.final_metrics])
        if self.select_by not in (self.term, *self.score.metrics):
            raise unknown("--model.select_by", select_by, ["metric", "last", "loss", self.term, *METRICS.all()])
        if self.term in (*self.final_score.metrics, "loss", "pool", "reconstruction"):
            raise UserError(f"The loss {self.term!r} has the name of a metric. Register it under another.")
        self.sign = -1 if self.select_by == self.term else self.score.sign(self.select_by)

    def forward(self, outputs: Tensor, y: Tensor) -> Tensor:
        """[B]: each graph's loss."""
        loss = self.target.loss(self.criterion, outputs.float(), y)
        if loss.shape != (len(y),):
            raise UserError(f"The loss must give one value per graph, [{len(y)}], not {list(loss.shape)}.")
        return loss

    def terms(self, output: Output, y: Tensor) -> tuple[list[str], Tensor]:
        """The names of the task's loss and of all the others, and their values for each graph: [terms, B]."""
        by_member = self.training and output.members is not None
        task = self._of_members(output.members, y) if by_member else self.forward(output.logits, y)  # type: ignore[arg-type]
        names, losses = zip((self.term, task), *output.losses, strict=True)
        return list(names), torch.stack(losses)

    def _of_members(self, members: Tensor, y: Tensor) -> Tensor:
        """[B]: the mean of each member's own loss, for outputs [B, M, K]."""
        return self.forward(members.flatten(0, 1), y.repeat_interleave(members.shape[1], 0)).view(len(y), -1).mean(1)

    def add_scores(self, found: Evaluation, final: bool) -> Evaluation:
        """The final scores are also given for each task, and for the trivial answer."""
        found.metrics |= (self.final_score if final else self.score)(found.outputs, found.y, detailed=final)
        if final and self.target.trivial:
            constant = torch.tensor(self.target.trivial).expand_as(found.outputs)
            found.metrics |= named("trivial", self.final_score(constant, found.y))
        found.metrics["graphs"] = len(found.ids)
        return found

    def interval(self, found: Evaluation) -> dict[str, float]:
        """The 95% bootstrap interval of the dataset's metric, over the graphs."""
        name, generator = str(self.target.metric), torch.Generator().manual_seed(0)
        score, count = metrics.Scorer(self.target, [name]), len(found.y)
        samples = (torch.randint(count, (count,), generator=generator) for _ in range(RESAMPLES))
        scores = torch.tensor([score(found.outputs[rows], found.y[rows]).get(name, torch.nan) for rows in samples])
        low, high = scores.nanquantile(torch.tensor([0.025, 0.975])).tolist()
        return {f"low/{name}": low, f"high/{name}": high} if name in found.metrics else {}

    def selection_score(self, scores: dict[str, float]) -> float:
        """What checkpoints and sweeps maximise: the chosen metric, with ties going to the lower loss."""
        loss = scores[self.term]
        if self.select_by == self.term or self.select_by not in scores:
            return -loss
        return self.sign * scores[self.select_by] - self.target.tie_weight * loss / (1 + abs(loss))


def weighted(terms: list[str], losses: Tensor, weights: dict[str, float]) -> Tensor:
    """The sum over `losses` [terms, ...], each times the weight of its group."""
    factors = [weights[term.partition("/")[0]] for term in terms]
    if set(factors) == {1}:
        return losses.sum(0)
    return torch.stack([factor * loss for factor, loss in zip(factors, losses, strict=True)]).sum(0)


def named(part: str, scores: dict[str, float]) -> dict[str, float]:
    return {f"{part}/{name}": value for name, value in scores.items()}
