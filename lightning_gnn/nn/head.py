"""The head, which maps a graph's readouts to its outputs."""

from collections import OrderedDict

from torch import nn

from lightning_gnn.nn.settings import Backbone
from registry.backbone.stage import normalization

DEVIATIONS = 5.0  # the farthest that a normalised readout counts from its mean


def head(backbone: Backbone, inputs: int, outputs: int) -> nn.Sequential:
    """From each graph's readouts [B, inputs] to its outputs [B, outputs]."""
    layers = normalization(backbone, inputs)
    for _ in range(backbone.head_depth):
        layers += [nn.Linear(inputs, backbone.channels), nn.ReLU()]
        if backbone.dropout:
            layers.append(nn.Dropout(backbone.dropout))
        inputs = backbone.channels
    named = [(str(index), layer) for index, layer in enumerate([*layers, nn.Linear(inputs, outputs)])]
    if backbone.norm == "batch":
        # A rare label's running variance is near 0, so a graph that has it would get boundless scores. The clamp is a
        # layer of its own, so that it outlasts a conversion to SyncBatchNorm, and takes no number from the weights.
        named.insert(1, ("clamp", nn.Hardtanh(-DEVIATIONS, DEVIATIONS)))
    return nn.Sequential(OrderedDict(named))
