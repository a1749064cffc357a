"""Graph convolutions. Each maps `Graphs` with x [N, inputs] to [N, outputs], before any activation."""

import torch
from torch import Tensor

from registry import Graphs


def _sum_at_targets(graphs: Graphs, messages: Tensor) -> Tensor:
    """[E, C] to [N, C]."""
    return messages.new_zeros(len(graphs.x), messages.shape[1]).index_add(0, graphs.adjacency.sparse.target, messages)


class GCS(torch.nn.Module):
    """ÂXW₁ + XW₂ + b with Â = D^-½ A D^-½: the MVP paper's layer. Edge features enter as their sum at each node."""

    parts = 2

    def __init__(self, inputs: int, outputs: int, edge_features: int) -> None:
        super().__init__()
        self.reads_edges = edge_features > 0
        self.linear = torch.nn.Linear(self.parts * inputs + edge_features, outputs)

    def gather(self, graphs: Graphs) -> list[Tensor]:
        return [graphs.propagate(graphs.x, normalize=True), graphs.x]

    def forward(self, graphs: Graphs) -> Tensor:
        parts = self.gather(graphs)
        if self.reads_edges and graphs.edge_attr is not None:
            parts.append(_sum_at_targets(graphs, graphs.edge_attr))
        return self.linear(torch.cat(parts, 1))


class GCN(GCS):
    """ÂXW + b, with self-loops in Â."""

    parts = 1

    def gather(self, graphs: Graphs) -> list[Tensor]:
        return [graphs.propagate(graphs.x, normalize=True, self_loops=True)]


class GIN(torch.nn.Module):
    """MLP(X + AX). With edge features, the message along an edge is ReLU(x + eW)."""

    def __init__(self, inputs: int, outputs: int, edge_features: int) -> None:
        super().__init__()
        self.edge = torch.nn.Linear(edge_features, inputs) if edge_features else None
        self.first, self.second = torch.nn.Linear(inputs, outputs), torch.nn.Linear(outputs, outputs)

    def forward(self, graphs: Graphs) -> Tensor:
        if self.edge is None:
            h = graphs.propagate(graphs.x, self_loops=True)
        else:
            messages = graphs.x.index_select(0, graphs.adjacency.sparse.source) + self.edge(graphs.edge_attr)
            h = graphs.x + _sum_at_targets(graphs, messages.relu())
        return self.second(self.first(h).relu())


class EdgeBlind(torch.nn.Module):
    """XW + b: the MVP paper's MLP baseline."""

    def __init__(self, inputs: int, outputs: int, edge_features: int) -> None:
        super().__init__()
        self.linear = torch.nn.Linear(inputs, outputs)

    def forward(self, graphs: Graphs) -> Tensor:
        return self.linear(graphs.x)


CONVOLUTIONS = {"gcs": GCS, "gcn": GCN, "gin": GIN, "mlp": EdgeBlind}
