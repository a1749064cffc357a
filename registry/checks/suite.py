"""The checks that every kind of part must pass, one behaviour at a time."""

import io
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from copy import deepcopy
from typing import Any

import torch
from torch import Tensor

from registry.batch.graphs import Graphs
from registry.checks.requirements import (
    Summary,
    backward,
    outputs_of,
    require,
    require_finite,
    require_same,
    situation,
)
from registry.checks.samples import EDGE_FEATURES, Sample, batch, connected, differentiable, edgeless, ordinary
from registry.table import Choice

Check = Callable[[], str | None]
"""Raises a `Failure`, or returns a note if it has one."""


class Suite(ABC):
    """The checks of one part. Its input has edge features throughout, and edge weights in some cases."""

    needs_input_gradient = True

    def __init__(self, choice: Choice) -> None:
        self.choice = choice

    @abstractmethod
    def build(self) -> torch.nn.Module:
        """A new part, for `CHANNELS` channels and `EDGE_FEATURES` edge features."""

    @abstractmethod
    def run(self, part: Any, graphs: Graphs) -> tuple[Graphs, Mapping[str, Tensor]]:
        """The graphs and the losses that `part` gives, once their shapes are known to follow its contract."""

    def construct(self, **context: int) -> Any:
        """As the model would, but a given instance is copied, so that the check leaves it as it was."""
        return self.choice.build(**context) if self.choice.instance is None else deepcopy(self.choice.instance)

    def checks(self) -> dict[str, Check]:
        """In an order in which each relies only on those before it."""
        return {
            "shapes": self.shapes,
            "unmutated input": self.unmutated_input,
            "deterministic evaluation": self.deterministic_evaluation,
            "finite values": self.finite_values,
            "batch independence": self.batch_independence,
            "node order": self.node_order,
            "gradients": self.gradients,
            "state dict": self.state_dict,
        }

    def shapes(self) -> None:
        part, samples = self.build(), [*ordinary(), edgeless(1), edgeless(2)]
        for training in (True, False):
            self.run(part.train(training), batch(samples, EDGE_FEATURES))
            with situation("on weighted edges"):
                self.run(part, batch(_weighted(samples), EDGE_FEATURES))

    def unmutated_input(self) -> None:
        part, names = self.build(), ("x", "edge_index", "edge_weight", "edge_attr", "batch", "degree")
        for training in (True, False):
            graphs = batch(_weighted(ordinary()), EDGE_FEATURES)
            before = {name: getattr(graphs, name).clone() for name in names}
            self.run(part.train(training), graphs)
            changed = [f"graphs.{name}" for name in names if not torch.equal(before[name], getattr(graphs, name))]
            cause = "The usual cause is an in-place operation such as *= or relu_. Use graphs.replace."
            require(not changed, f"The call changed {', '.join(changed)}", cause)

    def deterministic_evaluation(self) -> None:
        part, samples = self.build().eval(), ordinary()
        cause = "The usual cause is dropout, sampling or noise that ignores self.training."
        first, second = self.evaluate(part, samples), self.evaluate(part, samples)
        require_same(first, second, "between two calls in evaluation mode", cause)

    def finite_values(self) -> None:
        # At the huge scale a softmax underflows to exact zeros, where an entropy rightly has no gradient. So the losses
        # are differentiated at a scale just short of that.
        cases = [
            ("edgeless graphs", [edgeless(3), edgeless(7)], True),
            ("one-node graphs", [edgeless(1) for _ in range(4)], True),
            ("an edgeless and a one-node graph beside others", [edgeless(5), *ordinary(), edgeless(1)], True),
            ("weighted edges", _weighted(ordinary()), True),
            ("features of about 10", [sample.scaled(10) for sample in ordinary()], True),
            ("features of about 1e6", [sample.scaled(1e6) for sample in ordinary()], False),
        ]
        for case, samples, with_losses in cases:
            part, (x, graphs) = self.build(), differentiable(samples)
            with situation(f"on {case}"):
                require_finite(part, x, *self.run(part, graphs), f"on {case}", with_losses)

    def batch_independence(self) -> None:
        cause = (
            "The usual cause is a mean, softmax, norm or top-k over the whole batch, or padding that is not masked. "
            "graphs.mean, softmax and rank work per graph."
        )
        part, samples = self.build().eval(), [*ordinary(), edgeless(1), edgeless(4), connected(14).scaled(3)]
        for group in (samples, _weighted(samples)):
            for sample, together in zip(group, self.evaluate(part, group), strict=True):
                when = f"for a {len(sample.x)}-node graph alone and in a batch"
                require_same(self.evaluate(part, [sample]), [together], when, cause)

    def node_order(self) -> str | None:
        part, samples = self.build().eval(), _weighted(ordinary())  # weights, so that no degrees tie
        if getattr(part, "uses_node_order", False):
            return "It depends on the order of the nodes by design."
        cause = "The usual cause is a use of positions, or scores that tie, as after a ReLU or a saturated sigmoid."
        shuffled = [sample.shuffled() for sample in samples]
        require_same(self.evaluate(part, samples), self.evaluate(part, shuffled), "after renumbering the nodes", cause)
        return None

    def gradients(self) -> None:
        part, (x, graphs) = self.build(), differentiable(_weighted(ordinary()))
        found = backward(part, x, *self.run(part, graphs))
        if not self.needs_input_gradient:
            del found["the input features"]
        missing = [name for name, gradient in found.items() if gradient is None]
        cause = (
            "The usual cause is an unused layer, a detach, or a score that selects nodes without scaling their "
            "features. Training in several processes fails on a parameter without a gradient."
        )
        require(not missing, f"No gradient reaches {', '.join(missing)}", cause)

    def state_dict(self) -> None:
        saved, loaded, samples, file = self.build(), self.build(), ordinary(), io.BytesIO()
        self.run(saved.train(), batch(ordinary(), EDGE_FEATURES))  # which moves any running statistics
        torch.save(saved.state_dict(), file)
        file.seek(0)
        loaded.load_state_dict(torch.load(file, weights_only=True))
        cause = (
            "The usual cause is a tensor or layer kept in a plain attribute or list. Use Parameter, register_buffer "
            "or ModuleList."
        )
        before, after = self.evaluate(saved.eval(), samples), self.evaluate(loaded.eval(), samples)
        require_same(before, after, "after saving and loading", cause)

    @torch.no_grad()
    def evaluate(self, part: torch.nn.Module, samples: list[Sample]) -> list[Summary]:
        graphs, losses = self.run(part, batch(samples, EDGE_FEATURES))
        sizes, summaries = graphs.nodes.sizes.tolist(), [Summary() for _ in samples]
        for name, value in outputs_of(graphs, losses).items():
            for summary, rows in zip(summaries, value.split(sizes if value.dim() == 2 else 1), strict=True):
                summary[name] = rows.sort(0).values
        return summaries


def _weighted(samples: list[Sample]) -> list[Sample]:
    return [sample.weighted() for sample in samples]
