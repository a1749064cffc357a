"""PyG models are called in two ways: with tensors, or with a batch that holds them."""

import inspect
from typing import Any

from torch import Tensor
from torch.nn import Module
from torch_geometric.data import Batch


class _OnBatch(Module):
    def __init__(self, model: Module) -> None:
        super().__init__()
        self.model = model

    def forward(self, x: Tensor, edge_index: Tensor, **tensors: Any) -> Tensor:
        return self.model(Batch(x=x, edge_index=edge_index, **tensors))


def with_tensor_arguments(model: Module) -> tuple[Module, bool]:
    """`model`, called as `model(x, edge_index, ...)`, and whether it takes `batch`."""
    parameters = inspect.signature(model.forward).parameters
    if [parameter.kind for parameter in parameters.values()] == [inspect.Parameter.POSITIONAL_OR_KEYWORD]:
        return _OnBatch(model), True
    return model, "batch" in parameters
