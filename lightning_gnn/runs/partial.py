"""A long file that is written in parts under a hidden name, so that a killed writer can go on with it."""

import json
import os
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import IO
from zlib import crc32

from filelock import FileLock, Timeout

from registry.errors import UserError


class PartialFile:
    """The journal starts with a key, and then gives each part's size, checksum and counts on a line.

    Attributes:
        counts: The sums over all the parts so far.
        outdated: Whether parts were found that had been written under another key.
    """

    def __init__(self, content: IO[bytes], journal: IO[bytes], key: str) -> None:
        self._content, self._journal = content, journal
        self.counts: Counter[str] = Counter()
        first, kept = f"{key}\n".encode(), (0, 0)
        content.seek(0)
        journal.seek(0)
        found = journal.readline()
        self.outdated = found not in (first, b"")
        if found == first:
            kept = 0, len(first)
            for line in journal:
                if not self._accept(line):
                    break
                kept = content.tell(), kept[1] + len(line)
        content.truncate(kept[0])
        journal.truncate(kept[1])
        if found != first:
            journal.write(first)

    def append(self, text: str, counts: dict[str, int]) -> None:
        self._content.write(part := text.encode())
        self._content.flush()
        self._journal.write(json.dumps([len(part), crc32(part), counts]).encode() + b"\n")
        self._journal.flush()
        self.counts.update(counts)

    def _accept(self, line: bytes) -> bool:
        """A crash may have torn the line, or lost the part that it describes."""
        with suppress(ValueError, TypeError):
            size, checksum, counts = json.loads(line)
            if line.endswith(b"\n") and crc32(self._content.read(size)) == checksum:
                self.counts.update(counts)
                return True
        return False


@contextmanager
def partial_file(path: Path, key: str) -> Iterator[PartialFile]:
    """Go on with what was written for `path` under the same `key`. It appears once the block ends without an error."""
    content, journal, lock = (path.with_name(f".{path.name}.{name}") for name in ("partial", "journal", "lock"))
    with ExitStack() as stack:
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            stack.enter_context(FileLock(lock, blocking=False))
        except Timeout:
            raise UserError(f"Another process is writing {path}. Wait for it, or name another file.") from None
        except OSError as error:
            raise UserError(f"Cannot write to {path.parent}: {error.strerror}.") from None
        file, whole = None, False
        try:
            with content.open("a+b") as written, journal.open("a+b") as entries:
                yield (file := PartialFile(written, entries, key))
                os.fsync(written.fileno())
            content.replace(path)
            whole = True
        finally:
            if whole or (file and not file.counts):
                content.unlink(missing_ok=True)
                journal.unlink(missing_ok=True)
                with suppress(OSError):  # Windows keeps a file that is open
                    lock.unlink()
