"""A compiled step, ready for batches: it pads them, and shares each among the CPU's threads where that is exact."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import torch
from torch import Tensor, nn

from registry.batch.capacity import Capacity
from registry.batch.graphs import Graphs
from registry.compiling.kernels import Kernel, compile_step
from registry.compiling.packing import Rows, Shard, named
from registry.compiling.rewrites import for_cpu
from registry.compiling.threads import using_threads
from registry.compiling.tracing import Trial, apart, weights_of
from registry.compiling.watch import Watch

MOST_SHARDS = 4
FEWEST_GRAPHS = 4  # in a shard


class Program:
    """`step` for batches like that of its `trial`. `plan` gives the capacities for a number of shards.

    The operations of a step are too small for several threads to share each one. So each thread takes a shard of the
    batch through the whole step, unless the graphs affect each other, as in a batch norm, or share random numbers.
    """

    def __init__(
        self, step: nn.Module, trial: Trial, plan: Callable[[int], list[Capacity]], announce: Callable[[], Any]
    ) -> None:
        graphs, given, threads = trial.graphs, trial.given, torch.get_num_threads()
        self.shards = min(threads, MOST_SHARDS, graphs.num_graphs // FEWEST_GRAPHS)
        if self.shards < 2 or not graphs.x.is_cpu or trial.is_random or not trial.agrees(self.shards):
            self.shards = 1
            trial.require_agreement()
        self.threads = threads // self.shards
        self.names, weights = trial.found, weights_of(step)
        self.weights, self.trained = list(weights.values()), [weights[name] for name in trial.gradients]
        self.kernels: dict[Capacity, Kernel] = {}
        empty = Shard(graphs.nodes.sizes[:0], slice(0, 0), slice(0, 0), slice(0, 0))
        with using_threads(self.threads), apart(graphs.x.device):
            for capacity in plan(self.shards):
                packed = empty.pack(graphs, given, capacity)
                traced = trial.trace(packed, capacity, for_cpu() if graphs.x.is_cpu else None)
                if not self.kernels:
                    announce()
                self.kernels[capacity] = compile_step(traced, [*self.weights, *packed], len(weights))
        self.watch = Watch(step)
        self.helpers = ThreadPoolExecutor(max(self.shards - 1, 1), "shard", torch.set_num_threads, (self.threads,))

    def __call__(self, graphs: Graphs, given: Rows) -> tuple[Tensor, Rows] | None:
        """The summed loss, whose backward pass is done already, and the step's rows. None if the batch does not fit."""
        if graphs.num_graphs < 2 * self.shards:  # a batch norm treats a single row otherwise
            return None
        if not graphs.adjacency.sparse.symmetric:  # which a loader's batches are, unless a hook has changed them
            return None
        shards = Shard.cut(graphs, self.shards)
        capacities = [next((c for c in self.kernels if c.holds(s.sizes, s.edge_count)), None) for s in shards]
        if None in capacities:
            return None
        # All is packed first: threads that take turns in Python wait for each other longer than that takes.
        first, *others = [(c, shard.pack(graphs, given, c)) for shard, c in zip(shards, capacities, strict=True) if c]
        with using_threads(self.threads), torch.no_grad():
            pending = [self.helpers.submit(self._run, *job) for job in others]
            results = [self._run(*first), *(each.result() for each in pending)]
            rows = Rows.joined([named(result, self.names) for result in results], shards)
            gradient = sum((result[-1] for result in results[1:]), results[0][-1])
        return _Differentiated.apply(rows.of_graphs["loss"].sum(), gradient, *self.trained), rows

    def _run(self, capacity: Capacity, packed: list[Tensor | None]) -> list[Tensor]:
        with torch.no_grad():
            return self.kernels[capacity](*self.weights, *packed)


class _Differentiated(torch.autograd.Function):
    """A loss whose gradient is known. Autograd hands it on, so that clipping, accumulation and DDP work as ever."""

    @staticmethod
    def forward(ctx: Any, loss: Tensor, gradient: Tensor, *weights: Tensor) -> Tensor:
        ctx.gradient, ctx.shapes = gradient, [weight.shape for weight in weights]
        return loss.clone()

    @staticmethod
    def backward(ctx: Any, scale: Tensor) -> tuple[Tensor | None, ...]:
        parts = (ctx.gradient * scale).split_with_sizes([shape.numel() for shape in ctx.shapes])
        return None, None, *map(Tensor.view, parts, ctx.shapes)
