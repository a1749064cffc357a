"""The small graphs that the conformance check runs a part on, drawn from torch's generator."""

from dataclasses import dataclass, replace

import torch
from torch import Tensor

from registry.batch.graphs import Graphs

CHANNELS = 32
EDGE_FEATURES = 3


@dataclass(frozen=True)
class Sample:
    """One graph."""

    x: Tensor  # [n, C]
    adjacency: Tensor  # [n, n], symmetric

    def scaled(self, factor: float) -> "Sample":
        return replace(self, x=self.x * factor)

    def weighted(self) -> "Sample":
        weight = torch.rand_like(self.adjacency) + 0.25
        return replace(self, adjacency=self.adjacency * (weight + weight.T) / 2)

    def shuffled(self) -> "Sample":
        order = torch.randperm(len(self.x))
        return Sample(self.x[order], self.adjacency[order][:, order])


def edgeless(nodes: int) -> Sample:
    return Sample(torch.randn(nodes, CHANNELS), torch.zeros(nodes, nodes))


def connected(nodes: int) -> Sample:
    """A ring with chords. No node is a leaf and no two share their neighbours, since either can tie scores."""
    eye = torch.eye(nodes, dtype=torch.bool)
    while True:
        linked = eye.roll(1, 0) | (torch.rand(nodes, nodes) < 1 / nodes)
        linked = (linked | linked.T) & ~eye
        if len(torch.cat([linked, linked | eye]).unique(dim=0)) == 2 * nodes:
            return Sample(torch.randn(nodes, CHANNELS), linked.float())


def ordinary() -> list[Sample]:
    return [connected(nodes) for nodes in (12, 41, 9, 23, 16)]


def pair() -> Sample:
    return Sample(torch.randn(2, CHANNELS), 1 - torch.eye(2))


def batch(samples: list[Sample], edge_features: int = 0) -> Graphs:
    """A fresh batch, whose edges have weights only if a sample's do. An edge's features follow from its two nodes."""
    adjacency = torch.block_diag(*(sample.adjacency for sample in samples))
    edges, weight = adjacency.nonzero().T, adjacency[adjacency != 0]
    graph = torch.repeat_interleave(torch.tensor([len(sample.x) for sample in samples]))
    x = torch.cat([sample.x for sample in samples])
    features = x[edges, :edge_features].sum(0).tanh() if edge_features else None
    return Graphs.from_edges(x, edges, graph, None if (weight == 1).all() else weight, features)


def differentiable(samples: list[Sample], edge_features: int = EDGE_FEATURES) -> tuple[Tensor, Graphs]:
    """A leaf for the features' gradient, and a batch whose features stem from it as a layer's output would."""
    graphs = batch(samples, edge_features)
    return graphs.x.requires_grad_(), graphs.replace(x=graphs.x.clone())
