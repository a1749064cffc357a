"""The networks, in plain torch: pruners, convolutions and the classifiers built from them."""

from lightning_gnn.nn.backbone import Backbone
from lightning_gnn.nn.mvp import MVP
from lightning_gnn.nn.networks import GraphNetwork, NodeNetwork, Output
from lightning_gnn.nn.pruner import Pruned, Pruner
from lightning_gnn.nn.pruners import PRUNERS, build_pruner, get_pruner

__all__ = [
    "MVP",
    "PRUNERS",
    "Backbone",
    "GraphNetwork",
    "NodeNetwork",
    "Output",
    "Pruned",
    "Pruner",
    "build_pruner",
    "get_pruner",
]
