"""Parsed datasets and their features on disk, keyed by their content."""

import hashlib
from collections.abc import Callable, Sequence
from dataclasses import asdict, fields
from pathlib import Path

import numpy as np

from lightning_gnn.data.entries import Entry, entry, remembered
from lightning_gnn.data.graphset import Annotations, GraphSet
from lightning_gnn.data.reading import Reading
from lightning_gnn.data.rows import Rows
from lightning_gnn.files import file_digest
from lightning_gnn.targets import Target

ANNOTATIONS = ("nodes", "edges", "extras")
FEWEST_NODES = 10_000  # features of fewer nodes are quick to compute, and not worth a file


def cached(files: Sequence[Path], options: object, read: Callable[[], GraphSet]) -> GraphSet:
    """What `read` gives, from the cache if these files were read with these options before."""
    return _from_entry(entry("parsed", (options, list(map(file_digest, files))), lambda: _to_entry(read())))


def derived(graphs: GraphSet, name: str, compute: Callable[[], np.ndarray]) -> np.ndarray:
    """What `compute` gives from the graphs' structure, which `name` identifies. It is computed once."""
    if name not in graphs.derived:
        if graphs.node_ptr[-1] < FEWEST_NODES:
            graphs.derived[name] = compute()
        else:
            structure = [hashlib.sha256(array.data).hexdigest() for array in (graphs.rowptr, graphs.neighbours)]
            graphs.derived[name] = remembered((name, structure), compute)
    return graphs.derived[name]


def _to_entry(graphs: GraphSet) -> Entry:
    values = {field.name: getattr(graphs, field.name) for field in fields(graphs)}
    for part in ANNOTATIONS:
        if annotations := values.pop(part):
            values |= {f"{part}.{name}": value for name, value in vars(annotations).items()}
    values |= {"target": graphs.target.to_dict(), "reading": asdict(graphs.reading)}
    return values | {"rows": vars(graphs.rows) if graphs.rows else None}


def _from_entry(values: Entry) -> GraphSet:
    for part in ANNOTATIONS:
        if f"{part}.labels" in values:
            values[part] = Annotations(*(values.pop(f"{part}.{field.name}") for field in fields(Annotations)))
    values["errors"] = {int(position): reason for position, reason in values["errors"].items()}
    values |= {"target": Target.from_dict(values["target"]), "reading": Reading(**values["reading"])}
    values["rows"] = Rows(**values["rows"]) if values["rows"] else None
    return GraphSet(**values)
