"""The batch type that every layer and pool takes."""

from copy import copy
from dataclasses import dataclass, field, replace

import numpy as np
import torch
from torch import Tensor

from registry.batch.adjacency import Adjacency, SparseAdjacency
from registry.batch.block_adjacency import BlockAdjacency
from registry.batch.coarsening import coarsen_hard, coarsen_sparse, with_mean_features
from registry.batch.linear import max_rows
from registry.batch.origin import Origin
from registry.batch.padding import PaddedNodes, PaddedSelection
from registry.batch.segments import DeviceSegments, Segments, send
from registry.batch.selection import Selection


@dataclass(frozen=True, eq=False)
class Graphs:
    """B undirected graphs with N nodes in all, each graph's nodes in one run. Nothing changes it in place.

    Shapes below: C channels, E edges (each listed in both directions), K clusters.
    """

    x: Tensor  # [N, C]
    adjacency: Adjacency
    nodes: Segments
    origin: Origin | None = field(default=None, repr=False)  # how these nodes came from others, if they did

    @classmethod
    def from_edges(
        cls,
        x: Tensor,
        edge_index: Tensor,
        batch: Tensor | None = None,
        edge_weight: Tensor | None = None,
        edge_attr: Tensor | None = None,
    ) -> "Graphs":
        """From PyG's tensors. Nodes are put in order of graph, and edges in order of target, then source."""
        if batch is not None and (batch.diff() < 0).any():
            batch, order = batch.sort(stable=True)
            x, edge_index = x[order], order.argsort()[edge_index]
        if batch is None:
            nodes = Segments(np.array([len(x)]), x.device)
        else:
            nodes = Segments.from_index(batch)
            nodes.index = batch.long()
        return cls(x, SparseAdjacency.from_edges(edge_index, len(x), edge_weight, edge_attr), nodes)

    @classmethod
    def from_csr(
        cls,
        x: Tensor,
        rowptr: Tensor,
        neighbours: Tensor,
        sizes: np.ndarray,
        edge_attr: Tensor | None = None,
        edge_weight: Tensor | None = None,
    ) -> "Graphs":
        """From a symmetric CSR matrix whose rows ascend, and each graph's number of nodes."""
        adjacency = SparseAdjacency(rowptr, neighbours, edge_weight, edge_attr, symmetric=True)
        return cls(x, adjacency, Segments(sizes, x.device))

    @classmethod
    def from_dense(cls, x: Tensor, adjacency: Tensor) -> "Graphs":
        """From graphs of K nodes each: `x` [B, K, C] and `adjacency` [B, K, K]."""
        return cls(x.flatten(0, 1), BlockAdjacency(adjacency), Segments(np.full(len(x), x.shape[1]), x.device))

    @classmethod
    def from_vectors(cls, x: Tensor) -> "Graphs":
        """One node per graph and no edges, as a readout returns them: `x` [B, C]."""
        rowptr = torch.zeros(len(x) + 1, dtype=torch.long, device=x.device)
        return cls.from_csr(x, rowptr, rowptr[:0], np.ones(len(x), np.int64))

    @property
    def edge_index(self) -> Tensor:
        """[2, E]. After a soft `coarsen` nearly all clusters are linked, and `edge_weight` tells them apart."""
        return self.adjacency.sparse.edge_index

    @property
    def edge_weight(self) -> Tensor | None:
        """[E], or None where every edge weighs 1."""
        return self.adjacency.sparse.weight

    @property
    def edge_attr(self) -> Tensor | None:
        """[E, edge features], or None."""
        return self.adjacency.attr if isinstance(self.adjacency, SparseAdjacency) else None

    @property
    def batch(self) -> Tensor:
        """[N]: each node's graph."""
        return self.nodes.index

    @property
    def num_graphs(self) -> int:
        return len(self.nodes)

    @property
    def sizes(self) -> Tensor:
        """[B]: each graph's number of nodes."""
        return self.nodes.counts

    @property
    def degree(self) -> Tensor:
        """[N]: each node's summed edge weight."""
        degree = self.adjacency.degree
        return degree.to(torch.promote_types(degree.dtype, self.x.dtype))

    @property
    def incoming(self) -> Segments:
        """The E edges in N runs, one for each target. Its `softmax`, `sum` and `max` work over a node's edges."""
        return self.adjacency.sparse.incoming

    @property
    def edges(self) -> Segments:
        """The E edges in B runs, one for each graph."""
        edges = self.adjacency.sparse
        return DeviceSegments(edges.rowptr[self.nodes.ptr], len(edges.source))

    def propagate(self, h: Tensor, normalize: bool = False, self_loops: bool = False) -> Tensor:
        """A h for `h` [N, C], with A + I for A if `self_loops`, scaled by D^-½ on both sides if `normalize`."""
        return self.adjacency.propagate(h, normalize, self_loops)

    def neighbour_max(self, h: Tensor) -> Tensor:
        """[N, ...]: the largest `h` among each node's neighbours, or 0 if it has none."""
        return max_rows(h, self.adjacency.sparse.source, self.adjacency.sparse.rowptr)

    def edge_products(self, a: Tensor, b: Tensor) -> Tensor:
        """[E]: aᵢ · bⱼ for each edge from j to i, from `a` and `b` [N, C]."""
        return self.adjacency.edge_products(a, b)

    def sum(self, h: Tensor) -> Tensor:
        """Per graph: [N, ...] to [B, ...], like `mean` and `max`."""
        return self.nodes.sum(h)

    def mean(self, h: Tensor) -> Tensor:
        return self.nodes.mean(h)

    def max(self, h: Tensor) -> Tensor:
        return self.nodes.max(h)

    def spread(self, h: Tensor) -> Tensor:
        """`h[batch]`: [B, ...] to [N, ...]."""
        return self.nodes.spread(h)

    def softmax(self, h: Tensor) -> Tensor:
        """Over each graph's nodes: [N, ...] to [N, ...]."""
        return self.nodes.softmax(h)

    def outer(self, a: Tensor, b: Tensor) -> Tensor:
        """Each graph's aᵀb: [N, K] and [N, C] to [B, K, C]."""
        return self.nodes.outer(a, b)

    def rank(self, score: Tensor) -> Tensor:
        """[N]: each node's place in its graph, from 0 for the highest `score` [N]. Ties go to the earlier node."""
        return self.nodes.rank(score)

    def keep(self, mask: Tensor) -> "Graphs":
        """The subgraphs on the nodes where `mask` [N] holds. Keep at least one node of every graph."""
        kept = self.select(mask)
        if kept.nodes is self.nodes:
            return self
        x = kept.take(self.x)
        return Graphs(
            x, kept.subgraph(self.adjacency.sparse), kept.nodes, Origin(self.nodes, self.origin, mask, len(x))
        )

    def select(self, mask: Tensor) -> Selection:
        """What `keep` works with, to carry other tensors along."""
        return PaddedSelection(self.nodes, mask) if isinstance(self.nodes, PaddedNodes) else Selection(self.nodes, mask)

    def coarsen(self, s: Tensor, edge_features: bool = False) -> "Graphs":
        """SᵀX and SᵀAS for each graph. With `edge_features`, a new edge gets the weighted mean of its old edges'.

        `s` is a soft assignment [N, K], a sparse COO one [N, K], or a hard one [N] of integer cluster ids. With the
        last two, each graph gets the clusters that its nodes use, in order of id.
        """
        if not (s.is_sparse or s.is_floating_point()):
            x, edges, nodes, s = coarsen_hard(self.x, self.adjacency.sparse, self.nodes, s, edge_features)
            return Graphs(x, edges, nodes).pooled_from(self, s)
        if edge_features and self.edge_attr is not None:
            pooled, bare = self.coarsen(s), self.replace(x=self.x[:, :1])
            features = self.edge_attr if self.edge_weight is None else self.edge_attr * self.edge_weight[:, None]
            sums = [bare.replace(edge_weight=feature).coarsen(s).adjacency.sparse for feature in features.T]
            return replace(pooled, adjacency=with_mean_features(pooled.adjacency.sparse, sums))
        if s.is_sparse:
            x, edges, nodes, s = coarsen_sparse(self.x, self.adjacency, self.nodes, s.coalesce())
            return Graphs(x, edges, nodes).pooled_from(self, s)
        if s.requires_grad:
            # An entropy's slope is infinite where a softmax has underflowed to 0, though its true effect there is nil.
            s.register_hook(lambda grad: grad.nan_to_num(torch.nan, 0, 0))
        products = self.outer(s, torch.cat([self.x, self.propagate(s)], 1))
        return Graphs.from_dense(*products.split([self.x.shape[1], s.shape[1]], 2)).pooled_from(self, s)

    def pooled_from(self, source: "Graphs", s: Tensor) -> "Graphs":
        """These graphs, marked as the result of assigning the N nodes of `source` by `s`, so that they can be lifted.

        `keep` and `coarsen` do this themselves. `s` is a mask [N] of the nodes that were kept in order, each node's
        row [N] in these graphs (-1 for none), a soft assignment [N, K] within each graph, or a sparse COO one [N, N'].
        """
        # Graphs that share their `nodes` count as having the same nodes, which these may no longer have.
        nodes = copy(self.nodes) if self.nodes is source.nodes else self.nodes
        return Graphs(self.x, self.adjacency, nodes, Origin(source.nodes, source.origin, s, len(self.x)))

    def replace(self, *, x: Tensor | None = None, edge_weight: Tensor | None = None) -> "Graphs":
        """The same graphs with other node features [N, C'] or edge weights [E]."""
        adjacency = self.adjacency
        if edge_weight is not None:
            edges = adjacency.sparse
            adjacency = SparseAdjacency(edges.rowptr, edges.source, edge_weight, edges.attr)
        return Graphs(self.x if x is None else x, adjacency, self.nodes, self.origin)

    def without_loops(self) -> "Graphs":
        """The same graphs without their self-loops."""
        return replace(self, adjacency=self.adjacency.without_loops())

    def triangles(self) -> "Graphs":
        """The same nodes with the adjacency A² ⊙ A, for A without self-loops: an edge weighs its triangles."""
        return replace(self, adjacency=self.adjacency.triangles(self.x.dtype))

    def with_edge_features(self, width: int) -> "Graphs":
        """For a layer built for `width` edge features: without any if that is 0, and with zeros if they are gone."""
        if bool(width) == (self.edge_attr is not None):
            return self
        edges = self.adjacency.sparse
        attr = self.x.new_zeros(len(edges.source), width) if width else None
        return replace(self, adjacency=replace(edges, attr=attr))

    def to(self, device: torch.device | str) -> "Graphs":
        x = send(self.x, device)
        return self if x is self.x else Graphs(x, self.adjacency.to(x.device), Segments(self.nodes.sizes, x.device))
