"""The network that classifies nodes through pools: it pools one graph, and lifts the result back."""

import torch

from lightning_gnn.nn.output import Output
from lightning_gnn.nn.pooled_network import PooledNetwork
from lightning_gnn.nn.pooling import pool_builders, pool_losses
from lightning_gnn.nn.settings import UNetLayers
from registry import Graphs, Pooled
from registry.table import Spec


class UNet(PooledNetwork):
    """Gao and Ji's graph U-Net around any pool. Logits are [N, outputs], and each loss is [B].

    `pool` is one spec for all of `layers.levels`, or a list with a spec for each level.
    """

    sees_whole_graph = True

    def __init__(self, inputs: int, edge_features: int, outputs: int, layers: UNetLayers, pool: Spec) -> None:
        pools = pool_builders(pool, layers.levels)
        super().__init__(inputs, edge_features, layers, pools)
        self.skip = layers.skip
        self.down = torch.nn.ModuleList(self.stage(layers.pooled_depth, level + 1) for level in range(len(pools)))
        self.up = torch.nn.ModuleList(self.stage(layers.pooled_depth, level) for level in range(len(pools)))
        self.head = torch.nn.Linear(layers.channels, outputs)

    def forward(self, graphs: Graphs) -> Output:
        source, fine, levels = graphs.nodes, [], []
        graphs, virtual = self.encoder(self.embedding(graphs))
        for level, stage in enumerate(self.down):
            fine.append(graphs)
            levels.append(self.pool(level, graphs))
            graphs, virtual = stage(_averaged(levels[-1]), virtual)
        for stage, before, pooled in reversed(list(zip(self.up, fine, levels, strict=True))):
            lifted = pooled.lift(graphs.x.to(pooled.graphs.x.dtype))
            graphs, virtual = stage(before.replace(x=lifted + before.x if self.skip else lifted), virtual)
        levels = [Pooled(pooled.graphs, pooled.losses, source=source) for pooled in levels]
        return Output(self.head(graphs.x), pool_losses(levels), levels=levels)


def _averaged(pooled: Pooled) -> Graphs:
    """Each cluster's features divided by its size, since a sum of hundreds of nodes would swamp the skip connection."""
    s, x = pooled.assignment, pooled.graphs.x
    sizes = x.new_zeros(len(x)).index_add(0, s.indices()[1], s.values().abs().to(x.dtype))
    return pooled.graphs.replace(x=x / sizes.clamp_min(1)[:, None])
