"""What the graph and node classifiers share: the steps, the optimiser and the checkpoint."""

import json
import time
import warnings
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any, ClassVar, Self

import torch
from lightning import Callback, LightningModule
from pydantic import Field, NonNegativeFloat, PositiveFloat
from torch import Tensor

from lightning_gnn.data import Batch, GraphDataModule, Schema
from lightning_gnn.nn import Layers, Output
from lightning_gnn.nn.pooling import choose_pools
from lightning_gnn.training.callbacks.averaging import AverageWeights
from lightning_gnn.training.callbacks.checkpoints import SELECTION, Checkpoints, has_default_checkpoints
from lightning_gnn.training.callbacks.seeds import EpochSeeds
from lightning_gnn.training.checkpoints import overridden, read_checkpoint, require_parts
from lightning_gnn.training.epoch import Epoch, Evaluation
from lightning_gnn.training.lineage import Lineage
from lightning_gnn.training.migration import FORMAT, migrate
from lightning_gnn.training.objective import Objective, named, weighted
from lightning_gnn.training.optimization import Optimizer, Schedule, optimization
from registry import CONVS, DATASETS, LOSSES, METRICS, Choice, Graphs
from registry.errors import UserError
from registry.options import plain, validate

_DOES = {"graph": "classifies graphs", "node": "classifies nodes", "cluster": "clusters nodes"}
CHECK_EVERY = 20  # steps between looks at the loss, each of which waits for a GPU

warnings.filterwarnings("ignore", ".*LeafSpec", module="lightning")  # torch's word to Lightning, in every loop
warnings.filterwarnings("ignore", "You have overridden `transfer_batch_to_device` in `LightningModule`")


class Model(LightningModule, ABC):
    """A network that takes its sizes from the DataModule, or from a checkpoint.

    Args:
        lr: The learning rate, or its peak under a schedule.
        optimizer: SGD has a momentum of 0.9.
        weight_decay: The optimiser's weight decay.
        schedule: `cosine` falls to zero over the run; `one_cycle` first rises for a fifth of it. `auto` is
            `one_cycle` for a run that has an end.
        label_smoothing: The share of each training label that is spread over all classes.
        select_by: The validation score that chooses the best checkpoint and stops early: `metric` (the dataset's own),
            `loss` (the task's, which also goes by its name, such as `cross_entropy`), or any metric's name. `last`
            takes the last epoch. `auto` is `last` for an ensemble with subtree models, and otherwise `metric`.
        loss: The task's loss. By default, the cross-entropy for classes and tasks, and `mse` for values.
        metrics: Further metrics to report, as '[NAME]'.
        average: End with the mean of the weights over this last fraction of the epochs.
    """

    task: ClassVar[str]
    network: torch.nn.Module
    schema: Schema

    def __init__(
        self,
        lr: PositiveFloat = 2e-3,
        optimizer: Optimizer = "adam",
        weight_decay: NonNegativeFloat = 0.0,
        schedule: Schedule = "auto",
        label_smoothing: Annotated[float, Field(ge=0, lt=1)] = 0.0,
        select_by: str = "auto",
        loss: Any = None,
        metrics: Sequence[Any] = (),
        average: Annotated[float, Field(ge=0, le=1)] = 0.25,
    ) -> None:
        given = {name: value for name, value in locals().items() if name not in ("self", "__class__")}
        super().__init__()
        self.loss = None if loss is None else LOSSES.choose(loss)
        self.metrics = [METRICS.choose(spec) for spec in ([metrics] if isinstance(metrics, str) else metrics)]
        specs = {"loss": self.loss and self.loss.spec(), "metrics": [metric.spec() for metric in self.metrics]}
        self.save_hyperparameters(validate("the model", Model, given | specs))
        self.lr = float(lr)  # Lightning's Tuner sets it
        self.pools: list[Choice] = []
        self.history: list[dict[str, float]] = []  # each epoch's metrics
        self.evaluations: dict[str, Evaluation] = {}  # the latest of `val` and `test`
        self.lineage: Lineage | None = None
        self.epoch_seed = int(torch.randint(2**31, ()))

    def __setattr__(self, name: str, value: Any) -> None:
        # Lightning sets plain attributes some fifty times a step, and torch would check each for parameters.
        if isinstance(value, str | None) and name in self.__dict__:
            self.__dict__[name] = value
        else:
            super().__setattr__(name, value)

    @abstractmethod
    def build_network(self) -> torch.nn.Module: ...

    @abstractmethod
    def forward(self, batch: Batch) -> Output: ...

    def choose_backbone(self, kind: type[Layers], options: Mapping[str, Any] | None) -> Any:
        values = validate("the backbone", kind, options or {})
        self.conv = CONVS.choose(values["conv"])
        self.save_hyperparameters({"backbone": plain(kind, values | {"conv": self.conv.spec()})})
        values["conv"] = self.conv
        return kind(**values)

    def choose_pool(self, pool: Any) -> Any:
        """One choice for all levels, or a list with one for each."""
        by_level = isinstance(pool, list | tuple)
        self.pools = choose_pools(pool)
        specs = [choice.spec() for choice in self.pools]
        self.save_hyperparameters({"pool": specs if by_level else specs[0]})
        return self.pools if by_level else self.pools[0]

    @property
    def progress(self) -> float:
        """How far training has come, from 0 in the first epoch to 1 in the last."""
        return self.current_epoch / max((self.trainer.max_epochs or 0) - 1, self.current_epoch, 1)

    @property
    def select_by(self) -> str:
        automatic = "last" if self.hparams.get("subtree_models") else "metric"
        return automatic if self.hparams["select_by"] == "auto" else self.hparams["select_by"]

    def run(self, graphs: Graphs) -> Output:
        """The outputs for all of `graphs`, or for all their nodes."""
        return self.network(graphs)

    def review(self, found: Evaluation, final: bool) -> Evaluation:
        """Add the scores to what a pass found. The `final` ones are those of `validate` and `test`."""
        return self.objective.add_scores(found, final)

    def interval(self, found: Evaluation) -> dict[str, float]:
        """How far the test's score may be off."""
        return self.objective.interval(found)

    def parts(self) -> list[Choice]:
        """What the model took from the registries."""
        return [*self.pools, self.conv, *self.metrics, *filter(None, [self.loss])]

    def build(self, schema: Schema) -> None:
        """Create the weights."""
        self.schema, options = schema, self.hparams
        self.network = self.build_network()
        self.objective = Objective(schema.target, self.loss, options["label_smoothing"], self.metrics, self.select_by)
        terms = {self.objective.term: "cross_entropy", "reconstruction": "reconstruction", "pool": "pool"}
        self.loss_weights = {
            term: options[f"{key}_weight"] for term, key in terms.items() if f"{key}_weight" in options
        }
        self.loss_weights = self.loss_weights or {self.objective.term: 1.0}
        self.epochs = {part: Epoch(self.loss_weights) for part in ("train", "val", "test")}

    def setup(self, stage: str) -> None:
        if self.trainer.precision.endswith("-true") and self.trainer.precision != "32-true":
            raise UserError(
                f"Precision {self.trainer.precision} is not supported. Use 32-true, 16-mixed or bf16-mixed."
            )
        data = getattr(self.trainer, "datamodule", None)
        if isinstance(data, GraphDataModule):
            self.attach(data, stage)
        elif not hasattr(self, "network"):
            raise UserError("Pass a GraphDataModule as `datamodule`: the model takes its sizes from it.")

    def attach(self, data: GraphDataModule, stage: str) -> None:
        """Fit a new model to `data`; or hold `data` to a trained model's features, and to graphs that it never saw."""
        if self.lineage is not None:
            data.read_as(self.schema)
        data.setup()
        if self.lineage is not None:
            self.lineage.check(data, validates=stage in ("fit", "validate"))
            data.load_state_dict(data.state_dict() | {"schema": self.schema.to_dict()})
        elif not hasattr(self, "network") or self.schema != data.schema:
            self.build(data.schema)
        if stage == "fit":
            self.lineage = Lineage.of(data, self.lineage)

    def to(self, *args: Any, **kwargs: Any) -> Self:
        """Apple's GPUs lack the sparse products and 64-bit numbers that the model needs, so it stays on their CPU."""
        if args and isinstance(args[0], str | torch.device) and torch.device(args[0]).type == "mps":
            return self
        return super().to(*args, **kwargs)

    def transfer_batch_to_device(self, batch: Any, device: torch.device, dataloader_idx: int) -> Any:
        return batch.to(self.device)

    def step(self, batch: Batch, epoch: Epoch) -> Tensor:
        """The weighted loss, summed over the batch's graphs."""
        output = self.forward(batch)
        terms, losses = self.objective.terms(output, batch.y)
        epoch.update(batch, output, terms, sums := losses.sum(1))
        return weighted(terms, sums, self.loss_weights)

    def train_step(self, batch: Batch) -> Tensor:
        return self.step(batch, self.epochs["train"])

    @torch.no_grad()
    def evaluate(self, loader: Iterable[Batch]) -> Evaluation:
        """Score every graph of `loader`, outside a Trainer's loop. Call it in evaluation mode, on every rank."""
        epoch = Epoch(self.loss_weights).to(self.device)
        for batch in loader:
            self.step(batch.to(self.device), epoch)
        return self.review(epoch.compute(), final=True)

    def start_training(self) -> None:
        self.train()  # a loaded model arrives in evaluation mode, and Lightning leaves the mode alone

    def on_train_start(self) -> None:
        self.start_training()
        self.on_train_epoch_start()  # which Lightning skips when it resumes within an epoch
        if self.device != self.trainer.strategy.root_device:  # where Lightning put a resumed optimiser's state
            for optimizer in self.trainer.optimizers:
                optimizer.load_state_dict(optimizer.state_dict())

    def on_train_epoch_start(self) -> None:
        self.epoch_start = time.perf_counter()
        self.epoch_metrics: dict[str, float] = {}
        for epoch in self.epochs.values():
            epoch.reset()

    def training_step(self, batch: Batch, index: int) -> Tensor:
        loss = self.train_step(batch)
        if index % CHECK_EVERY == 0:
            self.epochs["train"].check_finite()
        if self.trainer.world_size > 1:  # DDP fails on a parameter without a gradient, which a plugin may have
            loss = loss + 0 * sum(parameter.sum() for parameter in self.parameters() if parameter.requires_grad)
        return loss * batch.weight

    def validation_step(self, batch: Batch, index: int) -> None:
        self.step(batch, self.epochs["val"])

    def test_step(self, batch: Batch, index: int) -> None:
        self.step(batch, self.epochs["test"])

    def predict_step(self, batch: Batch, index: int = 0) -> tuple[Tensor, Tensor]:
        """Positions in the dataset [B], and probabilities or values [B, outputs]."""
        predictions, rows = self.schema.target.decode(self.forward(batch).logits), None if batch.weight else 0
        return batch.ids[:rows], predictions[:rows]

    def on_train_epoch_end(self) -> None:
        if self.epochs["train"].update_called:  # unless it resumed after the epoch's last step
            metrics = self._finish("train")
            rest = {
                "lr": self.trainer.optimizers[0].param_groups[0]["lr"],
                "seconds": time.perf_counter() - self.epoch_start,
            }
            self._log(rest)
            self.history.append({"epoch": self.current_epoch} | metrics | self.epoch_metrics | rest)

    def on_validation_epoch_end(self) -> None:
        self.epochs["train"].check_finite()
        self.epoch_metrics = self._finish("val")

    def on_test_epoch_end(self) -> None:
        self._finish("test")

    def _finish(self, part: str) -> dict[str, float]:
        """Log a pass's metrics, which are the same on every rank."""
        epoch = self.epochs[part].to(self.device)
        if part != "test":
            epoch.check_finite()
        found = self.review(epoch.compute(), final=self.trainer.state.fn != "fit")
        epoch.reset()
        if part == "test":
            found.metrics |= self.interval(found)
        if part == "val":
            found.metrics[SELECTION.removeprefix("val/")] = self.objective.selection_score(found.metrics)
        self.evaluations[part] = found
        self._log(metrics := named(part, found.metrics))
        return metrics

    def _log(self, metrics: dict[str, float]) -> None:
        values = torch.tensor(list(metrics.values()), dtype=torch.float64, device=self.device)
        self.log_dict(dict(zip(metrics, values, strict=True)), batch_size=1)

    def configure_optimizers(self) -> Any:
        options = self.hparams
        parameters = [parameter for parameter in self.parameters() if parameter.requires_grad]
        return optimization(
            self.trainer, parameters, options["optimizer"], self.lr, options["weight_decay"], options["schedule"]
        )

    def optimizer_zero_grad(self, epoch: int, batch_idx: int, optimizer: torch.optim.Optimizer) -> None:
        for group in optimizer.param_groups:  # torch's own goes through its profiler, at 1% of a small step
            for parameter in group["params"]:
                parameter.grad = None

    def configure_callbacks(self) -> list[Callback]:
        """A Trainer's default checkpoint is the last epoch's. Unless the user chose otherwise, keep the best."""
        callbacks = [EpochSeeds(), *([AverageWeights(self.hparams["average"])] if self.hparams["average"] else [])]
        return [*callbacks, Checkpoints()] if has_default_checkpoints(self.trainer) else callbacks

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        dataset = getattr(getattr(self.trainer, "datamodule", None), "options", {}).get("dataset")
        datasets = [DATASETS.choose(dataset)] if isinstance(dataset, dict) or dataset in DATASETS else []
        checkpoint["lightning_gnn"] = {
            "format": FORMAT,
            "task": self.task,
            "schema": self.schema.to_dict(),
            "origins": [[part.kind, part.name, part.origin] for part in (*self.parts(), *datasets)],
            "lineage": self.lineage and dict(vars(self.lineage)),
            "history": json.dumps(self.history),  # torch.save would look at each number in Python
            "epoch_seed": self.epoch_seed,
        }

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        saved = migrate(checkpoint)["lightning_gnn"]
        schema = Schema.from_dict(saved["schema"])
        if not hasattr(self, "network") or self.schema != schema:
            self.build(schema)
        self.lineage = saved["lineage"] and Lineage(**saved["lineage"])
        self.history, self.epoch_seed = json.loads(saved["history"]), saved["epoch_seed"]

    @classmethod
    def from_checkpoint(cls, checkpoint: dict[str, Any], strict: bool | None = True, **options: Any) -> Self:
        """The trained model in evaluation mode, from what `read_checkpoint` gives."""
        if (task := checkpoint["lightning_gnn"]["task"]) != cls.task:
            raise UserError(f"The checkpoint {_DOES[task]}, and {cls.__name__} {_DOES[cls.task]}.")
        if not options:
            require_parts(checkpoint)
        model = cls(**overridden(checkpoint["hyper_parameters"], options))
        model.on_load_checkpoint(checkpoint)
        model.load_state_dict(checkpoint["state_dict"], strict is not False)
        return model.eval()

    @classmethod
    def load_from_checkpoint(  # type: ignore[override]
        cls, checkpoint_path: str | Path, map_location: Any = None, weights_only: Any = None, **options: Any
    ) -> Self:
        """In evaluation mode. Unlike Lightning's, it loads only weights, and imports nothing that the file names."""
        return cls.from_checkpoint(read_checkpoint(checkpoint_path), **options).to(map_location or "cpu")
