"""The callback that writes a run's split and final scores to its folder and its loggers."""

from pathlib import Path
from typing import Any

from lightning import Callback, Trainer

from lightning_gnn.files import write_json
from lightning_gnn.training.callbacks.checkpoints import best_path
from lightning_gnn.training.objective import named

RESULTS = ("metrics.json", "confusion.json", "explanations.json", "substructures.csv", "report.html")


def wandb_run(trainer: Trainer) -> Any:
    """The Trainer's W&B run, if it has one. W&B is slow to import, so a Trainer without loggers goes without."""
    if not trainer.loggers:
        return None
    from lightning_gnn.training import tracking

    return tracking.wandb_run(trainer)


class Recorder(Callback):
    """Writes `split.json`, `metrics.json` and `confusion.json`.

    `state` travels in every checkpoint, for the command that resumes it.
    """

    def __init__(self, folder: Path, state: dict[str, Any]) -> None:
        self.folder, self.state = folder, state
        self.metrics: dict[str, float] = {}  # grows as training, validation and the test end
        self.finished = False

    def state_dict(self) -> dict[str, Any]:
        return self.state

    def on_fit_start(self, trainer: Trainer, pl_module: Any) -> None:
        if trainer.is_global_zero:
            write_json(self.folder / "split.json", trainer.datamodule.split.to_dict())  # type: ignore[attr-defined]

    def on_train_start(self, trainer: Trainer, pl_module: Any) -> None:
        """A finished run that goes on is about to replace the checkpoint that its results describe."""
        for name in RESULTS if trainer.is_global_zero else ():
            (self.folder / name).unlink(missing_ok=True)

    def on_fit_end(self, trainer: Trainer, pl_module: Any) -> None:
        self.metrics = {
            "epochs": len(pl_module.history),
            "parameters": sum(parameter.numel() for parameter in pl_module.parameters()),
            "training_seconds": sum(epoch["seconds"] for epoch in pl_module.history),
        }
        if not trainer.datamodule.split.holds_out:  # type: ignore[attr-defined]
            self._log_best(trainer, {})  # no validation or test follows
            if trainer.is_global_zero:
                write_json(self.folder / "metrics.json", self.metrics, indent=2)
            self.finished = True

    def on_validation_end(self, trainer: Trainer, pl_module: Any) -> None:
        if trainer.state.fn == "validate" and "epochs" not in self.metrics:
            self._record(trainer, pl_module, "val")

    def on_test_end(self, trainer: Trainer, pl_module: Any) -> None:
        if "epochs" in self.metrics:
            found = pl_module.evaluations.get("val")
            validation = named("val", found.metrics) if found else {}
            self._log_best(trainer, validation)
            self.metrics |= validation
        self._record(trainer, pl_module, "test")

    def _log_best(self, trainer: Trainer, validation: dict[str, float]) -> None:
        for logger in trainer.loggers:  # under names of their own, so that the curves end where training did
            logger.log_metrics(named("best", validation) | self.metrics, trainer.global_step)
        if (run := wandb_run(trainer)) and (path := best_path(trainer)):
            from lightning_gnn.training.tracking import log_best

            log_best(run, path, validation)

    def _record(self, trainer: Trainer, model: Any, part: str) -> None:
        found, target, run = model.evaluations[part], model.schema.target, wandb_run(trainer)
        self.metrics |= named(part, found.metrics)
        if trainer.is_global_zero:
            write_json(self.folder / "metrics.json", self.metrics, indent=2)
            if cells := target.confusion(found.outputs, found.y):
                write_json(self.folder / "confusion.json", cells)
            pairs = target.scatter(found.outputs, found.y)
            points = [{"value": name, "true": t, "predicted": p} for name in pairs for t, p in pairs[name]]
            for name, rows in (("confusion_matrix", cells), ("predicted_against_true", points)):
                if run and rows:
                    from lightning_gnn.training.tracking import log_table

                    log_table(run, name, rows)
        self.finished = True
