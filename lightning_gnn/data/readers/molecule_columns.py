"""Which columns of a table of molecules hold the ids, the split, the labels and the extra inputs."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from lightning_gnn.data.readers.extras import HINT, refuse_as_input
from lightning_gnn.data.readers.molecule_table import Table, find_column, plain
from lightning_gnn.data.reading import Reading
from lightning_gnn.targets import Target
from registry.errors import UserError

_OWNER = "(mol|molecule|compound|cmpd|cpd|drug|ligand|sample|structure|chemical|catalog|pubchem|chembl|zinc|iupac)*"
ID_NAMES = [re.compile(pattern) for pattern in ("(record)?title", f"{_OWNER}c?id", f"{_OWNER}name", "compound|drug")]
PARTS = {"": -1, "train": 0, "training": 0, "val": 1, "valid": 1, "validation": 1, "test": 2, "testing": 2}


@dataclass(frozen=True)
class Columns:
    """Positions in the header."""

    ids: list[int]  # the first that has a filled cell is taken
    split: int | None
    labels: list[int]
    extras: dict[str, int]
    notes: list[str]


def choose_columns(table: Table, reading: Reading, target: str | Target | None) -> Columns:
    """`target` is a word when a model is to be trained. New input for a trained one needs fewer columns."""
    evident = [k for pattern in ID_NAMES for k, name in enumerate(table.header) if pattern.fullmatch(plain(name))]
    ids = evident
    if reading.id_column and (isinstance(target, str) or table.has(reading.id_column)):
        ids = [table.find(reading.id_column, "id_column")]
    extras = {name: find_column(table.header, name, table.path, HINT) for name in reading.extra_columns}
    if target is None:
        return Columns(ids, None, [], extras, [])

    split = table.find(reading.split_column, "split_column") if reading.split_column else None
    names, notes = reading.label_columns or ["label"], []
    if reading.label_columns or table.has("label"):
        labels = [table.find(name, "label_columns") for name in names]
    elif isinstance(target, Target) and target.names and all(map(table.has, target.names)):
        labels = [table.find(name, "label_columns") for name in target.names]
    else:
        labels = [_only_other_column(table, {table.layout.structure, split, *ids, *evident, *extras.values()})]
        notes = [f"The labels are in {table.header[labels[0]]!r}, the only column that could hold them."]
    roles = {k: "the split" for k, name in enumerate(table.header) if k == split or plain(name) == "split"}
    roles |= {table.layout.structure: "the molecules"} | dict.fromkeys(labels, "the labels")
    for name, k in extras.items():
        if k in roles:
            raise refuse_as_input(name, roles[k])
    return Columns([k for k in ids if k not in labels], split, labels, extras, notes)


def _only_other_column(table: Table, taken: set[int | None]) -> int:
    others = [k for k, name in enumerate(table.header) if name and k not in taken and plain(name) != "split"]
    if len(others) == 1:
        return others[0]
    names = [repr(table.header[k]) for k in others] or [repr(name) for name in table.header if name]
    shown = ", ".join(names[:20]) + (f" and {len(names) - 20:,} more" if len(names) > 20 else "")
    raise UserError(f"{table.path} has no column 'label'. Name the labels with --data.label_columns. It has {shown}.")


def read_parts(cells: Sequence[str], lines: Sequence[int], table: Table) -> np.ndarray:
    """A split column as int8 [G]: 0, 1 or 2 for train, val or test, and -1 where it is empty."""
    for line, cell in zip(lines, cells, strict=True):
        if cell.casefold() not in PARTS:
            raise UserError(f"{table.path}, line {line}: {cell!r} is no part of a split. Write train, val or test.")
    return np.array([PARTS[cell.casefold()] for cell in cells], dtype=np.int8)
