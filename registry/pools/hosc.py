from typing import Annotated

import torch
from pydantic import Field, NonNegativeFloat, PositiveInt
from torch import Tensor

from registry import Graphs, Pooled, register_pool
from registry.batch.adjacency import as_divisor
from registry.pools.parts import SoftClustering, cluster_products, normalized_clusters


@register_pool("hosc")
class HOSC(SoftClustering):
    """Cluster nodes softly, so as to cut few triangles as well as few edges.

    For a matrix M with degrees D, cut(M) = −Σₖ (SᵀMS)ₖₖ / (SᵀDS)ₖₖ / K. Then cut = (1 − α) cut(A) + α cut(A² ⊙ A), and
    orthogonality = μ (√K − Σₖ ‖S₍ₖ₎‖ / √n) / (√K − 1) over the columns of S. The pooled adjacency loses its diagonal
    and is normalised by its degrees.

    Args:
        clusters: K at the first level. Each further level halves it.
        triangles: α, the fraction of the cut that counts triangles.
        orthogonality: μ, the weight of the orthogonality loss.
    """

    citation = "Duval and Malliaros, Higher-order Clustering and Pooling for Graph Neural Networks, CIKM 2022"

    def __init__(
        self,
        channels: int,
        level: int = 0,
        clusters: PositiveInt = 20,
        triangles: Annotated[float, Field(ge=0, le=1)] = 0.5,
        orthogonality: NonNegativeFloat = 0.1,
    ) -> None:
        super().__init__(channels, level, clusters)
        self.triangles = triangles
        self.orthogonality = orthogonality

    def forward(self, graphs: Graphs) -> Pooled:
        s = self.assign(graphs.x).softmax(-1)
        x, adjacency = cluster_products(graphs, s)
        motifs, squares, k = graphs.triangles(), s * s, s.shape[1]

        weights = torch.stack([graphs.degree, motifs.degree, torch.ones_like(s[:, 0])], 1)
        volume, motif_volume, mass = graphs.outer(weights, squares).unbind(1)
        cut = (1 - self.triangles) * _cut(adjacency.diagonal(dim1=1, dim2=2), volume)
        cut = cut + self.triangles * _cut(graphs.sum(s * motifs.propagate(s)), motif_volume)

        spread = (mass / graphs.sizes[:, None]).clamp_min(1e-20).sqrt().sum(1)  # the root has no gradient at 0
        orthogonality = (k**0.5 - spread) * (self.orthogonality / (k**0.5 - 1) if k > 1 else 0)
        pooled = normalized_clusters(x, adjacency).pooled_from(graphs, s)
        return Pooled(pooled, {"cut": cut, "orthogonality": orthogonality})


def _cut(inside: Tensor, volume: Tensor) -> Tensor:
    """[B], from the diagonals [B, K] of SᵀMS and SᵀDS."""
    return -(inside / as_divisor(volume)).mean(1)
