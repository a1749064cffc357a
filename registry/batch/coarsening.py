"""SᵀX and SᵀAS for hard and sparse assignments, where each graph has its own number of clusters."""

import torch
from torch import Tensor

from registry.batch.adjacency import Adjacency, SparseAdjacency, as_divisor
from registry.batch.linear import row_pointers
from registry.batch.product_adjacency import ProductAdjacency
from registry.batch.segments import Segments

Coarse = tuple[Tensor, Adjacency, Segments, Tensor]
"""The clusters' features, their edges, each graph's run of them, and the assignment with batch-wide cluster ids."""


def coarsen_hard(x: Tensor, edges: SparseAdjacency, nodes: Segments, cluster: Tensor, edge_features: bool) -> Coarse:
    """`cluster` [N] holds each node's cluster id."""
    cluster, clusters = _renumber(cluster, nodes.index, len(nodes))
    count = len(clusters.rows)
    pair = cluster.index_select(0, edges.target) * count + cluster.index_select(0, edges.source)
    pairs, pair = pair.unique(return_inverse=True)
    weight = x.new_ones(len(pair)) if edges.weight is None else edges.weight
    total, attr = weight.new_zeros(len(pairs)).index_add(0, pair, weight), None
    if edge_features and edges.attr is not None:
        attr = edges.attr * weight[:, None]
        attr = attr.new_zeros(len(pairs), attr.shape[1]).index_add(0, pair, attr) / as_divisor(total)[:, None]
    adjacency = SparseAdjacency(row_pointers(pairs // count, count), pairs % count, total, attr, edges.symmetric)
    return x.new_zeros(count, x.shape[1]).index_add(0, cluster, x), adjacency, clusters, cluster


def coarsen_sparse(x: Tensor, adjacency: Adjacency, nodes: Segments, s: Tensor) -> Coarse:
    """`s` [N, K] is a coalesced COO tensor."""
    (node, cluster), share = s.indices(), s.values()
    cluster, clusters = _renumber(cluster, nodes.index.index_select(0, node), len(nodes))
    by_node = SparseAdjacency(row_pointers(node, len(x)), cluster, share)
    product = ProductAdjacency(by_node.transposed(len(clusters.rows)), adjacency, by_node, x.dtype)
    shape = len(x), len(clusters.rows)
    s = torch.sparse_coo_tensor(torch.stack([node, cluster]), share, shape, check_invariants=False, is_coalesced=True)
    return product.gather(x), product, clusters, s


def with_mean_features(edges: SparseAdjacency, sums: list[SparseAdjacency]) -> SparseAdjacency:
    """SᵀAS with edge features, from one Sᵀ(A ⊙ E)S for each feature E. Those may lack edges whose sum is 0."""
    nodes = len(edges.rowptr) - 1
    pairs, weight = edges.target * nodes + edges.source, edges.weight
    assert weight is not None
    columns = []
    for summed in sums:
        assert summed.weight is not None
        position = torch.searchsorted(pairs, summed.target * nodes + summed.source).clamp_max(len(pairs) - 1)
        columns.append(torch.zeros_like(weight).index_add(0, position, summed.weight))
    return SparseAdjacency(edges.rowptr, edges.source, weight, torch.stack(columns, 1) / as_divisor(weight)[:, None])


def _renumber(cluster: Tensor, graph: Tensor, graphs: int) -> tuple[Tensor, Segments]:
    """Batch-wide cluster ids from 0, so that no cluster spans two graphs, and each graph's run of them."""
    cluster = cluster.long() - cluster.min()
    ids = cluster.max() + 1
    used, cluster = (graph * ids + cluster).unique(return_inverse=True)
    return cluster, Segments.from_index(used // ids, graphs)
