"""The one typed description of a run, which the command line, `compare` and Python all make and run."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal, Self

import yaml

from lightning_gnn.runs import inheritance
from lightning_gnn.runs.groups import groups_of
from lightning_gnn.runs.layers import Flat, flatten, merge, nest, parse, read_config
from lightning_gnn.runs.nodes import NodeTask, node_task
from lightning_gnn.runs.options import import_plugins
from lightning_gnn.runs.trainer import TRAINER_KEYS, resolve_trainer
from lightning_gnn.training import recipe
from lightning_gnn.training.checkpoints import read_checkpoint, require_parts
from lightning_gnn.training.migration import FORMAT, migrate_config
from registry.errors import UserError, unknown

Command = Literal["fit", "validate", "test", "predict", "explain"]


@dataclass(frozen=True)
class RunConfig:
    """Every option of a run, checked against its type. `RunConfig.of` makes one."""

    command: Command
    nodes: NodeTask | None  # what is done with the nodes of one graph; None for whole graphs
    given: frozenset[str] = field(compare=False)  # the keys that the user set, in a file or otherwise
    typed: frozenset[str] = field(compare=False)  # those of them that no file set
    checkpoint: dict[str, Any] | None = field(compare=False, repr=False)  # of `ckpt_path`, or of a first stage

    data: dict[str, Any]  # the DataModule's arguments
    model: dict[str, Any]  # the LightningModule's
    trainer: dict[str, Any]
    plugins: list[str]
    seed_everything: int
    ckpt_path: str | None
    explain: dict[str, Any] = field(default_factory=dict)  # TraP2Callback's
    patience: int | str | None = None
    run_dir: str | None = None
    input: str | None = None
    output: str | None = None
    job: str | None = field(default=None, compare=False)  # which SLURM job runs this command

    @classmethod
    def of(cls, *layers: str | Path | Mapping[str, Any], command: Command = "fit") -> Self:
        """From config files, names of shipped configs, and options by nested or dotted keys. Later ones win."""
        given, typed = read_layers(*layers)
        plugins = import_plugins(given)
        path = parse(given.get("ckpt_path")) and given["ckpt_path"]
        if not path and command != "fit":
            raise UserError(f"`{command}` needs --ckpt_path, such as RUN/best.ckpt.")
        checkpoint, saved, relation = None, {}, command if path else "pretrained"
        if source := path or (parse(given.get("model.pretrained")) and given["model.pretrained"]):
            checkpoint, own_data = read_checkpoint(source), "input" not in given and "data.dataset" not in given
            require_parts(checkpoint, with_dataset=own_data)
            saved = inheritance.inherited(checkpoint, relation)
        values = merge(saved, {key: value for key, value in given.items() if value != "auto" or key not in saved})
        nodes = node_task(values, checkpoint, command)
        for key, name in () if nodes else (("model.pool", recipe.POOL), ("model.prune", recipe.PRUNER["name"])):
            if values.get(key, "auto") == "auto" and any(option.startswith(f"{key}.") for option in values):
                values[key] = name  # to set a part's option is to name it

        groups = groups_of(command, values, nodes)
        options = {key: value for group in groups for key, value in group.resolve(values).items()}
        known = [*(key for group in groups for key in group.options), *TRAINER_KEYS]
        for key in values:
            # A run's config.yaml serves any command, so its options for `fit` alone are passed over.
            for_fit = key not in typed and key.startswith(("patience", "explain.")) and command != "fit"
            if not (key in known or ".".join(key.removesuffix("+").split(".")[:2]) in TRAINER_KEYS or for_fit):
                raise unknown("option", f"--{key}", [f"--{key}" for key in known])
        inheritance.refuse_changes(options, saved, relation)
        options |= resolve_trainer(values) | {"plugins": plugins, "nodes": nodes}
        return cls(command, given=frozenset(given), typed=frozenset(typed), checkpoint=checkpoint, **nest(options))

    def options(self) -> Flat:
        """The options that reproduce the run, by their dotted keys."""
        sections = ("data", "model", "explain", "trainer", "plugins", "seed_everything")
        stopping = {"patience": self.patience} if self.command == "fit" else {}
        nodes = {"nodes": self.nodes} if self.nodes else {}
        return nodes | flatten({name: getattr(self, name) for name in sections}) | stopping

    def replace(self, options: Flat) -> Self:
        """With other values, which must be resolved already."""
        return replace(self, **nest(self.options() | options))

    def to_yaml(self) -> str:
        return yaml.safe_dump({"format": FORMAT} | nest(self.options()), sort_keys=False, allow_unicode=True)


def read_layers(*layers: str | Path | Mapping[str, Any]) -> tuple[Flat, set[str]]:
    """The merged options, and the keys that came from no file."""
    flats = [flatten(layer) if isinstance(layer, Mapping) else _read_file(layer) for layer in layers]
    typed = {key for layer, flat in zip(layers, flats, strict=True) if isinstance(layer, Mapping) for key in flat}
    return {key: str(value) if isinstance(value, Path) else value for key, value in merge(*flats).items()}, typed


def _read_file(name: str | Path) -> Flat:
    options = flatten(migrate_config(read_config(name)))
    options.pop("data.even_batches", None)  # which stored configs have, and which is now always so
    if (found := options.pop("format", FORMAT)) != FORMAT:
        raise UserError(f"{name} has format {found}, and this version reads up to {FORMAT}. Upgrade lightning-gnn.")
    return options
