import torch

from registry import Graphs, Pooled, register_pool
from registry.batch.adjacency import as_divisor
from registry.pools.parts import SoftClustering, cluster_products, normalized_clusters, trace


@register_pool("dmon")
class DMoN(SoftClustering):
    """Cluster nodes softly, towards the highest modularity.

    modularity = −tr(SᵀAS − SᵀddᵀS / 2m) / 2m for degrees d and m edges, collapse = √K / n · ‖Σᵢ Sᵢ‖ − 1. The pooled
    features are SELU(SᵀX). The pooled adjacency loses its diagonal and is normalised by its degrees.

    Args:
        clusters: K at the first level. Each further level halves it.
    """

    citation = "Tsitsulin, Palowitch, Perozzi and Müller, Graph Clustering with Graph Neural Networks, JMLR 2023"

    def forward(self, graphs: Graphs) -> Pooled:
        s = self.assign(graphs.x).softmax(-1)
        x, adjacency = cluster_products(graphs, s)

        cluster_degree = adjacency.sum(2)  # Sᵀd, since the rows of S sum to 1
        volume = as_divisor(cluster_degree.sum(1))
        modularity = (cluster_degree.square().sum(1) / volume - trace(adjacency)) / volume
        collapse = torch.linalg.vector_norm(graphs.mean(s), dim=1) * s.shape[1] ** 0.5 - 1
        pooled = normalized_clusters(torch.selu(x), adjacency).pooled_from(graphs, s)
        return Pooled(pooled, {"modularity": modularity, "collapse": collapse})
