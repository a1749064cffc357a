"""What every command starts from: the model, the data, the folder and a Trainer."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import lightning
from lightning import Callback

from lightning_gnn.data import GraphSet, remarks
from lightning_gnn.runs import inheritance
from lightning_gnn.runs.config import RunConfig
from lightning_gnn.runs.folder import choose_folder, logged_run
from lightning_gnn.runs.groups import classes_of
from lightning_gnn.runs.layers import flatten
from lightning_gnn.runs.nodes import ClusterTable, suggesting_nodes
from lightning_gnn.runs.trainer import make_trainer
from lightning_gnn.training.callbacks.recorder import wandb_run
from registry import load_plugins
from registry.errors import UserError


class BaseRun:
    """A config's model and data, read and checked before any folder exists, so that a mistake leaves nothing behind."""

    def __init__(self, config: RunConfig, say: Callable[[str], Any] = print) -> None:
        load_plugins(config.plugins)
        lightning.seed_everything(config.seed_everything, verbose=False)
        model_class, data_class = classes_of(config.nodes)
        self.data, self.say = data_class(**config.data), say
        self.model: Any = (
            model_class.from_checkpoint(config.checkpoint, metrics=config.model["metrics"])
            if config.checkpoint and config.ckpt_path
            else model_class(**config.model)
        )
        settled = {"data": self.data.options, "model": dict(self.model.hparams)}
        self.config = config.replace({key: value for key, value in flatten(settled).items() if value is not None})
        self.folder = choose_folder(self.config)
        self.metrics: dict[str, float] = {}
        self.explanations: list[dict[str, Any]] = []
        self.wandb_run: Any = None
        self.input: GraphSet | None = None
        self.notes: list[str] = []
        self.has_advanced = lambda: False  # whether it has saved work that the same command would go on from
        if config.command == "predict":
            return  # it reads as it goes
        if config.input:
            self.input = self._read_input()
        else:
            with suggesting_nodes(self.data):
                self._read_data()

    def _read_data(self) -> None:
        """A checkpoint brings its own split, unless another is asked for, or a file that may have changed."""
        config = self.config
        if config.checkpoint:
            state = inheritance.data_state(config.checkpoint)
            same = all(self.data.options.get(name) == state["options"].get(name) for name in inheritance.SPLIT)
            if same and not ("data.split" in config.given and config.data["split"].lower().endswith(".json")):
                self.data.load_state_dict(state)
        self.model.attach(self.data, config.command)
        if config.command in ("validate", "test") and not self.data.split.holds_out:
            raise UserError(
                f"With --data.split all, every graph trains and none is left to {config.command}. "
                "Score the model on other graphs with `test --input FILE`."
            )
        self.notes = self.data.notes

    def _read_input(self) -> GraphSet:
        config = self.config
        if config.nodes:
            raise UserError(f"`{config.command}` takes the nodes of the checkpoint's own graph. Leave out --input.")
        graphs = self.model.read(config.input, labelled=config.command == "test", **self._input_columns())
        self.notes = graphs.notes + (remarks.left_out(graphs) if config.command == "test" else [])
        self.notes += remarks.extra_notes(graphs, self.model.schema.features)
        if not graphs.rows and (unused := remarks.unused(graphs, self.model.schema.features)):
            self.notes.append(f"Unused: {'; '.join(unused)}.")  # a table's other columns are carried along
        return graphs

    def _input_columns(self) -> dict[str, Any]:
        """The columns that `input` names otherwise than the training data did."""
        typed = {key.removeprefix("data.") for key in self.config.typed if key.startswith("data.")}
        for name in typed - {*inheritance.COLUMNS, "batch_size"}:
            raise UserError(f"--data.{name} has no effect on the graphs of --input.")
        return {name: self.data.options[name] for name in typed & {*inheritance.COLUMNS}}

    def _trainer_with(self, *callbacks: Callback) -> lightning.Trainer:
        if self.config.nodes == "cluster" and self.config.command in ("fit", "test"):
            callbacks += (ClusterTable(self.folder),)
        self.trainer = self._start(*callbacks)
        for note in self.notes if self.trainer.is_global_zero else []:
            self.say(note)
        return self.trainer

    def _start(self, *callbacks: Callback) -> lightning.Trainer:
        """A subclass may add callbacks here."""
        return make_trainer(self.config.trainer, self.folder, list(callbacks))

    @contextmanager
    def _logged(self, resume: bool = False, run_id: str | None = None) -> Iterator[None]:
        with logged_run(self.config, self.trainer, self.folder, resume, run_id):
            self.wandb_run = run = wandb_run(self.trainer)
            self.wandb_place = None if not run or run.disabled else "offline" if run.offline else run.url
            yield
