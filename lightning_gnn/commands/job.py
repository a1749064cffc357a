"""From arguments to a model, its data and a Trainer: the part that every Lightning command shares."""

import json
import logging
import warnings
from pathlib import Path
from typing import Any

import torch
import yaml
from jsonargparse import ArgumentError
from lightning import Callback
from lightning.pytorch.callbacks import ProgressBar
from lightning.pytorch.cli import LightningArgumentParser, LightningCLI
from lightning.pytorch.plugins import CheckpointIO
from lightning.pytorch.utilities.exceptions import MisconfigurationException
from lightning.pytorch.utilities.warnings import PossibleUserWarning

from lightning_gnn.commands import inheritance
from lightning_gnn.commands.arguments import Arguments, Flat, parse, section
from lightning_gnn.commands.groups import DEFAULT_NAMES, classes_of, classifies_nodes, groups_of
from lightning_gnn.commands.help import job_help
from lightning_gnn.commands.pools import import_plugins
from lightning_gnn.data import GraphDataModule
from lightning_gnn.training.checkpoints import AtomicCheckpointIO, read_checkpoint
from lightning_gnn.training.classifier import Classifier
from lightning_gnn.training.graph_classifier import require_pool
from lightning_gnn.training.progress import Progress
from registry.errors import UserError, unknown

TRAINER_DEFAULTS = {"max_epochs": 100, "num_sanity_val_steps": 0, "enable_model_summary": False}


class Job(LightningCLI):
    """LightningCLI reads `--trainer.*` and the seed. The other options depend on the pool and the checkpoint, so
    they are checked against the same types before it starts.

    Attributes:
        options: Every option, resolved, by its dotted key.
        checkpoint: What `--ckpt_path` holds, which `model` has loaded.
    """

    model: Classifier
    datamodule: GraphDataModule

    def __init__(self, command: str, arguments: Arguments) -> None:
        _quieten()
        self.command, self.arguments = command, arguments
        given = arguments.over({})
        plugins = import_plugins(given)
        self.checkpoint = self._read(given, "ckpt_path")
        if self.checkpoint is None and command != "fit" and "help" not in arguments.flags:
            raise UserError(f"`{command}` needs --ckpt_path, such as RUN/best.ckpt.")
        self._origin = self.checkpoint or self._read(given, "model.pretrained")
        self._relation = command if self.checkpoint else "pretrained"
        self._saved = inheritance.inherited(self._origin, self._relation) if self._origin else {}
        self._given = given = arguments.over(self._saved)

        self.nodes = self._origin["lightning_gnn"]["task"] == "node" if self._origin else classifies_nodes(given)
        self.groups = groups_of(command, given, self.nodes)
        self.options = {} if self.nodes else {key: given.get(key, name) for key, name in DEFAULT_NAMES.items()}
        for group in self.groups:
            self.options |= group.resolve(given)
        self.options["plugins"] = [str(Path(name).absolute()) if Path(name).is_file() else name for name in plugins]
        try:
            super().__init__(
                *classes_of(self.nodes),
                save_config_callback=None,
                trainer_defaults={"accelerator": "auto" if torch.cuda.is_available() else "cpu"},
                seed_everything_default=0,
                parser_kwargs={"exit_on_error": False},
                run=False,
                auto_configure_optimizers=False,
                load_from_checkpoint_support=False,
            )
        except (ArgumentError, MisconfigurationException) as error:
            raise UserError(str(error)) from None

    @staticmethod
    def _read(given: Flat, key: str) -> dict[str, Any] | None:
        if parse(given.get(key)) is None:
            return None
        checkpoint = read_checkpoint(given[key])
        require_pool(checkpoint)
        return checkpoint

    def add_core_arguments_to_parser(self, parser: LightningArgumentParser) -> None:
        parser.add_lightning_class_args(self.trainer_class, "trainer")
        parser.set_defaults({f"trainer.{name}": value for name, value in self.trainer_defaults.items()})

    def parse_arguments(self, parser: LightningArgumentParser, args: Any) -> None:
        actions = {action.dest: action for action in parser._actions if action.dest.startswith(("trainer.", "seed_"))}
        if "help" in self.arguments.flags:
            print(job_help(self.command, self.groups, [key for key in actions if key.count(".") == 1]))
            raise SystemExit
        known = [*self.options, *(key for group in self.groups for key in group.options), *actions]
        # A run's config.yaml serves any command, so its options for `fit` alone are passed over.
        for_fit = {"fit": (), "explain": ("patience",)}.get(self.command, ("patience", "explain."))
        lightnings = {f"trainer.{name}": value for name, value in TRAINER_DEFAULTS.items()}
        for key, value in self._given.items():
            if action := actions.get(".".join(key.removesuffix("+").split(".")[:2])):
                lightnings[key] = _whole_if_needed(parse(value), str(getattr(action, "_typehint", "")))
            elif key not in known and (key in self.arguments.typed or not key.startswith(for_fit)):
                raise unknown("option", f"--{key}", [f"--{key.removesuffix('.name')}" for key in known])
        spelt = {key: value if isinstance(value, str) else json.dumps(value) for key, value in lightnings.items()}
        self.config = parser.parse_args([f"--{key}={value}" for key, value in spelt.items()])
        self.options |= lightnings

    def before_instantiate_classes(self) -> None:
        self.options["seed_everything"] = self.config.seed_everything
        inheritance.refuse_changes(self.options, self._saved, self._relation)
        if "print_config" in self.arguments.flags:
            print(self.config_text(), end="")
            raise SystemExit

    def instantiate_classes(self) -> None:
        model_class, data_class = classes_of(self.nodes)
        self.datamodule = data_class(**section(self.options, "data"))
        self.options |= {f"data.{name}": value for name, value in self.datamodule.options.items()}
        if self._origin:
            inheritance.adopt_split(self.datamodule, self._origin)
        self.model = (
            model_class.from_checkpoint(self.checkpoint)
            if self.checkpoint
            else model_class(**section(self.options, "model"))
        )
        if self.options.get("model.pretrained"):
            self.options["model.pretrained"] = self.model.hparams["pretrained"]  # as an absolute path
        self.config_init = self.parser.instantiate(self.config)

    def start(self, *callbacks: Callback) -> None:
        """Create the Trainer. Its W&B logger follows once there is a folder for it."""
        given = self.config_init.trainer
        plugins = given.plugins if isinstance(given.plugins, list) else [given.plugins] * bool(given.plugins)
        theirs = given.callbacks if isinstance(given.callbacks, list) else [given.callbacks] * bool(given.callbacks)
        wants_bar = given.enable_progress_bar is not False and not any(isinstance(c, ProgressBar) for c in theirs)
        self.logs_to_wandb = given.logger in (None, True)
        try:
            self.trainer = self.instantiate_trainer(
                logger=False if self.logs_to_wandb else given.logger,
                callbacks=[*callbacks, *theirs, *[Progress()] * wants_bar],
                plugins=plugins
                if any(isinstance(p, CheckpointIO) for p in plugins)
                else [*plugins, AtomicCheckpointIO()],
                enable_autolog_hparams=False,
            )
        except (MisconfigurationException, ValueError) as error:
            raise UserError(str(error)) from None
        if hasattr(self.trainer.strategy.launcher, "_start_method"):  # such workers could not hand back their results
            raise UserError("Spawned and forked strategies are for notebooks. Use --trainer.strategy ddp.")

    def recipe(self) -> Flat:
        """The options that reproduce the run."""
        return {key: value for key, value in self.options.items() if key not in ("run_dir", "ckpt_path")}

    def config_text(self) -> str:
        return yaml.safe_dump(section(self.recipe(), ""), sort_keys=False, allow_unicode=True)


def _whole_if_needed(value: Any, annotation: str) -> Any:
    """A sweep agent may write `32.0` for an integer. Where floats are taken too, Lightning tells 1.0 from 1."""
    return int(value) if isinstance(value, float) and value.is_integer() and "float" not in annotation else value


def _quieten() -> None:
    """Lightning's advice is about code that users of the command line do not write."""
    for name in ("lightning.pytorch", "lightning.fabric"):
        logging.getLogger(name).setLevel(logging.WARNING)
    warnings.filterwarnings("ignore", category=PossibleUserWarning)
    for message in (
        "Checkpoint directory .* exists",
        "It is recommended to use .*sync_dist",
        "Precision .* is not supported by the model summary",
    ):
        warnings.filterwarnings("ignore", message)
