"""The edges that a sparse assignment leaves, kept as a product of three matrices."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from registry.batch.adjacency import Adjacency, SparseAdjacency, SparseProduct
from registry.batch.linear import row_pointers
from registry.batch.operators import on_host


@dataclass(frozen=True, eq=False)
class ProductAdjacency(Adjacency):
    """SᵀAS for a sparse S, left as its factors until the edges are asked for: around a hub it is nearly dense."""

    s_transposed: SparseAdjacency  # clusters × nodes
    inner: Adjacency
    s: SparseAdjacency  # nodes × clusters
    dtype: torch.dtype

    @cached_property
    def sparse(self) -> SparseAdjacency:
        nodes, clusters = len(self.s.rowptr) - 1, len(self.s_transposed.rowptr) - 1
        right = torch.sparse.mm(self.inner.sparse.coo(nodes, self.dtype), self.s.coo(clusters, self.dtype))
        product = torch.sparse.mm(self.s_transposed.coo(nodes, self.dtype), right).coalesce()
        target, source = product.indices()
        return SparseAdjacency(row_pointers(target, clusters), source, product.values())

    @cached_property
    def pattern(self) -> SparseAdjacency:
        """From scipy, which takes a fraction of the time of `sparse`."""
        if not on_host(self.s.rowptr):
            return super().pattern
        from scipy.sparse import csr_array

        nodes, clusters = len(self.s.rowptr) - 1, len(self.s_transposed.rowptr) - 1
        left, inner, right = (
            csr_array((np.ones(len(m.source), bool), m.source.numpy(), m.rowptr.numpy()), (len(m.rowptr) - 1, columns))
            for m, columns in ((self.s_transposed, nodes), (self.inner.pattern, nodes), (self.s, clusters))
        )
        product = (left @ inner @ right).tocsc().tocsr()  # which sorts the rows, in linear time
        return SparseAdjacency(torch.from_numpy(product.indptr).long(), torch.from_numpy(product.indices).long())

    @cached_property
    def degree(self) -> Tensor:
        ones = torch.ones_like(self.s_transposed.rowptr[1:], dtype=self.dtype)
        return self.times(ones[:, None]).view(-1)

    def gather(self, h: Tensor) -> Tensor:
        """Sᵀh: from nodes to clusters."""
        return _times(self.s_transposed, self.s, h)

    def times(self, h: Tensor) -> Tensor:
        on_nodes = _times(self.s, self.s_transposed, h)
        return self.gather(self.inner.propagate(on_nodes, False, False))


def _times(matrix: SparseAdjacency, transposed: SparseAdjacency, h: Tensor) -> Tensor:
    """Autograd must not refer to an object that keeps the result, as `degree` does: neither would ever be freed."""
    return SparseProduct.apply(h, matrix.weight, matrix, lambda: transposed)
