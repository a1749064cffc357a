"""What the LightningModules for node classification and for clustering share."""

from collections.abc import Iterable
from dataclasses import replace

import torch
from torch import Tensor

from lightning_gnn.data import Batch
from lightning_gnn.data.node_module import every_node
from lightning_gnn.data.sources import Source
from lightning_gnn.explain.black_box import untouched
from lightning_gnn.nn import Output
from lightning_gnn.nn.pooled_network import PooledNetwork
from lightning_gnn.nn.pooling import set_progress
from lightning_gnn.training.model import Model
from lightning_gnn.training.ranks import gather
from registry.options import validate


class NodeModel(Model):
    """Runs a network on the whole graph in every step, and answers for the batch's nodes."""

    def weigh_pool(self, pool_weight: float) -> None:
        weight = validate("the model", type(self), {"pool_weight": pool_weight})["pool_weight"]
        self.save_hyperparameters({"pool_weight": weight})

    def forward(self, batch: Batch) -> Output:
        """The pool's losses are the graph's. Each node gets a copy, so that their mean over any batch is the same."""
        output = self.run(batch.graphs)
        losses = [(name, loss.expand(len(batch.ids))) for name, loss in output.losses]
        return replace(output, logits=output.logits[batch.ids], losses=losses)

    def on_train_epoch_start(self) -> None:
        super().on_train_epoch_start()
        if isinstance(self.network, PooledNetwork):
            set_progress(self.network.pools, self.progress)

    @staticmethod
    def in_order(steps: Iterable[tuple[Tensor, ...]]) -> Tensor:
        """[N, outputs] from what `predict_step` gave on every rank."""
        ids, values = zip(*gather([(step[0].cpu(), step[1].cpu()) for step in steps]), strict=True)
        return torch.cat(values)[torch.cat(ids).argsort()]

    @torch.no_grad()
    def answer(self, source: Source) -> Tensor:
        """[N, outputs] for every node of a graph, as the target decodes them."""
        with untouched(self, self.device, seed=0):
            return self.in_order(self.predict_step(batch.to(self.device)) for batch in every_node(source, self.schema))
