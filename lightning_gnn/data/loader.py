"""Batches, cut straight from the packed arrays."""

from collections.abc import Iterator, Sequence

import numpy as np
import torch
from torch import Tensor, distributed

from lightning_gnn.data.features import Features, Inputs
from lightning_gnn.data.graphset import GraphSet
from registry import Graphs
from registry.batch.capacity import Capacity, deal, plan_capacities, shard_bounds
from registry.batch.segments import send

SAMPLES = 500  # the batches from which capacities are planned


class Batch:
    """B graphs with N nodes in all. Not a dataclass, which Lightning would walk field by field on every step."""

    __slots__ = ("graphs", "held_out", "host", "ids", "planted", "weight", "y")

    def __init__(self, graphs: Graphs, y: Tensor, ids: Tensor, weight: float, planted: Tensor | None = None) -> None:
        self.graphs = self.host = graphs  # `host` stays on the CPU
        self.held_out = False  # whether these are the validation graphs
        self.y = y  # [B] classes, or [B, T] tasks or values
        self.ids = ids  # [B] positions in the dataset
        self.weight = weight  # `losses.sum() * weight`, averaged over the ranks, is the step's mean; 0 for a filler
        self.planted = planted  # bool [N]

    def to(self, device: torch.device | str) -> "Batch":
        planted = None if self.planted is None else send(self.planted, device)
        batch = Batch(self.graphs.to(device), send(self.y, device), send(self.ids, device), self.weight, planted)
        batch.host, batch.held_out = self.host, self.held_out
        return batch


class GraphLoader:
    """The graphs at `ids`, `batch_size` to a rank and step. Each is seen exactly once, on any number of ranks.

    If `even`, the steps are of equal size, within one graph. Otherwise the last one takes what is left.
    """

    def __init__(
        self,
        graphset: GraphSet,
        features: Features,
        ids: np.ndarray | Sequence[int],
        batch_size: int,
        shuffle: bool = False,
        even: bool = False,
        held_out: bool = False,
    ) -> None:
        self.graphset, self.features = graphset, features
        self.ids = np.asarray(ids, dtype=np.int64)
        self.batch_size, self.shuffle, self.even, self.held_out = batch_size, shuffle, even, held_out
        self.shards = 1  # a compiled step cuts each batch into so many, which then get about equal numbers of nodes
        self._seed = self._epoch = 0
        self._inputs = Inputs(features, graphset)
        self._has_edge_features = features.edge_width > 0
        self._edge_counts = np.diff(graphset.edge_ptr)

    def set_epoch(self, seed: int, epoch: int) -> None:
        """Fix the order of the next passes; it depends on nothing else."""
        self._seed, self._epoch = seed, epoch

    def __len__(self) -> int:
        return -(-len(self.ids) // (self.batch_size * rank_and_world()[1]))

    def __iter__(self) -> Iterator[Batch]:
        rank, world = rank_and_world()
        order = np.random.default_rng([self._seed, self._epoch]).permutation(self.ids) if self.shuffle else self.ids
        full = self.batch_size * world
        cuts = len(self) if self.even else range(full, len(order), full)
        for step in np.array_split(order, cuts) if len(order) else []:
            # A rank with nothing left still takes the step, or the others would wait for its gradient for ever.
            ids, weight = (step[rank::world], world / len(step)) if rank < len(step) else (step[:1], 0.0)
            batch = self.collate(self._dealt(ids, self.shards), weight)
            batch.held_out = self.held_out
            yield batch

    def capacities(self, shards: int) -> list[Capacity]:
        """The shapes to pad to, for shuffled batches in `shards`.

        They are planned from all the dataset's sizes if these graphs are typical, so that its splits share them.
        """
        sizes, rng = self.graphset.sizes, np.random.default_rng(0)
        everything = np.flatnonzero(sizes)
        ids = everything if abs(sizes[self.ids].mean() / sizes[everything].mean() - 1) < 0.05 else self.ids
        size = min(self.batch_size, len(self.ids))
        batches = (self._dealt(rng.choice(ids, size, replace=False), shards) for _ in range(SAMPLES))
        parts = [part for batch in batches for part in np.split(batch, shard_bounds(size, shards)[1:-1])]
        return plan_capacities([(sizes[part], int(self._edge_counts[part].sum())) for part in parts])

    def _dealt(self, ids: np.ndarray, shards: int) -> np.ndarray:
        return ids[deal(self.graphset.sizes[ids], shards)] if shards > 1 else ids

    def collate(self, ids: np.ndarray, weight: float = 1.0) -> Batch:
        data = self.graphset
        self._inputs.prefetch(ids)
        sizes, edge_counts, edge_starts = data.sizes[ids], self._edge_counts[ids], data.edge_ptr[ids]
        nodes, shifts = _spans(data.node_ptr[ids], sizes)
        degrees = data.degrees.take(nodes)
        rowptr = np.zeros(len(nodes) + 1, dtype=np.int64)
        degrees.cumsum(out=rowptr[1:])
        # Slices, since an index for every edge would cost more than the edges themselves.
        bounds = zip(edge_starts.tolist(), (edge_starts + edge_counts).tolist(), strict=True)
        neighbours = np.concatenate([data.neighbours[start:end] for start, end in bounds], dtype=np.int64)
        neighbours -= shifts.repeat(edge_counts)

        edges = self._inputs.edges(_spans(edge_starts, edge_counts)[0]) if self._has_edge_features else (None, None)
        graphs = Graphs.from_csr(
            self._inputs.x(nodes), torch.from_numpy(rowptr), torch.from_numpy(neighbours), sizes, *edges
        )
        planted = None if data.planted is None else torch.from_numpy(data.planted.take(nodes))
        return Batch(graphs, torch.from_numpy(data.y[ids]), torch.from_numpy(ids.copy()), weight, planted)


def _spans(starts: np.ndarray, counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The ranges of `counts` [B] positions from `starts` [B], end to end; and how far each range moved down [B]."""
    shifts = starts + counts - counts.cumsum()
    positions = shifts.repeat(counts)
    positions += np.arange(len(positions))
    return positions, shifts


def rank_and_world() -> tuple[int, int]:
    if distributed.is_available() and distributed.is_initialized():
        return distributed.get_rank(), distributed.get_world_size()
    return 0, 1
