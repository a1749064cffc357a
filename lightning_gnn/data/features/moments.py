"""Means and deviations of more rows than fit in memory. They are numpy's own, to the last bit, for any blocks."""

from collections.abc import Callable, Iterable

import numpy as np

from lightning_gnn.data.arrays import joined


def moments(rows: Callable[[], Iterable[np.ndarray]], width: int) -> tuple[np.ndarray, np.ndarray]:
    """Each column's mean and deviation, float64 [width]. Each call of `rows` gives all blocks [n, width] anew."""
    mean = _mean(rows(), width)
    return mean, np.sqrt(_mean((np.square(block - mean) for block in rows()), width))


def _mean(blocks: Iterable[np.ndarray], width: int) -> np.ndarray:
    if width == 1:  # numpy sums a lone column in pairs, and several columns row after row
        return joined(blocks).mean(0, dtype=np.float64)
    total, count = np.zeros(width), 0
    for block in blocks:
        total, count = np.vstack([total, block]).sum(0), count + len(block)
    return total / count
