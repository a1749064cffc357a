"""What a command takes over from a checkpoint, and what it may not change."""

import re
from typing import Any

from lightning_gnn.runs.layers import Flat, flatten
from lightning_gnn.training.graph_classifier import SECOND_STAGE
from registry.errors import UserError

SPLIT = ("split", "split_column", "fold", "folds", "split_seed", "group_twins")
COLUMNS = ("smiles_column", "label_columns", "id_column")  # which another file may name otherwise
_FREE = ("dataset", "split", "batch_size", *COLUMNS)  # files may move; what they hold is checked later
_WORDS = {"precision", "accelerator", "devices", "gradient_clip_algorithm", "max_time", "deterministic", "profiler"}
_WORDS |= {"strategy", "val_check_interval"}


def inherited(checkpoint: dict[str, Any], command: str) -> Flat:
    """The options that `command` starts from. `pretrained` stands for the `fit` of a second stage."""
    model = checkpoint["hyper_parameters"]
    if command == "pretrained":
        model = {part: model[part] for part in SECOND_STAGE if part in model}
    wanted = {"fit": ("trainer.", "explain.", "patience", "seed_everything"), "pretrained": ()}
    prefixes = wanted.get(command, ("trainer.precision",))
    run = {k: v for k, v in _run_options(checkpoint).items() if k.startswith(prefixes) and _imports_nothing(k, v)}
    return flatten({"model": model, "data": data_state(checkpoint)["options"]}) | run


def withheld(checkpoint: dict[str, Any]) -> list[str]:
    """The run's options that a resumed run does not take over, since they name classes."""
    return [key for key, value in _run_options(checkpoint).items() if not _imports_nothing(key, value)]


def recorded(checkpoint: dict[str, Any]) -> dict[str, Any]:
    """What `fit` noted in it: the run's `options`, its `wandb_id` and its SLURM `job`."""
    return checkpoint.get("callbacks", {}).get("Recorder", {})


def _run_options(checkpoint: dict[str, Any]) -> Flat:
    return recorded(checkpoint).get("options", {})


def _imports_nothing(key: str, value: Any) -> bool:
    """Lightning imports the classes that its options name, and a checkpoint may come from a stranger."""
    if not key.startswith("trainer.") or isinstance(value, int | float | None):
        return True
    if isinstance(value, dict | list):
        numbers = value.values() if isinstance(value, dict) else value
        return key in ("trainer.max_time", "trainer.devices") and all(isinstance(n, int | float) for n in numbers)
    return key.removeprefix("trainer.") in _WORDS and re.fullmatch(r"[\w:,-]+", str(value)) is not None


def data_state(checkpoint: dict[str, Any]) -> dict[str, Any]:
    for name in ("GraphDataModule", "NodeDataModule", "ClusterDataModule"):
        if name in checkpoint:
            return checkpoint[name]
    raise UserError("The checkpoint was not trained with a GraphDataModule, so it can be used from Python only.")


def refuse_changes(options: Flat, saved: Flat, command: str) -> None:
    """An option that the checkpoint settles cannot be applied, and must not be ignored."""
    free = _FREE if command == "fit" else (*_FREE, *SPLIT, "planted")
    for key, value in saved.items():
        section, _, name = key.partition(".")
        settled = {
            "data": name.partition(".")[0] not in free,
            "model": command != "pretrained" and name != "compile" and (name != "metrics" or command == "fit"),
            "seed_everything": True,
        }
        if settled.get(section) and options.get(key, value) != value:
            advice = (
                " To go on from its weights with other options, use --model.pretrained." if command == "fit" else ""
            )
            raise UserError(f"--{key} is {options[key]}, but the checkpoint was trained with {value}.{advice}")
