"""Parsed datasets on disk, keyed by their content, and safe for many processes at once."""

import hashlib
import json
import os
import zipfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import fields
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock
from platformdirs import user_cache_path

from lightning_gnn.data.graphset import Annotations, GraphSet
from lightning_gnn.files import atomic
from registry.errors import UserError

FORMAT = 2  # raise it when a reader's result changes


def cache_folder() -> Path:
    return Path(os.environ.get("LIGHTNING_GNN_CACHE") or user_cache_path("lightning-gnn")).expanduser()


@contextmanager
def locked(target: Path) -> Iterator[None]:
    """Let one process make `target` while the others wait for it."""
    lock = FileLock(cache_folder() / "locks" / f"{target.name}.lock")
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        lock.acquire()
    except OSError as error:
        raise UserError(f"The cache cannot be written ({error}). Set LIGHTNING_GNN_CACHE to another folder.") from error
    try:
        yield
    finally:
        lock.release()


def cached(files: Sequence[Path], options: object, read: Callable[[], GraphSet]) -> GraphSet:
    """What `read` gives, from the cache if these files were read with these options before."""
    key = hashlib.sha256(repr((FORMAT, options)).encode())
    for path in files:
        with path.open("rb") as file:
            key.update(hashlib.file_digest(file, "sha256").digest())
    target = cache_folder() / "parsed" / f"{key.hexdigest()[:32]}.npz"
    if (graphs := _restore(target)) is None:
        with locked(target):
            if (graphs := _restore(target)) is None:
                graphs = read()
                _store(graphs, target)
    return graphs


def _store(graphs: GraphSet, target: Path) -> None:
    """Arrays as arrays and the rest as JSON: nothing is pickled."""
    values = {field.name: getattr(graphs, field.name) for field in fields(graphs)}
    for part in ("nodes", "edges"):
        values |= {f"{part}.{name}": value for name, value in vars(values.pop(part)).items()}
    arrays: dict[str, Any] = {name: value for name, value in values.items() if isinstance(value, np.ndarray)}
    plain = json.dumps({name: value for name, value in values.items() if name not in arrays})
    with atomic(target) as file:
        np.savez(file, plain=np.frombuffer(plain.encode(), dtype=np.uint8), **arrays)


def _restore(target: Path) -> GraphSet | None:
    """None if the entry is missing or damaged."""
    with suppress(OSError, EOFError, ValueError, zipfile.BadZipFile), target.open("rb") as file:
        values = dict(np.load(file))
        values |= json.loads(values.pop("plain").tobytes())
        for part in ("nodes", "edges"):
            values[part] = Annotations(*(values.pop(f"{part}.{field.name}") for field in fields(Annotations)))
        values["errors"] = {int(position): reason for position, reason in values["errors"].items()}
        return GraphSet(**values)
    return None
