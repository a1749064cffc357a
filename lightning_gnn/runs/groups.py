"""Which options each command takes."""

from dataclasses import dataclass
from typing import Literal

from pydantic import NonNegativeInt, PositiveInt

from lightning_gnn.data import GraphDataModule, NodeDataModule
from lightning_gnn.data.node_module import ClusterDataModule
from lightning_gnn.explain import Settings
from lightning_gnn.nn import Backbone, Layers
from lightning_gnn.nn.settings import Encoder, UNetLayers
from lightning_gnn.runs.layers import NAMED, Flat
from lightning_gnn.runs.nodes import NodeTask
from lightning_gnn.runs.options import PLUGINS, Group
from lightning_gnn.training import GraphClassifier, NodeClassifier, NodeClusterer, TraP2Callback
from lightning_gnn.training.model import Model
from registry import DATASETS
from registry.options import options_of


@dataclass
class Common:
    """The options that belong to no component.

    Args:
        ckpt_path: The checkpoint to use, such as RUN/best.ckpt. `fit` resumes it: give a run's last.ckpt.
        input: Other graphs than the checkpoint's own: any path or name that --data.dataset takes.
        output: The CSV file to write. Only an earlier file of predictions is replaced.
        run_dir: Where the files go. By default, a new folder under runs/.
        patience: Stop after this many epochs without a better validation score. None never stops early.
            `auto` is 50, unless the last epoch is taken.
        nodes: Classify or cluster the nodes of one graph. `classify` is implied by an .npz, and by a built-in node
            dataset's name.
        seed_everything: Seeds the weights and the order of batches, not the split.
    """

    ckpt_path: str | None = None
    input: str | None = None
    output: str = "predictions.csv"
    run_dir: str | None = None
    patience: PositiveInt | Literal["auto"] | None = "auto"
    nodes: NodeTask | None = None
    seed_everything: NonNegativeInt = 0


_ALWAYS = {"ckpt_path", "nodes", "seed_everything"}
COMMON = {
    "fit": _ALWAYS | {"run_dir", "patience"},
    "validate": _ALWAYS | {"run_dir"},
    "test": _ALWAYS | {"run_dir", "input"},
    "predict": _ALWAYS | {"input", "output"},
    "explain": _ALWAYS | {"run_dir", "input"},
}


def groups_of(command: str, given: Flat, nodes: NodeTask | None) -> list[Group]:
    """In the order of `--help`. A group that names a part, such as a pool, is followed by that part's options."""
    others = {option.name for option in options_of(Common)} - COMMON[command]
    fixed = [Group("The run", "", Common, others), PLUGINS, Group("Data", "data", classes_of(nodes)[1])]
    pooled = nodes != "classify" or "model.pool" in given  # a node classifier has a pool only if one is named
    layers = {None: Backbone, "classify": UNetLayers if pooled else Layers, "cluster": Encoder}[nodes]
    fixed.append(Group("Model", "model", classes_of(nodes)[0], ("backbone",), with_defaults=pooled))
    fixed += [Group("Backbone", "model.backbone", layers), Group("Training", "model", Model)]
    if command in ("fit", "explain") and nodes != "cluster":
        fixed.append(Group("Explanations", "explain", TraP2Callback, ("folder", "after")))
        fixed.append(Group("TraP2 (the defaults are the default preset's)", "explain", Settings, with_defaults=False))
    groups = []
    for group in fixed:
        names = {key: given.get(key, option.default) for key, option in group.options.items() if key in NAMED}
        parts = [(key, name) for key, name in names.items() if _is_part(key, name)]
        groups += [group, *(Group.of_part(key, name) for key, name in parts)]
    return groups


def _is_part(key: str, name: object) -> bool:
    """Not a list of pools, whose options stand within it, nor `auto`, nor a dataset's path."""
    return isinstance(name, str) and name != "auto" and (key != "data.dataset" or name in DATASETS)


def classes_of(nodes: NodeTask | None) -> tuple[type[Model], type[GraphDataModule]]:
    if nodes == "cluster":
        return NodeClusterer, ClusterDataModule
    return (NodeClassifier, NodeDataModule) if nodes else (GraphClassifier, GraphDataModule)
