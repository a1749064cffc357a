"""From a table's rows to their molecules. Worker processes run this, so it does not import torch."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import chain

from lightning_gnn.data.molecules.codes import Codes, encode
from lightning_gnn.data.molecules.libraries import rdkit
from lightning_gnn.data.molecules.records import read_record
from lightning_gnn.data.molecules.structures import parse, split_name
from lightning_gnn.data.reading import Reading
from lightning_gnn.data.rows import Rows

Row = tuple[int, list[str]]  # a line number, and the cells as written
RECORD_CHARACTERS = 40  # of an SD record, for each one of its SMILES


@dataclass(frozen=True)
class Layout:
    header: list[str]
    structure: int  # the column of SMILES
    records: bool = False  # whether each row is still one cell, with the text of an SD record

    def length(self, row: Row) -> int:
        """About the length of the row's SMILES; or 0 if it stands for no graph."""
        cells = row[1]
        if self.records:
            return 1 + len(cells[0]) // RECORD_CHARACTERS
        stripped = [cell.strip() for cell in cells]
        # Files that were joined end to end repeat their header.
        if not any(stripped) or stripped == self.header:
            return 0
        return 1 + (len(cells[self.structure]) if self.structure < len(cells) else 0)


@dataclass(frozen=True)
class Piece:
    """Consecutive rows of a table, of which G stand for a graph."""

    rows: Rows
    lines: list[int]  # [G]
    cells: list[list[str]]  # [G], stripped, and at least as wide as the header
    names: list[str]  # [G]: what follows the SMILES in its cell
    codes: Codes  # its errors name their lines

    @classmethod
    def join(cls, parts: Sequence["Piece"]) -> "Piece":
        positions, start = [], 0
        for part in parts:
            positions += [start + i if i >= 0 else i for i in part.rows.graphs]
            start += len(part.lines)
        return cls(
            Rows(parts[0].rows.header, list(chain.from_iterable(part.rows.cells for part in parts)), positions),
            list(chain.from_iterable(part.lines for part in parts)),
            list(chain.from_iterable(part.cells for part in parts)),
            list(chain.from_iterable(part.names for part in parts)),
            Codes.join([part.codes for part in parts]),
        )

    def readable(self, column: int) -> list[str]:
        """Empty for an unreadable row, since a line of totals must not add a class."""
        return ["" if i in self.codes.errors else cells[column] for i, cells in enumerate(self.cells)]


def read_rows(rows: list[Row], layout: Layout, reading: Reading, repair: bool) -> Piece:
    """At least one of `rows` must stand for a graph."""
    width, written, positions = len(layout.header), [], []
    lines: list[int] = []
    filled, texts, names, errors = [], [], [], {}
    for line, cells in rows:
        has_graph, error = layout.length((line, cells)) > 0, ""
        if layout.records:
            title, smiles, properties, error = read_record(cells[0])
            cells = [title, smiles, *(properties.get(name, "") for name in layout.header[2:])]
        padding = [""] * (width - len(cells))
        stripped = [cell.strip() for cell in cells] + padding
        if any(stripped[width:]):  # a stray delimiter may have moved the columns
            cells, error = [*cells[: width - 1], ",".join(cells[width - 1 :])], "the row has more cells than the header"
        written.append(cells[:width] + padding)
        positions.append(len(lines) if has_graph else -1)
        if has_graph:
            smiles, name, error = _structure(stripped[layout.structure], error, repair)
            if error:
                errors[len(lines)] = error
            lines.append(line)
            filled.append(stripped)
            texts.append(smiles)
            names.append(name)
    codes = encode(texts, reading, errors, lenient=repair)
    codes = replace(codes, errors={i: f"line {lines[i]}: {reason}" for i, reason in codes.errors.items()})
    return Piece(Rows(layout.header, written, positions), lines, filled, names, codes)


def _structure(cell: str, error: str, repair: bool) -> tuple[str, str, str]:
    """A cell's SMILES, the name that follows it, and why the row is known to hold no molecule, if it is."""
    smiles, name = split_name(cell.strip("\"'")) if repair else (cell, "")
    if error or not name:
        return smiles, name, error
    if name.startswith("|") or not _is_smiles(smiles):
        return cell, "", ""
    if "|" not in smiles and _is_smiles(smiles + name.split()[0]):
        return cell, "", f"{cell[:80]!r} may be a SMILES with a stray space, or a SMILES and a name"
    return smiles, name, ""


def _is_smiles(text: str) -> bool:
    with rdkit("rdBase").BlockLogs():
        return parse(text) is not None
