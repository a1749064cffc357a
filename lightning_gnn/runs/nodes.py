"""What a run does otherwise when its samples are the nodes of one graph."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Literal

import numpy as np
from lightning import Callback, Trainer

from lightning_gnn.data import GraphDataModule
from lightning_gnn.data.node_module import NodeLoader
from lightning_gnn.data.readers.nodes import holds_nodes, read_graph
from lightning_gnn.data.sources import is_registered
from lightning_gnn.files import write_atomically
from lightning_gnn.runs.layers import Flat, parse
from lightning_gnn.runs.predictions import nodes_csv, require_replaceable
from lightning_gnn.training.node_model import NodeModel
from registry.errors import UserError, unknown

NodeTask = Literal["classify", "cluster"]
CLUSTERS = "clusters.csv"

_OF_CHECKPOINT: dict[str, NodeTask] = {"node": "classify", "cluster": "cluster"}


def node_task(given: Flat, checkpoint: dict[str, Any] | None = None, command: str = "fit") -> NodeTask | None:
    """What is done with the nodes of one graph, or None if whole graphs are the samples."""
    asked = parse(given.get("nodes"))
    if asked not in (None, *_OF_CHECKPOINT.values()):
        raise unknown("--nodes", str(asked), list(_OF_CHECKPOINT.values()))
    if checkpoint is None:
        return asked or ("classify" if holds_nodes(given.get("data.dataset")) else None)
    task = _OF_CHECKPOINT.get(checkpoint["lightning_gnn"]["task"])
    if asked and asked != task:
        raise UserError(f"--nodes is {asked}, but the checkpoint was not trained to {asked} nodes.")
    if task and "model.pool" in given and "pool" not in checkpoint["hyper_parameters"]:
        raise UserError(f"--model.pool is {given['model.pool']}, but the checkpoint was trained without a pool.")
    if task == "cluster" and command == "explain":
        raise UserError("TraP2 explains a predicted class or value, and a clustering has none.")
    return task


@contextmanager
def suggesting_nodes(data: GraphDataModule) -> Iterator[None]:
    """A file or a plugin does not say that its nodes are the samples, but one graph cannot be split."""
    try:
        yield
    except UserError as error:
        if type(data) is GraphDataModule and _is_one_graph(data.options["dataset"]):
            raise UserError(f"{error} For the nodes of one graph, add --nodes classify or --nodes cluster.") from None
        raise


def _is_one_graph(source: Any) -> bool:
    is_pyg = is_registered(source) or str(source).lower().endswith((".pt", ".pth"))
    try:
        return is_pyg and read_graph(source) is not None
    except UserError:
        return False


def predict_nodes(trainer: Trainer, model: NodeModel, loader: NodeLoader, output: Path) -> np.ndarray:
    """Write and return the answers [N, outputs] for the nodes of `loader`."""
    predictions = model.in_order(trainer.predict(model, loader) or []).numpy()  # type: ignore[arg-type]
    if trainer.is_global_zero:
        write_atomically(output, nodes_csv(model.schema.target, predictions))
    return predictions


class ClusterTable(Callback):
    """Writes each node's cluster to the run's folder, after the test."""

    def __init__(self, folder: Path) -> None:
        self.path = folder / CLUSTERS
        try:
            require_replaceable(self.path, folder)
        except UserError:
            raise UserError(f"{self.path} exists, and is no run's clusters. Choose another --run_dir.") from None

    def on_train_start(self, trainer: Trainer, pl_module: Any) -> None:
        if trainer.is_global_zero:  # a finished run that goes on is about to replace its best checkpoint
            self.path.unlink(missing_ok=True)

    def on_test_end(self, trainer: Trainer, pl_module: Any) -> None:
        if trainer.is_global_zero:
            write_atomically(
                self.path, nodes_csv(pl_module.schema.target, pl_module.evaluations["test"].outputs.numpy())
            )
