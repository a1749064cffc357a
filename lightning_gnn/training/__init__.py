"""The Lightning side: modules, evaluation, checkpoints, callbacks and W&B."""

from lightning_gnn.training.graph_classifier import GraphClassifier
from lightning_gnn.training.node_classifier import NodeClassifier
from lightning_gnn.training.trap2_callback import TraP2Callback

__all__ = ["GraphClassifier", "NodeClassifier", "TraP2Callback"]
