"""From edges as a file lists them to a symmetric CSR matrix."""

from dataclasses import dataclass

import numpy as np

DIRECTION = "direction"  # the name of the edge label
DIRECTIONS = ["both", "in", "out"]  # as seen from the node whose row holds the edge


@dataclass(frozen=True)
class Edges:
    """Each edge once in each direction, with no self-loops."""

    rowptr: np.ndarray  # int64 [N + 1]
    neighbours: np.ndarray  # int32 [E]
    directions: np.ndarray  # uint8 [E]: positions in DIRECTIONS
    listings: np.ndarray | None  # [E]: the first pair that lists this direction, or failing that the opposite one
    dropped: dict[str, int]  # how many self-loops and repeats


def symmetrize(pairs: np.ndarray, nodes: int, trace: bool) -> Edges:
    """From `pairs` [P, 2] of source and target, in any order. `listings` are only found if `trace`."""
    # The bits of a key are the target, the source, and whether the pair was turned round.
    keys: np.ndarray = np.empty((2, len(pairs)), dtype=np.int64)
    keys[:] = pairs.T[::-1]
    keys <<= 31
    keys |= pairs.T
    keys <<= 1
    keys[1] |= 1
    loops = pairs[:, 0] == pairs[:, 1]
    keys[:, loops] = -1
    keys = keys.ravel()
    if trace:
        order = keys.argsort(kind="stable")
        keys = keys[order]
    else:
        keys.sort()  # in place, since the sets with most edges have nothing on them
    first = keys >= 0
    first[1:] &= keys[1:] != keys[:-1]
    repeats = len(pairs) - loops.sum() - first.sum() // 2

    directions = (keys.astype(np.uint8) & 1) + 1
    keys >>= 1
    second = np.zeros_like(first)  # the turned copy of an edge that is listed both ways
    second[1:] = first[1:] & (keys[1:] == keys[:-1])
    both = np.zeros_like(first)
    first &= ~second
    if repeats:  # the two copies may lie apart
        both[np.flatnonzero(first)[first.cumsum()[second] - 1]] = True
    else:
        both[:-1] = second[1:]
    directions[both] = 0
    keys = keys[first]
    rowptr = keys.searchsorted(np.arange(nodes + 1) << 31)
    keys &= 2**31 - 1
    return Edges(
        rowptr,
        keys.astype(np.int32),
        directions[first],
        order[first] % max(len(pairs), 1) if trace else None,
        {"self-loop": int(loops.sum()), "repeated edge": int(repeats)},
    )


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}" if count == 1 else f"{count:,} {noun}s"
