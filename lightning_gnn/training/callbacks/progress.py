"""One progress bar for a whole command, cheap enough for steps that take a millisecond."""

import math
import sys
from typing import Any

from lightning import LightningModule, Trainer
from lightning.pytorch.callbacks import ProgressBar
from tqdm import tqdm


class Progress(ProgressBar):
    def __init__(self) -> None:
        super().__init__()
        self._bar, self._enabled = tqdm(disable=True), True

    def disable(self) -> None:
        self._enabled = False

    def enable(self) -> None:
        self._enabled = True

    def _open(self, title: str, total: float, done: int = 0, delay: float = 0) -> None:
        known = total if 0 <= total < math.inf else None
        self._bar = tqdm(
            desc=title, total=known, initial=done, unit="step", mininterval=0.3, delay=delay, disable=not self._enabled
        )

    def _advance(self, *args: Any, **kwargs: Any) -> None:
        self._bar.update()

    def _close(self, *args: Any) -> None:
        self._bar.close()

    def setup(self, trainer: Trainer, pl_module: LightningModule, stage: str) -> None:
        super().setup(trainer, pl_module, stage)
        unfitted = pl_module.hparams.get("subtree_models") and not getattr(pl_module, "prepared", False)
        if self._enabled and stage == "fit" and unfitted:
            tqdm.write("Fitting the models on subtree counts.", sys.stderr)

    def on_train_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        steps = trainer.num_training_batches
        self._open("Training", (trainer.max_epochs or -1) * steps, int(trainer.current_epoch * steps))

    def on_train_epoch_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        name = f"val/{pl_module.schema.target.metric}"  # type: ignore[union-attr]
        score = f", {name} {trainer.callback_metrics[name]:.3f}" if name in trainer.callback_metrics else ""
        self._bar.set_postfix_str(f"epoch {trainer.current_epoch + 1}{score}", refresh=False)

    def on_test_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self._open("Testing", sum(trainer.num_test_batches), delay=1)

    def on_predict_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        if (steps := sum(trainer.num_predict_batches)) < math.inf:  # a stream shows its own progress
            self._open("Predicting", steps)

    on_train_batch_end = on_test_batch_end = on_predict_batch_end = _advance
    on_train_end = on_test_epoch_end = on_predict_epoch_end = on_exception = _close  # type: ignore[assignment]
