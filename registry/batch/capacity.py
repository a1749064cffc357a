"""The fixed shapes that batches are padded to, and the shards in which several threads share a batch."""

from typing import NamedTuple

import numpy as np

from registry.batch.segments import product_tile_size

_SHARES = (0.99,), (0.65, 0.99)  # of the samples that each of one or two capacities holds
_SPREAD = 0.15  # the relative deviation of a sample's nodes from which a second capacity repays its compiling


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

    def holds(self, sizes: np.ndarray, edges: int) -> bool:
        least = self.least(sizes, edges, self.graphs, self.tile_size)
        return all(needed <= room for needed, room in zip(least, self, strict=True))


def plan_capacities(samples: list[tuple[np.ndarray, int]]) -> list[Capacity]:
    """One capacity or two, ascending, for batches like the `samples`: their graphs' sizes [B], and their edges.

    The rare batch that fits neither is cheaper to run eagerly than it would be to pad all the others for it.
    """
    graphs = max(len(sizes) for sizes, _ in samples) + 1
    tile_size = product_tile_size(np.concatenate([sizes for sizes, _ in samples]))
    _, nodes, edges, tiles, pairs, _ = np.array([Capacity.least(*each, graphs, tile_size) for each in samples]).T
    capacities = []
    for share in _SHARES[int(nodes.std() > _SPREAD * nodes.mean())]:
        room = [_rounded(np.quantile(needed, share)) for needed in (nodes, edges, tiles)]
        capacities.append(Capacity(graphs, room[0], room[1], room[2], _rounded(pairs.max()), tile_size))
    return list(dict.fromkeys(capacities))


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
