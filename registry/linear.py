"""Sparse linear maps whose transpose is as cheap as they are."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

Map = Callable[[Tensor], Tensor]


def sum_rows(h: Tensor, rows: Tensor, ptr: Tensor, weight: Tensor | None = None) -> Tensor:
    """The CSR product: output row i sums `weight * h[rows]` over positions `ptr[i]:ptr[i + 1]`.

    `embedding_bag` computes just this on every device, several times as fast as `torch.sparse` on the CPU.
    """
    weight = None if weight is None else weight.to(h.dtype)
    if h.dim() != 2:
        return sum_rows(h.reshape(len(h), h.shape[1:].numel()), rows, ptr, weight).view(-1, *h.shape[1:])
    return torch.embedding_bag(h.contiguous(), rows, ptr, False, 0, False, weight, True)[0]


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
