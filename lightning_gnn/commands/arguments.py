"""Config files and arguments as one flat mapping from dotted keys to values, whatever their order and spelling."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from registry.errors import UserError, unknown

Flat = dict[str, Any]

NAMED = ("model.pool", "model.prune")  # each takes a name, and that name's options
_PACKAGE = Path(__file__).parents[1]
CONFIGS = _PACKAGE / "configs" if (_PACKAGE / "configs").is_dir() else _PACKAGE.parent / "configs"


class Text(str):
    """A value as it was typed, which is read once the option's type is known."""


def parse(value: Any) -> Any:
    """Typed text is YAML. A sweep agent spells null as Python does."""
    if value == "None":
        return None
    try:
        return yaml.safe_load(str(value)) if isinstance(value, Text) else value
    except yaml.YAMLError:
        return str(value)


@dataclass(frozen=True)
class Arguments:
    configs: list[str]  # in the order given
    typed: Flat  # beats every file, wherever it stood
    flags: frozenset[str] = frozenset()

    @classmethod
    def parse(cls, words: Sequence[str]) -> "Arguments":
        typed: Flat = {}
        configs, flags, remaining = [], set(), iter(words)
        for word in remaining:
            word = {"-h": "--help", "-c": "--config"}.get(word, word)
            key, equals, value = word.removeprefix("--").partition("=")
            if not word.startswith("--"):
                raise UserError(f"Unexpected argument {word!r}. Options start with --, and a list is written '[a, b]'.")
            if key in ("help", "print_config"):
                flags.add(key)
                continue
            if not equals and (value := next(remaining, "--")).startswith("--"):
                raise UserError(f"--{key} needs a value.")
            if key == "config":
                configs.append(value)
            elif key.endswith("+"):  # Lightning's way to append, as in --trainer.callbacks+=Timer
                typed.setdefault(key, []).append(parse(Text(value)))
            else:
                typed |= flatten({key: parse(Text(value)) if value.startswith("{") else Text(value)})
        return cls(configs, typed, frozenset(flags))

    def over(self, base: Flat) -> Flat:
        return merge(base, *(flatten(read_config(name)) for name in self.configs), self.typed)


def read_config(name: str, folder: str = "") -> Flat:
    """A YAML file, or the shipped config of that name."""
    shipped = {path.relative_to(CONFIGS).with_suffix("").as_posix(): path for path in CONFIGS.rglob("*.yaml")}
    key = name.removeprefix("configs/").removesuffix(".yaml").lower()
    path = Path(name).expanduser()
    if not path.is_file() and not (path := shipped.get(f"{folder}/{key}") or shipped.get(key) or path).is_file():
        raise unknown("config", name, shipped, "No such file exists either.")
    try:
        content = yaml.safe_load(path.read_bytes()) or {}
    except yaml.YAMLError as error:
        raise UserError(f"{path} is not valid YAML: {error}") from None
    if not isinstance(content, dict):
        raise UserError(f"{path} must hold options as `name: value`.")
    return content


def flatten(options: Mapping[str, Any], prefix: str = "") -> Flat:
    """Lightning's class specifications stay whole."""
    flat: Flat = {}
    for name, value in options.items():
        key = f"{prefix}{name}"
        if isinstance(value, dict) and not key.startswith("trainer."):
            flat |= flatten(value, f"{key}.")
        elif key in NAMED:
            flat[f"{key}.name"] = "none" if value in (None, "None", "null") else str(value)
        else:
            flat[key] = value
    return flat


def merge(*layers: Flat) -> Flat:
    """Later layers win. One that names another pool or pruner drops the options of the earlier one."""
    merged: Flat = {}
    for layer in layers:
        for part in NAMED:
            if f"{part}.name" in merged and layer.get(f"{part}.name") not in (None, merged[f"{part}.name"]):
                merged = {key: value for key, value in merged.items() if not key.startswith(f"{part}.")}
        merged |= layer
    return merged


def section(options: Flat, prefix: str) -> Flat:
    """The options under `prefix`, nested again."""
    nested: Flat = {}
    for key, value in options.items():
        if not prefix or key.startswith(f"{prefix}."):
            *parents, name = key.removeprefix(f"{prefix}.").split(".", 1 if key.startswith("trainer.") else -1)
            place = nested
            for parent in parents:
                place = place.setdefault(parent, {})
            place[name] = value
    return nested
