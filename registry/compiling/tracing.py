"""A step as one graph of torch's operators, and the test that padding leaves its result as it is.

A step is a module that maps `Graphs` and `Rows` to `Rows`, with each graph's "loss" among them.
"""

import logging
import random
import traceback
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from copy import deepcopy
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.fx.experimental.proxy_tensor import make_fx
from torch.overrides import TorchFunctionMode

from registry.batch.capacity import Capacity
from registry.batch.graphs import Graphs
from registry.compiling.packing import Rows, Shard, unpack
from registry.compiling.rewrites import Rewrites
from registry.compiling.watch import Watch

_TOLERANCE = 1e-3  # of a tensor's norm


class Untraceable(Exception):
    """Why a step has to run eagerly."""


def weights_of(step: nn.Module) -> dict[str, Tensor]:
    return dict(step.named_parameters()) | dict(step.named_buffers())


def differentiate(step: nn.Module, weights: dict[str, Tensor], graphs: Graphs, given: Rows) -> tuple[Rows, dict]:
    """The step's result, and the gradient of the real graphs' summed loss for each of the `weights` that has one."""
    found = torch.func.functional_call(step, weights, (graphs, given))
    loss, real = found.of_graphs["loss"], graphs.nodes.real
    trained = {name: weight for name, weight in weights.items() if weight.requires_grad}
    total = (loss if real is None else torch.where(real, loss, 0)).sum()
    gradients = torch.autograd.grad(total, list(trained.values()), allow_unused=True)
    return found, {name: each for name, each in zip(trained, gradients, strict=True) if each is not None}


class Trial:
    """A step's result on one batch, from a copy of it, which leaves the model and the random numbers as they were."""

    def __init__(self, step: nn.Module, graphs: Graphs, given: Rows) -> None:
        _require(Watch(step).unwatchable())
        self.graphs, self.given = graphs, given
        with _explained(), apart(graphs.x.device):
            self.step, before = deepcopy(step), torch.get_rng_state()
            self.step(graphs, given)
            _require(Watch(self.step).unwatchable())
            self.is_random = not torch.equal(before, torch.get_rng_state())
            self.found, self.gradients = self._run(graphs, given)

    def require_agreement(self) -> None:
        if not self.agrees(1):
            raise Untraceable("padding changes its result, as it does for a part that mixes a batch's graphs")

    def agrees(self, shards: int) -> bool:
        """Whether the batch gives the same result in so many shards, each of them padded."""
        parts, gradients, cut = [], [], Shard.cut(self.graphs, shards)
        with _explained(), apart(self.graphs.x.device):
            for shard in cut:
                capacity = shard.roomy_capacity()
                packed: Any = shard.pack(self.graphs, self.given, capacity)
                found, gradient = self._run(*unpack(packed, self.given, capacity))
                parts.append(found)
                gradients.append(torch.cat([each.flatten() for each in gradient.values()]))
        expected = torch.cat([each.flatten() for each in self.gradients.values()])
        loss = Rows.joined(parts, cut).of_graphs["loss"]
        return _close(loss, self.found.of_graphs["loss"]) and _close(torch.stack(gradients).sum(0), expected)

    def trace(
        self, packed: Sequence[Any], capacity: Capacity, rewrites: Rewrites | None = None
    ) -> torch.fx.GraphModule:
        """A function of the step's weights and then the `packed` batch. It gives the rows, and one flat gradient."""
        weights, watch, draws = weights_of(self.step), Watch(self.step), _python_draws()

        def flat(*tensors: Tensor) -> list[Tensor]:
            graphs, given = unpack(tensors[len(weights) :], self.given, capacity)
            found, gradients = differentiate(self.step, dict(zip(weights, tensors, strict=False)), graphs, given)
            rows = [*found.of_nodes.values(), *found.of_graphs.values()]
            return [*(each.detach() for each in rows), torch.cat([gradients[n].flatten() for n in self.gradients])]

        with _explained(), apart(self.graphs.x.device):
            traced = make_fx(flat, rewrites, "fake")(*weights.values(), *packed)
        _require(watch.change())
        if draws != _python_draws():
            raise Untraceable("it draws random numbers outside torch")
        traced.graph.eliminate_dead_code()
        for node in traced.graph.nodes:
            if node.meta.get("unbacked_bindings"):
                raise Untraceable(f"the result of {node.target} decides a shape or a number")
        traced.recompile()
        return traced

    def _run(self, graphs: Graphs, given: Rows) -> tuple[Rows, dict[str, Tensor]]:
        with _SameDraws():
            return differentiate(self.step, weights_of(self.step), graphs, given)


class _SameDraws(TorchFunctionMode):
    """Starts the random numbers anew for each function, so that a real row gets the same ones with any padding."""

    def __torch_function__(self, function: Callable, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        for generator in (torch.default_generator, *torch.cuda.default_generators):
            generator.manual_seed(0)
        return function(*args, **(kwargs or {}))


@contextmanager
def apart(device: torch.device) -> Iterator[None]:
    with torch.random.fork_rng(range(torch.cuda.device_count()) if device.type == "cuda" else []), torch.enable_grad():
        yield


@contextmanager
def _explained() -> Iterator[None]:
    """Whatever goes wrong, the step can still run eagerly. Name the line of the part that needs it to."""
    level = logging.root.manager.disable
    logging.disable(logging.ERROR)  # the tracer logs what it then raises
    try:
        yield
    except Untraceable:
        raise
    except Exception as error:
        places = [
            f"{type(part).__name__} ({Path(frame.f_code.co_filename).name}:{line})"
            for frame, line in traceback.walk_tb(error.__traceback__)
            if isinstance(part := frame.f_locals.get("self"), nn.Module)
            and frame.f_globals["__package__"] != "torch.nn.modules"
        ]
        where = places[-1] if places else "the model"
        raise Untraceable(f"{where} needs values on the host, or shapes that depend on them") from error
    finally:
        logging.disable(level)


def _require(reason: str | None) -> None:
    if reason:
        raise Untraceable(reason)


def _python_draws() -> tuple[Any, ...]:
    _, key, *rest = np.random.get_state()
    return random.getstate(), bytes(key), rest  # type: ignore[arg-type]


def _close(found: Tensor, expected: Tensor) -> bool:
    return found.shape == expected.shape and bool((found - expected).norm() <= _TOLERANCE * expected.norm())
