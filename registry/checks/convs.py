"""The checks of a convolution."""

from collections.abc import Mapping

import torch
from torch import Tensor

from registry.batch.graphs import Graphs
from registry.checks.requirements import require, require_finite, situation
from registry.checks.samples import CHANNELS, EDGE_FEATURES, batch, differentiable, edgeless, ordinary
from registry.checks.suite import Check, Suite

_OUTPUTS = 48  # not the input's width, so that a layer that confuses the two fails


class ConvChecks(Suite):
    def build(self, edge_features: int = EDGE_FEATURES) -> torch.nn.Module:
        return self.construct(inputs=CHANNELS, outputs=_OUTPUTS, edge_features=edge_features)

    def run(self, part: torch.nn.Module, graphs: Graphs) -> tuple[Graphs, Mapping[str, Tensor]]:
        h, expected = part(graphs), [len(graphs.x), _OUTPUTS if self.choice.instance is None else CHANNELS]
        require(isinstance(h, Tensor), f"It returned a {type(h).__name__}, not a tensor")
        require(list(h.shape) == expected, f"It returned {list(h.shape)}, not [nodes, outputs] = {expected}")
        return graphs.replace(x=h), {}

    def checks(self) -> dict[str, Check]:
        own = {"plain edges": self.plain_edges, "edge weights": self.edge_weights, "pooled graphs": self.pooled_graphs}
        return super().checks() | own

    def plain_edges(self) -> None:
        if self.choice.instance is None:  # an instance is never built again
            with situation("with edge_features=0, as after a pool that drops them"):
                conv, (x, graphs) = self.build(0), differentiable(ordinary(), 0)
                require_finite(conv, x, *self.run(conv, graphs), "without edge features")

    def edge_weights(self) -> str | None:
        ignored = []
        for case, width in self._widths().items():
            conv, graphs = self.build(width).eval(), batch(ordinary(), width)
            weight = (torch.rand(graphs.edge_index.shape[1]) + 0.25).requires_grad_()
            h = conv(graphs.replace(edge_weight=weight))
            if torch.allclose(h, conv(graphs), atol=1e-5):
                ignored.append(case)
                continue
            (h * torch.randn_like(h)).sum().backward()
            seen = f"It uses edge weights, but gives them no gradient, {case}"
            require(weight.grad is not None, seen, "A pool that learns them needs one. The usual cause is a detach.")
        if ignored:
            when = "" if len(ignored) == len(self._widths()) else f" {ignored[0]}"
            return f"It ignores edge weights{when}. After a soft pool, they alone tell edges apart."
        return None

    def pooled_graphs(self) -> None:
        for width in self._widths().values():
            conv, (x, graphs) = self.build(width), differentiable([*ordinary(), edgeless(3), edgeless(1)])
            graphs = graphs.coarsen(graphs.x[:, :5].softmax(1))
            if not getattr(conv, "edge_features_optional", False):
                graphs = graphs.with_edge_features(width)
            with situation("on a pool's output, which has weighted edges and self-loops"):
                require_finite(conv, x, *self.run(conv, graphs), "on a pool's output")

    def _widths(self) -> dict[str, int]:
        if self.choice.instance is None:
            return {"with edge features": EDGE_FEATURES, "without edge features": 0}
        return {"with edge features": EDGE_FEATURES}
