"""Graph convolutions. Each maps `Graphs` with x [N, inputs] to [N, outputs], before any activation."""

import torch
from torch import Tensor

from registry import Graphs


def _sum_at_targets(graphs: Graphs, messages: Tensor) -> Tensor:
    """[E, C] to [N, C]."""
    return messages.new_zeros(len(graphs.x), messages.shape[1]).index_add(0, graphs.adjacency.sparse.target, messages)


class GCN(torch.nn.Module):
    """ÂXW + b with Â = D^-½ (A + I) D^-½. Edge features enter as their sum at each node."""

    def __init__(self, inputs: int, outputs: int, edge_features: int) -> None:
        super().__init__()
        self.edge = torch.nn.Linear(edge_features, outputs, bias=False) if edge_features else None
        self.linear = torch.nn.Linear(inputs, outputs)

    def convolve(self, graphs: Graphs) -> Tensor:
        return self.linear(graphs.propagate(graphs.x, normalize=True, self_loops=True))

    def forward(self, graphs: Graphs) -> Tensor:
        h = self.convolve(graphs)
        return (
            h
            if self.edge is None or graphs.edge_attr is None
            else h + self.edge(_sum_at_targets(graphs, graphs.edge_attr))
        )


class GCS(GCN):
    """ÂXW₁ + XW₂ + b with Â = D^-½ A D^-½: the MVP paper's layer."""

    def __init__(self, inputs: int, outputs: int, edge_features: int) -> None:
        super().__init__(inputs, outputs, edge_features)
        self.neighbours = torch.nn.Parameter(torch.empty(inputs, outputs).uniform_(-1, 1) / inputs**0.5)

    def convolve(self, graphs: Graphs) -> Tensor:
        own, (inputs, outputs) = self.linear(graphs.x), self.neighbours.shape
        if inputs > 1.5 * outputs:  # the product is cheaper with the narrow side along the edges
            return own + graphs.propagate(graphs.x @ self.neighbours, normalize=True)
        return own.addmm(graphs.propagate(graphs.x, normalize=True), self.neighbours)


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
