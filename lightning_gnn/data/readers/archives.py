"""The text files of a dataset, in a folder or a zip, read in blocks as tables that can name a faulty line."""

import codecs
import gzip
import io
import lzma
import re
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from itertools import islice
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np

from lightning_gnn.data.arrays import joined
from lightning_gnn.data.limits import check_bytes
from registry.errors import UserError

DAMAGE = (zipfile.BadZipFile, gzip.BadGzipFile, zlib.error, lzma.LZMAError, EOFError, RuntimeError)
BLOCK = 2**21  # bytes of text at a time
LONGEST_LINE = 2**24


@dataclass(frozen=True)
class Member:
    """One file of values, with no header."""

    container: Path
    name: str  # its path inside the container
    size: int

    def __str__(self) -> str:
        return str(self.container / self.name)

    @contextmanager
    def open(self) -> Iterator[Any]:
        """The unpacked bytes, as a file."""
        try:
            with ExitStack() as stack:
                if self.container.is_dir():
                    file: Any = stack.enter_context((self.container / self.name).open("rb"))
                else:
                    file = stack.enter_context(stack.enter_context(zipfile.ZipFile(self.container)).open(self.name))
                yield stack.enter_context(gzip.open(file)) if self.name.endswith(".gz") else file
        except DAMAGE as error:
            raise UserError(f"{self} cannot be unpacked: {error}") from error

    def read(self) -> bytes:
        """All at once, which suits a file that has a line for each graph."""
        data = io.BytesIO()
        with self.open() as file:
            while data.write(file.read(BLOCK)):
                check_bytes(data.tell(), self)
        return data.getvalue()

    def lines(self) -> Iterator[str]:
        return _text(io.BytesIO(self.read()))

    def numbers(self, dtype: type[np.number], columns: int | None = None) -> np.ndarray:
        """The file as finite numbers [rows, columns]. Blank lines are no rows."""
        return joined(block for _, block in self.blocks(dtype, columns))

    def blocks(self, dtype: type[np.number], columns: int | None = None) -> Iterator[tuple[int, np.ndarray]]:
        """`numbers` in one block or more, each with the number of its first row."""
        start, plain, decimal_commas = 0, True, False
        for text in self._whole_lines():
            if not start:
                decimal_commas = _has_decimal_commas(text)
            if plain:  # tidying is several times slower than parsing, so plain files are spared it
                try:
                    block = self._parse(text.rstrip(), dtype, columns, start)
                except UserError:
                    plain = False
            if not plain:
                block = self._parse(_with_plain_commas(text, decimal_commas), dtype, columns, start)
            if len(block):
                yield start, block
                start, columns = start + len(block), block.shape[1]
        if not start:
            yield 0, np.empty((0, columns or 0), dtype=dtype)

    def _whole_lines(self) -> Iterator[bytes]:
        """About BLOCK bytes at a time."""
        rest = b""
        with self.open() as file:
            while data := file.read(BLOCK):
                check_bytes(file.tell(), self, streamed=True)
                if end := max(data.rfind(b"\n"), data.rfind(b"\r")) + 1:
                    yield b"".join([rest, memoryview(data)[:end]])
                    rest = b""
                rest += data[end:]
                if len(rest) > LONGEST_LINE:
                    raise UserError(f"{self} has a line of more than {LONGEST_LINE:,} bytes.")
        yield rest

    def _parse(self, data: bytes, dtype: type[np.number], columns: int | None, start: int) -> np.ndarray:
        """The lines in `data`, which follow `start` rows."""
        import pyarrow as pa
        from pyarrow import csv

        first = re.search(rb"[^\r\n]*[!-~][^\r\n]*", data)
        if first is None:
            return np.empty((0, columns or 0), dtype=dtype)
        names = [str(k) for k in range(columns or first[0].count(b",") + 1)]
        whole = issubclass(dtype, np.integer)
        kind = "whole number" if whole else "finite number"
        expected = f"expected one {kind}" if len(names) == 1 else f"expected {len(names)} {kind}s, separated by commas"
        try:
            table = csv.read_csv(
                pa.py_buffer(data),
                csv.ReadOptions(column_names=names, use_threads=False),  # threads would lose the row of a fault
                # All as reals, since numpy's savetxt writes 1 as 1.0e+00.
                convert_options=csv.ConvertOptions(column_types=dict.fromkeys(names, pa.float64()), null_values=[]),
                memory_pool=pa.system_memory_pool(),  # which hands memory back at once
            )
        except pa.ArrowInvalid as error:
            row = re.search(r"Row #(\d+)", str(error))
            raise self.fault(start + (int(row[1]) - 1 if row else 0), f"{expected}, in UTF-8") from error
        values, done = np.empty(table.shape, dtype=dtype), 0
        for batch in table.to_batches():
            reals = np.stack([np.from_dlpack(column) for column in batch.columns], 1)
            block = values[done : done + len(reals)]
            with np.errstate(invalid="ignore", over="ignore"):
                block[:] = reals
            faulty = block != reals if whole else ~np.isfinite(block)
            self.refuse(faulty, f"{expected}, within {dtype.__name__}", start + done)
            done += len(reals)
        return values

    def fault(self, row: int, problem: str) -> UserError:
        """The error for a row, counted from 0."""
        with self.open() as file, _text(file) as lines:
            filled = ((number, line) for number, line in enumerate(lines, 1) if line.strip())
            number, line = next(islice(filled, row, None), (row + 1, ""))
        return UserError(f"{self}, line {number} ({line.strip()[:60]!r}): {problem}.")

    def refuse(self, faulty: np.ndarray, problem: str, start: int = 0) -> None:
        """Raise for the first row that `faulty` [rows, ...] marks, counting from the row `start`."""
        if faulty.any():
            raise self.fault(start + int(np.unravel_index(faulty.argmax(), faulty.shape)[0]), problem)

    def expect_rows(self, found: int, expected: int, what: str) -> None:
        problem = f"the file has {found:,} rows for {expected:,} {what}"
        if found > expected:
            raise self.fault(expected, problem)
        if found < expected:
            raise UserError(f"{self}, line {found + 1} is missing: {problem}.")


def _text(file: Any) -> io.TextIOWrapper:
    return io.TextIOWrapper(file, encoding="utf-8-sig", errors="replace")


def _has_decimal_commas(data: bytes) -> bool:
    """Beside semicolons or tabs, a comma between digits is a decimal mark. The first line tells."""
    first = re.search(rb"[^\n]*\d[^\n]*", data)
    return bool(first and re.search(rb"\d *[;\t]", first[0].rstrip(b",; \t\r")))


def _with_plain_commas(data: bytes, decimal_commas: bool) -> bytes:
    """Numbers between semicolons, tabs or spaces, or with a separator at the line's end, as plain CSV."""
    data = data.removeprefix(codecs.BOM_UTF8)
    data = re.sub(rb"(?<=\S)[,; \t]+(?=[\r\n]|\Z)", b"", data)
    data = re.sub(rb"(?<![^\r\n])[ \t]+", b"", data)
    if decimal_commas:
        data = re.sub(rb"(?<=\d),(?=\d)", b".", data)
    return re.sub(rb"[ \t]*[,;][ \t]*| *\t *| +", b",", data).rstrip(b",\r\n")


def members(container: Path, streamed: bool = False) -> list[Member]:
    """The files of a zip; or the text files of a folder and its subfolders, two deep as in PyG's `NAME/raw`."""
    if container.is_dir():
        paths = [path for pattern in ("*.txt", "*/*.txt", "*/raw/*.txt") for path in sorted(container.glob(pattern))]
        found = [Member(container, path.relative_to(container).as_posix(), path.stat().st_size) for path in paths]
    else:
        try:
            with zipfile.ZipFile(container) as archive:
                found = [Member(container, info.filename, info.file_size) for info in archive.infolist()]
        except zipfile.BadZipFile as error:
            raise UserError(f"{container} is not a whole zip archive.") from error
    check_bytes(sum(member.size for member in found), container, streamed)
    return [member for member in found if not PurePosixPath(member.name).name.startswith(".")]  # macOS adds `._*`
