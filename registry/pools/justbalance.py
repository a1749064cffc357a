from registry import Graphs, Pooled, register_pool
from registry.pools.parts import SoftClustering, cluster_products, normalized_clusters


@register_pool("justbalance")
class JustBalance(SoftClustering):
    """Cluster nodes softly, asking only for sharp clusters of equal size.

    balance = −Σₖ √(SᵀS)ₖₖ / √(nK), which is −1 at best. The pooled adjacency loses its diagonal and is normalised by
    its degrees.

    Args:
        clusters: K at the first level. Each further level halves it.
    """

    citation = "Bianchi, Simplifying Clustering with Graph Neural Networks, arXiv:2207.08779"

    def forward(self, graphs: Graphs) -> Pooled:
        s = self.assign(graphs.x).softmax(-1)
        mass = graphs.mean(s * s).clamp_min(1e-20)  # the root has no gradient at an empty cluster
        balance = mass.sqrt().sum(1) * -(s.shape[1] ** -0.5)
        return Pooled(normalized_clusters(*cluster_products(graphs, s)).pooled_from(graphs, s), {"balance": balance})
