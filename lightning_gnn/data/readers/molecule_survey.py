"""What only the whole of a table of molecules can settle: its labels, extra inputs, split and column of ids."""

import sys
from array import array
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from lightning_gnn.data.graphset import Annotations, GraphSet
from lightning_gnn.data.molecules.graphs import Molecules, standardising_notes
from lightning_gnn.data.readers.extras import read_extras
from lightning_gnn.data.readers.labels import stored_kind
from lightning_gnn.data.readers.molecule_columns import choose_columns, read_parts
from lightning_gnn.data.readers.molecule_rows import Piece
from lightning_gnn.data.readers.molecule_table import Table
from lightning_gnn.data.reading import Reading
from lightning_gnn.targets import Target, read_labels, unlabelled
from registry.errors import UserError


class Survey:
    """`add` every piece of the table, and then `pack` them."""

    def __init__(self, table: Table, reading: Reading, target: str | Target | None) -> None:
        self.table, self.reading, self.target = table, reading, target
        self.columns = columns = choose_columns(table, reading, target)
        if columns.labels:
            self.reading = replace(reading, label_columns=[table.header[k] for k in columns.labels])
        kept = [*columns.labels, *columns.extras.values(), columns.split]
        self.cells: dict[int, list[str]] = {k: [] for k in kept if k is not None}
        self.lines = array("q")
        self.empty = list(range(len(table.header)))  # the columns without a filled cell
        self.named, self.changed = False, 0

    def add(self, piece: Piece) -> None:
        for k, cells in self.cells.items():
            cells += map(sys.intern, piece.readable(k))  # most columns have few distinct cells
        self.lines.extend(piece.lines)
        self.empty = [k for k in self.empty if not any(cells[k] for cells in piece.cells)]
        self.named = self.named or any(piece.names)
        self.changed += piece.codes.changed

    def pack(self, piece: Piece, start: int) -> GraphSet:
        """The graphs of `piece`, whose first has the position `start` in the file."""
        columns, span = self.columns, np.arange(start, start + len(piece.lines))
        (target, y), (extras, reading) = self._labels, self._extras
        id_column = next((k for k in columns.ids if k not in self.empty), None)
        ids = piece.names if id_column is None else [cells[id_column] for cells in piece.cells]
        ids = [name or f"line {line}" for name, line in zip(ids, piece.lines, strict=True)]
        fields: dict[str, Any] = {
            "y": y[span],
            "target": target,
            "extras": extras and extras.take(span),
            "ids": ids if self.named or id_column is not None else None,
            "parts": None if self._parts is None else self._parts[span],
            "unused": [*self._unused_columns(id_column), *self.table.unused],
            "notes": [*columns.notes, *standardising_notes(self.changed, len(self.lines))],
        }
        return Molecules(reading, piece.codes).pack(errors=piece.codes.errors, rows=piece.rows, **fields)

    @cached_property
    def _labels(self) -> tuple[Target, np.ndarray]:
        if self.target is None:
            return unlabelled(len(self.lines))
        path, labels = self.table.path, {self.table.header[k]: self.cells[k] for k in self.columns.labels}
        for cells in labels.values():
            for line, label in zip(self.lines, cells, strict=True):
                if "\ufffd" in label:
                    raise UserError(
                        f"{path}, line {line}: the label {label!r} is not UTF-8. Save the file as 'CSV UTF-8'."
                    )
        return read_labels(labels, path, stored_kind(labels, self.reading, self.target), self.lines)

    @cached_property
    def _extras(self) -> tuple[Annotations | None, Reading]:
        cells = {name: self.cells[k] for name, k in self.columns.extras.items()}
        return read_extras(cells, self.table.path, self.reading, self.lines)

    @cached_property
    def _parts(self) -> np.ndarray | None:
        return (
            None if self.columns.split is None else read_parts(self.cells[self.columns.split], self.lines, self.table)
        )

    def _unused_columns(self, id_column: int | None) -> list[str]:
        known = {self.table.layout.structure, id_column, *self.cells, *self.empty}
        return [
            f"the column {name!r}" if name else f"column {k + 1}, which has no name"
            for k, name in enumerate(self.table.header)
            if k not in known
        ]
