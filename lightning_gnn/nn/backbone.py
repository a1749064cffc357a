"""The layers that every pool is compared within."""

from dataclasses import dataclass
from typing import Annotated, Literal

import torch
from pydantic import Field, NonNegativeInt, PositiveInt
from torch import Tensor

from lightning_gnn.nn.convolutions import CONVOLUTIONS
from registry import Graphs


@dataclass(frozen=True)
class Layers:
    """A stack of convolutions.

    Args:
        conv: The convolution. `mlp` ignores the edges.
        channels: The width of every layer.
        depth: How many convolutions follow each other.
        norm: The normalisation after each convolution.
        dropout: The dropout rate after each convolution and hidden layer.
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


def normalization(layers: Layers, width: int) -> list[torch.nn.Module]:
    return [] if layers.norm == "none" else [BatchNorm(width) if layers.norm == "batch" else torch.nn.LayerNorm(width)]


def activation(layers: Layers) -> list[torch.nn.Module]:
    return [torch.nn.ReLU(), torch.nn.Dropout(layers.dropout)] if layers.dropout else [torch.nn.ReLU()]


class Stage(torch.nn.ModuleList):
    """`depth` convolutions in a row: `Graphs` with x [N, inputs] to the same graphs with x [N, channels]."""

    def __init__(self, layers: Layers, depth: int, inputs: int, edge_features: int) -> None:
        convolution, channels = CONVOLUTIONS[layers.conv], layers.channels
        super().__init__(
            torch.nn.Sequential(
                convolution(width, channels, edge_features), *normalization(layers, channels), *activation(layers)
            )
            for width in [inputs] + [channels] * (depth - 1)
        )
        self.residual = layers.residual

    def forward(self, graphs: Graphs) -> Graphs:
        for layer in self:
            h = layer(graphs)
            graphs = graphs.replace(x=h + graphs.x if self.residual and h.shape == graphs.x.shape else h)
        return graphs
