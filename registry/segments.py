"""Runs of consecutive rows, such as the nodes of each graph in a batch."""

from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from registry.linear import apply_linear, sum_rows


class Segments:
    """N rows cut into B runs. The sizes stay on the host, so that planning never waits for a GPU."""

    def __init__(self, sizes: np.ndarray, device: torch.device) -> None:
        self.sizes = sizes
        self.device = device

    def __len__(self) -> int:
        return len(self.sizes)

    def tensor(self, array: np.ndarray) -> Tensor:
        return torch.from_numpy(array).to(self.device, non_blocking=True)

    @cached_property
    def offsets(self) -> np.ndarray:
        """[B + 1]: where each run starts, and then N."""
        offsets = np.zeros(len(self) + 1, np.int64)
        self.sizes.cumsum(out=offsets[1:])
        return offsets

    @cached_property
    def ptr(self) -> Tensor:
        return self.tensor(self.offsets)

    @cached_property
    def index(self) -> Tensor:
        """[N]: the run that each row is in."""
        return self.tensor(np.arange(len(self)).repeat(self.sizes))

    @cached_property
    def counts(self) -> Tensor:
        """[B]: the sizes as a divisor, so at least 1."""
        return self.tensor(np.maximum(self.sizes, 1))

    @cached_property
    def common_size(self) -> int:
        """The size of every run, or 0 if they differ."""
        return int(self.sizes[0]) if (self.sizes == self.sizes[0]).all() else 0

    @cached_property
    def rows(self) -> Tensor:
        return torch.arange(int(self.offsets[-1]), device=self.device)

    def sum(self, h: Tensor) -> Tensor:
        """[N, ...] to [B, ...]."""
        if self.common_size:
            return h.unflatten(0, (-1, self.common_size)).sum(1)
        if h.dim() == 1:
            return h.new_zeros(len(self)).index_add(0, self.index, h)
        return apply_linear(h, self._sum, self._spread)

    def mean(self, h: Tensor) -> Tensor:
        if self.common_size:
            return h.unflatten(0, (-1, self.common_size)).mean(1)
        return self.sum(h) / self.counts.view(-1, *[1] * (h.dim() - 1))

    def max(self, h: Tensor) -> Tensor:
        flat = h.reshape(len(h), -1)
        largest = torch.nn.functional.embedding_bag(self.rows, flat, self.ptr, mode="max", include_last_offset=True)
        return largest.view(-1, *h.shape[1:])

    def spread(self, h: Tensor) -> Tensor:
        """[B, ...] to [N, ...]: each row gets its run's value."""
        return self._spread(h) if h.dim() == 1 else apply_linear(h, self._spread, self._sum)

    def _sum(self, h: Tensor) -> Tensor:
        return sum_rows(h, self.rows, self.ptr)

    def _spread(self, h: Tensor) -> Tensor:
        return h.index_select(0, self.index)

    @cached_property
    def tiles(self) -> "Tiles":
        """Tiles about as large as the mean run, so that padding at most doubles the rows."""
        return Tiles(self, int(min(max(self.sizes.mean() // 16 * 8, 8), 128)))


class Tiles:
    """Each run cut into T tiles of `size` rows in all, its last one padded with zeros.

    Batched matrix products then serve graphs of any mix of sizes, with no loop and no padding to the largest.
    """

    def __init__(self, segments: Segments, size: int) -> None:
        self.size = size
        self.of_graph = Segments(-(-segments.sizes // size), segments.device)  # B runs of tiles
        self.padding = self.of_graph.sizes * size - segments.sizes  # [B]
        filled_then_empty = np.stack([segments.sizes, self.padding], 1).ravel()
        filled = (np.arange(1, 2 * len(segments) + 1) & 1).repeat(filled_then_empty)
        self._slots = Segments(filled, segments.device)  # a slot is a run of one row or none

    def pad(self, h: Tensor) -> Tensor:
        """[N, ...] to [T, size, ...]."""
        return self._slots.sum(h).unflatten(0, (-1, self.size))

    def unpad(self, h: Tensor) -> Tensor:
        """[T, size, ...] to [N, ...]."""
        return self._slots.spread(h.flatten(0, 1))
