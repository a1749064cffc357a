"""The ways in which a batch stores its edges. Row i of each lists the edges that arrive at node i."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor

from registry.batch.linear import Map, apply_linear, row_pointers, sum_rows
from registry.batch.operators import on_host, stable_argsort
from registry.batch.segments import DeviceSegments, Segments, send
from registry.batch.triangles import triangle_weights


def as_divisor(weight: Tensor) -> Tensor:
    """A sum of edge weights, infinite where there are none: dividing by it then gives 0, and a gradient of 0."""
    return torch.threshold(weight, 1e-12, math.inf)


def normalize_blocks(blocks: Tensor) -> Tensor:
    """D^-½ A D^-½ for each matrix of [B, K, K]."""
    scale = as_divisor(blocks.sum(2, keepdim=True)).rsqrt()
    return blocks * scale * scale.mT


class Adjacency(ABC):
    @property
    @abstractmethod
    def sparse(self) -> "SparseAdjacency":
        """The same edges as a list."""

    @property
    @abstractmethod
    def degree(self) -> Tensor:
        """[N]: the weight that arrives at each node."""

    @property
    def pattern(self) -> "SparseAdjacency":
        """Which edges there are, without their weights or features."""
        edges = self.sparse
        return edges if edges.weight is None and edges.attr is None else SparseAdjacency(edges.rowptr, edges.source)

    @property
    def squared_degree(self) -> Tensor:
        """[N]: as `degree`, with each weight squared."""
        edges = self.sparse
        return self.degree if edges.weight is None else edges.incoming.sum(edges.weight.square())

    @abstractmethod
    def times(self, h: Tensor) -> Tensor:
        """A h."""

    def propagate(self, h: Tensor, normalize: bool, self_loops: bool) -> Tensor:
        return self._operator(self.times, normalize, self_loops, h.dtype)(h)

    def edge_products(self, a: Tensor, b: Tensor) -> Tensor:
        edges, learned = self.sparse, torch.is_grad_enabled() and (a.requires_grad or b.requires_grad)
        if on_host(a) and a.dtype.itemsize > 2 and a.shape[1] > 1 and not learned:  # with no [E, C] tensor
            zeros, shape = a.new_zeros(len(edges.source)), (len(a), len(b))
            pattern = torch.sparse_csr_tensor(edges.rowptr, edges.source, zeros, shape, check_invariants=False)
            return torch.sparse.sampled_addmm(pattern, a, b.T, beta=0).values()
        return (edges.incoming.spread(a) * b.index_select(0, edges.source)).sum(1)

    def without_loops(self) -> "Adjacency":
        edges = self.sparse
        others = (edges.source != edges.target).nonzero().view(-1)
        if len(others) == len(edges.source):
            return self
        rowptr = row_pointers(edges.target.index_select(0, others), len(edges.rowptr) - 1)
        return edges.take(others, rowptr, edges.source.index_select(0, others), edges.symmetric)

    def triangles(self, dtype: torch.dtype) -> "Adjacency":
        """A² ⊙ A, for A without its diagonal."""
        edges = self.sparse
        weight = torch.ones_like(edges.source, dtype=dtype) if edges.weight is None else edges.weight
        total = triangle_weights(edges.rowptr, edges.source, weight)
        return SparseAdjacency(edges.rowptr, edges.source, total, symmetric=True)

    def to(self, device: torch.device) -> "Adjacency":
        return self.sparse.to(device)

    def _operator(self, times: Map, normalize: bool, self_loops: bool, dtype: torch.dtype) -> Map:
        def product(h: Tensor) -> Tensor:
            return times(h) + h if self_loops else times(h)

        if not normalize:
            return product
        degree = self.degree.to(dtype)
        scale = (degree + 1 if self_loops else as_divisor(degree)).rsqrt()[:, None]
        return lambda h: product(h * scale) * scale


@dataclass(frozen=True, eq=False)
class SparseAdjacency(Adjacency):
    """CSR. A matrix that is known to be `symmetric`, with fixed weights, is its own backward pass."""

    rowptr: Tensor  # [N + 1]
    source: Tensor  # [E]
    weight: Tensor | None = None  # [E]
    attr: Tensor | None = None  # [E, edge features]
    symmetric: bool = False

    @classmethod
    def from_edges(cls, edges: Tensor, nodes: int, weight: Tensor | None, attr: Tensor | None) -> "SparseAdjacency":
        source, target = edges
        key = target * nodes + source
        # Edges mostly come in a few sorted runs, which numpy's stable sort only has to merge.
        order = torch.from_numpy(key.numpy().argsort(kind="stable")) if on_host(key) else key.argsort(stable=True)
        rowptr = row_pointers(target.index_select(0, order), nodes)
        return cls(rowptr, source.index_select(0, order), _select(weight, order), _select(attr, order))

    @property
    def sparse(self) -> "SparseAdjacency":
        return self

    @cached_property
    def incoming(self) -> Segments:
        """The E edges in N runs, one for each target."""
        if on_host(self.rowptr):  # numpy repeats several times as fast
            return Segments(self.rowptr.diff().numpy(), self.rowptr.device)
        return DeviceSegments(self.rowptr, len(self.source))

    @property
    def target(self) -> Tensor:
        return self.incoming.index

    @cached_property
    def edge_index(self) -> Tensor:
        return torch.stack([self.source, self.target])

    @cached_property
    def degree(self) -> Tensor:
        if self.weight is None:
            return self.rowptr.diff().to(torch.get_default_dtype())
        return self.incoming.sum(self.weight)

    @cached_property
    def _by_source(self) -> Tensor:
        """[E]: the edges in order of source."""
        return stable_argsort(self.source)

    def transposed(self, columns: int) -> "SparseAdjacency":
        order = self._by_source
        rowptr = row_pointers(self.source.index_select(0, order), columns)
        return SparseAdjacency(rowptr, self.target.index_select(0, order), _select(self.weight, order))

    def at_sources(self, h: Tensor) -> Tensor:
        """[N, ...] to [E, ...]."""
        return apply_linear(
            h, lambda h: h.index_select(0, self.source), lambda h: sum_rows(h, self._by_source, self._reversed.rowptr)
        )

    @cached_property
    def _reversed(self) -> "SparseAdjacency":
        return self.transposed(len(self.rowptr) - 1)

    def plain_times(self, h: Tensor) -> Tensor:
        """A h, with no backward pass of its own."""
        return sum_rows(h, self.source, self.rowptr, self.weight)

    def times(self, h: Tensor) -> Tensor:
        return _Product.apply(h, self.weight, self, lambda: self._reversed)

    def propagate(self, h: Tensor, normalize: bool, self_loops: bool) -> Tensor:
        if not self.symmetric or (self.weight is not None and self.weight.requires_grad):
            return super().propagate(h, normalize, self_loops)
        operator = self._operator(self.plain_times, normalize, self_loops, h.dtype)
        return apply_linear(h, operator, operator)

    def coo(self, columns: int, dtype: torch.dtype) -> Tensor:
        weight = torch.ones_like(self.source, dtype=dtype) if self.weight is None else self.weight.to(dtype)
        shape = len(self.rowptr) - 1, columns
        return torch.sparse_coo_tensor(
            self.edge_index.flip(0), weight, shape, check_invariants=False, is_coalesced=True
        )

    def take(self, edges: Tensor, rowptr: Tensor, source: Tensor, symmetric: bool) -> "SparseAdjacency":
        """The weights and features of `edges` [E'], in a new structure."""
        return SparseAdjacency(rowptr, source, _select(self.weight, edges), _select(self.attr, edges), symmetric)

    def to(self, device: torch.device) -> "SparseAdjacency":
        weight, attr = (None if tensor is None else send(tensor, device) for tensor in (self.weight, self.attr))
        return SparseAdjacency(send(self.rowptr, device), send(self.source, device), weight, attr, self.symmetric)


@dataclass(frozen=True, eq=False)
class BlockAdjacency(Adjacency):
    """One small dense matrix per graph, as a soft assignment to K clusters leaves it."""

    blocks: Tensor  # [B, K, K]
    _operators: dict[tuple[bool, bool], "BlockAdjacency"] = field(default_factory=dict)

    @cached_property
    def sparse(self) -> SparseAdjacency:
        """Without the zeros, which a layer that ignores weights or adds missing self-loops would take for edges."""
        size, rows = self.blocks.shape[1], self.blocks.flatten(0, 1)
        target, column = rows.nonzero().T
        return SparseAdjacency(row_pointers(target, len(rows)), target // size * size + column, rows[target, column])

    @cached_property
    def degree(self) -> Tensor:
        return self.blocks.sum(2).view(-1)

    @property
    def squared_degree(self) -> Tensor:
        return self.blocks.square().sum(2).view(-1)

    def times(self, h: Tensor) -> Tensor:
        return torch.bmm(self.blocks, h.reshape(*self.blocks.shape[:2], -1)).view(h.shape)

    def propagate(self, h: Tensor, normalize: bool, self_loops: bool) -> Tensor:
        if (normalize, self_loops) not in self._operators:
            blocks = self.blocks
            if self_loops:
                blocks = blocks + torch.eye(blocks.shape[1], device=blocks.device)
            self._operators[normalize, self_loops] = BlockAdjacency(normalize_blocks(blocks) if normalize else blocks)
        return self._operators[normalize, self_loops].times(h)

    def edge_products(self, a: Tensor, b: Tensor) -> Tensor:
        edges, shape = self.sparse, self.blocks.shape[:2]
        products = torch.bmm(a.unflatten(0, shape), b.unflatten(0, shape).mT)
        return products.view(-1).index_select(0, edges.target * shape[1] + edges.source % shape[1])

    def without_loops(self) -> "BlockAdjacency":
        return BlockAdjacency(self.blocks * (1 - torch.eye(self.blocks.shape[1], device=self.blocks.device)))

    def triangles(self, dtype: torch.dtype) -> "BlockAdjacency":
        blocks = self.without_loops().blocks
        return BlockAdjacency(torch.bmm(blocks, blocks) * blocks)

    def to(self, device: torch.device) -> "BlockAdjacency":
        return BlockAdjacency(self.blocks.to(device))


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
    return _Product.apply(h, matrix.weight, matrix, lambda: transposed)


class _Product(torch.autograd.Function):
    """`matrix` times `h`. Both gradients are sparse products too, where autograd would sort and scatter."""

    @staticmethod
    def forward(ctx: Any, h: Tensor, weight: Tensor | None, matrix: SparseAdjacency, transposed: Callable) -> Tensor:
        ctx.matrices = matrix, transposed
        ctx.save_for_backward(h if ctx.needs_input_grad[1] else None)
        return matrix.plain_times(h.detach()).detach()  # a view made in here could not be changed in place later

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        (matrix, transposed), (h,) = ctx.matrices, ctx.saved_tensors
        by_h = transposed().plain_times(grad) if ctx.needs_input_grad[0] else None
        if h is None:
            return by_h, None, None, None
        return by_h, matrix.edge_products(*(each.reshape(len(each), -1) for each in (grad, h))), None, None


def _select(values: Tensor | None, index: Tensor) -> Tensor | None:
    return None if values is None else values.index_select(0, index)
