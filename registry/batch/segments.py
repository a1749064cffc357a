"""Runs of consecutive rows, such as the nodes of each graph in a batch."""

from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from registry.batch.linear import apply_linear, max_rows, row_owners, sum_rows
from registry.batch.operators import argsort, is_traced, pointers, sort_by

_TIE = 4e-6  # scores this close, relative to their own size or their run's mean size, differ by rounding alone
_FAR = 32.0  # beyond asinh of any finite score over its run's mean size

TILE_SIZES = np.array([8, 16, 24, 32, 40, 48, 64, 80, 96, 128, 192, 256])
_ROWS_PER_PRODUCT = 32  # what one more tile costs, in rows


def send(tensor: Tensor, device: torch.device | str) -> Tensor:
    """`tensor.to(device)`, without waiting for a GPU to finish its earlier work."""
    return tensor.to(device, non_blocking=tensor.is_cpu)


class Segments:
    """N rows cut into B runs. The sizes stay on the host, so that planning never waits for a GPU."""

    real: Tensor | None = None  # bool [B]: in a padded batch, the runs that are not padding

    def __init__(self, sizes: np.ndarray, device: torch.device) -> None:
        self.sizes = sizes
        self.device = device

    @classmethod
    def from_index(cls, index: Tensor, runs: int = 0) -> "Segments":
        """From each row's run, ascending. There are at least `runs` runs."""
        return cls(np.bincount(index.cpu().numpy(), minlength=runs), index.device)

    def __len__(self) -> int:
        return len(self.sizes)

    def tensor(self, array: np.ndarray) -> Tensor:
        return send(torch.from_numpy(array), self.device)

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
    def position(self) -> Tensor:
        """[N]: each row's position in its run."""
        return self.rows - self._spread(self.ptr)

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
        if h.dim() == 1 and not (is_traced(h) and h.is_floating_point()):  # compiled, `index_add` is the slower
            return h.new_zeros(len(self)).index_add(0, self.index, h)
        return apply_linear(h, self._sum, self._spread)

    def mean(self, h: Tensor) -> Tensor:
        if self.common_size:
            return h.unflatten(0, (-1, self.common_size)).mean(1)
        return self.sum(h) / self.counts.view(-1, *[1] * (h.dim() - 1))

    def max(self, h: Tensor) -> Tensor:
        if h.dim() == 1:
            return h.new_zeros(len(self)).scatter_reduce(0, self.index, h, "amax", include_self=False)
        return max_rows(h, self.rows, self.ptr)

    def spread(self, h: Tensor) -> Tensor:
        """[B, ...] to [N, ...]: each row gets its run's value."""
        return self._spread(h) if h.dim() == 1 and not is_traced(h) else apply_linear(h, self._spread, self._sum)

    def softmax(self, h: Tensor) -> Tensor:
        """Over each run's rows: [N, ...] to [N, ...]."""
        if self.common_size:
            return h.unflatten(0, (-1, self.common_size)).softmax(1).flatten(0, 1)
        exp = (h - self.spread(self.max(h.detach()))).exp()
        return exp * self.spread(self.sum(exp).clamp_min(1).reciprocal())  # only an empty run sums to less than 1

    def outer(self, a: Tensor, b: Tensor) -> Tensor:
        """Each run's aᵀb: [N, K] and [N, C] to [B, K, C]."""
        if size := self.common_size:
            return torch.bmm(a.unflatten(0, (-1, size)).mT, b.unflatten(0, (-1, size)))
        return self.tiles.of_graph.sum(torch.bmm(self.tiles.pad(a).mT, self.tiles.pad(b)))

    def rank(self, score: Tensor) -> Tensor:
        """[N]: each row's place in its run, from 0 for the highest `score` [N]. Ties go to the earlier row.

        Rounding depends on the batch, so it must not decide between scores that are equal on paper.
        """
        values = score.detach().double()
        typical = self.mean(values.abs().nan_to_num(0, 0))
        # asinh turns both kinds of closeness into one, so that a hub's score does not blur all the others.
        closeness = (values / self.spread(typical + (typical == 0))).asinh().nan_to_num(-_FAR).clamp(-_FAR, _FAR)
        key = self.index.double() * (3 * _FAR) - closeness
        order = argsort(key)
        tie = pointers(key.index_select(0, order).diff() > _TIE)[: len(order)]  # equal for the rows that are tied
        return torch.empty_like(order).scatter_(0, sort_by(tie, order), self.position)

    def _sum(self, h: Tensor) -> Tensor:
        return sum_rows(h, self.rows, self.ptr)

    def _spread(self, h: Tensor) -> Tensor:
        return h.index_select(0, self.index)

    @cached_property
    def tiles(self) -> "Tiles":
        return Tiles(self, product_tile_size(self.sizes))


class DeviceSegments(Segments):
    """Runs that are given by `ptr` [B + 1] on a device. Only a look at `sizes` makes the host wait for them."""

    common_size = 0

    def __init__(self, ptr: Tensor, rows: int) -> None:
        self.ptr, self.device, self.rows = ptr, ptr.device, torch.arange(rows, device=ptr.device)

    def __len__(self) -> int:
        return len(self.ptr) - 1

    @cached_property
    def sizes(self) -> np.ndarray:  # type: ignore[override]
        return self.ptr.diff().cpu().numpy()

    @cached_property
    def index(self) -> Tensor:
        return row_owners(self.ptr, len(self.rows))

    @cached_property
    def counts(self) -> Tensor:
        return self.ptr.diff().clamp_min(1)


def product_tile_size(sizes: np.ndarray) -> int:
    """The tiles that make `outer` cheapest: large ones waste rows, and each one's product must be added up."""
    counts = -(-sizes // TILE_SIZES[:, None])
    return int(TILE_SIZES[(counts.sum(1) * (TILE_SIZES + _ROWS_PER_PRODUCT)).argmin()])


class Tiles:
    """Each run cut into T tiles of `size` rows in all, its last one padded with zeros.

    Batched matrix products then serve graphs of any mix of sizes, with no loop and no padding to the largest.
    """

    def __init__(self, segments: Segments, size: int) -> None:
        self.size = size
        self.of_graph = Segments(-(-segments.sizes // size), segments.device)  # B runs of tiles
        filled_then_empty = np.stack([segments.sizes, self.of_graph.sizes * size - segments.sizes], 1).ravel()
        filled = (np.arange(1, 2 * len(segments) + 1) & 1).repeat(filled_then_empty)
        self._slots = Segments(filled, segments.device)  # a slot is a run of one row or none

    def pad(self, h: Tensor) -> Tensor:
        """[N, ...] to [T, size, ...]."""
        return self._slots.sum(h).unflatten(0, (-1, self.size))

    def unpad(self, h: Tensor) -> Tensor:
        """[T, size, ...] to [N, ...]."""
        return self._slots.spread(h.flatten(0, 1))

    @cached_property
    def pairs(self) -> tuple[Tensor, Tensor]:
        """[P] and [P]: each tile with each later tile of its run."""
        runs = self.of_graph
        tile = np.arange(runs.offsets[-1])
        later = Segments(runs.offsets[1:].repeat(runs.sizes) - tile - 1, runs.device)
        return later.index, later.index + later.position + 1
