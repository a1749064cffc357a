"""The LightningModule for node classification."""

from collections.abc import Mapping
from typing import Any

from pydantic import NonNegativeFloat
from torch import Tensor

from lightning_gnn.data import GraphDataModule, NodeDataModule, Schema
from lightning_gnn.data.node_module import ClusterDataModule
from lightning_gnn.data.sources import Source
from lightning_gnn.nn import Layers, NodeNetwork
from lightning_gnn.nn.settings import UNetLayers
from lightning_gnn.nn.unet import UNet
from lightning_gnn.training.node_model import NodeModel
from registry import PRUNERS
from registry.errors import UserError


class NodeClassifier(NodeModel):
    """Classifies the nodes of one graph, which a `NodeDataModule` serves.

    Args:
        backbone: The options of the convolutions.
        pool: With a pool, the network is a U-Net, which pools and then lifts back to the nodes. It cannot be a readout.
        pool_weight: The weight of the pool's losses.
        prune: It must be `none`, since every node needs a prediction.
    """

    task = "node"
    network: NodeNetwork | UNet

    def __init__(
        self,
        backbone: Mapping[str, Any] | None = None,
        pool: Any = None,
        pool_weight: NonNegativeFloat = 1.0,
        prune: Any = "none",
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        if pool is None and pool_weight != 1:
            raise UserError("--model.pool_weight has no effect without --model.pool.")
        if PRUNERS.choose(prune).name != "none":
            raise UserError("A node classifier takes no pruner, since every node needs an answer.")
        if pool is not None:
            self.save_hyperparameters({"prune": {"name": "none"}})
            self.weigh_pool(pool_weight)
        self.pool = None if pool is None else self.choose_pool(pool)
        self.layers = self.choose_backbone(Layers if pool is None else UNetLayers, backbone)

    def build_network(self) -> NodeNetwork | UNet:
        sizes = self.schema.features.width, self.schema.features.edge_width, self.schema.target.outputs
        return NodeNetwork(*sizes, self.layers) if self.pool is None else UNet(*sizes, self.layers, self.pool)

    def build(self, schema: Schema) -> None:
        super().build(schema)
        self.loss_weights[self.objective.term] = 1.0

    def attach(self, data: GraphDataModule, stage: str) -> None:
        if not isinstance(data, NodeDataModule) or isinstance(data, ClusterDataModule):
            raise UserError(f"A NodeClassifier needs a NodeDataModule, not a {type(data).__name__}.")
        super().attach(data, stage)

    def predict(self, source: Source) -> Tensor:
        """Probabilities [N, classes] for every node of a PyG `Data`, or of any dataset of one graph."""
        return self.answer(source)
