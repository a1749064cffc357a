"""The layers that every pool is compared within."""

from dataclasses import dataclass
from typing import Annotated, Literal

import torch
from pydantic import Field, NonNegativeInt, PositiveInt
from torch import Tensor
from torch.nn.functional import dropout

from lightning_gnn.nn.convolutions import CONVOLUTIONS
from registry import Graphs

DEVIATIONS = 5.0  # the farthest that a normalised readout counts from its mean


@dataclass(frozen=True)
class Layers:
    """A stack of convolutions.

    Args:
        conv: The convolution. `mlp` ignores the edges.
        channels: The width of every layer.
        depth: How many convolutions follow each other.
        norm: The normalisation after each convolution.
        dropout: The share of a graph's channels dropped after each convolution and hidden layer.
        residual: Add each convolution's input to its output.
    """

    conv: Literal["gcs", "gcn", "gin", "mlp"] = "gin"
    channels: PositiveInt = 64
    depth: PositiveInt = 3
    norm: Literal["none", "batch", "layer"] = "batch"
    dropout: Annotated[float, Field(ge=0, lt=1)] = 0.0
    residual: bool = True


@dataclass(frozen=True)
class Backbone(Layers):
    """The network around the pool: `depth` convolutions, (pool, `pooled_depth` convolutions) × `levels`, a head.

    Args:
        levels: How many times the pool runs. A readout pool runs once, last, and the convolutions stay.
        pooled_depth: How many convolutions follow each pool.
        edge_features: Use the data's edge features, where it has them.
        readout: What summarises a graph's nodes.
        skip: Also read out the input features and the nodes before each pool.
        head_depth: The hidden layers between the readout and the class scores.
    """

    levels: NonNegativeInt = 1
    pooled_depth: PositiveInt = 1
    edge_features: bool = True
    readout: Annotated[tuple[Literal["mean", "sum", "max"], ...], Field(min_length=1)] = ("mean", "sum")
    skip: bool = True
    head_depth: NonNegativeInt = 1


class BatchNorm(torch.nn.BatchNorm1d):
    """Trains on one row too, by its running statistics."""

    def forward(self, input: Tensor) -> Tensor:
        from_batch = self.training and len(input) > 1
        return torch.nn.functional.batch_norm(
            input, self.running_mean, self.running_var, self.weight, self.bias, from_batch
        )


class BoundedBatchNorm(BatchNorm):
    """For readouts. A rare label's running variance is near 0, so a graph that has it would get boundless scores."""

    def forward(self, input: Tensor) -> Tensor:
        return super().forward(input).clamp(-DEVIATIONS, DEVIATIONS)


def _normalization(layers: Layers, width: int, batch_norm: type[BatchNorm] = BatchNorm) -> list[torch.nn.Module]:
    return [] if layers.norm == "none" else [(batch_norm if layers.norm == "batch" else torch.nn.LayerNorm)(width)]


class Stage(torch.nn.ModuleList):
    """`depth` convolutions in a row: `Graphs` with x [N, inputs] to the same graphs with x [N, channels].

    Where graphs are classified, dropout takes a channel from a whole graph. Node by node, it would vanish in a mean
    and inflate a maximum.
    """

    def __init__(self, layers: Layers, depth: int, inputs: int, edge_features: int) -> None:
        convolution, channels = CONVOLUTIONS[layers.conv], layers.channels
        super().__init__(
            torch.nn.Sequential(
                convolution(width, channels, edge_features), *_normalization(layers, channels), torch.nn.ReLU()
            )
            for width in [inputs] + [channels] * (depth - 1)
        )
        self.layers = layers

    def forward(self, graphs: Graphs) -> Graphs:
        for layer in self:
            h = self._drop(graphs, layer(graphs))
            graphs = graphs.replace(x=h + graphs.x if self.layers.residual and h.shape == graphs.x.shape else h)
        return graphs

    def _drop(self, graphs: Graphs, h: Tensor) -> Tensor:
        if not (self.training and self.layers.dropout):
            return h
        if not isinstance(self.layers, Backbone):
            return dropout(h, self.layers.dropout)
        return h * graphs.spread(dropout(h.new_ones(graphs.num_graphs, h.shape[1]), self.layers.dropout))


def head(backbone: Backbone, inputs: int, outputs: int) -> torch.nn.Sequential:
    """From each graph's readouts [B, inputs] to its class scores [B, outputs]."""
    layers = torch.nn.Sequential(*_normalization(backbone, inputs, BoundedBatchNorm))
    for _ in range(backbone.head_depth):
        layers.extend([torch.nn.Linear(inputs, backbone.channels), torch.nn.ReLU()])
        layers.extend([torch.nn.Dropout(backbone.dropout)] if backbone.dropout else [])
        inputs = backbone.channels
    return layers.append(torch.nn.Linear(inputs, outputs))
