"""The network that clusters the nodes of one graph, and the modularity of its clusters."""

import torch
from torch import Tensor

from lightning_gnn.nn.output import Output
from lightning_gnn.nn.pooled_network import PooledNetwork
from lightning_gnn.nn.pooling import pool_builders, pool_losses
from lightning_gnn.nn.settings import Encoder
from registry import Graphs
from registry.table import Spec


class ClusterNetwork(PooledNetwork):
    """Encode, then pool once. In place of logits, each node has its cluster and its term of the modularity: [N, 2]."""

    def __init__(self, inputs: int, edge_features: int, layers: Encoder, pool: Spec) -> None:
        super().__init__(inputs, edge_features, layers, pool_builders(pool, 1))

    def forward(self, graphs: Graphs, edge_weight: Tensor | None = None) -> Output:
        """`edge_weight` [E] is for the modularity, in place of the graph's own."""
        pooled = self.pool(0, self.encoder(self.embedding(graphs))[0])
        with torch.no_grad():
            cluster = hard_clusters(pooled.assignment)
            terms = modularity_terms(graphs.replace(edge_weight=edge_weight), cluster)
        return Output(torch.stack([cluster.to(terms.dtype), terms], 1), pool_losses([pooled]), levels=[pooled])


def hard_clusters(assignment: Tensor) -> Tensor:
    """[N], numbered from 0: the first cluster with a node's largest weight. A dropped node gets its own."""
    (nodes, clusters), (node, cluster), share = assignment.shape, assignment.indices(), assignment.values()
    largest = share.new_zeros(nodes).scatter_reduce(0, node, share, "amax", include_self=False)
    best, own = share == largest[node], torch.arange(clusters, clusters + nodes, device=share.device)
    return own.scatter_reduce(0, node[best], cluster[best], "amin").unique(return_inverse=True)[1]


def modularity_terms(graphs: Graphs, cluster: Tensor) -> Tensor:
    """[N], for one graph: Σⱼ (Aᵢⱼ − dᵢdⱼ / 2m) / 2m over j in the cluster of i. They sum to the modularity."""
    (source, target), degree = graphs.edge_index, graphs.degree
    inside = (cluster[source] == cluster[target]).to(degree.dtype)
    if graphs.edge_weight is not None:
        inside = inside * graphs.edge_weight
    volume, total = torch.zeros_like(degree).index_add(0, cluster, degree), degree.sum()
    return (torch.zeros_like(degree).index_add(0, target, inside) - degree * volume[cluster] / total) / total
