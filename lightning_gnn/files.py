"""Files that are whole or absent whenever the process dies, and their checksums."""

import glob
import hashlib
import json
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any


@contextmanager
def atomic(path: Path) -> Iterator[IO[bytes]]:
    """A file that appears at `path` once the block ends without an error. What killed writers left of it then goes."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.{os.getpid()}.partial")
    try:
        with partial.open("w+b") as file:
            yield file
        if partial.exists() or not path.exists():  # otherwise a writer beside us finished first, and tidied up
            partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
    for stale in path.parent.glob(f".{glob.escape(path.name)}.*.partial"):
        if destination(stale) == path:
            with suppress(OSError):
                stale.unlink()


def destination(partial: Path) -> Path:
    """The file that a `.partial` file was to become."""
    return partial.with_name(partial.name[1:].rsplit(".", 2)[0])


def write_atomically(path: Path, content: str | bytes) -> None:
    with atomic(path) as file:
        file.write(content.encode() if isinstance(content, str) else content)


def write_json(path: Path, content: Any, indent: int | None = None) -> None:
    write_atomically(path, json.dumps(content, indent=indent) + "\n")


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
