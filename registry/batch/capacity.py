"""The fixed shapes that batches are padded to, and the shards in which several threads share a batch."""

from itertools import combinations
from operator import le
from typing import NamedTuple

import numpy as np

from registry.batch.segments import product_tile_size

_SHARES = 0.5, 0.65, 0.8, 0.9, 0.95, 0.98, 0.99, 0.998  # of the samples, whose needs a capacity is chosen among
_FIXED = 400  # what a step costs whatever its size, in nodes
_EAGER = 4  # how many times as long an eager step takes, on one thread
_MANY_PAIRS = 2**18  # of nodes
_ANOTHER = 1.1  # a second capacity is compiled if it saves a tenth


class Capacity(NamedTuple):
    """Each count includes the padding."""

    graphs: int
    nodes: int
    edges: int
    tiles: int
    pairs: int  # of two tiles of one graph
    tile_size: int

    @classmethod
    def least(cls, sizes: np.ndarray, edges: int, graphs: int, tile_size: int) -> "Capacity":
        """What graphs of `sizes` [B] nodes with `edges` edges in all need, when they are padded to `graphs` graphs."""
        tiles, graphs = -(-sizes // tile_size), max(graphs, len(sizes) + 1)
        spare, pairs = graphs - len(sizes), int(tiles @ (tiles - 1)) // 2
        return cls(graphs, int(sizes.sum()) + spare, edges, int(tiles.sum()) + spare, pairs, tile_size)

    @property
    def has_many_pairs(self) -> bool:
        """So many that a CPU plans its work on pairs anew for each batch, and spare ones cost it nothing."""
        return (self.tiles + self.pairs) * self.tile_size**2 > _MANY_PAIRS

    def holds(self, sizes: np.ndarray, edges: int) -> bool:
        return all(map(le, self.least(sizes, edges, self.graphs, self.tile_size), self))


def plan_capacities(samples: list[tuple[np.ndarray, int]]) -> list[Capacity]:
    """One capacity or two, ascending, for batches like the `samples`: their graphs' sizes [B], and their edges.

    The rare batch that fits neither is cheaper to run eagerly than it would be to pad all the others for it.
    """
    graphs = max(len(sizes) for sizes, _ in samples) + 1
    tile_size = product_tile_size(np.concatenate([sizes for sizes, _ in samples]))
    needs = np.array([Capacity.least(*each, graphs, tile_size) for each in samples])
    candidates = []
    for room in np.quantile(needs[:, 1:5], _SHARES, axis=0):
        nodes, edges, tiles, pairs = map(_rounded, room)
        if Capacity(graphs, nodes, edges, tiles, pairs, tile_size).has_many_pairs:
            pairs = _rounded(needs[:, 4].max())
        candidates.append(Capacity(graphs, nodes, edges, tiles, pairs, tile_size))

    def cost(capacities: tuple[Capacity, ...]) -> float:
        rows = _EAGER * (needs[:, 1] + _FIXED)
        for capacity in reversed(capacities):
            rows = np.where((needs <= capacity).all(1), capacity.nodes + _FIXED, rows)
        return rows.mean() * _ANOTHER ** len(capacities)

    return list(min([*combinations(candidates, 1), *combinations(candidates, 2)], key=cost))


def _rounded(count: float) -> int:
    """Up, to five significant bits, so that the splits of one dataset mostly share their compiled code."""
    step = 1 << max(int(count).bit_length() - 5, 0)
    return int(np.ceil(count / step)) * step


def shard_bounds(graphs: int, shards: int) -> list[int]:
    """Where each shard of a batch starts, and then the number of `graphs`."""
    return [graphs * shard // shards for shard in range(shards + 1)]


def deal(sizes: np.ndarray, shards: int) -> np.ndarray:
    """An order of graphs with `sizes` [B] that gives the `shards` about equal numbers of nodes."""
    room, nodes = np.diff(shard_bounds(len(sizes), shards)).tolist(), [0] * shards
    dealt: list[list[int]] = [[] for _ in room]
    order = np.argsort(-sizes, kind="stable")
    for graph, size in zip(order.tolist(), sizes[order].tolist(), strict=True):
        shard = min((nodes[shard], shard) for shard in range(shards) if len(dealt[shard]) < room[shard])[1]
        dealt[shard].append(graph)
        nodes[shard] += size
    return np.array([graph for shard in dealt for graph in shard])
