"""The callbacks that end a run early: in a search when it falls behind, and always when nobody waits for it."""

import math
from collections.abc import Callable
from typing import Any

from lightning import Callback, Trainer

from lightning_gnn.targets.metrics import Scorer
from registry.errors import UserError

MARKS, FIRST_MARK = 10, 3  # a trial is judged after each tenth of its epochs, from the third on


class MedianStopping(Callback):
    """Stops a trial whose best validation score so far is below the median of earlier trials' at the same mark."""

    def __init__(self, metric: str, medians: list[float]) -> None:
        self.metric, self.medians = metric, medians
        self.curve: list[float] = []  # the best score at each mark; higher is better
        self.best, self.stopped = -math.inf, False

    def on_train_epoch_end(self, trainer: Trainer, pl_module: Any) -> None:
        target, scores = pl_module.schema.target, pl_module.epoch_metrics
        metric = self.metric if f"val/{self.metric}" in scores else target.metric  # not all are scored in each epoch
        if f"val/{metric}" in scores:
            self.best = max(self.best, Scorer(target, [metric]).sign(metric) * scores[f"val/{metric}"])
        epochs = trainer.max_epochs or -1
        mark = MARKS * (trainer.current_epoch + 1) // epochs if epochs > 0 else 0
        if mark > len(self.curve):
            self.curve += [self.best] * (mark - len(self.curve))
            if self.medians and FIRST_MARK <= mark < MARKS and -math.inf < self.best < self.medians[mark - 1]:
                self.stopped = trainer.should_stop = True

    def on_train_end(self, trainer: Trainer, pl_module: Any) -> None:
        if not self.stopped:  # it may have run out of patience
            self.curve += [self.best] * (MARKS - len(self.curve))


class StopIfCancelled(Callback):
    def __init__(self, is_cancelled: Callable[[], bool]) -> None:
        self.is_cancelled = is_cancelled

    def on_train_batch_start(self, *args: Any) -> None:
        if self.is_cancelled():
            raise UserError("it was cancelled")
