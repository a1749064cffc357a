"""Graph classification on PyTorch Lightning: pluggable pools, MVP pruning and TraP2 explanations."""

from typing import TYPE_CHECKING

from lightning_gnn.lazy import lazy_names

if TYPE_CHECKING:
    from lightning_gnn.data import GraphDataModule, NodeDataModule
    from lightning_gnn.data.node_module import ClusterDataModule
    from lightning_gnn.explain import TraP2
    from lightning_gnn.nn import MVP
    from lightning_gnn.runs.config import RunConfig
    from lightning_gnn.runs.run import run
    from lightning_gnn.training import GraphClassifier, NodeClassifier, NodeClusterer, TraP2Callback

__all__ = [
    "MVP",
    "ClusterDataModule",
    "GraphClassifier",
    "GraphDataModule",
    "NodeClassifier",
    "NodeClusterer",
    "NodeDataModule",
    "RunConfig",
    "TraP2",
    "TraP2Callback",
    "run",
]

_PACKAGES = {"GraphDataModule": "data", "NodeDataModule": "data", "TraP2": "explain", "MVP": "nn"}
_PACKAGES |= {"RunConfig": "runs.config", "run": "runs.run", "ClusterDataModule": "data.node_module"}

__getattr__ = lazy_names(__name__, dict.fromkeys(__all__, "training") | _PACKAGES)
