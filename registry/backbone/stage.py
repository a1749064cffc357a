"""A stack of convolutions, with its normalisation, dropout and virtual node."""

from collections.abc import Iterable
from typing import Literal

import torch
from torch import Tensor, nn
from torch.nn.functional import dropout

from registry.backbone.builder import Builder, FixedWidth
from registry.backbone.settings import Layers
from registry.batch.graphs import Graphs
from registry.errors import UserError


class BatchNorm(nn.BatchNorm1d):
    """Trains on one row too, by its running statistics."""

    running_mean: Tensor
    running_var: Tensor

    def forward(self, input: Tensor, real: Tensor | None = None) -> Tensor:
        """In a padded batch, only the `real` [n] rows of `input` [n, C] count."""
        from_batch = self.training and len(input) > 1
        if real is None or not from_batch:
            statistics = self.running_mean, self.running_var
            return nn.functional.batch_norm(input, *statistics, self.weight, self.bias, from_batch)
        count, real = real.sum(), real[:, None]
        mean = torch.where(real, input, 0).sum(0) / count
        centred = torch.where(real, input - mean, 0)
        variance = centred.square().sum(0) / count
        with torch.no_grad():
            self.running_mean.lerp_(mean, self.momentum or 0)
            self.running_var.lerp_(variance * count / (count - 1), self.momentum or 0)
        return centred * ((variance + self.eps).rsqrt() * self.weight) + self.bias


def in_turn(modules: Iterable[nn.Module], h: Tensor, real: Tensor | None) -> Tensor:
    """As `nn.Sequential` would run them, but for telling a `BatchNorm` which rows [n] of `h` [n, C] are `real`."""
    for module in modules:
        h = module(h, real) if isinstance(module, BatchNorm) else module(h)
    return h


def normalization(layers: Layers, width: int) -> list[nn.Module]:
    if layers.norm == "none":
        return []
    return [BatchNorm(width) if layers.norm == "batch" else nn.LayerNorm(width)]


class VirtualNode(nn.Module):
    """One update of each graph's extra node, v ← MLP(v + the mean of X), which is then added to all its nodes."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.mlp = nn.Sequential(
            nn.Linear(channels, channels), nn.LayerNorm(channels), nn.ReLU(), nn.Linear(channels, channels)
        )

    def forward(self, graphs: Graphs, virtual: Tensor | None) -> tuple[Graphs, Tensor]:
        mean = graphs.mean(graphs.x)
        updated = self.mlp(mean if virtual is None else mean + virtual)
        return graphs.replace(x=graphs.x + graphs.spread(updated)), updated


class Stage(nn.ModuleList):
    """`depth` convolutions in a row: `Graphs` with x [N, inputs] to the same graphs with x [N, channels].

    Dropout per graph takes a channel from a whole graph, for models that read graphs out. Per node, it would vanish
    in a mean and inflate a maximum.
    """

    def __init__(
        self,
        layers: Layers,
        convs: Builder,
        depth: int,
        inputs: int,
        edge_features: int,
        dropout_per: Literal["graph", "node"],
    ) -> None:
        super().__init__()
        self.layers, self.dropout_per, self.name = layers, dropout_per, convs.choice.name
        self.edge_features = edge_features
        self.needs_edge_features = convs.choice.takes("edge_features") or convs.choice.instance is not None
        channels = layers.channels
        for width in [inputs] + [channels] * (depth - 1):
            conv = convs.build(inputs=width, outputs=channels, edge_features=edge_features)
            if getattr(conv, "edge_features_optional", False):
                self.needs_edge_features = False
            if convs.choice.instance is not None:
                conv = FixedWidth(conv, width, channels)
            self.append(nn.Sequential(conv, *normalization(layers, channels), nn.ReLU()))
            if layers.virtual_node:
                self.append(VirtualNode(channels))

    def forward(
        self, graphs: Graphs, virtual: Tensor | None = None, real: Tensor | None = None
    ) -> tuple[Graphs, Tensor | None]:
        """`virtual` [B, channels] is the virtual nodes' state. In a padded batch, only the `real` [B] graphs count."""
        seen, real = graphs, None if real is None else real.index_select(0, graphs.batch)
        if self.needs_edge_features or not self.edge_features:
            seen = graphs.with_edge_features(self.edge_features)
        for layer in self:
            if isinstance(layer, VirtualNode):
                seen, virtual = layer(seen, virtual)
            else:
                h = self._drop(seen, self._convolve(layer, seen, real))
                seen = seen.replace(x=h + seen.x if self.layers.residual and h.shape == seen.x.shape else h)
        return graphs.replace(x=seen.x), virtual

    def _convolve(self, layer: nn.Module, graphs: Graphs, real: Tensor | None) -> Tensor:
        conv, *rest = layer.children()
        h, expected = conv(graphs), [len(graphs.x), self.layers.channels]
        if not isinstance(h, Tensor) or list(h.shape) != expected:
            found = list(h.shape) if isinstance(h, Tensor) else type(h).__name__
            raise UserError(f"The convolution {self.name!r} returned {found}, not [nodes, channels] = {expected}.")
        h = in_turn(rest, h, real)
        return h if real is None else torch.where(real[:, None], h, 0)  # or the padding's values might grow to infinity

    def _drop(self, graphs: Graphs, h: Tensor) -> Tensor:
        if not (self.training and self.layers.dropout):
            return h
        if self.dropout_per == "node":
            return dropout(h, self.layers.dropout)
        return h * graphs.spread(dropout(h.new_ones(graphs.num_graphs, h.shape[1]), self.layers.dropout))
