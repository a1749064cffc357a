"""When a `GraphClassifier` compiles its training step, and how its batches get there and back."""

import os
import sys
from contextlib import AbstractContextManager, nullcontext
from typing import TYPE_CHECKING, Any, Literal, cast

import numpy as np
from lightning import Trainer
from lightning.pytorch.callbacks import EarlyStopping
from torch import Tensor, nn
from tqdm import tqdm

from lightning_gnn.data import Batch, GraphLoader
from lightning_gnn.nn import Output
from lightning_gnn.training.epoch import Epoch
from lightning_gnn.training.objective import weighted
from registry import Graphs
from registry.batch.segments import send
from registry.compiling.packing import Rows
from registry.compiling.threads import using_threads

if TYPE_CHECKING:
    from lightning_gnn.training.graph_classifier import GraphClassifier
    from registry.compiling.program import Program

Compile = bool | Literal["auto"]

BREAK_EVEN = 20_000  # steps: about the median over pools and datasets. The default model needs under half of it
FROM_CACHE = 0.25  # the part of that cost which is left when the code is in the cache
SWEEP_REPEATS = 4  # the trials of a sweep that are taken to share their code


def repays(trainer: Trainer, repeats: float = 1) -> bool:
    """Whether this run is long enough, if `repeats` runs share the code. No clock decides, so that runs repeat exactly.

    A run that may stop early is sure to last for its patience, and is taken to last as long again as it has so far.
    The answer never turns from yes to no, since a resumed run must go on as the whole one would.
    """
    steps, epoch = trainer.num_training_batches, trainer.current_epoch
    limits = [limit for limit in (trainer.max_epochs, trainer.max_steps / steps) if limit and limit > 0]
    end = min(limits, default=np.inf)
    patience = [each.patience for each in trainer.early_stopping_callbacks if isinstance(each, EarlyStopping)]
    sure = min([end, *patience]) if limits or patience else 0
    return max(sure, min(epoch, end / 2)) * steps >= BREAK_EVEN * (FROM_CACHE + (1 - FROM_CACHE) / repeats)


class Compiler:
    """Holds a model's compiled step during a `fit`, from the first epoch in which it is wanted."""

    def __init__(self) -> None:
        self.program: Program | None = None
        self.settled = False
        self.repeats: float = SWEEP_REPEATS if "WANDB_SWEEP_ID" in os.environ else 1

    def __reduce__(self) -> tuple[Any, ...]:
        return Compiler, ()

    def start_epoch(self, model: "GraphClassifier") -> None:
        if (wanted := model.hparams["compile"]) == "auto":
            gains = any(part.name != "none" for part in (*model.pools, model.prune))  # bare convolutions get no faster
            wanted = gains and model.device.type == "cpu" and repays(model.trainer, self.repeats)
        if self.settled or not wanted:
            return
        from registry.compiling.program import Program  # torch's tracer takes a second to import
        from registry.compiling.tracing import Trial, Untraceable

        self.settled, step = True, _Step(model)
        loader: Any = model.trainer.train_dataloader
        try:
            if reason := _obstacle(model, loader):
                raise Untraceable(reason)
            sample = loader.collate(loader.ids[: loader.batch_size]).to(model.device)
            trial = Trial(step, sample.graphs, _given(model, sample))
            self.program = Program(step, trial, loader.capacities, lambda: _say(model, "Compiling the training step."))
            self.terms, self.loader = cast(_Step, trial.step).terms, loader
            loader.shards = self.program.shards
        except Untraceable as reason:
            _say(model, f"Training without compiling, since {reason}.")

    def stop(self, for_good: bool = False) -> None:
        if self.program:
            self.loader.shards = 1
        self.program, self.settled = None, for_good

    def threads(self) -> AbstractContextManager[None]:
        """For a whole step. After an operation that they share, torch's threads spin on the cores that shards need."""
        return using_threads(self.program.threads) if self.program else nullcontext()

    def train(self, model: "GraphClassifier", batch: Batch, epoch: Epoch) -> Tensor | None:
        """As `Model.step`, or None for a batch that has to run eagerly."""
        if self.program and (change := self.program.watch.change()):
            _say(model, f"Training on without compiling, since {change}.")
            self.stop(for_good=True)
        if not self.program or not (result := self.program(batch.graphs, _given(model, batch))):
            return None
        loss, (of_nodes, of_graphs) = result
        output = Output(of_graphs["logits"], kept=of_nodes.get("kept"), members=of_graphs.get("members"))
        epoch.update(batch, output, self.terms, of_graphs["terms"].sum(0))
        return loss


class _Step(nn.Module):
    """The model's losses for each graph, without the LightningModule, whose state changes all the time."""

    def __init__(self, model: "GraphClassifier") -> None:
        super().__init__()
        self.network, self.objective, self.weights = model.network, model.objective, model.loss_weights

    def forward(self, graphs: Graphs, given: Rows) -> Rows:
        subtrees = (given.of_nodes["subtrees"], None) if given.of_nodes else None
        output = self.network(graphs, subtrees)
        self.terms, losses = self.objective.terms(output, given.of_graphs["y"])
        of_graphs = {"loss": weighted(self.terms, losses, self.weights), "terms": losses.T, "logits": output.logits}
        of_graphs |= {} if output.members is None else {"members": output.members}
        return Rows({} if output.kept is None else {"kept": output.kept}, of_graphs)


def _given(model: "GraphClassifier", batch: Batch) -> Rows:
    subtrees = {"subtrees": send(model.label(batch.host)[0], model.device)} if model.network.embeds else {}
    return Rows(subtrees, {"y": batch.y})


def _obstacle(model: "GraphClassifier", loader: Any) -> str | None:
    """What rules compiling out before any trial."""
    from lightning_gnn.training.graph_classifier import GraphClassifier

    own = [name for name in ("forward", "step") if getattr(type(model), name) is not getattr(GraphClassifier, name)]
    obstacles = {
        f"{type(model).__name__} has its own `{''.join(own[:1])}`": own,
        "its batches do not come from a GraphDataModule": not isinstance(loader, GraphLoader),
        "a batch has only one graph": getattr(loader, "batch_size", None) == 1,
        f"the precision is {model.trainer.precision}": model.trainer.precision != "32-true",
        "batch norms are synchronised": any(isinstance(module, nn.SyncBatchNorm) for module in model.modules()),
    }
    return next((reason for reason, holds in obstacles.items() if holds), None)


def _say(model: "GraphClassifier", line: str) -> None:
    if model.trainer.is_global_zero:
        tqdm.write(line, sys.stderr)
