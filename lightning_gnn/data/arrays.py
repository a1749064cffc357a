"""Arrays that may be larger than memory. They are made and read in blocks, and a large one is a map of a file."""

import math
import mmap
import tempfile
import weakref
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import pairwise
from typing import IO, Any

import numpy as np
from numpy.typing import DTypeLike

from lightning_gnn.data.folder import cache_folder, unwritable

IN_MEMORY = 2**25  # bytes in the largest array that is not mapped
CELLS = 2**19  # values at a time


class Spool:
    """An array that grows by blocks of rows. A large one goes to a file that has no name, and so is never left over."""

    def __init__(self, dtype: DTypeLike | None = None) -> None:
        """By default, the type is the first block's."""
        self._dtype = dtype
        self._row_shape: tuple[int, ...] = ()
        self._waiting: list[np.ndarray] = []
        self._waiting_bytes = 0
        self._file: IO[bytes] | None = None

    def append(self, block: np.ndarray) -> None:
        if self._dtype is None:
            self._dtype = block.dtype
        self._row_shape = block.shape[1:]
        self._waiting.append(block)
        self._waiting_bytes += block.nbytes
        if self._waiting_bytes > (CELLS if self._file else IN_MEMORY):
            self._write()

    def array(self, writable: bool = False) -> np.ndarray:
        """All the rows, of at least one block. The spool is then used up."""
        if self._file is None:
            blocks, self._waiting = self._waiting, []
            return np.ascontiguousarray(np.concatenate(blocks, dtype=self._dtype, casting="unsafe"))
        self._write()
        with self._file as file:
            mapped = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_WRITE if writable else mmap.ACCESS_READ)
        return np.frombuffer(mapped, self._dtype).reshape(-1, *self._row_shape)

    def _write(self) -> None:
        try:
            if self._file is None:
                cache_folder().mkdir(parents=True, exist_ok=True)  # not the system's folder, which may be in memory
                self._file = tempfile.TemporaryFile(dir=cache_folder())  # noqa: SIM115
                weakref.finalize(self, self._file.close)
            for block in self._waiting:
                self._file.write(np.ascontiguousarray(block, self._dtype).ravel().data)
            self._file.flush()
        except OSError as error:
            raise unwritable(error) from error
        self._waiting, self._waiting_bytes = [], 0


def joined(parts: Iterable[np.ndarray], dtype: DTypeLike | None = None, writable: bool = False) -> np.ndarray:
    """`np.concatenate`, with one part in memory at a time."""
    spool = Spool(dtype)
    for part in parts:
        spool.append(part)
    return spool.array(writable)


def blocks(count: int, width: int = 1) -> Iterator[slice]:
    """Slices that cover `count` rows of `width` values. There is one at least."""
    step = max(CELLS // max(width, 1), 1)
    return (slice(start, min(start + step, count)) for start in range(0, max(count, 1), step))


def blocks_of(values: np.ndarray) -> Iterator[np.ndarray]:
    return (values[rows] for rows in blocks(len(values), math.prod(values.shape[1:])))


def blockwise(function: Callable[[np.ndarray], np.ndarray], values: np.ndarray) -> np.ndarray:
    """`function(values)`, for a function that treats each row by itself."""
    return joined(map(function, blocks_of(values)))


def map_of(values: np.ndarray) -> mmap.mmap | None:
    """The map in which an array lies, if there is one."""
    owner: Any = values
    while isinstance(owner, np.ndarray | memoryview):
        owner = owner.obj if isinstance(owner, memoryview) else owner.base
    return owner if isinstance(owner, mmap.mmap) else None


def prefetch(values: np.ndarray, starts: np.ndarray, ends: np.ndarray) -> None:
    """Ask the disk for these ranges of rows all at once. Page faults would take turns, and each read far more."""
    if (mapped := map_of(values)) is None or not hasattr(mmap, "MADV_WILLNEED"):
        return
    offset = values.ctypes.data - np.frombuffer(mapped, np.uint8).ctypes.data
    firsts, stops = offset + np.stack([starts, ends])[:, ends > starts] * values.strides[0]
    firsts -= firsts % mmap.PAGESIZE
    for first, length in zip(firsts.tolist(), (stops - firsts).tolist(), strict=True):
        mapped.madvise(mmap.MADV_WILLNEED, first, length)


def pointers(counts: np.ndarray) -> np.ndarray:
    """Where each of G groups of `counts` [G] rows starts, and where the last one ends: int64 [G + 1]."""
    return np.append(0, counts.cumsum(dtype=np.int64))


def runs(work: np.ndarray) -> Iterator[tuple[int, int]]:
    """The first and the end of runs of whole groups, given how many values precede each [G + 1]. One at least."""
    starts = np.flatnonzero(np.diff(work[:-1] // CELLS)) + 1
    return pairwise([0, *starts.tolist(), len(work) - 1])


def selected(values: np.ndarray, ptr: np.ndarray, chosen: np.ndarray) -> Iterator[np.ndarray]:
    """Block after block, the rows of the groups that `chosen` [G] marks. The groups start at `ptr` [G + 1]."""
    for first, end in runs(ptr * math.prod(values.shape[1:])):
        yield values[ptr[first] : ptr[end]].compress(chosen[first:end].repeat(np.diff(ptr[first : end + 1])), 0)


def taken(values: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """`values[rows]`."""
    return joined(values.take(rows[some], 0) for some in blocks(len(rows), math.prod(values.shape[1:])))


def side_by_side(tables: Sequence[np.ndarray]) -> np.ndarray:
    """`np.hstack` of tables [n, columns]."""
    width = sum(table.shape[1] for table in tables)
    return joined(np.hstack([table[rows] for table in tables]) for rows in blocks(len(tables[0]), width))


def grouped(keys: np.ndarray, groups: int) -> tuple[np.ndarray, np.ndarray | None]:
    """How often each of `keys` [n] occurs [groups]; and their stable `argsort` [n], or None if they are in order."""
    counts, ordered, last = np.zeros(groups, dtype=np.int64), True, 0
    for block in blocks_of(keys) if len(keys) else []:
        starts, lengths = _repeats(block)
        np.add.at(counts, block[starts], lengths)
        ordered = ordered and bool((np.diff(block[starts], prepend=last) >= 0).all())
        last = block[-1]
    if ordered:
        return counts, None
    order, free = _zeros(len(keys)), pointers(counts)[:-1]
    for rows in blocks(len(keys)):
        within = keys[rows].argsort(kind="stable")
        block = keys[rows][within]
        starts, lengths = _repeats(block)
        order[(free[block[starts]] - starts).repeat(lengths) + np.arange(len(block))] = within + rows.start
        free[block[starts]] += lengths
    return counts, order


def inverse(order: np.ndarray) -> np.ndarray:
    """Of a permutation [n]."""
    places = _zeros(len(order))
    for rows in blocks(len(order)):
        places[order[rows]] = np.arange(rows.start, rows.stop)
    return places


def _repeats(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Where each run of equal values starts, and its length."""
    starts = np.append(0, np.flatnonzero(values[1:] != values[:-1]) + 1)
    return starts, np.diff(starts, append=len(values))


def _zeros(count: int) -> np.ndarray:
    """They are written out, so that a full disk is an error here, and no crash when the map is filled."""
    return joined((np.zeros(rows.stop - rows.start, dtype=np.int64) for rows in blocks(count)), writable=True)
