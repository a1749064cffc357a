from dataclasses import replace

import torch
from pydantic import PositiveInt
from torch import Tensor

from registry import Graphs, Pool, Pooled, register_pool
from registry.batch.adjacency import SparseAdjacency
from registry.batch.linear import row_pointers
from registry.batch.operators import stable_argsort
from registry.batch.product_adjacency import ProductAdjacency
from registry.batch.segments import Segments
from registry.pools.topk import Ratio, top_fraction


@register_pool("asap")
class ASAP(Pool):
    """Form a cluster around every node by attention to its neighbours, and keep the fittest clusters.

    With a self-loop on every node, Sⱼᵢ = softmaxⱼ LeakyReLU(q · maxₖ xₖ + w · xⱼ + b) over i's neighbours j and k.
    The clusters C = SᵀX are gated by their fitness, sigmoid(cᵢ · u₁ + Σⱼ Aᵢⱼ (cⱼ · u₂ − cᵢ · u₃)), and joined by SᵀAS.

    Args:
        ratio: The fraction of each graph's clusters to keep, rounded up.
        max_memberships: In SᵀAS a node counts in at most this many clusters: its own, then those with its largest
            shares. Without a bound, a hub would link all its neighbours in pairs. It changes nothing where every
            node has fewer neighbours than this.
    """

    keeps_edge_features = False
    citation = (
        "Ranjan, Sanyal and Talukdar, ASAP: Adaptive Structure Aware Pooling for Learning Hierarchical Graph "
        "Representations, AAAI 2020"
    )

    def __init__(self, channels: int, ratio: Ratio = 0.5, max_memberships: PositiveInt = 64) -> None:
        super().__init__()
        self.ratio = ratio
        self.max_memberships = max_memberships
        self.query = torch.nn.Linear(channels, 1)
        self.key = torch.nn.Linear(channels, 1, bias=False)
        self.fitness = torch.nn.Linear(channels, 3)

    def forward(self, graphs: Graphs) -> Pooled:
        graphs = _with_self_loops(graphs)
        links = replace(graphs, adjacency=graphs.adjacency.pattern)
        member, centre = links.adjacency.sparse.source, links.incoming.index
        query, key = self.query(links.neighbour_max(graphs.x)).view(-1), self.key(graphs.x).view(-1)
        logit = query.index_select(0, centre) + key.index_select(0, member)
        share = links.incoming.softmax(torch.nn.functional.leaky_relu(logit, 0.2))
        x = links.replace(edge_weight=share).propagate(graphs.x)

        own, given, taken = self.fitness(x).split(1, 1)
        fitness = own + graphs.propagate(given) - graphs.degree[:, None] * taken
        fit = top_fraction(graphs, fitness.view(-1), self.ratio)

        # Row k of Sᵀ is the attention of the kth cluster that is kept.
        clusters, entries = graphs.select(fit), fit.index_select(0, centre).nonzero().view(-1)
        entries = self._bounded(entries, member, centre, share.detach())
        rowptr = row_pointers(clusters.place.index_select(0, centre.index_select(0, entries)), len(clusters.index))
        by_cluster = SparseAdjacency(rowptr, member.index_select(0, entries), share.index_select(0, entries))
        by_node = by_cluster.transposed(len(x))
        adjacency = ProductAdjacency(by_cluster, graphs.adjacency, by_node, x.dtype)
        pooled = Graphs(clusters.take(x * fitness.sigmoid()), adjacency, clusters.nodes)
        return Pooled(pooled.pooled_from(graphs, by_node.coo(len(pooled.x), x.dtype)))

    def _bounded(self, entries: Tensor, member: Tensor, centre: Tensor, share: Tensor) -> Tensor:
        """Those `entries` of the E memberships that are within their member's `max_memberships`."""
        members = member.index_select(0, entries)
        crowded = (members.bincount() > self.max_memberships).index_select(0, members).nonzero().view(-1)
        if not len(crowded):
            return entries
        crowded = crowded[stable_argsort(members[crowded])]
        members, edges = members[crowded], entries[crowded]
        rank = Segments.from_index(members).rank(share[edges].masked_fill(centre[edges] == members, torch.inf))
        return entries[torch.ones_like(entries, dtype=torch.bool).index_put_((crowded,), rank < self.max_memberships)]


def _with_self_loops(graphs: Graphs) -> Graphs:
    """The same graphs with a loop of weight 1 on each node that has none."""
    links = graphs.adjacency.pattern
    lacking = torch.ones_like(graphs.batch, dtype=torch.bool).index_fill_(
        0, links.source[links.source == links.target], False
    )
    loops = lacking.nonzero().T.expand(2, -1)
    if not loops.numel():
        return graphs
    edges, weight = graphs.edge_index, graphs.edge_weight
    weight = None if weight is None else torch.cat([weight, weight.new_ones(loops.shape[1])])
    adjacency = SparseAdjacency.from_edges(torch.cat([edges, loops], 1), len(graphs.x), weight, None)
    return replace(graphs, adjacency=adjacency)
