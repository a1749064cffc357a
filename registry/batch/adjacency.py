"""The interface of a batch's edges, and their usual form, CSR. Row i lists the edges that arrive at node i."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import torch
from torch import Tensor

from registry.batch.linear import Map, apply_linear, row_pointers, sum_rows
from registry.batch.operators import on_host, stable_argsort
from registry.batch.segments import DeviceSegments, Segments, send
from registry.batch.triangles import triangle_weights


def as_divisor(weight: Tensor) -> Tensor:
    """A sum of edge weights, infinite where there are none: dividing by it then gives 0, and a gradient of 0."""
    return torch.threshold(weight, 1e-12, math.inf)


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
        if on_host(self.rowptr):  # numpy's `repeat` is faster than torch's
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
        return SparseProduct.apply(h, self.weight, self, lambda: self._reversed)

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


class SparseProduct(torch.autograd.Function):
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
