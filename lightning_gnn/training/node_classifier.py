"""The LightningModule for node classification."""

from collections.abc import Mapping
from typing import Any

from lightning_gnn.data import Batch
from lightning_gnn.nn import NodeNetwork, Output
from lightning_gnn.nn.backbone import Layers
from lightning_gnn.training.classifier import Classifier
from registry.options import plain, validate


class NodeClassifier(Classifier):
    """Classifies the nodes of one graph, which a `NodeDataModule` serves.

    Args:
        backbone: The options of the convolutions.
    """

    task = "node"
    network: NodeNetwork

    def __init__(self, backbone: Mapping[str, Any] | None = None, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.layers = Layers(**validate("the backbone", Layers, backbone or {}))
        self.hparams.update(backbone=plain(Layers, vars(self.layers)))

    def build_network(self, inputs: int, outputs: int) -> NodeNetwork:
        return NodeNetwork(inputs, outputs, self.layers)

    def forward(self, batch: Batch) -> Output:
        return Output(self.network(batch.graphs).logits[batch.ids])
