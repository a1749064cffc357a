"""The network that gives an output for each graph."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import dropout

from lightning_gnn.nn.head import head
from lightning_gnn.nn.output import Output
from lightning_gnn.nn.pooling import in_full_precision, pool_builders, pool_losses, require_one_per_graph, run_pool
from lightning_gnn.nn.pruning import Pruning
from lightning_gnn.nn.settings import Backbone
from lightning_gnn.nn.subtree_embedding import WIDTH, SubtreeEmbedding
from registry import CONVS, Graphs, Pool, Pooled, Pruned, Pruner
from registry.backbone.builder import Builder
from registry.backbone.stage import Stage, in_turn
from registry.errors import UserError
from registry.table import Spec

# This fraction of the graphs trains without its pruned nodes, so that the network does not memorise spurious ones.
PRUNED_DROPOUT = 0.75


class GraphNetwork(torch.nn.Module):
    """Prune, convolve, (pool, convolve) × levels, read out, classify.

    `pool` is one spec for all of `backbone.levels`, or a list with a spec for each level. A readout pool is no level:
    it follows the last convolution, so it comes last in a list.
    """

    def __init__(
        self, inputs: int, edge_features: int, outputs: int, backbone: Backbone, pool: Spec, pruner: Pruner
    ) -> None:
        super().__init__()
        pools, levels = _plan_pools(pool, backbone.levels)
        self.backbone = backbone = replace(backbone, levels=levels)
        channels = backbone.channels
        self.edge_features = edge_features if backbone.edge_features else 0
        self._convs = Builder(CONVS.choose(backbone.conv))

        self.pools = torch.nn.ModuleList()
        self._pool_edge_features: list[int | None] = []  # the width that each pool was built for, if it takes one
        widths = [self.edge_features] * (levels + 1)  # of each stage's edge features
        for level, builder in enumerate(pools):
            self.pools.append(builder.build(channels=channels, level=level, edge_features=widths[level]))
            told = widths[level] if builder.choice.instance is None else self.edge_features
            self._pool_edge_features.append(told if builder.choice.takes("edge_features") else None)
            if self.pools[level].keeps_edge_features is False and not self.pools[level].readout:
                widths[level + 1 :] = [0] * (levels - level)
        self.ends_in_readout = any(map(_is_readout, pools))

        self.embed = SubtreeEmbedding() if backbone.subtrees in ("input", "readout") else None
        inputs += WIDTH if backbone.subtrees == "input" else 0
        first = Stage(backbone, self._convs, backbone.depth, inputs, self.edge_features, "graph")
        self.stages = torch.nn.ModuleList([first, *map(self._later_stage, widths[1:])])

        skipped = inputs + channels * (backbone.levels + self.ends_in_readout) if backbone.skip else 0
        width = len(backbone.readout) * skipped + channels * (1 if self.ends_in_readout else len(backbone.readout))
        width += (WIDTH if backbone.subtrees == "readout" else 0) + (channels if backbone.read_pruned is True else 0)
        self.head = head(backbone, width, outputs)
        self.pruner = pruner
        self.register_load_state_dict_pre_hook(_follow_stored_stages)

    def forward(self, graphs: Graphs, subtrees: Tensor | None = None, pruned: Pruning | None = None) -> Output:
        """`subtrees` [N, R] are the labels that it may embed. `pruned` is another network's pruning, to share."""
        x, source, pruned = graphs.x, graphs.nodes, pruned or self.prune(graphs)
        graphs, virtual, real, summaries, levels = pruned.graphs, None, source.real, [], []
        if self.embed is not None:
            vectors = self.embed(subtrees)
            of_kept = pruned.take(vectors)
            if self.backbone.subtrees == "input":
                x, graphs = torch.cat([x, vectors], 1), graphs.replace(x=torch.cat([graphs.x, of_kept], 1))
            else:
                summaries.append(graphs.sum(of_kept))
        for level, stage in enumerate(self.stages):
            if self.backbone.skip:
                summaries += self._read_out(graphs)
            if 0 < level <= len(self.pools) - self.ends_in_readout:
                levels.append(self._pool(level - 1, graphs))
                graphs = levels[-1].graphs
            if level or self.backbone.read_pruned is not True:
                graphs, virtual = stage(graphs, virtual, real)
            else:
                states, virtual = stage(pruned.with_muted(x, graphs.x), None, real)
                graphs, of_pruned = graphs.replace(x=pruned.take(states.x)), pruned.sum_of_pruned(states.x)
                summaries.append(of_pruned * dropout(torch.ones_like(of_pruned[:, :1]), PRUNED_DROPOUT, self.training))
        if self.backbone.skip or not self.ends_in_readout:
            summaries += self._read_out(graphs)
        if self.ends_in_readout:
            levels.append(self._pool(len(self.pools) - 1, graphs))
            summaries.append(levels[-1].graphs.x)

        losses = [(f"reconstruction/{name}", loss) for name, loss in pruned.losses.items()]
        losses += pool_losses(levels)
        levels = [Pooled(pooled.graphs, pooled.losses, source=source) for pooled in levels]
        return Output(in_turn(self.head, torch.cat(summaries, 1), real), losses, pruned.kept, levels)

    def require_size(self, nodes: int) -> None:
        """Refuse a graph that is too large for the first pool. Later ones get smaller graphs."""
        if isinstance(first := next(iter(self.pools), None), Pool):
            first.require_size(nodes)

    def _later_stage(self, edge_features: int) -> Stage:
        if self._convs.choice.instance is not None:  # an instance cannot be rebuilt, so it gets zeros as edge features
            edge_features = self.edge_features
        backbone = self.backbone
        return Stage(backbone, self._convs, backbone.pooled_depth, backbone.channels, edge_features, "graph")

    def prune(self, graphs: Graphs) -> Pruning:
        pruned = in_full_precision(self.pruner, graphs)
        if not isinstance(pruned, Pruned):
            raise UserError(f"The pruner {type(self.pruner).__name__} must return Pruned(graphs, kept).")
        require_one_per_graph("pruner", pruned.losses, graphs)
        if pruned.graphs.nodes is graphs.nodes:
            return Pruning(pruned.graphs, pruned.kept, pruned.losses, pruned.scores, whole=graphs)
        if pruned.kept is None and len(pruned.graphs.x) != len(graphs.x):
            raise UserError(f"The pruner {type(self.pruner).__name__} drops nodes, so its Pruned needs `kept`.")
        left = pruned.graphs.pooled_from(graphs, graphs.nodes.rows if pruned.kept is None else pruned.kept)
        return Pruning(left, pruned.kept, pruned.losses, pruned.scores, whole=graphs)

    def _pool(self, level: int, graphs: Graphs) -> Pooled:
        if (edge_features := self._pool_edge_features[level]) is not None:
            graphs = graphs.with_edge_features(edge_features)
        return run_pool(self.pools[level], graphs)

    def _read_out(self, graphs: Graphs) -> list[Tensor]:
        return [getattr(graphs, reduce)(graphs.x) for reduce in self.backbone.readout]


def _plan_pools(pool: Spec, levels: int) -> tuple[list[Builder], int]:
    """The builder of each pool in turn, and the number of levels."""
    builders = pool_builders(pool, 1)
    if not isinstance(pool, list | tuple):
        return builders * (1 if _is_readout(builders[0]) else levels), levels
    for builder in filter(_is_readout, builders[:-1]):
        raise UserError(f"The pool {builder.choice.name!r} is a readout, so it must come last in the list of pools.")
    return builders, len(builders) - _is_readout(builders[-1])


def _is_readout(pool: Builder) -> bool:
    return getattr(pool.choice.component, "readout", False)


def _follow_stored_stages(network: GraphNetwork, stored: Mapping[str, Any], prefix: str, *_: Any) -> None:
    """Rebuild the stages after a pool with or without edge features, if that is how the stored weights have them.

    The weights may be older than the pool's `keeps_edge_features`.
    """

    def fits(stage: torch.nn.Module, start: str) -> bool:
        return stage.state_dict(prefix=start).keys() == {key for key in stored if key.startswith(start)}

    for level, stage in enumerate(network.stages):
        start = f"{prefix}stages.{level}."
        if level and network.edge_features and not fits(stage, start):
            other = network._later_stage(0 if stage.edge_features else network.edge_features)
            if fits(other, start):
                weight = next(stage.parameters())
                network.stages[level] = other.to(weight).train(stage.training).requires_grad_(weight.requires_grad)
