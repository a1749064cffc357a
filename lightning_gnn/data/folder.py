"""The cache's folder, which any number of processes can write to at once."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

from filelock import FileLock, Timeout
from platformdirs import user_cache_path

from lightning_gnn.files import atomic, destination
from registry.errors import UserError


def cache_folder() -> Path:
    return Path(os.environ.get("LIGHTNING_GNN_CACHE") or user_cache_path("lightning-gnn")).expanduser()


@contextmanager
def locked(target: Path) -> Iterator[None]:
    """Let one process make `target` while the others wait for it."""
    lock = _lock(target)
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        lock.acquire()
    except OSError as error:
        raise unwritable(error) from error
    try:
        yield
    finally:
        lock.release()


@contextmanager
def writing(target: Path) -> Iterator[IO[bytes]]:
    """The file for a `locked` entry. What killed writers left in its folder is removed first."""
    try:
        for partial in target.parent.glob(".*.partial"):
            if destination(partial) == target:
                partial.unlink(missing_ok=True)
            else:
                with suppress(Timeout), _lock(destination(partial)).acquire(blocking=False):
                    partial.unlink(missing_ok=True)
        with atomic(target) as file:
            yield file
    except OSError as error:
        raise unwritable(error) from error


def _lock(target: Path) -> FileLock:
    return FileLock(cache_folder() / "locks" / f"{target.name}.lock")


def unwritable(error: OSError) -> UserError:
    return UserError(
        f"The cache in {cache_folder()} cannot be written: {error.strerror or error}. "
        "Set LIGHTNING_GNN_CACHE to another folder."
    )
