"""Batches of a fixed shape, as a compiled step needs them.

Padding is more graphs, after the real ones. Each has one node, but for the last, which takes all the spare nodes, and
the spare edges as self-loops. Dropped nodes and edges move there. So a layer that treats each graph on its own needs
to know nothing about padding.
"""

from functools import cached_property

import torch
from torch import Tensor

from registry.batch.adjacency import SparseAdjacency
from registry.batch.capacity import Capacity
from registry.batch.linear import apply_linear
from registry.batch.operators import pointers
from registry.batch.segments import DeviceSegments, Tiles
from registry.batch.selection import Selection


class PaddedNodes(DeviceSegments):
    """The nodes of a batch of `capacity`, of whose graphs only the `real` [B] count."""

    real: Tensor

    def __init__(self, ptr: Tensor, real: Tensor, capacity: Capacity) -> None:
        super().__init__(ptr, capacity.nodes)
        self.real, self.capacity = real, capacity

    @cached_property
    def tiles(self) -> "PaddedTiles":
        return PaddedTiles(self)


class PaddedTiles(Tiles):
    """The last graph gets the spare tiles, and those of its nodes that do not fit into them are left out."""

    def __init__(self, nodes: PaddedNodes) -> None:
        self.size, self.capacity = size, capacity = nodes.capacity.tile_size, nodes.capacity
        starts = pointers((nodes.counts[:-1] + size - 1) // size)
        self.of_graph = runs = DeviceSegments(_ending_in(starts, capacity.tiles), capacity.tiles)
        row = (runs.spread(nodes.ptr) + runs.position * size)[:, None] + torch.arange(size, device=nodes.device)
        self._filled = (row < runs.spread(nodes.ptr[1:])[:, None]).view(-1)
        self._row = row.view(-1).clamp_max(capacity.nodes - 1)
        self._slot = (nodes.spread(starts) * size + nodes.position).clamp_max(capacity.tiles * size - 1)

    def pad(self, h: Tensor) -> Tensor:
        return apply_linear(h, self._to_slots, self._to_rows).unflatten(0, (-1, self.size))

    def unpad(self, h: Tensor) -> Tensor:
        return apply_linear(h.flatten(0, 1), self._to_rows, self._to_slots)

    def _to_slots(self, h: Tensor) -> Tensor:
        return h.index_select(0, self._row) * self._filled.view(-1, *[1] * (h.dim() - 1))

    def _to_rows(self, h: Tensor) -> Tensor:
        return h.index_select(0, self._slot)

    @cached_property
    def pairs(self) -> tuple[Tensor, Tensor]:
        """The spare pairs are the last tile with itself."""
        runs, last = self.of_graph, self.capacity.tiles - 1
        count = (runs.spread(runs.ptr[1:]) - runs.rows - 1) * (runs.index < len(runs) - 1)
        later = DeviceSegments(_ending_in(pointers(count[:-1]), self.capacity.pairs), self.capacity.pairs)
        return later.index, (later.index + later.position + 1).clamp_max(last)


class PaddedSelection(Selection):
    """N' = N: the other nodes move to the last graph."""

    def __init__(self, nodes: PaddedNodes, mask: Tensor) -> None:
        self.before = nodes
        self.mask = torch.where(nodes.spread(nodes.real), mask, nodes.index < len(nodes) - 1)
        self.index, self.place, ahead = _to_front(self.mask)
        self.nodes = PaddedNodes(_ending_in(ahead[nodes.ptr[:-1]], len(mask)), nodes.real, nodes.capacity)

    def take(self, h: Tensor) -> Tensor:
        return _permute(h, self.index, self.place)

    def put(self, kept: Tensor, h: Tensor) -> Tensor:
        return torch.where(self.mask[:, None], _permute(kept, self.place, self.index), h)

    def subgraph(self, edges: SparseAdjacency) -> SparseAdjacency:
        order, _, ahead = _to_front(self.mask[edges.source] & self.mask[edges.target])
        starts, source = ahead[edges.rowptr[self.index]], self.place[edges.source[order]]
        return edges.take(order, *with_spare_loops(starts, source, self.nodes.ptr[-2], ahead[-1]), edges.symmetric)

    def sent(self, edges: SparseAdjacency) -> SparseAdjacency:
        order, _, ahead = _to_front(self.mask[edges.source])
        starts, source = ahead[edges.rowptr[:-1]], edges.source[order]
        return edges.take(order, *with_spare_loops(starts, source, self.before.ptr[-2], ahead[-1]), False)


def with_spare_loops(starts: Tensor, source: Tensor, nodes: Tensor, edges: Tensor) -> tuple[Tensor, Tensor]:
    """`rowptr` [N + 1] and `source` [E], of which the given ones hold the first `nodes` rows and `edges` edges.

    The other edges become self-loops, spread evenly over the other nodes.
    """
    row, edge = (torch.arange(len(tensor), device=source.device) for tensor in (starts, source))
    each = (len(source) - edges) // (len(starts) - nodes) + 1
    starts = torch.where(row < nodes, starts, (edges + (row - nodes) * each).clamp_max(len(source)))
    # The half keeps the quotient clear of whole numbers. Integer division would be slower.
    loops = nodes + (((edge - edges).double() + 0.5) / each).long()
    return _ending_in(starts, len(source)), torch.where(edge < edges, source, loops)


def _to_front(mask: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The order [n] with the rows of `mask` first, each row's place in it [n], and how many precede a row [n + 1]."""
    ahead, row = pointers(mask), torch.arange(len(mask), device=mask.device)
    place = torch.where(mask, ahead[:-1], ahead[-1] + row - ahead[:-1])
    return torch.empty_like(place).scatter_(0, place, row), place, ahead


def _permute(h: Tensor, order: Tensor, inverse: Tensor) -> Tensor:
    return apply_linear(h, lambda h: h.index_select(0, order), lambda h: h.index_select(0, inverse))


def _ending_in(starts: Tensor, total: int) -> Tensor:
    return torch.constant_pad_nd(starts, (0, 1), total)
