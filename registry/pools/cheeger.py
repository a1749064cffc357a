from itertools import pairwise

import numpy as np
from torch import Tensor

from registry import Graphs, Pooled, register_pool
from registry.batch.adjacency import as_divisor
from registry.pools.parts import SoftClustering, cluster_products, normalized_clusters


@register_pool("cheeger")
class AsymCheegerCut(SoftClustering):
    """Cluster nodes softly, towards a minimum asymmetric Cheeger cut, which gives sharper clusters than MinCut.

    variation = Σᵢⱼ Aᵢⱼ ‖Sᵢ − Sⱼ‖₁ / 2 Σᵢⱼ Aᵢⱼ, balance = 1 − Σᵢₖ |Sᵢₖ − qₖ|ᵨ / nρ. Here ρ = K − 1, |t|ᵨ is ρt
    above 0 and −t below, and qₖ is the (⌊n / K⌋ + 1)-th largest entry of column k. The pooled adjacency loses its
    diagonal and is normalised by its degrees.

    Args:
        clusters: K at the first level. Each further level halves it.
    """

    citation = "Hansen and Bianchi, Total Variation Graph Neural Networks, ICML 2023"

    def forward(self, graphs: Graphs) -> Pooled:
        s = self.assign(graphs.x).softmax(-1)
        x, adjacency = cluster_products(graphs, s)

        source, target = graphs.edge_index
        distance = (s.index_select(0, source) - s.index_select(0, target)).abs().sum(1)
        if graphs.edge_weight is not None:
            distance = distance * graphs.edge_weight
        variation = graphs.edges.sum(distance) / as_divisor(2 * graphs.sum(graphs.degree))
        losses = {"variation": variation, "balance": _balance(graphs, s)}
        return Pooled(normalized_clusters(x, adjacency).pooled_from(graphs, s), losses)


def _balance(graphs: Graphs, s: Tensor) -> Tensor:
    """[B], from S [N, K]. One cluster is always balanced."""
    k = s.shape[1]
    if k == 1:
        return s.new_zeros(graphs.num_graphs)
    rows, falling = [], -s.detach().cpu().float().numpy()
    for start, end in pairwise(graphs.nodes.offsets.tolist()):
        place = (end - start) // k
        rows.append(start + falling[start:end].argpartition(place, 0)[place])
    quantile = s.gather(0, graphs.nodes.tensor(np.stack(rows)))  # [B, K]
    # |t|ᵨ = K max(t, 0) − t, and each row of S sums to 1.
    above = graphs.mean((s - graphs.spread(quantile)).relu().sum(1))
    return 1 - (k * above - 1 + quantile.sum(1)) / (k - 1)
