"""What the checks require of a part's result, and how they report a failure."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager

import torch
from torch import Tensor

from registry.batch.graphs import Graphs
from registry.checks.samples import CHANNELS, EDGE_FEATURES

Summary = dict[str, Tensor]
"""One graph's result, in a form that does not depend on the order of its nodes."""

_TOLERANCE = 2e-4  # of a tensor's largest value: far above rounding, far below any real leak


class Failure(Exception):
    """What a check saw, and its usual cause."""


def require(holds: bool | Tensor, seen: str, cause: str = "") -> None:
    if not holds:
        raise Failure(f"{seen}. {cause}".strip())


@contextmanager
def situation(where: str) -> Iterator[None]:
    """Say where an error of the part's own came up."""
    try:
        yield
    except Exception as error:
        error.add_note(where)
        raise


def require_graphs(graphs: Graphs, losses: Mapping[str, Tensor], count: int) -> None:
    """What holds for the result of any pool or pruner on `count` graphs."""
    sizes = graphs.nodes.sizes.tolist()
    cause = "Choose nodes within each graph, with graphs.rank."
    require(
        len(sizes) == count and min(sizes) > 0, f"{count} graphs need a node each, but came out with {sizes}", cause
    )
    expected = [sum(sizes), CHANNELS]
    require(list(graphs.x.shape) == expected, f"x is {list(graphs.x.shape)}, not [nodes, channels] = {expected}")
    source, target = graphs.batch[graphs.edge_index]
    cause = "Build the result with graphs.keep, coarsen or replace."
    require(torch.equal(source, target), f"{int((source != target).sum())} edges join two different graphs", cause)
    for name, expected in [("edge_weight", [len(source)]), ("edge_attr", [len(source), EDGE_FEATURES])]:
        if (values := getattr(graphs, name)) is not None:
            require(list(values.shape) == expected, f"{name} is {list(values.shape)}, not {expected}")
    for name, loss in losses.items():
        shape = list(torch.as_tensor(loss).shape)
        cause = "Reduce it with graphs.sum or graphs.mean."
        require(shape == [count], f"The loss {name!r} is {shape}, not one value per graph: [{count}]", cause)


def require_finite(
    part: torch.nn.Module, x: Tensor, graphs: Graphs, losses: Mapping[str, Tensor], where: str, with_losses: bool = True
) -> None:
    cause = (
        "The usual cause is a division by a degree or an edge count of 0, a square root or logarithm at 0, or an "
        "exponential that overflows."
    )
    for name, value in outputs_of(graphs, losses).items():
        require(value.isfinite().all(), f"NaN or infinity in {name} {where}", cause)
    for name, gradient in backward(part, x, graphs, losses if with_losses else {}).items():
        finite = gradient is None or gradient.isfinite().all()
        require(finite, f"NaN or infinity in the gradient of {name} {where}", cause)


def require_same(ours: list[Summary], theirs: list[Summary], when: str, cause: str) -> None:
    for one, other in zip(ours, theirs, strict=True):
        require(one.keys() == other.keys(), f"The losses' names differ {when}", cause)
        for name, a in one.items():
            b = other[name]
            require(a.shape == b.shape, f"The result has {len(a)} and {len(b)} nodes {when}", cause)
            gap = (a - b).nan_to_num().abs().max()  # NaN is another check's finding
            size = a.nan_to_num().abs().max().clamp_min(0.01)
            require(gap <= _TOLERANCE * size, f"A difference of {gap:.2g} in {name} {when}", cause)


def backward(
    part: torch.nn.Module, x: Tensor, graphs: Graphs, losses: Mapping[str, Tensor]
) -> dict[str, Tensor | None]:
    """The gradient of a random mix of the outputs, for the input and for each trained parameter."""
    total = torch.stack(
        [(value * torch.randn_like(value)).sum() for value in outputs_of(graphs, losses).values()]
    ).sum()
    if total.requires_grad:
        total.backward()
    trained = {name: parameter.grad for name, parameter in part.named_parameters() if parameter.requires_grad}
    return {"the input features": x.grad, **trained}


def outputs_of(graphs: Graphs, losses: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """All that the model goes on to use. The edges are seen as a convolution sees them."""
    features = graphs.with_edge_features(EDGE_FEATURES).edge_attr
    assert features is not None
    return {
        "the output features": graphs.x,
        "the output edges": graphs.propagate(graphs.x.tanh()),
        "the output edge features": graphs.incoming.sum(features),
        **{f"the loss {name!r}": loss.float() for name, loss in losses.items()},
    }
