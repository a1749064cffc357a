"""Functions that a compiled step calls as they are, as one operator, so that they may use numpy and loops."""

from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np
import torch
from torch import Tensor

Function = TypeVar("Function", bound=Callable[..., Any])


def is_traced(tensor: Tensor) -> bool:
    """Whether it is a tracer's stand-in, which has a shape but no values."""
    return type(tensor) not in (Tensor, torch.nn.Parameter)


def on_host(tensor: Tensor) -> bool:
    """Whether its values can be read at no cost."""
    return tensor.is_cpu and not is_traced(tensor)


def operator(empty_result: Callable[..., Any]) -> Callable[[Function], Function]:
    """Make a function without a gradient an operator. `empty_result` takes the same arguments, and gives the shapes.

    `torch.library.custom_op` would import the compiler at the first call, which takes a second.
    """

    def register(function: Function) -> Function:
        name = f"lightning_gnn::{function.__name__}"
        torch.library.define(name, torch.library.infer_schema(function, mutates_args=()))
        torch.library.impl(name, "default", function)
        torch.library.register_fake(name, empty_result)
        return getattr(torch.ops.lightning_gnn, function.__name__).default

    return register


@operator(lambda values: torch.empty_like(values, dtype=torch.long))
def argsort(values: Tensor) -> Tensor:
    """Of a vector, with ties in any order. On a CPU, numpy sorts faster than torch."""
    return torch.from_numpy(values.numpy().argsort()) if values.is_cpu else values.argsort()


@operator(torch.empty_like)
def sort(values: Tensor) -> Tensor:
    return torch.from_numpy(np.sort(values.numpy())) if values.is_cpu else values.sort().values


def sort_by(keys: Tensor, values: Tensor) -> Tensor:
    """`values` [n] in order of their `keys` [n], and then of themselves. Both are integers from 0 to 2³¹."""
    return sort(keys << 32 | values) & 0xFFFFFFFF


def stable_argsort(keys: Tensor) -> Tensor:
    return sort_by(keys, torch.arange(len(keys), device=keys.device))


def pointers(counts: Tensor) -> Tensor:
    """[n] to [n + 1]: where each of n runs starts, and then their total."""
    return torch.constant_pad_nd(counts.long(), (1, 0)).cumsum(0)
