"""The largest input that is read. Anything larger is refused before it is parsed."""

import numpy as np

from registry.errors import UserError

MAX_BYTES = 2 * 2**30
MAX_GRAPHS = 5_000_000
MAX_NODES = 200_000


def check_bytes(count: int, name: object) -> None:
    if count > MAX_BYTES:
        raise UserError(f"{name} holds {count:,} bytes unpacked, past the limit of {MAX_BYTES / 2**30:g} GiB.")


def check_sizes(sizes: np.ndarray) -> None:
    """Refuse a dataset with too large a graph, given each graph's number of nodes [G]."""
    if sizes.max(initial=0) > MAX_NODES:
        raise UserError(
            f"The graph at position {sizes.argmax()} has {sizes.max():,} nodes, past the limit of {MAX_NODES:,}."
        )
