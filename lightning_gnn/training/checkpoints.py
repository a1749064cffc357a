"""Writing and reading checkpoints, which hold tensors and plain values and nothing else."""

import copy
import pickle
from pathlib import Path
from typing import Any, TypeVar

import torch
from lightning import LightningModule, Trainer
from lightning.pytorch.callbacks import EarlyStopping, ModelCheckpoint
from lightning.pytorch.plugins import TorchCheckpointIO

from lightning_gnn.files import atomic
from registry.errors import UserError

FORMAT = 1
SELECTION = "val/score"

Module = TypeVar("Module", bound=LightningModule)


def read_checkpoint(path: str | Path) -> dict[str, Any]:
    """Load a checkpoint of this package onto the CPU, without running anything that it names."""
    try:
        checkpoint = torch.load(Path(path).expanduser(), map_location="cpu", weights_only=True)
    except (FileNotFoundError, IsADirectoryError):
        raise UserError(f"There is no checkpoint file {path}.") from None
    except (OSError, RuntimeError, EOFError, LookupError, ValueError, pickle.UnpicklingError):
        raise UserError(f"{path} is damaged, or is not a checkpoint of tensors and plain values.") from None
    if not isinstance(checkpoint, dict) or "lightning_gnn" not in checkpoint:
        raise UserError(f"{path} is not a lightning-gnn checkpoint.")
    if (found := checkpoint["lightning_gnn"]["format"]) > FORMAT:
        raise UserError(f"{path} has format {found}, and this version reads up to {FORMAT}. Upgrade lightning-gnn.")
    return checkpoint


class AtomicCheckpointIO(TorchCheckpointIO):
    """Lightning stages a file in the system's temporary folder, and a move from there may be a slow, torn copy."""

    def save_checkpoint(self, checkpoint: dict[str, Any], path: Any, storage_options: Any = None) -> None:
        with atomic(Path(path)) as file:
            torch.save(checkpoint, file)


class Checkpoints(ModelCheckpoint):
    """Keeps `best.ckpt`, by validation data, and `last.ckpt`, which resumes the run after any epoch."""

    state_key = "Checkpoints"

    def __init__(self, dirpath: str | Path | None = None) -> None:
        super().__init__(dirpath, "best", SELECTION, mode="max", save_last=True, enable_version_counter=False)

    def on_train_batch_end(self, *args: Any, **kwargs: Any) -> None:
        """Saves happen between epochs only."""

    def on_train_epoch_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        if trainer.fast_dev_run:  # type: ignore[attr-defined]
            return
        if self._should_save_on_train_epoch_end(trainer) and SELECTION in trainer.callback_metrics:
            self._save_topk_checkpoint(trainer, self._monitor_candidates(trainer))
        self._save_last_checkpoint(trainer, self._monitor_candidates(trainer))

    def on_validation_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        if not self._should_skip_saving_checkpoint(trainer) and not self._should_save_on_train_epoch_end(trainer):
            self._save_topk_checkpoint(trainer, self._monitor_candidates(trainer))

    def state_dict(self) -> dict[str, Any]:
        """No paths: after a move or a copy they would lead to another run's files, which a save would delete."""
        return {"best_model_score": self.best_model_score}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        best, score = str(Path(self.dirpath or "") / "best.ckpt"), state_dict["best_model_score"]
        if score is not None:
            self.best_model_path = self.kth_best_model_path = best
            self.best_model_score = self.kth_value = score
            self.best_k_models = {best: score}


class Patience(EarlyStopping):
    """Early stopping on validation data that also holds when a stopped run is resumed."""

    state_key = "Patience"

    def __init__(self, patience: int) -> None:
        super().__init__(SELECTION, patience=patience, mode="max", strict=False)

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        super().load_state_dict(state_dict | {"patience": self.patience})

    def on_train_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        trainer.should_stop |= self.wait_count >= self.patience


def best_path(trainer: Trainer) -> str:
    return getattr(trainer.checkpoint_callback, "best_model_path", "")


def best_copy(trainer: Trainer, module: Module) -> Module:
    """A copy of `module` with the best checkpoint's weights, or its own if none was saved. Every rank calls this."""
    path = best_path(trainer)
    weights = trainer.strategy.broadcast(
        read_checkpoint(path)["state_dict"] if path and trainer.is_global_zero else None
    )
    best = copy.deepcopy(module)
    if weights:
        best.load_state_dict(weights)
    return best.to(trainer.strategy.root_device).eval()
