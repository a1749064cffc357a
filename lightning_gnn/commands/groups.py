"""Which options each of the Lightning commands takes."""

from dataclasses import dataclass

from pydantic import PositiveInt

from lightning_gnn.commands.arguments import Flat
from lightning_gnn.commands.options import Group
from lightning_gnn.commands.pools import PLUGINS
from lightning_gnn.data import GraphDataModule, NodeDataModule
from lightning_gnn.data.node_sets import NODE_SETS
from lightning_gnn.explain import Settings
from lightning_gnn.nn import Backbone, get_pruner
from lightning_gnn.nn.backbone import Layers
from lightning_gnn.training import GraphClassifier, NodeClassifier, TraP2Callback
from lightning_gnn.training.classifier import Classifier
from registry import get_pool
from registry.options import options_of


@dataclass
class Common:
    """The options that belong to no component.

    Args:
        ckpt_path: The checkpoint to use, such as RUN/best.ckpt. `fit` resumes it: give a run's last.ckpt.
        input: New graphs, with or without labels: a CSV of SMILES, a TU folder or zip, or saved PyG graphs.
        output: The CSV file to write.
        run_dir: Where the files go. By default, a new folder under runs/.
        patience: Stop after this many epochs without a better validation score. None never stops early.
    """

    ckpt_path: str | None = None
    input: str | None = None
    output: str = "predictions.csv"
    run_dir: str | None = None
    patience: PositiveInt | None = 50


_SCORING = {"ckpt_path", "run_dir"}
COMMON = {
    "fit": _SCORING | {"patience"},
    "validate": _SCORING,
    "test": _SCORING,
    "predict": {"ckpt_path", "input", "output"},
    "explain": _SCORING | {"input"},
}
DEFAULT_NAMES = {"model.pool.name": "mincut", "model.prune.name": "mvp"}


def classifies_nodes(given: Flat) -> bool:
    return isinstance(dataset := given.get("data.dataset"), str) and dataset in NODE_SETS


def groups_of(command: str, given: Flat, nodes: bool) -> list[Group]:
    """In the order of `--help`. The options of a pool or pruner are those of the one that `given` names."""
    others = {option.name for option in options_of(Common)} - COMMON[command]
    groups = [Group("The run", "", Common, others), Group("Data", "data", classes_of(nodes)[1]), PLUGINS]
    if nodes:
        groups += [Group("Backbone", "model.backbone", Layers)]
    else:
        pool, pruner = (given.get(key, default) for key, default in DEFAULT_NAMES.items())
        groups += [
            Group(f"The pool {pool}", "model.pool", get_pool(pool)),
            Group(f"The pruner {pruner}", "model.prune", get_pruner(pruner)),
            Group("Backbone", "model.backbone", Backbone),
            Group("Losses and second stages", "model", GraphClassifier, ("pool", "prune", "backbone")),
        ]
    groups.append(Group("Optimisation", "model", Classifier))
    if command in ("fit", "explain"):
        groups.append(Group("Explanations", "explain", TraP2Callback, ("folder",)))
        groups.append(Group("TraP2 (the defaults are the default preset's)", "explain", Settings, with_defaults=False))
    return groups


def classes_of(nodes: bool) -> tuple[type[Classifier], type[GraphDataModule]]:
    return (NodeClassifier, NodeDataModule) if nodes else (GraphClassifier, GraphDataModule)
