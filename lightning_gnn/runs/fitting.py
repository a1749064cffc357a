"""`fit`: training, or going on with it, and then scoring and explaining the best checkpoint."""

import shlex
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import lightning

from lightning_gnn.files import write_atomically
from lightning_gnn.runs import inheritance, slurm
from lightning_gnn.runs.evaluating import Evaluating
from lightning_gnn.training import TraP2Callback, recipe
from lightning_gnn.training.callbacks.checkpoints import Checkpoints, Patience, load_best
from lightning_gnn.training.callbacks.history import History
from lightning_gnn.training.callbacks.recorder import Recorder
from registry.errors import UserError


class Fitting(Evaluating):
    def fit(self, report: bool = True) -> None:
        """Train, then validate and test the best checkpoint. Without `report`, nothing is explained or drawn."""
        if "max_epochs" not in self.config.trainer:
            self.config = self.config.replace(
                {"trainer.max_epochs": 100 if self.config.nodes else recipe.epochs(self.data)}
            )
        config, source = self.config, Path(self.config.ckpt_path or "").expanduser().absolute()
        home = source.parent if source.name == "last.ckpt" and source.with_name("split.json").exists() else None
        self.folder = folder = home if home and not config.run_dir else self.folder
        in_place = home is not None and home.resolve() == folder.resolve()
        earlier = inheritance.recorded(config.checkpoint or {}) if in_place else {}

        report = report and config.nodes != "cluster"
        recorder = Recorder(folder, {"options": config.options(), "job": config.job})
        explainer = TraP2Callback(**config.explain, folder=folder, after="test")
        callbacks = [recorder, *([explainer] if report else []), Checkpoints(folder), History(folder / "history.csv")]
        automatic = None if self.model.select_by == "last" else recipe.PATIENCE
        patience = automatic if isinstance(config.patience, str) else config.patience
        trainer = self._trainer_with(*callbacks, *([Patience(patience)] if patience else []))
        if not self.data.split.holds_out:
            trainer.limit_val_batches = 0
        if config.ckpt_path:
            self._check_resumable()
        epochs = len(self.model.history)
        self.has_advanced = lambda: len(self.model.history) > epochs
        with self._resumable(recorder), self._logged(in_place, earlier.get("wandb_id")):
            recorder.state["wandb_id"] = self.wandb_run and self.wandb_run.id
            if config.ckpt_path and trainer.is_global_zero:
                self._carry_best(source, home)
            trainer.fit(self.model, datamodule=self.data, ckpt_path=config.ckpt_path and source, weights_only=True)
            load_best(trainer, self.model)
            if self.data.split.holds_out:
                self._score(trainer)
            elif report:
                self._explain_training_graphs(trainer, explainer)
        self.metrics, self.explanations = recorder.metrics, explainer.explanations

    def _carry_best(self, source: Path, home: Path | None) -> None:
        """Give the folder the checkpoint to beat. Where no score has chosen one, the latest is the best."""
        chosen = (self.config.checkpoint or {}).get("callbacks", {}).get("Checkpoints", {}).get("best_model_score")
        own = self.folder / "best.ckpt"
        if home and (home / "best.ckpt").exists() and chosen is not None:
            source = home / "best.ckpt"
        if not own.exists() or (chosen is None and home and home.resolve() == self.folder.resolve()):
            write_atomically(own, source.read_bytes())

    def _score(self, trainer: lightning.Trainer) -> None:
        loggers, trainer.loggers = trainer.loggers, []  # or each validation curve would get one more point
        try:
            trainer.validate(self.model, datamodule=self.data, verbose=False)
        finally:
            trainer.loggers = loggers
        trainer.test(self.model, datamodule=self.data, verbose=False)

    def _check_resumable(self) -> None:
        checkpoint, epochs = self.config.checkpoint or {}, len(self.model.history)
        if 0 <= (self.trainer.max_epochs or -1) < epochs:
            raise UserError(f"The checkpoint has trained for {epochs} epochs, so --trainer.max_epochs cannot be fewer.")
        saved = inheritance.data_state(checkpoint)["split"]
        if {part: ids.tolist() for part, ids in saved.items()} != self.data.split.to_dict():
            raise UserError(f"The split ({self.data.split.description}) has changed since the checkpoint was trained.")
        lost = [f"--{key}" for key in inheritance.withheld(checkpoint) if key not in self.config.given]
        if lost and self.trainer.is_global_zero:
            self.say(
                f"Going on without {', '.join(lost)}, which a checkpoint may not import. Add --config RUN/config.yaml."
            )

    @contextmanager
    def _resumable(self, recorder: Recorder) -> Iterator[None]:
        """Say what a stopped `fit` has left, and how to go on."""
        try:
            yield
        except slurm.Requeued:
            raise
        except (SystemExit, KeyboardInterrupt):
            last = self.folder / "last.ckpt"
            words = ["fit", "--config", str(self.folder / "config.yaml"), "--ckpt_path", str(last)]
            advice = f"Go on with: {shlex.join(words)}" if last.exists() else "Repeat the command to start again."
            raise UserError(f"The run was stopped before its end. {advice}") from None
        except Exception as error:
            if not recorder.finished:
                raise
            if not isinstance(error, UserError | OSError):
                traceback.print_exc()
            complete = f"The checkpoints and metrics in {self.folder} are complete."
            raise UserError(f"Explaining failed: {error}\n{complete}") from None
