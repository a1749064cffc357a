"""Which checkpoints are kept, and when training stops. Both follow the validation score."""

from pathlib import Path
from typing import Any

import torch
from lightning import LightningModule, Trainer
from lightning.pytorch.callbacks import EarlyStopping, ModelCheckpoint

from lightning_gnn.training.checkpoints import read_checkpoint

SELECTION = "val/score"


class Checkpoints(ModelCheckpoint):
    """Keeps `best.ckpt`, by validation data, and `last.ckpt`, which resumes the run after any epoch."""

    state_key = "Checkpoints"

    def __init__(self, dirpath: str | Path | None = None) -> None:
        super().__init__(dirpath, "best", SELECTION, mode="max", save_last=True, enable_version_counter=False)

    def on_train_batch_end(self, *args: Any, **kwargs: Any) -> None:
        """Saves happen after a validation or an epoch only."""

    on_exception = on_train_batch_end

    def on_train_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        if self.best_model_score is None:  # nothing has chosen, so the last epoch is the best
            self.best_model_path = self._save(trainer, "best.ckpt")

    def on_validation_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        within_epoch = not trainer.is_last_batch and not trainer.sanity_checking
        if trainer.state.fn == "fit" and within_epoch:
            self._keep_if_best(trainer)

    def on_train_epoch_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self._keep_if_best(trainer)
        self.last_model_path = self._save(trainer, "last.ckpt")

    def _keep_if_best(self, trainer: Trainer) -> None:
        score = None if trainer.lightning_module.select_by == "last" else trainer.callback_metrics.get(SELECTION)
        if score is not None and (self.best_model_score is None or score.item() > self.best_model_score.item()):
            self.best_model_score = score.cpu()
            self.best_model_path = self._save(trainer, "best.ckpt")

    def _save(self, trainer: Trainer, name: str) -> str:
        if trainer.fast_dev_run:  # type: ignore[attr-defined]
            return ""
        trainer.save_checkpoint(path := f"{self.dirpath}/{name}", weights_only=False)  # with the optimiser
        for logger in trainer.loggers if trainer.is_global_zero else []:
            logger.after_save_checkpoint(self)
        return path

    def state_dict(self) -> dict[str, Any]:
        """No paths: after a move or a copy they would lead to another run's files."""
        return {"best_model_score": self.best_model_score}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        if state_dict["best_model_score"] is not None:
            self.best_model_path, self.best_model_score = f"{self.dirpath}/best.ckpt", state_dict["best_model_score"]


class Patience(EarlyStopping):
    """Early stopping on validation data that also holds when a stopped run is resumed."""

    state_key = "Patience"

    def __init__(self, patience: int) -> None:
        super().__init__(SELECTION, patience=patience, mode="max", strict=False)

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        super().load_state_dict(state_dict | {"patience": self.patience})

    def on_train_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        trainer.should_stop |= self.wait_count >= self.patience


def has_default_checkpoints(trainer: Trainer) -> bool:
    """Whether the Trainer's only checkpoint callback is one on which nothing was set."""
    callbacks, default = trainer.checkpoint_callbacks, ModelCheckpoint()
    return [type(callback) for callback in callbacks] == [ModelCheckpoint] and vars(callbacks[0]) == vars(default)


def best_path(trainer: Trainer) -> str:
    return getattr(trainer.checkpoint_callback, "best_model_path", "")


def load_best(trainer: Trainer, module: torch.nn.Module) -> None:
    """Give `module` the best checkpoint's weights, if one was saved. Every rank calls this, and one reads the file."""
    path = best_path(trainer) if trainer.is_global_zero else None
    if weights := trainer.strategy.broadcast(read_checkpoint(path)["state_dict"] if path else None):
        module.load_state_dict(weights)
