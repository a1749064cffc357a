"""The cache's files. Each holds arrays, then JSON, then the JSON's position and a checksum. Nothing is pickled."""

import hashlib
import json
import math
import mmap
import struct
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from lightning_gnn.data import arrays
from lightning_gnn.data.folder import cache_folder, locked, writing

FORMAT = 6  # raise it when a reader's or a feature's result changes
ALIGNMENT = 64
POSITION, CHECKSUM = struct.Struct("<Q"), struct.Struct("<I")

Entry = dict[str, Any]  # arrays, and values that JSON can hold


def entry(folder: str, key: object, make: Callable[[], Entry]) -> Entry:
    """What `make` gives, which one process stores for all. `key` is plain values that tell it from any other."""
    target = cache_folder() / folder / f"{hashlib.sha256(repr((FORMAT, key)).encode()).hexdigest()[:32]}.bin"
    if (values := _read(target)) is None:
        with locked(target):
            if (values := _read(target)) is None:
                _write(values := make(), target)
                if target.stat().st_size > arrays.IN_MEMORY:  # maps of the entry let go of the temporary files
                    values = _read(target) or values
    return values


def remembered(key: object, compute: Callable[[], np.ndarray]) -> np.ndarray:
    """An entry of one array."""
    return entry("features", key, lambda: {"values": compute()})["values"]


def _write(values: Entry, target: Path) -> None:
    with writing(target) as file:
        checksum = 0
        for piece in _pieces(values):
            file.write(piece)
            checksum = zlib.crc32(piece, checksum)
        file.write(CHECKSUM.pack(checksum))


def _pieces(values: Entry) -> Iterator[bytes | memoryview]:
    layout, position = {}, 0
    for name, value in values.items():
        if isinstance(value, np.ndarray):
            layout[name] = value.dtype.str, value.shape, position
            yield from (block.ravel().data for block in arrays.blocks_of(value))
            yield (padding := bytes(-value.nbytes % ALIGNMENT))
            position += value.nbytes + len(padding)
    yield json.dumps([layout, {name: value for name, value in values.items() if name not in layout}]).encode()
    yield POSITION.pack(position)


def _read(target: Path) -> Entry | None:
    """None if the entry is missing or damaged."""
    try:
        with target.open("rb") as file:
            content = memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))
    except (OSError, ValueError):  # an empty file cannot be mapped
        return None
    content, checksum = content[: -CHECKSUM.size], content[-CHECKSUM.size :]
    if len(content) < POSITION.size or checksum != CHECKSUM.pack(zlib.crc32(content)):
        return None
    (position,) = POSITION.unpack(content[-POSITION.size :])
    layout, values = json.loads(bytes(content[position : -POSITION.size]))
    for name, (dtype, shape, start) in layout.items():
        mapped = np.frombuffer(content, dtype, math.prod(shape), start).reshape(shape)
        values[name] = mapped if mapped.nbytes > arrays.IN_MEMORY else mapped.copy()
    return values
