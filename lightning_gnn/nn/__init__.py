"""The networks, in plain torch, built from the registry's convolutions, pools and pruners."""

from lightning_gnn.nn.graph_network import GraphNetwork
from lightning_gnn.nn.node_network import NodeNetwork
from lightning_gnn.nn.output import Output
from lightning_gnn.nn.settings import Backbone
from registry.backbone.settings import Layers
from registry.pruners.mvp import MVP

__all__ = ["MVP", "Backbone", "GraphNetwork", "Layers", "NodeNetwork", "Output"]
