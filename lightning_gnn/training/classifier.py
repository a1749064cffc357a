"""What the graph and node classifiers share: the steps, the figures, the optimiser and the checkpoint."""

import json
import math
import time
import warnings
from abc import ABC, abstractmethod
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, Self

import numpy as np
import torch
from lightning import Callback, LightningModule
from lightning.pytorch.callbacks import ModelCheckpoint
from pydantic import Field, NonNegativeFloat, PositiveFloat
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits, cross_entropy

from lightning_gnn.data import Batch, GraphDataModule, Schema
from lightning_gnn.nn import Output
from lightning_gnn.training.checkpoints import FORMAT, SELECTION, Checkpoints, read_checkpoint
from lightning_gnn.training.lineage import Lineage
from lightning_gnn.training.optimization import Optimizer, Schedule, make_optimizer, rate_factor
from lightning_gnn.training.tally import Evaluation, Tally
from registry.errors import UserError
from registry.options import validate

CHECK_EVERY = 20  # steps between looks at the loss, each of which waits for a GPU

warnings.filterwarnings("ignore", ".*LeafSpec", module="lightning")  # torch's word to Lightning, in every loop


class Classifier(LightningModule, ABC):
    """A network that takes its sizes from the DataModule, or from a checkpoint.

    Args:
        lr: The learning rate, or its peak under a schedule.
        optimizer: SGD has a momentum of 0.9.
        weight_decay: The optimiser's weight decay.
        schedule: `cosine` falls to zero over the run; `one_cycle` first rises for a fifth of it.
        label_smoothing: The share of each training label that is spread over all classes.
        select_by: The validation figure that chooses the best checkpoint and stops early. `metric` is the dataset's
            own, with ties going to the lower cross-entropy.
    """

    task: ClassVar[str]
    network: torch.nn.Module
    schema: Schema

    def __init__(
        self,
        lr: PositiveFloat = 2e-3,
        optimizer: Optimizer = "adam",
        weight_decay: NonNegativeFloat = 0.0,
        schedule: Schedule = "constant",
        label_smoothing: Annotated[float, Field(ge=0, lt=1)] = 0.0,
        select_by: Literal["metric", "cross_entropy"] = "metric",
    ) -> None:
        given = {name: value for name, value in locals().items() if name not in ("self", "__class__")}
        super().__init__()
        self.hparams.update(validate("the model", Classifier, given))
        self.lr, self.label_smoothing, self.select_by = float(lr), float(label_smoothing), select_by
        self._log_hyperparams = True
        self.loss_weights = {"cross_entropy": 1.0}
        self.history: list[dict[str, float]] = []  # each epoch's figures
        self.lineage: Lineage | None = None
        self.epoch_seed = int(torch.randint(2**31, ()))

    def __setattr__(self, name: str, value: Any) -> None:
        # Lightning sets this name around every hook, some fifty times a step, and torch checks each for parameters.
        (object.__setattr__ if name == "_current_fx_name" else LightningModule.__setattr__)(self, name, value)

    @abstractmethod
    def build_network(self, inputs: int, outputs: int) -> torch.nn.Module: ...

    @abstractmethod
    def forward(self, batch: Batch) -> Output: ...

    @property
    def answers(self) -> list[str]:
        """What a prediction can be: the classes, or a task's no and yes."""
        return self.schema.classes or ["0", "1"]

    def build(self, schema: Schema) -> None:
        """Create the weights."""
        self.schema = schema
        self.network = self.build_network(schema.features.width, schema.outputs)
        weights = schema.class_weights and torch.tensor(schema.class_weights)
        self.class_weights: Tensor | None
        self.register_buffer("class_weights", weights, persistent=False)  # type: ignore[arg-type]

    def setup(self, stage: str) -> None:
        data = getattr(self.trainer, "datamodule", None)
        if isinstance(data, GraphDataModule):
            self.attach(data, training=stage == "fit")
        elif not hasattr(self, "network"):
            raise UserError("Pass a GraphDataModule as `datamodule`: the model takes its sizes from it.")

    def attach(self, data: GraphDataModule, training: bool) -> None:
        """Fit a new model to `data`; or hold `data` to a trained model's features, and to test graphs it never saw."""
        data.setup()
        if self.lineage is not None:
            self.lineage.check(data)
            data.load_state_dict(data.state_dict() | {"schema": self.schema.to_dict()})
        elif not hasattr(self, "network") or self.schema != data.schema:
            self.build(data.schema)
        if training:
            self.lineage = Lineage.of(data, self.lineage)

    def new_tally(self) -> Tally:
        return Tally(self.loss_weights, {"roc_auc", self.schema.metric})

    def step(self, batch: Batch, tally: Tally) -> Tensor:
        """The loss, summed over the batch's graphs."""
        output, y = self.forward(batch), batch.y
        logits, smoothing = output.logits.float(), self.label_smoothing * self.training
        if y.dim() == 1:
            loss = cross_entropy(logits, y, self.class_weights, reduction="none", label_smoothing=smoothing)
        else:
            known, target = ~y.isnan(), y.nan_to_num() * (1 - smoothing) + smoothing / 2
            losses = binary_cross_entropy_with_logits(logits, target, reduction="none", pos_weight=self.class_weights)
            loss = (losses * known).sum(1) / known.sum(1).clamp(min=1)
        return tally.add(batch, output, loss)

    @torch.no_grad()
    def evaluate(self, loader: Iterable[Batch]) -> Evaluation:
        """Score every graph of `loader`, outside a Trainer's loop. Call it in evaluation mode, on every rank."""
        tally = self.new_tally()
        for batch in loader:
            self.step(batch.to(self.device), tally)
        return tally.finish()

    def probabilities(self, logits: Tensor) -> Tensor:
        return logits.double().sigmoid() if self.schema.tasks else logits.double().softmax(-1)

    def on_fit_start(self) -> None:
        self.epoch_seed = self.trainer.strategy.broadcast(self.epoch_seed)

    def on_train_start(self) -> None:
        self.train()  # a loaded model arrives in evaluation mode, and Lightning leaves the mode alone
        self.on_train_epoch_start()  # which Lightning skips when it resumes within an epoch

    def on_train_epoch_start(self) -> None:
        # An epoch's randomness follows from its number, so that a resumed run goes on as the whole one would have.
        if loader := getattr(self.trainer.train_dataloader, "set_epoch", None):
            loader(self.epoch_seed, self.current_epoch)
        sequence = np.random.SeedSequence([self.epoch_seed, self.current_epoch, self.global_rank])
        torch.manual_seed(int(sequence.generate_state(1)[0]))
        self._training, self._epoch_start = self.new_tally(), time.perf_counter()
        self._epoch_figures: dict[str, float] = {}

    def training_step(self, batch: Batch, index: int) -> Tensor:
        loss = self.step(batch, self._training)
        if index % CHECK_EVERY == 0:
            self._training.check_finite()
        return loss * batch.share

    def on_train_epoch_end(self) -> None:
        if not self._training.started:  # resumed after the epoch's last step
            return
        self._training.check_finite()
        figures = named("train", self._training.finish().figures) | self._epoch_figures
        figures["lr"] = self.trainer.optimizers[0].param_groups[0]["lr"]
        self.history.append(
            {"epoch": self.current_epoch, **figures, "seconds": time.perf_counter() - self._epoch_start}
        )
        self._show_callbacks(figures)
        for logger in self.loggers:
            logger.log_metrics(self.history[-1], self.global_step)

    def on_validation_epoch_start(self) -> None:
        if self._validates_an_epoch:
            self._training.check_finite()
        self._validating = self.new_tally()

    def validation_step(self, batch: Batch, index: int) -> None:
        self.step(batch, self._validating)

    def on_validation_epoch_end(self) -> None:
        self._validating.check_finite()
        self.evaluation = self._validating.finish()
        figures = self.validation_figures(self.evaluation)
        if self._validates_an_epoch:
            self._epoch_figures = figures
            self._show_callbacks(figures)
        elif not self.trainer.sanity_checking:
            self._log_results(figures)

    @property
    def _validates_an_epoch(self) -> bool:
        return self.trainer.state.fn == "fit" and not self.trainer.sanity_checking

    def validation_figures(self, evaluation: Evaluation) -> dict[str, float]:
        """With the score that checkpoints and sweeps maximise."""
        figures, loss = evaluation.figures, evaluation.figures["cross_entropy"]
        by_metric = self.select_by == "metric" and self.schema.metric in figures
        score = figures[self.schema.metric] - 1e-4 * loss / (1 + loss) if by_metric else -loss
        return named("val", figures) | {SELECTION: score}

    def on_test_epoch_start(self) -> None:
        self._testing = self.new_tally()

    def test_step(self, batch: Batch, index: int) -> None:
        self.step(batch, self._testing)

    def on_test_epoch_end(self) -> None:
        self.evaluation = self._testing.finish()
        self._log_results(named("test", self.evaluation.figures))

    def predict_step(self, batch: Batch, index: int = 0) -> tuple[Tensor, Tensor]:
        """Positions in the dataset [B], and probabilities [B, outputs]."""
        probabilities, rows = self.probabilities(self.forward(batch).logits), None if batch.share else 0
        return batch.ids[:rows], probabilities[:rows]

    def _show_callbacks(self, figures: dict[str, float]) -> None:
        """In place of `self.log`, which costs a tenth of a training step for each figure."""
        values = torch.tensor(list(figures.values()), dtype=torch.float64)
        self.trainer.callback_metrics.update(zip(figures, values, strict=True))

    def _log_results(self, figures: dict[str, float]) -> None:
        self.log_dict({name: float(value) for name, value in figures.items()}, batch_size=1)

    def configure_optimizers(self) -> Any:
        options, trainer = self.hparams, self.trainer
        parameters = [parameter for parameter in self.parameters() if parameter.requires_grad]
        fused = not (trainer.gradient_clip_val and "mixed" in trainer.precision)  # Lightning refuses that pair
        optimizer = make_optimizer(options["optimizer"], parameters, self.lr, options["weight_decay"], fused)
        if options["schedule"] == "constant":
            return optimizer
        if not 0 <= (steps := trainer.estimated_stepping_batches) < math.inf:
            raise UserError("A schedule needs an end: set --trainer.max_epochs.")
        scheduler = torch.optim.lr_scheduler.LambdaLR(optimizer, rate_factor(options["schedule"], int(steps)))
        return {"optimizer": optimizer, "lr_scheduler": {"scheduler": scheduler, "interval": "step"}}

    def configure_callbacks(self) -> list[Callback]:
        """A Trainer's default checkpoint is the last epoch's. Unless the user chose otherwise, keep the best."""
        callbacks = self.trainer.checkpoint_callbacks
        untouched = [type(c) is ModelCheckpoint and not (c.monitor or c.dirpath or c.filename) for c in callbacks]
        if untouched == [True]:
            self.trainer.callbacks = [*(c for c in self.trainer.callbacks if c not in callbacks), Checkpoints()]  # type: ignore[attr-defined]
        return []

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        checkpoint["lightning_gnn"] = {
            "format": FORMAT,
            "task": self.task,
            "schema": self.schema.to_dict(),
            "lineage": self.lineage and self.lineage.to_dict(),
            "history": json.dumps(self.history),  # torch.save would look at each number in Python
            "epoch_seed": self.epoch_seed,
        }

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        saved = checkpoint["lightning_gnn"]
        schema = Schema.from_dict(saved["schema"])
        if not hasattr(self, "network") or self.schema != schema:
            self.build(schema)
        self.lineage = saved["lineage"] and Lineage(**saved["lineage"])
        self.history, self.epoch_seed = json.loads(saved["history"]), saved["epoch_seed"]

    @classmethod
    def from_checkpoint(cls, checkpoint: dict[str, Any], **options: Any) -> Self:
        """The trained model in evaluation mode, from what `read_checkpoint` gives."""
        if (task := checkpoint["lightning_gnn"]["task"]) != cls.task:
            raise UserError(f"The checkpoint classifies {task}s, and {cls.__name__} classifies {cls.task}s.")
        model = cls(**checkpoint["hyper_parameters"] | options)
        model.on_load_checkpoint(checkpoint)
        model.load_state_dict(checkpoint["state_dict"])
        return model.eval()

    @classmethod
    def load_from_checkpoint(cls, checkpoint_path: str | Path, map_location: Any = "cpu", **options: Any) -> Self:  # type: ignore[override]
        """In evaluation mode. Unlike Lightning's, it imports nothing that the file names."""
        return cls.from_checkpoint(read_checkpoint(checkpoint_path), **options).to(map_location)


def named(part: str, figures: dict[str, float]) -> dict[str, float]:
    return {f"{part}/{name}": value for name, value in figures.items()}
