"""The predictions file: one row for each row of the input, in its order and with its own columns."""

import csv
import io
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

from lightning_gnn.data.rows import Rows
from lightning_gnn.report.spreadsheet import as_text
from lightning_gnn.targets import Target
from registry.errors import UserError

_HEADERS = re.compile(rb'graph,"?prediction.*,error(,|$)|node,(cluster$|prediction,"?p_)')


def require_replaceable(output: Path, source: Path) -> None:
    """Only an earlier predictions file, which is not the input, may be written over."""
    if not output.exists() or (output.is_file() and not output.stat().st_size):
        return
    if output.is_file() and not (source.exists() and output.samefile(source)):
        with output.open("rb") as file:
            header = file.readline(2**20).rstrip()
        if _HEADERS.match(header):
            return
    raise UserError(f"--output {output} exists, and is the input or no earlier file of predictions. Name another file.")


def header_csv(columns: list[str], own: list[str]) -> str:
    header = ["graph", *columns, "error"]
    for name in own:
        while name and name in header:
            name = f"input_{name}"
        header.append(name)
    return _csv([header])


def rows_csv(rows: Rows, offset: int, answers: dict[int, tuple[Any, ...]], errors: dict[int, str], width: int) -> str:
    """`answers` has `width` cells for each graph that has a result. `offset` is added to the graphs' positions."""
    blank = [""] * width

    def result(i: int) -> list[Any]:
        if i in answers:
            return [i + offset, *answers[i], ""]
        if i < 0:
            return ["", *blank, "the row holds no graph"]
        return [i + offset, *blank, errors.get(i, "the model gave no finite result")]

    return _csv([*result(i), *cells] for i, cells in zip(rows.graphs, rows.cells, strict=True))


def nodes_csv(target: Target, predictions: np.ndarray) -> str:
    """A row for each node, in order, from `predictions` [N, outputs]."""
    columns = {"node": list(range(len(predictions))), **target.columns(predictions)}
    return _csv([list(columns), *zip(*columns.values(), strict=True)])


def _csv(lines: Iterable[Iterable[Any]]) -> str:
    writer = csv.writer(text := io.StringIO(), lineterminator="\n")
    writer.writerows([as_text(cell) if isinstance(cell, str) else cell for cell in line] for line in lines)
    return text.getvalue()
