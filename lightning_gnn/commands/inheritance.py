"""What a command takes over from a checkpoint, and what it may not change."""

import re
from typing import Any

from lightning_gnn.commands.arguments import Flat, flatten
from lightning_gnn.data import GraphDataModule
from registry.errors import UserError

SPLIT = ("split", "fold", "folds", "split_seed")
_FEATURES = tuple(f"data.{name}" for name in ("degree", "clustering", "attributes", "labels", "weight_classes"))
_WORDS = ("trainer.precision", "trainer.accelerator", "trainer.devices", "trainer.gradient_clip_algorithm")


def inherited(checkpoint: dict[str, Any], command: str) -> Flat:
    """The options that `command` starts from. `pretrained` stands for the `fit` of a second stage."""
    model = checkpoint["hyper_parameters"]
    if command == "pretrained":
        model = {part: model[part] for part in ("pool", "backbone") if part in model}
    run = checkpoint.get("callbacks", {}).get("Recorder", {}).get("options", {})
    wanted = {"fit": ("trainer.", "explain.", "patience", "seed_everything"), "pretrained": ()}
    prefixes = wanted.get(command, ("trainer.precision",))
    options = {key: value for key, value in run.items() if key.startswith(prefixes) and _imports_nothing(key, value)}
    return flatten({"model": model, "data": data_state(checkpoint)["options"]}) | options


def _imports_nothing(key: str, value: Any) -> bool:
    """Lightning imports the classes that its options name, and a checkpoint may come from a stranger."""
    if not key.startswith(("trainer.", "seed_everything")) or isinstance(value, int | float | None):
        return True
    return key in _WORDS and isinstance(value, str) and re.fullmatch(r"[\w-]+", value) is not None


def data_state(checkpoint: dict[str, Any]) -> dict[str, Any]:
    for name in ("GraphDataModule", "NodeDataModule"):
        if name in checkpoint:
            return checkpoint[name]
    raise UserError("The checkpoint was not trained with a GraphDataModule, so it can be used from Python only.")


def refuse_changes(options: Flat, saved: Flat, command: str) -> None:
    """An option that the checkpoint settles cannot be applied, and must not be ignored."""
    settled = _FEATURES if command == "pretrained" else ("model.", *_FEATURES)
    if command == "fit":
        settled += (*(f"data.{name}" for name in SPLIT), "data.planted", "seed_everything")
    for key, value in saved.items():
        if key.startswith(settled) and options.get(key, value) != value:
            advice = " To go on from its weights with other options, use --model.pretrained." * (command == "fit")
            raise UserError(
                f"--{key.removesuffix('.name')} is {options[key]}, but the checkpoint was trained with {value}.{advice}"
            )


def adopt_split(data: GraphDataModule, checkpoint: dict[str, Any]) -> None:
    """Use the checkpoint's own split, unless another was asked for. The model checks that one for leaks."""
    state = data_state(checkpoint)
    if all(data.options.get(name) == state["options"].get(name) for name in SPLIT):
        data.load_state_dict(state)
