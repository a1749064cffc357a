"""The options of each kind of network, which users set as `--model.backbone.*`."""

from dataclasses import dataclass
from typing import Annotated, Any, Literal

from pydantic import Field, NonNegativeInt, PositiveInt

from registry.backbone.settings import Layers


@dataclass(frozen=True)
class Backbone(Layers):
    """The network around the pool: `depth` convolutions, (pool, `pooled_depth` convolutions) × `levels`, a head.

    Args:
        levels: How many times the pool runs. A readout pool runs only once, after all the convolutions. A list of
            pools has one level for each pool.
        pooled_depth: How many convolutions follow each pool.
        readout: How a graph's nodes are reduced to one vector. Several readouts are concatenated.
        skip: Add skip connections: also read out the input features and the nodes before each pool.
        subtrees: Give the network a learned vector for each node's Weisfeiler-Lehman subtree labels, at the `input`
            or at the `readout`. With `varied`, an ensemble's networks take `none`, `input` and `readout` in turn.
            `auto` is `varied` for an ensemble whose pool is not named, and otherwise `none`.
        read_pruned: Read the pruned nodes out separately. They then receive messages, but send none.
            `auto` does so unless a pruner is named or `skip` is off.
        head_depth: How many hidden layers lie between the readout and the outputs.
    """

    levels: NonNegativeInt = 1
    pooled_depth: PositiveInt = 1
    readout: Annotated[tuple[Literal["mean", "sum", "max"], ...], Field(min_length=1)] = ("mean", "sum")
    skip: bool = True
    head_depth: NonNegativeInt = 1
    subtrees: Literal["auto", "none", "input", "readout", "varied"] = "auto"
    read_pruned: bool | Literal["auto"] = "auto"


@dataclass(frozen=True)
class Encoder(Layers):
    """What comes before the first pool: a linear map to `channels`, then `depth` convolutions.

    Args:
        input_dropout: The dropout rate of the input features.
    """

    conv: Any = "gcn"
    input_dropout: Annotated[float, Field(ge=0, lt=1)] = 0.0


@dataclass(frozen=True)
class UNetLayers(Encoder):
    """The encoder, (pool, convolve) × `levels`, (lift, convolve) × `levels`, and a linear head.

    Args:
        levels: How many times the pool runs. A list of pools has one level for each pool.
        pooled_depth: How many convolutions follow each pool, and each lift.
        skip: Add each level's features from before its pool to those that are lifted back.
    """

    levels: PositiveInt = 1
    pooled_depth: PositiveInt = 1
    skip: bool = True
