"""The network that classifies nodes without a pool."""

import torch

from lightning_gnn.nn.output import Output
from registry import CONVS, Graphs
from registry.backbone.builder import Builder
from registry.backbone.settings import Layers
from registry.backbone.stage import Stage


class NodeNetwork(torch.nn.Module):
    """Convolve, then classify each node from the outputs of all the layers: logits are [N, outputs]."""

    def __init__(self, inputs: int, edge_features: int, outputs: int, layers: Layers) -> None:
        super().__init__()
        convs, edge_features = Builder(CONVS.choose(layers.conv)), edge_features if layers.edge_features else 0
        widths = [inputs] + [layers.channels] * (layers.depth - 1)
        self.stages = torch.nn.ModuleList(Stage(layers, convs, 1, width, edge_features, "node") for width in widths)
        self.head = torch.nn.Linear(layers.depth * layers.channels, outputs)
        self.sees_whole_graph = layers.virtual_node or getattr(convs.choice.component, "sees_whole_graph", False)
        """Whether a node's output depends on nodes more than `depth` hops away."""

    def forward(self, graphs: Graphs) -> Output:
        states, virtual = [], None
        for stage in self.stages:
            graphs, virtual = stage(graphs, virtual)
            states.append(graphs.x)
        return Output(self.head(torch.cat(states, 1)))
