"""Work that several processes share. On one process, each of these does the plain thing."""

from typing import TypeVar

from torch import distributed

from lightning_gnn.data.loader import rank_and_world

T = TypeVar("T")


def gather(items: list[T]) -> list[T]:
    """Every rank's items, on every rank."""
    if (world := rank_and_world()[1]) == 1:
        return items
    parts: list[list[T]] = [[] for _ in range(world)]
    distributed.all_gather_object(parts, items)
    return [item for part in parts for item in part]
