"""Operators that a trace for a CPU replaces with others."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from registry.batch.operators import operator

Rewrites = dict[Any, Callable[..., Tensor]]

TALL = 2**22  # multiplications in a product, from which oneDNN repays its call


def for_cpu() -> Rewrites:
    aten, rewrites = torch.ops.aten, Rewrites()
    if torch.backends.mkldnn.is_available() and torch.backends.cpu.get_cpu_capability() == "AVX512":
        rewrites |= {aten.mm.default: _product, aten.addmm.default: _added_product}
    if torch.get_num_threads() > 1:  # the compiler's own `index_add` would then add in another order each time
        rewrites[aten.index_add.default] = _added
        rewrites[aten.index_add_.default] = lambda tensor, *args, **kwargs: tensor.copy_(
            _added(tensor, *args, **kwargs)
        )
    return rewrites


@operator(lambda rows, matrix: rows.new_empty(len(rows), matrix.shape[1]))
def tall_product(rows: Tensor, matrix: Tensor) -> Tensor:
    """[N, C] times [C, K] as a 1 × 1 convolution, for which oneDNN uses AVX-512 on AMD's processors too."""
    image, filters = rows[None, None].permute(0, 3, 1, 2), matrix.T.contiguous()[:, :, None, None]
    return torch.mkldnn_convolution(image, filters, None, (0, 0), (1, 1), (1, 1), 1)[0, :, 0].T.contiguous()


def _product(rows: Tensor, matrix: Tensor) -> Tensor:
    tall = len(rows) > matrix.numel() // 8 and len(rows) * matrix.numel() > TALL
    return (
        tall_product(rows, matrix) if tall and rows.is_contiguous() and rows.dtype == torch.float32 else NotImplemented
    )


def _added_product(bias: Tensor, rows: Tensor, matrix: Tensor, **factors: float) -> Tensor:
    return NotImplemented if factors or (product := _product(rows, matrix)) is NotImplemented else bias + product


@operator(lambda tensor, dim, index, source, alpha: torch.empty_like(tensor))
def index_add(tensor: Tensor, dim: int, index: Tensor, source: Tensor, alpha: float) -> Tensor:
    return tensor.clone().index_add_(dim, index, source, alpha=alpha if tensor.is_floating_point() else int(alpha))


def _added(tensor: Tensor, dim: int, index: Tensor, source: Tensor, alpha: float = 1) -> Tensor:
    return index_add(tensor, dim, index, source, alpha)
