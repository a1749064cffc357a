"""The LightningModule that clusters the nodes of one graph, without labels."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import torch
from pydantic import NonNegativeFloat
from torch import Tensor

from lightning_gnn.data import Batch, GraphDataModule, Schema
from lightning_gnn.data.node_module import ClusterDataModule
from lightning_gnn.data.sources import Source
from lightning_gnn.explain.black_box import untouched
from lightning_gnn.nn import Output
from lightning_gnn.nn.cluster_network import ClusterNetwork
from lightning_gnn.nn.settings import Encoder
from lightning_gnn.training.epoch import Evaluation
from lightning_gnn.training.node_model import NodeModel
from registry import Graphs, StructuralPool
from registry.errors import UserError


class NodeClusterer(NodeModel):
    """Clusters the nodes of a `ClusterDataModule`. The pool's losses train it, and modularity chooses the checkpoint.

    Args:
        pool: One with losses, or one that coarsens by structure alone, which needs no training.
        backbone: The options of the convolutions before the pool.
        pool_weight: The weight of the pool's losses.
    """

    task = "cluster"
    network: ClusterNetwork

    def __init__(
        self,
        pool: Any = "dmon",
        backbone: Mapping[str, Any] | None = None,
        pool_weight: NonNegativeFloat = 1.0,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        if isinstance(pool, list | tuple):
            raise UserError("Clustering takes one pool, not a list.")
        if not pool_weight:
            raise UserError("Only the pool's losses train a clustering, so --model.pool_weight cannot be 0.")
        if self.select_by not in ("metric", "last", "modularity", "loss", "negative_modularity"):
            raise UserError("A clustering is chosen by its modularity, never by labels. Leave out --model.select_by.")
        self.weigh_pool(pool_weight)
        self.pool = self.choose_pool(pool)
        self.layers = self.choose_backbone(Encoder, backbone)

    def build_network(self) -> ClusterNetwork:
        return ClusterNetwork(self.schema.features.width, self.schema.features.edge_width, self.layers, self.pool)

    def build(self, schema: Schema) -> None:
        super().build(schema)
        self.loss_weights[self.objective.term] = 0.0

    def attach(self, data: GraphDataModule, stage: str) -> None:
        if not isinstance(data, ClusterDataModule):
            raise UserError(f"A NodeClusterer needs a ClusterDataModule, not a {type(data).__name__}.")
        super().attach(data, stage)
        if stage == "fit" and self.lineage:
            none = torch.zeros_like(self.lineage.trained)  # it sees no label, so every node may be scored
            self.lineage = replace(self.lineage, trained=none, validated=none)
            self.learns = self._has_losses(data)

    @torch.no_grad()
    def _has_losses(self, data: ClusterDataModule) -> bool:
        with untouched(self, self.device, seed=0):
            losses = self.forward(next(iter(data.val_dataloader())).to(self.device)).losses
        if not losses and not isinstance(self.network.pools[0], StructuralPool):
            raise UserError(
                f"The pool {self.pool.name!r} has no loss, and does not coarsen by structure alone, so without labels "
                "nothing would shape its clusters. Choose one that has or does, such as dmon, mincut or nmf."
            )
        return bool(losses)

    def run(self, graphs: Graphs) -> Output:
        """The network gets compressed edge weights, but the modularity is that of the weights as they were given."""
        if not (weights := self.schema.features.weights) or graphs.edge_attr is None:
            return self.network(graphs)
        given = (graphs.edge_attr[:, 0] * weights.deviation + weights.mean).sinh()  # up to a factor
        return self.network(graphs, given + given[graphs.edge_index[0].argsort(stable=True)])  # both directions

    def training_step(self, batch: Batch, index: int) -> Tensor:
        loss = super().training_step(batch, index)
        if self.learns:
            return loss
        self.trainer.should_stop = True  # the clusters never change, but a checkpoint needs one step
        return loss + 0 * self.network.embedding.bias.sum()

    def interval(self, found: Evaluation) -> dict[str, float]:
        """None: the modularity is that of the whole graph, and no sample's."""
        return {}

    def predict(self, source: Source) -> Tensor:
        """The cluster [N] of every node of a PyG `Data`, or of any dataset of one graph."""
        return self.answer(source)[:, 0].long()
