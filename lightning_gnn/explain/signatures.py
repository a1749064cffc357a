"""PyG models are called in two ways: with tensors, or with a batch that holds them."""

import inspect
from collections.abc import Collection, Mapping
from typing import Any

from torch import Tensor
from torch.nn import Module
from torch_geometric.data import Batch
from torch_geometric.nn import Sequential


class _OnBatch(Module):
    def __init__(self, model: Module, keywords: Collection[str]) -> None:
        super().__init__()
        self.model, self.keywords = model, keywords

    def forward(self, x: Tensor, edge_index: Tensor, **kwargs: Any) -> Any:
        own = {name: value for name, value in kwargs.items() if name in self.keywords}
        fields = {name: value for name, value in kwargs.items() if name not in own}
        return self.model(Batch(x=x, edge_index=edge_index, **fields), **own)


def with_tensor_arguments(model: Module, given: Collection[str]) -> tuple[Module, bool]:
    """`model`, called as `model(x, edge_index, ...)` with the `given` keywords, and whether it takes `batch`."""
    parameters = _parameters(model)
    if _takes_data(list(parameters.values()), given):
        return _OnBatch(model, list(parameters)[1:]), True
    return model, "batch" in parameters


def _parameters(model: Module) -> Mapping[str, inspect.Parameter]:
    """PyG's Sequential names its inputs in a string, and its `forward` may show only `*args`."""
    parameters = inspect.signature(model.forward).parameters
    if isinstance(model, Sequential) and "args" in parameters:
        kind = inspect.Parameter.POSITIONAL_OR_KEYWORD
        return {name: inspect.Parameter(name, kind) for name in model.signature.param_dict}
    return parameters


def _takes_data(parameters: list[inspect.Parameter], given: Collection[str]) -> bool:
    """Whether the first parameter is the only one that the graph could go to."""
    if not parameters or parameters[0].kind == inspect.Parameter.VAR_POSITIONAL:
        return False
    first, *others = parameters
    if others and (first.name == "x" or others[0].name == "edge_index"):
        return False
    return all(
        other.name in given or other.default is not other.empty or other.kind == other.VAR_KEYWORD for other in others
    )
