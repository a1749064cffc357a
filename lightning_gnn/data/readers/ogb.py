"""OGB's molecule datasets and ogbg-ppa (Hu et al. 2020), read from the CSV files in their archives."""

import csv
import io
from dataclasses import replace
from importlib.metadata import distribution
from pathlib import Path
from typing import Any

import numpy as np

from lightning_gnn.data.arrays import pointers, runs, side_by_side
from lightning_gnn.data.graphset import Annotations, GraphSet
from lightning_gnn.data.limits import check_sizes
from lightning_gnn.data.molecules.featurizers import ATOM_WIDTH, BOND_WIDTH
from lightning_gnn.data.molecules.graphs import pack_molecules, read_smiles, resolve
from lightning_gnn.data.packing import join_pairs, pack
from lightning_gnn.data.readers.archives import Member, members
from lightning_gnn.data.readers.molecule_table import find_column
from lightning_gnn.data.reading import Reading
from lightning_gnn.targets import Target, read_labels, unlabelled
from registry.errors import UserError

METRICS = {"rocauc": "roc_auc", "ap": "average_precision", "rmse": "rmse", "acc": "accuracy"}


def catalogue() -> dict[str, dict[str, str]]:
    """What the installed ogb says of each dataset that can be read: `url`, `split`, ... Nothing of it is imported."""
    table = distribution("ogb").locate_file("ogb/graphproppred/master.csv").read_text()
    keys, *datasets = zip(*csv.reader(table.splitlines()), strict=True)
    entries = {row[0]: dict(zip(keys, row, strict=True)) for row in datasets}
    return {name: entry for name, entry in entries.items() if entry["eval metric"] in METRICS}


def read_ogb(archive: Path, entry: dict[str, str], reading: Reading, target: str | Target | None) -> GraphSet:
    """The stored graphs as they are, or with the featuriser `rdkit` the graphs of the archive's SMILES."""
    reading, files = resolve(reading, "ogb"), _Files(archive)
    sizes = files.counts("raw/num-node-list")
    check_sizes(sizes)
    are_molecules = entry["data type"] == "mol"
    tasks, smiles, ids = _mapping(files["mapping/mol"], len(sizes)) if are_molecules else ([], [], None)
    fields: dict[str, Any] = {
        "parts": _parts(files, entry["split"], len(sizes)),
        "official": entry["split"],
        "ids": ids,
    }
    if target is None:
        fields["target"], fields["y"] = unlabelled(len(sizes))
    else:
        fields |= _label_fields(files, tasks, len(sizes), METRICS[entry["eval metric"]], reading, target)

    if are_molecules and reading.featurizer != "ogb":
        molecules = read_smiles(smiles, reading)
        return molecules.pack(errors=molecules.errors, notes=molecules.notes, **fields)
    counts, pairs = _edges(files, sizes)
    if are_molecules:
        atoms = files.table("raw/node-feat", np.uint8, ATOM_WIDTH, sizes.sum(), "atoms")
        bonds = side_by_side([pairs, files.table("raw/edge-feat", np.uint8, BOND_WIDTH, len(pairs), "bonds")])
        return pack_molecules(sizes, atoms, counts, bonds, reading=reading, smiles=smiles, **fields)
    pairs = join_pairs(pairs, counts, sizes)
    edges = Annotations.of(len(pairs), None, files.table("raw/edge-feat", np.float32, None, len(pairs), "edges"))
    return pack(
        sizes, pairs, Annotations.of(sizes.sum()), edges, reading=replace(reading, edge_weights=False), **fields
    )


class _Files:
    """An archive's tables, by the end of their paths."""

    def __init__(self, archive: Path) -> None:
        self.archive, self.members = archive, members(archive, streamed=True)

    def __getitem__(self, name: str) -> Member:
        for member in self.members:
            if f"/{member.name}".endswith(f"/{name}.csv.gz"):
                return member
        raise UserError(f"{self.archive} is not the OGB dataset of that name: it has no {name}.csv.gz.")

    def table(self, name: str, dtype: type[np.number], columns: int | None, count: int, what: str) -> np.ndarray:
        values = self[name].numbers(dtype, columns)
        self[name].expect_rows(len(values), count, what)
        return values

    def counts(self, name: str) -> np.ndarray:
        """A column of whole numbers from 0."""
        values = self[name].numbers(np.int64, 1)[:, 0]
        self[name].refuse(values < 0, "the number is negative")
        return values


def _mapping(file: Member, count: int) -> tuple[list[str], list[str], list[str] | None]:
    """The names of the tasks, and each molecule's SMILES and id."""
    rows = csv.reader(file.lines())
    header = next(rows)
    column = header.index("smiles")  # the tasks come before it, and the id after it
    tails = [row[column:] for row in rows]
    file.expect_rows(len(tails), count, "graphs")
    ids = [",".join(tail[1:]).strip() for tail in tails]
    return header[:column], [tail[0].strip() for tail in tails], ids if all(ids) else None


def _parts(files: _Files, split: str, count: int) -> np.ndarray:
    parts = np.full(count, -1, dtype=np.int8)
    for part, name in enumerate(("train", "valid", "test")):
        ids = files.counts(f"split/{split}/{name}")
        files[f"split/{split}/{name}"].refuse(ids >= count, f"there are {count:,} graphs, numbered from 0")
        parts[ids] = part
    return parts


def _edges(files: _Files, sizes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each graph's number of edges [G], and the edges [P, 2], each listed once, by the graph's own node ids."""
    counts = files.counts("raw/num-edge-list")
    files["raw/num-edge-list"].expect_rows(len(counts), len(sizes), "graphs")
    ptr = pointers(counts)
    pairs = files.table("raw/edge", np.int32, 2, ptr[-1], "edges")
    for first, end in runs(ptr):
        block, limits = pairs[ptr[first] : ptr[end]], sizes[first:end].repeat(counts[first:end])[:, None]
        files["raw/edge"].refuse((block < 0) | (block >= limits), "the graph has no such node", ptr[first])
    return counts, pairs


def _label_fields(
    files: _Files, tasks: list[str], count: int, metric: str, reading: Reading, target: str | Target
) -> dict[str, Any]:
    columns = _label_columns(files["raw/graph-label"], tasks, count)
    chosen = _choose(list(columns), reading, target, files.archive)
    found, y = _labels({name: columns[name] for name in chosen}, metric, target, files.archive)
    return {"target": found, "y": y, "unused": [f"the task {name!r}" for name in columns if name not in chosen]}


def _label_columns(file: Member, tasks: list[str], count: int) -> dict[str, list[str]]:
    import pandas as pd

    y = pd.read_csv(io.BytesIO(file.read()), header=None, dtype=np.float64, skip_blank_lines=False).to_numpy()
    file.expect_rows(len(y), count, "graphs")
    names = tasks if len(tasks) == y.shape[1] else [f"task {k}" for k in range(y.shape[1])]
    columns = {}
    for name, column in zip(names, y.T, strict=True):
        # One string for each distinct value: ogbg-molpcba has 56 million cells.
        values, codes = np.unique(column, return_inverse=True)
        words = ["" if np.isnan(value) else np.format_float_positional(value, trim="-") for value in values]
        columns[name] = np.array(words, dtype=object)[codes].tolist()
    return columns


def _choose(tasks: list[str], reading: Reading, target: str | Target, archive: Path) -> list[str]:
    """The tasks that `label_columns` names, or all. A trained model's columns may be those of another file."""
    names = reading.label_columns or tasks
    if (isinstance(target, Target) or reading.format_1) and not set(names) <= set(tasks):
        return tasks
    return [tasks[find_column(tasks, name, archive, "Name one with --data.label_columns.")] for name in names]


def _labels(
    columns: dict[str, list[str]], metric: str, target: str | Target, archive: Path
) -> tuple[Target, np.ndarray]:
    own = "values" if metric == "rmse" else "classes" if len(columns) == 1 else "tasks"
    if target not in ("auto", own):
        return read_labels(columns, archive, target)
    found, y = read_labels(columns, archive, own)
    return replace(found, metric=metric), y
