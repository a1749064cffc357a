"""Some of a batch's nodes, and what becomes of its rows and edges when only those are kept."""

from functools import cached_property

import numpy as np
from torch import Tensor

from registry.batch.adjacency import SparseAdjacency
from registry.batch.linear import sum_rows
from registry.batch.operators import pointers
from registry.batch.segments import Segments


class Selection:
    """The N' of N nodes where `mask` [N] holds. `nodes` are their runs, and `index` [N'] lists them."""

    def __init__(self, nodes: Segments, mask: Tensor) -> None:
        kept = np.flatnonzero(mask.cpu().numpy())
        self.mask, self.index = mask, nodes.tensor(kept)
        same = len(kept) == len(mask)
        self.nodes = nodes if same else Segments(np.diff(kept.searchsorted(nodes.offsets)), nodes.device)

    @cached_property
    def place(self) -> Tensor:
        """[N]: each kept node's new row."""
        return self.mask.cumsum(0).sub_(1)

    def take(self, h: Tensor) -> Tensor:
        """[N, C] to [N', C]."""
        return h.index_select(0, self.index)

    def put(self, kept: Tensor, h: Tensor) -> Tensor:
        """`h` [N, C] with the rows of the kept nodes replaced by `kept` [N', C]."""
        return h.index_copy(0, self.index, kept)

    def subgraph(self, edges: SparseAdjacency) -> SparseAdjacency:
        """The edges among the kept nodes, which are numbered anew."""
        both = self.mask.index_select(0, edges.source).logical_and_(self.mask.index_select(0, edges.target))
        chosen, rowptr = both.nonzero().view(-1), pointers(self._kept_neighbours(edges).index_select(0, self.index))
        return edges.take(
            chosen, rowptr, self.place.index_select(0, edges.source.index_select(0, chosen)), edges.symmetric
        )

    def sent(self, edges: SparseAdjacency) -> SparseAdjacency:
        """The edges that leave a kept node, among all the nodes."""
        chosen = self.mask.index_select(0, edges.source).nonzero().view(-1)
        return edges.take(chosen, pointers(self._kept_neighbours(edges)), edges.source.index_select(0, chosen), False)

    def _kept_neighbours(self, edges: SparseAdjacency) -> Tensor:
        return sum_rows(self.mask.float(), edges.source, edges.rowptr)
