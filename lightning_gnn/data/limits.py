"""The largest input that is read."""

import numpy as np

from registry.errors import UserError

MAX_BYTES = 2 * 2**30  # of a file that is held in memory
MAX_STREAMED_BYTES = 256 * 2**30  # of files that are read in blocks
MAX_GRAPHS = 5_000_000
MAX_NODES = 200_000
MAX_ALL_NODES = 2**31 - 1  # their ids are int32


def check_bytes(count: int, name: object, streamed: bool = False) -> None:
    if count > (limit := MAX_STREAMED_BYTES if streamed else MAX_BYTES):
        raise UserError(f"{name} holds {count:,} bytes unpacked, past the limit of {limit / 2**30:g} GiB.")


def check_size(nodes: int, position: int) -> None:
    if nodes > MAX_NODES:
        raise UserError(f"The graph at position {position} has {nodes:,} nodes, past the limit of {MAX_NODES:,}.")


def check_sizes(sizes: np.ndarray) -> None:
    """Refuse a dataset with too large a graph or too many nodes, given each graph's number of nodes [G]."""
    if len(sizes):
        check_size(sizes.max(), int(sizes.argmax()))
    if sizes.sum() > MAX_ALL_NODES:
        raise UserError(f"The graphs have {sizes.sum():,} nodes in all, past the limit of {MAX_ALL_NODES:,}.")
