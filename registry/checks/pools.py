"""The checks of a pool."""

from collections.abc import Mapping

import torch
from torch import Tensor

from registry.backbone.builder import Builder
from registry.backbone.settings import Layers
from registry.backbone.stage import Stage
from registry.batch.graphs import Graphs
from registry.checks.requirements import require, require_finite, require_graphs, situation
from registry.checks.samples import CHANNELS, EDGE_FEATURES, batch, connected, differentiable, edgeless, ordinary, pair
from registry.checks.suite import Check, Suite
from registry.pool import Pool
from registry.table import CONVS


class PoolChecks(Suite):
    def build(self, level: int = 0, edge_features: int = EDGE_FEATURES) -> Pool:
        return self.construct(channels=CHANNELS, level=level, edge_features=edge_features)

    def run(self, part: Pool, graphs: Graphs) -> tuple[Graphs, Mapping[str, Tensor]]:
        pooled = part(graphs)
        require_graphs(pooled.graphs, pooled.losses, graphs.num_graphs)
        sizes = pooled.graphs.nodes.sizes.tolist()
        seen = f"A readout returns one node per graph, but it returned {sizes}"
        require(not part.readout or max(sizes) == 1, seen, "Return Graphs.from_vectors(x).")
        if part.keeps_edge_features is False:
            return pooled.graphs.with_edge_features(0), pooled.losses
        return pooled.graphs, pooled.losses

    def checks(self) -> dict[str, Check]:
        first = {"shapes": self.shapes, "edge features": self.edge_features}
        last = {
            "lifting": self.lifting,
            "second level": self.second_level,
            "plain edges": self.plain_edges,
            "backbone": self.backbone,
        }
        return first | super().checks() | last

    def edge_features(self) -> None:
        pool = self.build().eval()
        if pool.readout or pool.keeps_edge_features is False:
            return
        kept = []
        for samples in (ordinary(), [pair()], [connected(6)]):
            with situation(f"on graphs of {[len(sample.x) for sample in samples]} nodes"):
                graphs, _ = self.run(pool, batch(samples, EDGE_FEATURES))
            if graphs.edge_index.numel():
                kept.append(graphs.edge_attr is not None)
        cause = "Set keeps_edge_features = False, or carry them with keep or coarsen(s, edge_features=True)."
        require(all(kept) or not pool.keeps_edge_features, "It says that it keeps edge features, but drops them", cause)
        require(all(kept) or not any(kept), "It keeps edge features in some batches, and drops them in others", cause)

    @torch.no_grad()
    def lifting(self) -> str | None:
        graphs = batch([*ordinary(), edgeless(3), edgeless(1)], EDGE_FEATURES)
        pooled = self.build().eval()(graphs)
        if not pooled.can_lift:
            return (
                "It has no assignment, so nothing can be lifted. Return result.pooled_from(graphs, s) to give it one."
            )
        cause = "Look at the `s` that it gives to pooled_from."
        s, nodes, clusters = pooled.assignment, len(graphs.x), len(pooled.graphs.x)
        node, cluster = s.indices()
        fits = s.shape == (nodes, clusters) and bool((cluster < clusters).all())
        require(fits, f"The assignment does not lead from {nodes} nodes to {clusters}", cause)
        strays = int((graphs.batch[node] != pooled.graphs.batch[cluster]).sum())
        require(not strays, f"{strays} entries of the assignment lead to another graph", cause)
        require(pooled.lift(pooled.graphs.x).isfinite().all(), "NaN or infinity in the lifted features", cause)
        return None

    def second_level(self) -> None:
        first, (x, graphs) = self.build(), differentiable([*ordinary(), edgeless(3), edgeless(1)])
        width = 0 if first.keeps_edge_features is False and self.choice.instance is None else EDGE_FEATURES
        graphs, _ = self.run(first, graphs)
        with situation("on its own output, which can have weighted edges and self-loops"):
            second = self.build(1, width)
            if self.choice.takes("edge_features"):
                graphs = graphs.with_edge_features(width)
            require_finite(torch.nn.ModuleList([first, second]), x, *self.run(second, graphs), "at the second level")

    def plain_edges(self) -> str | None:
        try:
            self.build(edge_features=0)(batch(ordinary()))
        except Exception as error:  # a pool may be meant for data with edge features alone
            return f"It needs edge features. Without them it raised {type(error).__name__}: {error}"
        return None

    def backbone(self) -> str | None:
        """The default convolutions before and after the pool, and a readout, with nothing going around the pool."""
        pool, layers = self.build(), Layers(channels=CHANNELS)
        convs, later = Builder(CONVS.choose(layers.conv)), 0 if pool.keeps_edge_features is False else EDGE_FEATURES
        before = Stage(layers, convs, layers.depth, CHANNELS, EDGE_FEATURES, "graph")
        after = Stage(layers, convs, 1, CHANNELS, later, "graph")
        with situation("within the backbone"):
            graphs, losses = self.run(pool, before(batch(ordinary(), EDGE_FEATURES))[0])
            graphs = graphs if pool.readout else after(graphs)[0]
        summary = torch.cat([graphs.mean(graphs.x), graphs.sum(graphs.x)], 1)
        task = (summary * torch.randn_like(summary)).sum()

        cause = "The usual cause is a detach, or a factor of 0."
        require(bool(_moved(task, before)), "The task's loss gives the layers before the pool no gradient", cause)
        trained = [name for name, parameter in pool.named_parameters() if parameter.requires_grad]
        total = sum(((loss * torch.rand_like(loss.float())).sum() for loss in losses.values()), task)
        moved = _moved(total, pool)
        cause = "The usual cause is a rounded or saturated score, or an output that the convolutions do not read."
        require(bool(moved) or not trained, "Within the backbone, every gradient of the pool is 0", cause)
        if still := [name for name in trained if name not in moved]:
            return f"Within the backbone, the gradient of {', '.join(still)} is 0."
        if trained and not _moved(task, pool):
            return "It learns from its own losses alone: the task's loss does not reach it."
        return None


def _moved(loss: Tensor, module: torch.nn.Module) -> list[str]:
    """The names of the parameters to which `loss` gives a gradient other than 0."""
    trained = {name: parameter for name, parameter in module.named_parameters() if parameter.requires_grad}
    if not (trained and loss.requires_grad):
        return []
    gradients = torch.autograd.grad(loss, list(trained.values()), retain_graph=True, materialize_grads=True)
    finite = all(gradient.isfinite().all() for gradient in gradients)
    require(finite, "NaN or infinity in a gradient within the backbone", "After a ReLU, features can be exactly 0.")
    return [name for name, gradient in zip(trained, gradients, strict=True) if gradient.any()]
