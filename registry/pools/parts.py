"""What several pools have in common."""

import torch
from pydantic import PositiveInt
from torch import Tensor

from registry import Graphs
from registry.batch.block_adjacency import normalize_blocks
from registry.pool import Pool

MAX_NODES = 6000  # the default limit of pools that need a matrix of n × n


class GraphConvolution(torch.nn.Linear):
    """Kipf and Welling's layer: D^-½ (A + I) D^-½ X W + b, the degrees being those of A + I."""

    def convolve(self, graphs: Graphs) -> Tensor:
        projected = torch.nn.functional.linear(graphs.x, self.weight)
        return graphs.propagate(projected, normalize=True, self_loops=True) + self.bias


class SoftClustering(Pool):
    """The base of pools that learn S = softmax(XW + b), and differ in their losses. `assign` gives XW + b."""

    keeps_edge_features = False

    def __init__(self, channels: int, level: int = 0, clusters: PositiveInt = 20) -> None:
        super().__init__()
        self.assign = torch.nn.Linear(channels, clusters_at(level, clusters))


def clusters_at(level: int, clusters: int) -> int:
    """Each level halves the number of clusters."""
    return max(clusters >> level, 1)


def trace(matrices: Tensor) -> Tensor:
    """[B, K, K] to [B]."""
    return matrices.diagonal(dim1=1, dim2=2).sum(1)


def normalized_clusters(x: Tensor, adjacency: Tensor) -> Graphs:
    """Graphs from SᵀX [B, K, C] and SᵀAS [B, K, K], which loses its diagonal and is normalised by its degrees."""
    off_diagonal = 1 - torch.eye(adjacency.shape[1], device=adjacency.device, dtype=adjacency.dtype)
    return Graphs.from_dense(x, normalize_blocks(adjacency * off_diagonal))


def cluster_products(graphs: Graphs, s: Tensor, *more: Tensor) -> tuple[Tensor, ...]:
    """SᵀX [B, K, C], SᵀAS [B, K, K] and Sᵀh for each further h [N, ·], all from one product."""
    factors = [graphs.x, graphs.propagate(s), *more]
    return graphs.outer(s, torch.cat(factors, 1)).split([factor.shape[1] for factor in factors], 2)
