"""The LightningDataModule for node classification: one graph, whose nodes are split."""

from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import torch

from lightning_gnn.data.datamodule import GraphDataModule
from lightning_gnn.data.features import Features
from lightning_gnn.data.loader import Batch, GraphLoader
from lightning_gnn.data.node_sets import NODE_SETS
from lightning_gnn.data.schema import Schema
from lightning_gnn.data.sources import load
from lightning_gnn.data.splits import make_split
from registry import Graphs
from registry.errors import unknown


class NodeLoader(GraphLoader):
    """Every batch holds the whole graph, and `ids` are the nodes that it asks about."""

    @cached_property
    def _graph(self) -> Graphs:
        return super().collate(np.array([0])).graphs

    def collate(self, ids: np.ndarray, share: float = 1.0) -> Batch:
        return Batch(self._graph, torch.from_numpy(self.graphset.y[ids]), torch.from_numpy(ids.copy()), share)


class NodeDataModule(GraphDataModule):
    """Nodes to classify. Training sees the whole graph, and the labels of its training nodes.

    Args:
        dataset: `ba_shapes`, `ba_community`, `tree_cycles` or `tree_grid`. In Python, a PyG `Data` too.
        split_seed: Seeds the stratified 81/9/10 split.
        batch_size: Labelled nodes per step and device.
    """

    loader_class = NodeLoader

    def __init__(self, dataset: str | Any = "ba_shapes", split_seed: int = 0, batch_size: int = 256) -> None:
        super().__init__(dataset, split_seed=split_seed, batch_size=batch_size)
        self.options = {name: self.options[name] for name in ("dataset", "split_seed", "batch_size")}

    def setup(self, stage: str | None = None) -> None:
        if self._loaders:
            return
        graph: Any = self._dataset
        if isinstance(graph, str):
            if graph not in NODE_SETS:
                raise unknown("node dataset", graph, NODE_SETS)
            graph = NODE_SETS[graph](0)
        classes, y = np.unique(graph.y.numpy(), return_inverse=True)
        self.graphs = replace(load([graph], labelled=False), y=y, classes=list(map(str, classes)))  # y is per node
        # To a split, each node is one sample with one label.
        samples = replace(self.graphs, sizes=np.ones_like(y))
        self.fingerprint, self.notes = samples.fingerprint, []
        split = make_split(samples, "random", seed=self.options["split_seed"])
        self._use(split, Schema.fit(samples, split, Features.fit(self.graphs, np.array([0]), clustering=False)))
        if self._saved:
            self._adopt(self._saved)
