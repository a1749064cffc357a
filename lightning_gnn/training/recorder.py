"""The callback that writes a run's figures to its folder and its loggers."""

import csv
import io
from pathlib import Path
from typing import Any

from lightning import Callback, LightningModule, Trainer

from lightning_gnn.files import write_atomically, write_json
from lightning_gnn.training import metrics, tracking
from lightning_gnn.training.checkpoints import best_copy, best_path
from lightning_gnn.training.classifier import Classifier, named
from lightning_gnn.training.tally import Evaluation


class Recorder(Callback):
    """Writes `split.json`, `history.csv`, and the best checkpoint's `metrics.json` and `confusion.json`.

    `state` travels in every checkpoint, for the command that resumes it.
    """

    def __init__(self, folder: Path, state: dict[str, Any]) -> None:
        self.folder, self.state = folder, state
        self.figures: dict[str, float] = {}
        self.evaluations: dict[str, Evaluation] = {}

    def state_dict(self) -> dict[str, Any]:
        return self.state

    def on_fit_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self._columns: list[str] = []
        if trainer.is_global_zero:
            write_json(self.folder / "split.json", trainer.datamodule.split.to_dict())  # type: ignore[attr-defined]

    def on_train_epoch_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        """The module closes an epoch after its callbacks have, so each row is written one hook later."""
        assert isinstance(pl_module, Classifier)
        if trainer.is_global_zero and pl_module.history:
            self._write_history(pl_module.history)

    def on_fit_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        assert isinstance(pl_module, Classifier)
        best, data = best_copy(trainer, pl_module), trainer.datamodule  # type: ignore[attr-defined]
        with trainer.precision_plugin.forward_context():
            self.evaluations = {
                "val": best.evaluate(data.val_dataloader()),
                "test": best.evaluate(data.test_dataloader()),
            }
        validation, test = best.validation_figures(self.evaluations["val"]), self.evaluations["test"]
        history = pl_module.history
        rest = named("test", test.figures) | {
            "epochs": len(history),
            "parameters": sum(parameter.numel() for parameter in best.parameters()),
            "training_seconds": sum(epoch["seconds"] for epoch in history),
        }
        if not trainer.is_global_zero:
            return
        self._columns = []
        self._write_history(history)
        for logger in trainer.loggers:  # under names of their own, so that the curves end where training did
            logger.log_metrics(named("best", validation) | rest, trainer.global_step)
        self.record(trainer, best, validation | rest, test)
        if (run := tracking.wandb_run(trainer)) and (path := best_path(trainer)):
            tracking.log_best(run, path, validation)

    def record(self, trainer: Trainer, model: Classifier, figures: dict[str, float], evaluation: Evaluation) -> None:
        self.figures = figures
        write_json(self.folder / "metrics.json", figures, indent=2)
        names, counts = model.answers, metrics.confusion_matrix(evaluation.logits, evaluation.y).tolist()
        cells = [
            {"true": true, "predicted": predicted, "count": count}
            for true, row in zip(names, counts, strict=True)
            for predicted, count in zip(names, row, strict=True)
        ]
        write_json(self.folder / "confusion.json", cells)
        if run := tracking.wandb_run(trainer):
            tracking.log_table(run, "confusion_matrix", cells)

    def _write_history(self, history: list[dict[str, float]]) -> None:
        """Append the newest row, or write all of them if it brings new columns."""
        path, text = self.folder / "history.csv", io.StringIO()
        if self._columns and history[-1].keys() <= set(self._columns):
            with path.open("a", newline="") as file:
                csv.DictWriter(file, self._columns).writerow(history[-1])
            return
        self._columns = list({name: None for row in history for name in row})
        writer = csv.DictWriter(text, self._columns)
        writer.writeheader()
        writer.writerows(history)
        write_atomically(path, text.getvalue())
