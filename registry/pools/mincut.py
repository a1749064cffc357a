import torch

from registry import Graphs, Pooled, register_pool
from registry.batch.adjacency import as_divisor
from registry.pools.parts import SoftClustering, cluster_products, normalized_clusters, trace


@register_pool("mincut")
class MinCut(SoftClustering):
    """Cluster nodes softly, towards a minimum normalised cut with clusters of equal size.

    cut = −tr(SᵀAS) / tr(SᵀDS), orthogonality = ‖SᵀS / ‖SᵀS‖ − I / √K‖. The pooled adjacency loses its diagonal and
    is normalised by its degrees.

    Args:
        clusters: K at the first level. Each further level halves it.
    """

    citation = (
        "Bianchi, Grattarola and Alippi, Spectral Clustering with Graph Neural Networks for Graph Pooling, ICML 2020"
    )

    def forward(self, graphs: Graphs) -> Pooled:
        s = self.assign(graphs.x).softmax(-1)
        k = s.shape[1]
        x, adjacency, gram = cluster_products(graphs, s, s)
        eye = torch.eye(k, device=s.device, dtype=s.dtype)

        volume = graphs.sum(graphs.degree * s.square().sum(1))
        cut = -trace(adjacency) / as_divisor(volume)
        unit_gram = gram / torch.linalg.vector_norm(gram, dim=(1, 2), keepdim=True)
        orthogonality = torch.linalg.vector_norm(unit_gram - eye / k**0.5, dim=(1, 2))
        pooled = normalized_clusters(x, adjacency).pooled_from(graphs, s)
        return Pooled(pooled, {"cut": cut, "orthogonality": orthogonality})
