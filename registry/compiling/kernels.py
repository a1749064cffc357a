"""A traced step as machine code: `torch.compile`, and on a GPU a CUDA graph of that."""

import warnings
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from registry.cache import Cache
from registry.compiling.tracing import Untraceable

Kernel = Callable[..., list[Tensor]]

# The step's own code makes every index, and the trial has run it with checks.
_OPTIONS: dict[str, Any] = {"assert_indirect_indexing": False, "size_asserts": False}
_KEPT = 16  # kernels, for a process's later runs
_kernels: Cache[Kernel] = Cache()


def compile_step(traced: torch.fx.GraphModule, inputs: Sequence[Any], weights: int) -> Kernel:
    """For calls without autograd on tensors like `inputs`, the first `weights` of which stay where they are."""
    device = inputs[-1].device
    constants = {name: value.tolist() for name, value in traced.named_buffers()}
    shapes = [
        each is None or (type(each), each.shape, each.stride(), each.dtype, each.requires_grad) for each in inputs
    ]
    key = repr((traced.code, constants, shapes, device, torch.get_num_threads())).encode()
    if (kernel := _kernels.get(key)) is None:
        options = _OPTIONS | {"cpp_wrapper": device.type == "cpu"}
        kernel = torch.compile(traced.forward, fullgraph=True, dynamic=False, options=options)
        copies = [each if isinstance(each, torch.nn.Parameter | None) else each.clone() for each in inputs]
        try:
            with warnings.catch_warnings(action="ignore"), torch.no_grad():
                kernel(*copies)  # which compiles it, and leaves the model's running statistics alone
        except Exception as error:
            raise Untraceable(f"torch.compile failed: {str(error).strip().splitlines()[0]}") from error
        _kernels.put(key, kernel, 1, _KEPT)
    return _CudaGraph(kernel, inputs, weights) if device.type == "cuda" else kernel


class _CudaGraph:
    """Launches all of a kernel's work at once. Each call overwrites what the last one gave."""

    def __init__(self, kernel: Kernel, inputs: Sequence[Any], weights: int) -> None:
        self.weights, self.graph = weights, torch.cuda.CUDAGraph()
        self.batch = [None if each is None else each.clone() for each in inputs[weights:]]
        with torch.no_grad(), torch.cuda.graph(self.graph, capture_error_mode="thread_local"):
            self.outputs = kernel(*inputs[:weights], *self.batch)

    def __call__(self, *inputs: Any) -> list[Tensor]:
        for kept, given in zip(self.batch, inputs[self.weights :], strict=True):
            if kept is not None:
                kept.copy_(given)
        self.graph.replay()
        return self.outputs
