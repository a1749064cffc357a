"""Sparse linear maps whose transpose is as cheap as they are."""

import warnings
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from registry.batch.operators import is_traced, on_host

Map = Callable[[Tensor], Tensor]

# torch's notices about this project's own sparse tensors, on which users cannot act.
warnings.filterwarnings("ignore", "Sparse (CSR tensor support|invariant checks)", module="registry|lightning_gnn")


def sum_rows(h: Tensor, rows: Tensor, ptr: Tensor, weight: Tensor | None = None) -> Tensor:
    """The CSR product: output row i sums `weight * h[rows]` over positions `ptr[i]:ptr[i + 1]`.

    `embedding_bag` computes just this in one call, and on a CPU it is faster than `torch.sparse`. On a GPU it
    adds up each row in sequence, so a hub slows it down. A compiled step there works on all entries at once.
    """
    weight = None if weight is None else weight.to(h.dtype).contiguous()
    if weight is not None and not torch.is_grad_enabled():  # or it would prepare for a backward pass all the same
        h, weight = h.detach(), weight.detach()
    if h.dim() != 2:
        return sum_rows(h.reshape(len(h), h.shape[1:].numel()), rows, ptr, weight).view(-1, *h.shape[1:])
    if is_traced(h) and not h.is_cpu:
        return scatter_rows(h, rows, ptr, weight)
    return torch.embedding_bag(h.contiguous(), rows, ptr, False, 0, False, weight, True)[0]


def scatter_rows(h: Tensor, rows: Tensor, ptr: Tensor, weight: Tensor | None = None) -> Tensor:
    """`sum_rows` for `h` [N, C] as a gather and a scatter, which the compiler makes one kernel of."""
    terms = h.index_select(0, rows) if weight is None else h.index_select(0, rows) * weight[:, None]
    return h.new_zeros(len(ptr) - 1, h.shape[1]).index_add(0, row_owners(ptr, len(rows)), terms)


def max_rows(h: Tensor, rows: Tensor, ptr: Tensor) -> Tensor:
    """As `sum_rows`, with the largest value in each column, or 0 where there are no rows."""
    flat = h.reshape(len(h), h.shape[1:].numel())
    if on_host(h) and flat.numel():  # on a CPU, torch's sparse product is faster than `embedding_bag` at this
        shape = len(ptr) - 1, len(h)
        matrix = torch.sparse_csr_tensor(ptr, rows.contiguous(), h.new_ones(len(rows)), shape, check_invariants=False)
        largest = torch.sparse.mm(matrix, flat, "amax")
    else:
        largest = torch.nn.functional.embedding_bag(rows, flat, ptr, mode="max", include_last_offset=True)
    return largest.view(-1, *h.shape[1:])


def row_pointers(ascending_rows: Tensor, count: int) -> Tensor:
    """[count + 1]: the `ptr` of a CSR matrix, from the row of each entry."""
    if on_host(ascending_rows):
        return torch.bincount(ascending_rows + 1, minlength=count + 1).cumsum(0)
    return _at_most(ascending_rows + 1, count + 1)


def row_owners(ptr: Tensor, entries: int) -> Tensor:
    """[entries]: the row of each entry of a CSR matrix, from its `ptr`."""
    return _at_most(ptr[1:], entries + 1)[:-1]


def _at_most(values: Tensor, length: int) -> Tensor:
    """[length]: how many of `values` are at most 0, 1, 2, and so on. Unlike `bincount`, it never waits for a GPU."""
    return values.new_zeros(length).scatter_add_(0, values, torch.ones_like(values)).cumsum(0)


def apply_linear(h: Tensor, linear: Map, transposed: Map) -> Tensor:
    """`linear(h)`, with `transposed` as its backward pass in place of autograd's slow scatter."""
    if h.requires_grad and torch.is_grad_enabled():
        return _Linear.apply(h, linear, transposed)
    return linear(h)


class _Linear(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, h: Tensor, linear: Map, transposed: Map) -> Tensor:
        ctx.maps = transposed, linear
        return linear(h.detach()).detach()  # a view made in here could not be changed in place later

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None, None]:
        return apply_linear(grad, *ctx.maps), None, None
