"""Opening a file of molecules as a table, whatever its format."""

import gzip
import io
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import IO, Any

from lightning_gnn.data.limits import check_bytes
from lightning_gnn.data.readers.archives import DAMAGE
from lightning_gnn.data.readers.molecule_table import Table
from lightning_gnn.data.readers.sdf import read_sdf
from lightning_gnn.data.readers.smi import is_smi, read_smi
from lightning_gnn.data.readers.spreadsheet import read_delimited, read_workbook
from registry.errors import UserError

MAX_LINE = 2**26  # characters


def suffix_of(path: Path) -> str:
    return Path(path.name.lower().removesuffix(".gz")).suffix


def open_table(path: Path, smiles_names: list[str], repair: bool) -> Table:
    suffix, lines = suffix_of(path), partial(_lines, path)
    if suffix == ".xlsx":
        return read_workbook(path, _bytes(path), smiles_names)
    if suffix == ".sdf":
        return read_sdf(path, lines)
    if suffix in (".smi", ".txt") and is_smi(lines, smiles_names, by_name=suffix == ".smi"):
        return read_smi(path, lines, smiles_names)
    return read_delimited(path, lines, smiles_names, repair)


@contextmanager
def _unpacked(path: Path, mode: str, **options: str) -> Iterator[IO[Any]]:
    opener: Any = gzip.open if path.suffix.lower() == ".gz" else open
    try:
        with opener(path, mode, **options) as file:
            yield file
    except DAMAGE as error:
        raise UserError(f"{path} cannot be unpacked: {error}") from error


def _bytes(path: Path) -> bytes:
    data = io.BytesIO()
    with _unpacked(path, "rb") as file:
        while data.write(file.read(2**24)):
            check_bytes(data.tell(), path)
    return data.getvalue()


def _lines(path: Path) -> Iterator[str]:
    size = 0
    # Stray bytes do no harm in a column of names; in SMILES and labels they are caught later.
    with _unpacked(path, "rt", encoding="utf-8-sig", errors="replace") as file:
        while line := file.readline(MAX_LINE):
            if "\0" in line:
                raise UserError(f"{path} is not UTF-8 text. Save it as UTF-8; Excel calls that 'CSV UTF-8'.")
            if len(line) == MAX_LINE:
                raise UserError(f"{path} has a line of more than {MAX_LINE:,} characters.")
            check_bytes(size := size + len(line), path)
            yield line
