"""What several convolutions have in common."""

import torch
from torch import Tensor

from registry import Graphs
from registry.errors import UserError


def at_sources(graphs: Graphs, h: Tensor) -> Tensor:
    """[N, ...] to [E, ...]: the value at the node that each edge leaves."""
    return graphs.adjacency.sparse.at_sources(h)


def at_targets(graphs: Graphs, h: Tensor) -> Tensor:
    """[N, ...] to [E, ...]: the value at the node that each edge arrives at."""
    return graphs.incoming.spread(h)


def sum_at_targets(graphs: Graphs, messages: Tensor) -> Tensor:
    """[E, ...] to [N, ...]."""
    return graphs.incoming.sum(messages)


def weighted(graphs: Graphs, messages: Tensor) -> Tensor:
    """[E, C]: each message times its edge's weight."""
    return messages if graphs.edge_weight is None else messages * graphs.edge_weight[:, None]


def edge_layer(edge_features: int, outputs: int) -> torch.nn.Linear | None:
    return torch.nn.Linear(edge_features, outputs, bias=False) if edge_features else None


def head_width(name: str, outputs: int, heads: int) -> int:
    if outputs % heads:
        raise UserError(f"The convolution {name!r} cannot split {outputs} channels among {heads} heads.")
    return outputs // heads
