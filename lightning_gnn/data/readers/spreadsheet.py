"""A spreadsheet of molecules, saved as text or as an Excel workbook."""

import csv
import io
import zipfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, suppress
from itertools import chain, islice, tee
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import ParseError

from lightning_gnn.data.limits import check_bytes
from lightning_gnn.data.readers.archives import DAMAGE
from lightning_gnn.data.readers.molecule_rows import Layout, Row
from lightning_gnn.data.readers.molecule_table import Lines, Table, find_column, plain
from registry.errors import UserError

DELIMITERS = ",;\t|"
HEADER_LINES = 50  # how far down titles and comments may push the header


def read_delimited(path: Path, lines: Lines, smiles_names: Sequence[str], repair: bool) -> Table:
    """The table whose header has one of `smiles_names`.

    With `repair`, header cells may wrap, and a delimiter inside a CXSMILES or between two stray quotes is understood.
    """
    candidates, starts, rest = [], [], lines()
    for number in range(HEADER_LINES):
        if (line := next(rest, None)) is None:
            break
        for delimiter in DELIMITERS:
            rest, ahead = tee(rest)
            cells, count = _record(line, ahead if repair else (), delimiter, header=True)
            candidates.append(cells)
            starts.append((number + count, delimiter))
    k, header, structure = _header(candidates, smiles_names, path)
    start, delimiter = starts[k]

    def rows() -> Iterator[Row]:
        rest: Iterator[str] = islice(lines(), start, None)
        number = start + 1
        while (line := next(rest, None)) is not None:
            rest, ahead = tee(rest)
            cells, count = _record(line, ahead, delimiter)
            if repair:
                # A quoted cell with both a tab and a line break is two stray quotes, and the rows between them.
                if count > 1 and delimiter == "\t" and any("\t" in cell and "\n" in cell for cell in cells):
                    cells, count = line.rstrip("\n").split(delimiter), 1
                cells = _join_extension(cells, structure, delimiter)
            yield number, cells
            number += count
            for _ in range(count - 1):
                next(rest)

    return Table(path, Layout(header, structure), rows)


def _record(line: str, ahead: Iterable[str], delimiter: str, header: bool = False) -> tuple[list[str], int]:
    """The cells of the row that begins with `line` and may go on in the lines `ahead`, and how many lines it has."""
    reader = csv.reader(chain([line], ahead), delimiter=delimiter, skipinitialspace=True, strict=True)
    with suppress(csv.Error):
        return next(reader), reader.line_num
    # The quotes do not enclose whole cells, so the row is one line. A quote left open is part of the text.
    line = line.rstrip("\n")
    if header or (delimiter != "\t" and line.count('"') % 2 == 0):
        with suppress(csv.Error):
            return next(csv.reader([line], delimiter=delimiter, skipinitialspace=True)), 1
    return line.split(delimiter), 1


def _join_extension(cells: list[str], k: int, delimiter: str) -> list[str]:
    """Put together a CXSMILES in column k, such as `... |o1:1,4|`, that was not quoted."""
    if k < len(cells) and " |" in cells[k] and cells[k].count("|") == 1:
        for end in range(k + 1, len(cells)):
            if "|" in cells[end]:
                return [*cells[:k], delimiter.join(cells[k : end + 1]), *cells[end + 1 :]]
    return cells


def _header(candidates: list[list[str]], smiles_names: Sequence[str], path: Path) -> tuple[int, list[str], int]:
    """Which candidate is the header, its cells, and its column of SMILES.

    It is the fullest one that names that column. If none does, the fullest of all gives the message its choices.
    """
    stripped = [[cell.strip() for cell in cells] for cells in candidates] or [[]]
    name = next((name for name in smiles_names if any(_names(cells, name) for cells in stripped)), smiles_names[0])
    k = max(range(len(stripped)), key=lambda k: (_names(stripped[k], name), sum(map(bool, stripped[k]))))
    hint = f"Name one with --data.smiles_column. {path} needs a header."
    return k, stripped[k], find_column(stripped[k], name, path, hint)


def _names(cells: list[str], name: str) -> bool:
    return plain(name) in map(plain, cells)


def read_workbook(path: Path, data: bytes, smiles_names: Sequence[str]) -> Table:
    """The first sheet whose header has one of `smiles_names`. A formula gives the value that Excel stored for it."""
    from openpyxl import load_workbook

    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            check_bytes(sum(member.file_size for member in archive.infolist()), path)
        with closing(load_workbook(io.BytesIO(data), read_only=True, data_only=True)) as workbook:
            tops = {sheet.title: list(_sheet_rows(sheet, HEADER_LINES)) for sheet in workbook.worksheets}
            candidates = [(title, line, cells) for title, rows in tops.items() for line, cells in rows]
            named = [title for title, _, cells in candidates if any(_names(cells, name) for name in smiles_names)]
            candidates = [candidate for candidate in candidates if not named or candidate[0] == named[0]]
            k, header, structure = _header([cells for _, _, cells in candidates], smiles_names, path)
            title, header_line, _ = candidates[k]
            rows = list(_sheet_rows(workbook[title]))[header_line:]
    except (*DAMAGE, KeyError, ParseError) as error:
        raise UserError(f"{path} is not an Excel workbook ({error}). Save it as .xlsx or as 'CSV UTF-8'.") from error
    while rows and not rows[-1][1]:  # formatting makes a sheet longer than its content
        rows.pop()
    unused = [f"the sheet {other!r}" for other, top in tops.items() if other != title and any(c for _, c in top)]
    return Table(path, Layout(header, structure), rows.__iter__, unused)


def _sheet_rows(sheet: Any, count: int | None = None) -> Iterator[Row]:
    sheet.reset_dimensions()  # some programs state too small a size, which would cut the table short
    for line, values in enumerate(sheet.iter_rows(max_row=count, values_only=True), 1):
        cells = ["" if value is None else str(value) for value in values]
        while cells and not cells[-1]:
            cells.pop()
        yield line, cells
