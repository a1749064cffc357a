"""Lightning's Trainer from `trainer.*` options, which Lightning's own parser reads."""

import inspect
import json
import logging
import os
import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any

import torch
from jsonargparse import ArgumentError, Namespace
from lightning import Callback, Trainer
from lightning.pytorch.callbacks import ProgressBar
from lightning.pytorch.cli import LightningArgumentParser
from lightning.pytorch.plugins import CheckpointIO, ClusterEnvironment
from lightning.pytorch.plugins.environments import SLURMEnvironment
from lightning.pytorch.utilities.exceptions import MisconfigurationException
from lightning.pytorch.utilities.warnings import PossibleUserWarning

from lightning_gnn.runs.layers import Flat, parse
from lightning_gnn.training.callbacks.progress import Progress
from lightning_gnn.training.checkpoints import AtomicCheckpointIO
from registry.errors import UserError

TRAINER_KEYS = {f"trainer.{name}": parameter for name, parameter in inspect.signature(Trainer).parameters.items()}
DEFAULTS = {"trainer.num_sanity_val_steps": 0, "trainer.enable_model_summary": False}

warnings.filterwarnings("ignore", "`torch.jit.script` is deprecated")  # torch's word to PyG, as PyG is imported


def resolve_trainer(given: Flat) -> Flat:
    """The `trainer.*` options of `given` and our defaults, checked, as plain values."""
    options: Flat = dict(DEFAULTS)
    for key in (key for key in given if key.startswith("trainer.")):
        options[key] = value = (
            str(given[key]) if key == "trainer.max_time" and ":" in str(given[key])[:4] else parse(given[key])
        )
        # A sweep agent may write 32.0 for an integer. Where floats are taken too, Lightning tells 1.0 from 1.
        if isinstance(value, float) and value.is_integer() and "float" not in str(TRAINER_KEYS.get(key, "float")):
            options[key] = int(value)
    if re.search("spawn|fork|notebook", str(options.get("trainer.strategy"))):  # such workers hand back no results
        raise UserError("Spawned and forked strategies are for notebooks. Use --trainer.strategy ddp.")
    if options.get("trainer.enable_checkpointing") is False:
        raise UserError("`fit` tests and explains the best checkpoint, so it needs --trainer.enable_checkpointing.")
    _parse({key.removeprefix("trainer."): value for key, value in options.items()})
    return options


def make_trainer(options: dict[str, Any], folder: Path, callbacks: list[Callback]) -> Trainer:
    """Without the W&B logger, which follows once there is a folder for it."""
    _quieten()
    with _as_user_error():
        given = dict(vars(_parser().instantiate(_parse(options)).trainer))
        callbacks, plugins = [*callbacks, *_as_list(given["callbacks"])], _as_list(given["plugins"])
        if given["enable_progress_bar"] is not False and not any(isinstance(c, ProgressBar) for c in callbacks):
            callbacks.append(Progress())
        if not any(isinstance(plugin, CheckpointIO) for plugin in plugins):
            plugins.append(AtomicCheckpointIO())
        # Under SLURM, Lightning loads any hpc_ckpt_*.ckpt in its root folder unasked. So none is ever put there.
        if SLURMEnvironment.detect() and not any(isinstance(plugin, ClusterEnvironment) for plugin in plugins):
            plugins += [] if "TORCHELASTIC_RUN_ID" in os.environ else [SLURMEnvironment(auto_requeue=False)]
        launched = os.environ.get("LOCAL_WORLD_SIZE") or os.environ.get("SLURM_NTASKS_PER_NODE") or 1
        defaults: Flat = {"accelerator": "auto" if torch.cuda.is_available() else "cpu", "devices": int(launched)}
        ours: Flat = {"callbacks": callbacks, "plugins": plugins, "default_root_dir": folder / "lightning"}
        ours |= {"logger": False if wants_wandb(options) else given["logger"], "enable_autolog_hparams": False}
        return Trainer(**given | {name: value for name, value in defaults.items() if name not in options} | ours)


def wants_wandb(options: dict[str, Any]) -> bool:
    return options.get("logger") in (None, True)


@cache
def _parser() -> LightningArgumentParser:
    parser = LightningArgumentParser(exit_on_error=False)
    parser.add_lightning_class_args(Trainer, "trainer")
    return parser


def _parse(options: dict[str, Any]) -> Namespace:
    spelt = {name: value if isinstance(value, str) else json.dumps(value) for name, value in options.items()}
    with _as_user_error():
        return _parser().parse_args([f"--trainer.{name}={value}" for name, value in spelt.items()])


@contextmanager
def _as_user_error() -> Iterator[None]:
    try:
        yield
    except (ArgumentError, MisconfigurationException, ValueError) as error:
        raise UserError(str(error)) from None


def _as_list(value: Any) -> list[Any]:
    return list(value) if isinstance(value, list) else [value] if value else []


def _quieten() -> None:
    """Lightning's advice is about code that those who run a config do not write."""
    for name in ("lightning.pytorch", "lightning.fabric"):
        logging.getLogger(name).setLevel(logging.WARNING)
    warnings.filterwarnings("ignore", category=PossibleUserWarning)
    for message in (
        "Checkpoint directory .* exists",
        "It is recommended to use .*sync_dist",
        "Precision .* is not supported by the model summary",
    ):
        warnings.filterwarnings("ignore", message)
