"""What the U-Net and the clustering network share."""

import torch

from lightning_gnn.nn.embedding import Embedding
from lightning_gnn.nn.pooling import run_pool
from lightning_gnn.nn.settings import Encoder
from registry import CONVS, Graphs, Pooled
from registry.backbone.builder import Builder
from registry.backbone.stage import Stage
from registry.errors import UserError


class PooledNetwork(torch.nn.Module):
    """The encoder and the pools."""

    def __init__(self, inputs: int, edge_features: int, layers: Encoder, pools: list[Builder]) -> None:
        super().__init__()
        self.layers, self.convs = layers, Builder(CONVS.choose(layers.conv))
        self.edge_widths = [edge_features if layers.edge_features else 0]  # before the first pool, and after each
        self.embedding = Embedding(inputs, layers.channels, layers.input_dropout)
        self.encoder = self.stage(layers.depth, 0)
        self.pools, self.choices = torch.nn.ModuleList(), [builder.choice for builder in pools]
        for level, builder in enumerate(pools):
            pool = builder.build(channels=layers.channels, level=level, edge_features=self.edge_widths[level])
            if pool.readout:
                raise UserError(
                    f"The pool {builder.choice.name!r} is a readout: it leaves one vector for the whole graph, which "
                    "cannot tell its nodes apart. Choose a pool that keeps or merges nodes."
                )
            self.pools.append(pool)
            self.edge_widths.append(0 if pool.keeps_edge_features is False else self.edge_widths[level])

    def stage(self, depth: int, level: int) -> Stage:
        """A convolution that was given as an instance cannot be built without edge features, so it gets zeros."""
        edge_features = self.edge_widths[level if self.convs.choice.instance is None else 0]
        return Stage(self.layers, self.convs, depth, self.layers.channels, edge_features, "node")

    def pool(self, level: int, graphs: Graphs) -> Pooled:
        choice = self.choices[level]
        if choice.takes("edge_features"):
            graphs = graphs.with_edge_features(self.edge_widths[level if choice.instance is None else 0])
        return run_pool(self.pools[level], graphs)
