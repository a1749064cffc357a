"""The batch type that every layer and pool takes."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from registry.adjacency import Adjacency, BlockAdjacency, SparseAdjacency
from registry.linear import sum_rows
from registry.segments import Segments

_TIE = 2e-6  # scores this close, relative to their graph's largest, differ by rounding alone


@dataclass(frozen=True, eq=False)
class Graphs:
    """B undirected graphs with N nodes in all, each graph's nodes in one run. Nothing changes it in place.

    Shapes below: C channels, E edges (each listed in both directions), K clusters.
    """

    x: Tensor  # [N, C]
    adjacency: Adjacency
    nodes: Segments

    @classmethod
    def from_edges(
        cls,
        x: Tensor,
        edge_index: Tensor,
        batch: Tensor | None = None,
        edge_weight: Tensor | None = None,
        edge_attr: Tensor | None = None,
    ) -> "Graphs":
        """From PyG's tensors, with `batch` ascending. The edges are put in order of target, then source."""
        sizes = np.array([len(x)]) if batch is None else np.bincount(batch.cpu().numpy())
        return cls(x, SparseAdjacency.from_edges(edge_index, len(x), edge_weight, edge_attr), Segments(sizes, x.device))

    @classmethod
    def from_csr(
        cls, x: Tensor, rowptr: Tensor, neighbours: Tensor, sizes: np.ndarray, edge_attr: Tensor | None = None
    ) -> "Graphs":
        """From a symmetric CSR matrix whose rows ascend, and each graph's number of nodes."""
        return cls(x, SparseAdjacency(rowptr, neighbours, None, edge_attr, symmetric=True), Segments(sizes, x.device))

    @classmethod
    def from_dense(cls, x: Tensor, adjacency: Tensor) -> "Graphs":
        """From graphs of K nodes each: `x` [B, K, C] and `adjacency` [B, K, K]."""
        return cls(x.flatten(0, 1), BlockAdjacency(adjacency), Segments(np.full(len(x), x.shape[1]), x.device))

    @property
    def edge_index(self) -> Tensor:
        """[2, E]. After a soft `coarsen` it lists every pair of clusters, and `edge_weight` tells them apart."""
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
        return self.adjacency.degree

    def propagate(self, h: Tensor, normalize: bool = False, self_loops: bool = False) -> Tensor:
        """A h for `h` [N, C], with A + I for A if `self_loops`, scaled by D^-½ on both sides if `normalize`."""
        return self.adjacency.propagate(h, normalize, self_loops)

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
        exp = (h - self.spread(self.max(h.detach()))).exp()
        return exp / self.spread(self.sum(exp))

    def outer(self, a: Tensor, b: Tensor) -> Tensor:
        """Each graph's aᵀb: [N, K] and [N, C] to [B, K, C]."""
        if size := self.nodes.common_size:
            return torch.bmm(a.unflatten(0, (-1, size)).mT, b.unflatten(0, (-1, size)))
        tiles = self.nodes.tiles
        return tiles.of_graph.sum(torch.bmm(tiles.pad(a).mT, tiles.pad(b)))

    def rank(self, score: Tensor) -> Tensor:
        """[N]: each node's place in its graph, from 0 for the highest `score` [N]. Ties go to the earlier node."""
        score = score.detach()
        order = score.argsort(descending=True, stable=True)
        order = order[self.batch[order].argsort(stable=True)]
        # Rounding depends on the batch, so it must not decide between scores that are equal on paper.
        drops = -score[order].diff(prepend=score[:1]) > _TIE * self.spread(self.max(score.abs()))
        tie_group = torch.empty_like(order).scatter_(0, order, drops.cumsum(0) + self.batch)
        place = self.nodes.rows - self.spread(self.nodes.ptr)
        return torch.empty_like(order).scatter_(0, tie_group.argsort(stable=True), place)

    def keep(self, mask: Tensor) -> "Graphs":
        """The subgraphs on the nodes where `mask` [N] holds. Keep at least one node of every graph."""
        on_host = mask.cpu().numpy()
        if on_host.all():
            return self
        kept = np.flatnonzero(on_host)
        nodes = Segments(np.diff(kept.searchsorted(self.nodes.offsets)), self.x.device)
        index = nodes.tensor(kept)
        return Graphs(self.x.index_select(0, index), self.adjacency.sparse.keep(mask, index), nodes)

    def coarsen(self, s: Tensor) -> "Graphs":
        """SᵀX and SᵀAS for each graph. Edge features end here.

        `s` is a soft assignment [N, K], a sparse COO one [N, K], or a hard one [N] of integer cluster ids. With the
        last two, each graph gets the clusters that its nodes use, in order of id.
        """
        if s.is_sparse:
            s = s.coalesce()
            return self._coarsen_sparse(*s.indices(), s.values())
        if not s.is_floating_point():
            return self._coarsen_hard(s)
        pooled = self.outer(s, torch.cat([self.x, self.propagate(s)], 1))
        return Graphs.from_dense(*pooled.split([self.x.shape[1], s.shape[1]], 2))

    def replace(self, *, x: Tensor | None = None, edge_weight: Tensor | None = None) -> "Graphs":
        """The same graphs with other node features [N, C'] or edge weights [E]."""
        adjacency = self.adjacency
        if edge_weight is not None:
            edges = adjacency.sparse
            adjacency = SparseAdjacency(edges.rowptr, edges.source, edge_weight, edges.attr)
        return Graphs(self.x if x is None else x, adjacency, self.nodes)

    def to(self, device: torch.device | str) -> "Graphs":
        x = self.x.to(device)
        return self if x is self.x else Graphs(x, self.adjacency.to(x.device), Segments(self.nodes.sizes, x.device))

    def _number_clusters(self, node: Tensor, cluster: Tensor) -> tuple[Tensor, Segments]:
        """Batch-wide cluster ids from 0, so that no cluster spans two graphs, and each graph's run of them."""
        cluster = cluster - cluster.min()
        ids = cluster.max() + 1
        used, cluster = (self.batch[node] * ids + cluster).unique(return_inverse=True)
        return cluster, Segments(np.bincount((used // ids).cpu().numpy(), minlength=self.num_graphs), self.x.device)

    def _coarsen_hard(self, cluster: Tensor) -> "Graphs":
        cluster, nodes = self._number_clusters(self.nodes.rows, cluster)
        count, edges = len(nodes.rows), self.adjacency.sparse
        pairs, pair = (cluster[edges.target] * count + cluster[edges.source]).unique(return_inverse=True)
        weight = self.x.new_ones(len(pair)) if edges.weight is None else edges.weight
        weight = weight.new_zeros(len(pairs)).index_add(0, pair, weight)
        adjacency = SparseAdjacency(_rowptr(pairs // count, count), pairs % count, weight, None, edges.symmetric)
        return Graphs(self.x.new_zeros(count, self.x.shape[1]).index_add(0, cluster, self.x), adjacency, nodes)

    def _coarsen_sparse(self, node: Tensor, cluster: Tensor, share: Tensor) -> "Graphs":
        cluster, nodes = self._number_clusters(node, cluster)
        size, count, edges = len(self.x), len(nodes.rows), self.adjacency.sparse
        weight = self.x.new_ones(len(edges.source)) if edges.weight is None else edges.weight
        a = torch.sparse_coo_tensor(edges.edge_index.flip(0), weight, (size, size), check_invariants=False)
        s = torch.sparse_coo_tensor(torch.stack([node, cluster]), share, (size, count), check_invariants=False)
        s_t = s.t().coalesce()
        pooled = torch.sparse.mm(s_t, torch.sparse.mm(a, s)).coalesce()
        x = sum_rows(self.x, s_t.indices()[1], _rowptr(s_t.indices()[0], count), s_t.values())
        target, source = pooled.indices()
        return Graphs(x, SparseAdjacency(_rowptr(target, count), source, pooled.values()), nodes)


def _rowptr(ascending_rows: Tensor, count: int) -> Tensor:
    return torch.searchsorted(ascending_rows, torch.arange(count + 1, device=ascending_rows.device))
