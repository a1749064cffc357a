"""The TU format (Morris et al. 2020): one text file per property, with nodes and graphs numbered from 1."""

import csv
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from lightning_gnn.data.arrays import blockwise, grouped, inverse, joined
from lightning_gnn.data.graphset import Annotations, GraphSet
from lightning_gnn.data.limits import MAX_GRAPHS, check_sizes
from lightning_gnn.data.packing import pack_directed
from lightning_gnn.data.readers.archives import Member, members
from lightning_gnn.data.readers.extras import HINT, read_extras, refuse_as_input
from lightning_gnn.data.readers.labels import stored_kind
from lightning_gnn.data.reading import Reading
from lightning_gnn.targets import Target, read_labels, unlabelled
from registry.errors import UserError, unknown

ANCHOR = "graph_indicator.txt"
INPUTS = ("A", "graph_indicator", "node_labels", "node_attributes", "edge_labels", "edge_attributes")
COLUMN_NAMES = {"graph_labels": "task", "graph_attributes": "graph attribute"}  # of the files that hold targets


def tu_files(container: Path) -> dict[str, Member]:
    """The dataset's files by what they hold: `A`, `graph_labels`, `node_attributes`, ..."""
    found = members(container, streamed=True)
    prefixes = [member.name.removesuffix(ANCHOR) for member in found if member.name.endswith(ANCHOR)]
    if not prefixes:
        raise UserError(f"{container} holds no TU dataset: there is no NAME_{ANCHOR}.")
    if len(prefixes) > 1:
        names = ", ".join(prefix + ANCHOR for prefix in prefixes[:5])
        raise UserError(f"{container} holds several TU datasets ({names}). Give each a folder, and name one.")
    (prefix,) = prefixes
    files = {m.name.removeprefix(prefix).removesuffix(".txt"): m for m in found if m.name.startswith(prefix)}
    if "A" not in files:
        raise UserError(f"{container} has no {prefix}A.txt, the list of edges.")
    return files


def read_tu(container: Path, reading: Reading, target: str | Target | None) -> GraphSet:
    files = tu_files(container)
    owner = joined(_owners(files["graph_indicator"]))  # each node's graph [N]
    sizes, order = grouped(owner, owner.max(initial=-1) + 1)
    check_sizes(sizes)
    part = _target_file(files, target)
    rows = _label_rows(files.get(part), reading)
    if not sizes.all():
        # Only a set that has graphs without nodes may end in some. Elsewhere, spare labels are a slip.
        sizes = np.pad(sizes, (0, max(len(rows) - len(sizes), 0)))
    target, y = unlabelled(len(sizes)) if target is None else _targets(files, part, rows, len(sizes), reading, target)
    extras, reading, spare = _extras(files, len(sizes), reading)

    pairs = joined(_pairs(files["A"], owner))
    nodes, edges = _annotations(files, "node", len(owner)), _annotations(files, "edge", len(pairs))
    if order is not None:  # bring each graph's nodes together
        nodes, pairs = nodes.take(order), blockwise(inverse(order).take, pairs)
    used = (*INPUTS, part, "graph_attributes") if extras else (*INPUTS, part)
    others = [file for key, file in files.items() if key not in used and "readme" not in key.lower()]
    unused = [f"the file {Path(file.name).name}" for file in others] + ([] if part == "graph_attributes" else spare)
    return pack_directed(sizes, pairs, nodes, edges, reading, y=y, target=target, unused=unused, extras=extras)


def _owners(file: Member) -> Iterator[np.ndarray]:
    for start, block in file.blocks(np.int32, columns=1):
        file.refuse((block < 1) | (block > MAX_GRAPHS), f"graphs are numbered from 1, up to {MAX_GRAPHS:,}", start)
        yield block[:, 0] - 1


def _pairs(file: Member, owner: np.ndarray) -> Iterator[np.ndarray]:
    for start, pairs in file.blocks(np.int32, columns=2):
        file.refuse((pairs < 1) | (pairs > len(owner)), f"nodes are numbered from 1 to {len(owner):,}", start)
        pairs -= 1
        file.refuse(owner.take(pairs[:, 0]) != owner.take(pairs[:, 1]), "the edge joins two different graphs", start)
        yield pairs


def _target_file(files: dict[str, Member], target: str | Target | None) -> str:
    """Graph attributes are the target where there are no graph labels, or where they are asked for."""
    if isinstance(target, Target):
        wanted = any(name.startswith(COLUMN_NAMES["graph_attributes"]) for name in target.names)
    else:
        wanted = target == "values"
    if "graph_attributes" in files and (wanted or "graph_labels" not in files):
        return "graph_attributes"
    return "graph_labels"


def _label_rows(file: Member | None, reading: Reading) -> list[list[str]]:
    lines = [line.rstrip("\n") for line in file.lines() if line.strip()] if file else []
    if reading.format_1:  # quotes and semicolons were part of a label
        return [line.split(",") for line in lines]
    # Beside semicolons or tabs, a comma is part of a number.
    text = "\n".join(lines)
    marks = (mark for mark in ";\t" if re.search(f"[^,\n]{mark}", text))
    separator = next(marks, ",")
    dialect = csv.reader([], delimiter=separator, skipinitialspace=True).dialect
    rows = [next(csv.reader([line], dialect)) for line in lines]  # line by line, so that a stray quote joins none
    while rows and all(len(row) > 1 and not row[-1].strip() for row in rows):  # each line ends in a separator
        rows = [row[:-1] for row in rows]
    return rows


def _targets(
    files: dict[str, Member], part: str, rows: list[list[str]], count: int, reading: Reading, target: str | Target
) -> tuple[Target, np.ndarray]:
    if part not in files:
        raise UserError(
            f"{files['A'].container} has no NAME_graph_labels.txt or NAME_graph_attributes.txt, "
            "so its graphs have no labels."
        )
    file = files[part]
    columns, lines = _columns(file, part, rows, count)
    if not rows:
        return unlabelled(0)
    if part == "graph_attributes":  # those that are inputs are not predicted
        inputs = [_attribute_name(name) for name in reading.extra_columns]
        columns = {name: cells for name, cells in columns.items() if name not in inputs}
        if not columns:
            raise refuse_as_input(inputs[-1], "the labels")
    if target == "auto" and part == "graph_attributes":
        target = "values"
    elif target == "auto" and len(columns) == 1:
        # The format keeps measurements in another file, so whole numbers that recur are classes, however many.
        labels = {row[0].strip() for row in rows}
        if len(labels) <= count / 2 and all(re.fullmatch(r"-?\d+", label) for label in labels):
            target = "classes"
    return read_labels(columns, file, stored_kind(columns, reading, target), lines)


def _columns(file: Member, part: str, rows: list[list[str]], count: int) -> tuple[dict[str, Sequence[str]], list[int]]:
    """A file that has a row for each graph, by the names of its columns; and each row's line."""
    file.expect_rows(len(rows), count, "graphs")
    file.refuse(np.array([len(row) != len(rows[0]) for row in rows]), "the first line has another number of labels")
    file.refuse(np.array(["\ufffd" in "".join(row) for row in rows]), "the text is not UTF-8")
    lines = [number for number, line in enumerate(file.lines(), 1) if line.strip()]
    return {f"{COLUMN_NAMES[part]} {k}": cells for k, cells in enumerate(zip(*rows, strict=True))}, lines


def _attribute_name(name: str) -> str:
    return f"{COLUMN_NAMES['graph_attributes']} {name}" if name.isdecimal() else name


def _extras(files: dict[str, Member], count: int, reading: Reading) -> tuple[Annotations | None, Reading, list[str]]:
    """The graph attributes that are inputs, the settled reading, and the names of the other attributes."""
    if not reading.extra_columns:
        return None, reading, []
    names = [_attribute_name(name) for name in reading.extra_columns]
    if not (file := files.get("graph_attributes")):
        raise UserError(f"{files['A'].container} has no NAME_graph_attributes.txt, and so no {names[0]!r}. {HINT}")
    columns, lines = _columns(file, "graph_attributes", _label_rows(file, reading), count)
    for name in names:
        if name not in columns:
            raise unknown("column", name, columns, HINT)
    extras, reading = read_extras({name: columns[name] for name in names}, file, reading, lines)
    return extras, replace(reading, extra_columns=names), [name for name in columns if name not in names]


def _annotations(files: dict[str, Member], kind: str, count: int) -> Annotations:
    labels = attributes = None
    if file := files.get(f"{kind}_labels"):
        labels = file.numbers(np.int64)
        file.expect_rows(len(labels), count, f"{kind}s")
    if file := files.get(f"{kind}_attributes"):
        attributes = file.numbers(np.float32)
        file.expect_rows(len(attributes), count, f"{kind}s")
    return Annotations.of(count, labels, attributes)
