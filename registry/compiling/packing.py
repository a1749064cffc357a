"""A batch, or a shard of it, as a few tensors of fixed shape, which are what a compiled step takes."""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from registry.batch.adjacency import SparseAdjacency
from registry.batch.capacity import Capacity, shard_bounds
from registry.batch.graphs import Graphs
from registry.batch.padding import PaddedNodes, with_spare_loops


class Rows(NamedTuple):
    """What a step takes beside its graphs, or gives back, by name."""

    of_nodes: dict[str, Tensor]  # each [N, ...]
    of_graphs: dict[str, Tensor]  # each [B, ...]

    @classmethod
    def joined(cls, parts: Sequence["Rows"], shards: Sequence["Shard"]) -> "Rows":
        """The rows of all `shards`, without the padding that their `parts` have."""

        def join(padded: list[dict[str, Tensor]], counts: list[int]) -> dict[str, Tensor]:
            return {name: torch.cat([p[name][:n] for p, n in zip(padded, counts, strict=True)]) for name in padded[0]}

        return cls(
            join([part.of_nodes for part in parts], [shard.nodes.stop - shard.nodes.start for shard in shards]),
            join([part.of_graphs for part in parts], [len(shard.sizes) for shard in shards]),
        )


class Shard(NamedTuple):
    """Some consecutive graphs of a batch."""

    sizes: np.ndarray
    graphs: slice
    nodes: slice
    edges: slice

    @classmethod
    def cut(cls, graphs: Graphs, count: int) -> list["Shard"]:
        edges, bounds = graphs.adjacency.sparse, shard_bounds(graphs.num_graphs, count)
        nodes = graphs.nodes.offsets[bounds]
        at_edges = edges.rowptr.numpy()[nodes].tolist() if count > 1 else [0, len(edges.source)]
        slices = ([slice(*ends) for ends in pairwise(each)] for each in (bounds, nodes.tolist(), at_edges))
        return [cls(graphs.nodes.sizes[spans[0]], *spans) for spans in zip(*slices, strict=True)]

    @property
    def edge_count(self) -> int:
        return self.edges.stop - self.edges.start

    def roomy_capacity(self) -> Capacity:
        """One that leaves padding of every kind, for a trial."""
        graphs, nodes, edges, tiles, pairs, tile_size = Capacity.least(
            self.sizes, self.edge_count, len(self.sizes) + 3, 64
        )
        return Capacity(graphs, nodes + nodes // 4, edges + edges // 4 + 2, tiles + 2, pairs + 2, tile_size)

    def pack(self, graphs: Graphs, given: Rows, capacity: Capacity) -> list[Tensor | None]:
        """The shard's part of undirected `graphs` and of `given`, with zeros up to the `capacity`."""
        edges, count = graphs.adjacency.sparse, len(self.sizes)
        sizes = np.concatenate([[0], self.sizes, np.ones(capacity.graphs - count - 1, np.int64)])
        layout = np.concatenate([sizes.cumsum(), [capacity.nodes, count, self.nodes.start, self.edge_count]])
        return [
            graphs.nodes.tensor(layout),
            *(_padded(each, self.edges, capacity.edges) for each in (edges.source, edges.weight, edges.attr)),
            *(_padded(each, self.nodes, capacity.nodes) for each in (edges.rowptr, graphs.x, *given.of_nodes.values())),
            *(_padded(each, self.graphs, capacity.graphs) for each in given.of_graphs.values()),
        ]


def unpack(packed: Sequence[Tensor], names: Rows, capacity: Capacity) -> tuple[Graphs, Rows]:
    """Padded graphs and rows from what `Shard.pack` gave. Nothing in here waits for a device."""
    layout, source, weight, attr, starts, x, *rest = packed
    ptr, count, first_node, edges = layout.split([capacity.graphs + 1, 1, 1, 1])
    rowptr, source = with_spare_loops(starts - starts[:1], source - first_node, ptr[count], edges)
    nodes = PaddedNodes(ptr, torch.arange(capacity.graphs, device=ptr.device) < count, capacity)
    return Graphs(x, SparseAdjacency(rowptr, source, weight, attr, symmetric=True), nodes), named(rest, names)


def named(tensors: Sequence[Tensor], names: Rows) -> Rows:
    """`tensors` in turn, under the names that `names` has."""
    return Rows(
        dict(zip(names.of_nodes, tensors, strict=False)),
        dict(zip(names.of_graphs, tensors[len(names.of_nodes) :], strict=False)),
    )


def _padded(tensor: Tensor | None, rows: slice, length: int) -> Tensor | None:
    if tensor is None:
        return None
    return torch.cat([tensor[rows], tensor.new_zeros(length - rows.stop + rows.start, *tensor.shape[1:])])
