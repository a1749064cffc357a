"""How every network chooses and calls its pools."""

from collections.abc import Iterable, Mapping
from typing import Any

import torch
from torch import Tensor

from registry import POOLS, Choice, Graphs, Pool, Pooled
from registry.backbone.builder import Builder
from registry.errors import UserError
from registry.table import Spec


def choose_pools(pool: Spec) -> list[Choice]:
    """One choice for a single spec, or one for each spec of a list."""
    specs = pool if isinstance(pool, list | tuple) else [pool]
    if not specs:
        raise UserError("The list of pools is empty. For a network without a pool, use the pool 'none'.")
    return [POOLS.choose(spec) for spec in specs]


def pool_builders(pool: Spec, levels: int) -> list[Builder]:
    """A builder for each pool of a list, or one pool's builder for each of the `levels`."""
    builders = [Builder(choice) for choice in choose_pools(pool)]
    return builders if isinstance(pool, list | tuple) else builders * levels


def run_pool(pool: torch.nn.Module, graphs: Graphs) -> Pooled:
    pooled = in_full_precision(pool, graphs)
    require_one_per_graph("pool", pooled.losses, graphs)
    return pooled


def pool_losses(levels: Iterable[Pooled]) -> list[tuple[str, Tensor]]:
    """Each level's losses [B], under the names with which they are logged."""
    return [(f"pool/{name}", loss) for pooled in levels for name, loss in pooled.losses.items()]


def set_progress(pools: torch.nn.Module, fraction: float) -> None:
    """Tell the pools how much of training is done, from 0 to 1."""
    for module in pools.modules():
        if isinstance(module, Pool):
            module.progress = fraction


def in_full_precision(module: torch.nn.Module, graphs: Graphs) -> Any:
    """Call a pool or pruner in 32 bits. They compare scores and sum over whole graphs, which 16 bits do badly."""
    device = graphs.x.device.type
    if not torch.is_autocast_enabled(device):
        return module(graphs)
    with torch.autocast(device, enabled=False):
        return module(graphs.replace(x=graphs.x.float()))


def require_one_per_graph(kind: str, losses: Mapping[str, Tensor], graphs: Graphs) -> None:
    for name, loss in losses.items():
        if loss.shape != (graphs.num_graphs,):
            raise UserError(f"The {kind}'s loss {name!r} needs one value per graph, not shape {list(loss.shape)}.")
