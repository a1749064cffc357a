"""One entry for every kind of dataset: a name, a path, or graphs in memory."""

import os
import re
from collections.abc import Mapping
from dataclasses import replace
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from typing import Any

from lightning_gnn.data.cache import cached
from lightning_gnn.data.download import Unavailable, fetch
from lightning_gnn.data.graphset import GraphSet
from lightning_gnn.data.limits import check_bytes
from lightning_gnn.data.motifs import generate_motifs
from lightning_gnn.data.readers import molecule_files, ogb, tu_names
from lightning_gnn.data.readers.pyg import read_pyg
from lightning_gnn.data.readers.pyg_files import read_saved
from lightning_gnn.data.readers.spooled_molecules import read_spooled
from lightning_gnn.data.readers.tu import ANCHOR, read_tu, tu_files
from lightning_gnn.data.reading import Reading
from lightning_gnn.targets import Target
from registry import DATASETS
from registry.errors import UserError, unknown

TU_HOST = "https://www.chrsmrrs.com/graphkerneldatasets"

Source = Any
"""A name, a path, `{"name": NAME, OPTION: VALUE}` for a registered dataset, or PyG graphs."""


def load(source: Source, reading: Reading | None = None, target: str | Target | None = "auto") -> GraphSet:
    """Read a dataset.

    Args:
        source: A registered dataset, `motifs`, a TU or OGB name, a path (TU folder or zip, a file of
            molecules, saved PyG graphs), or PyG graphs in memory.
        reading: Which columns and fields to read, and how.
        target: The kind of label, or a trained model's target, which then codes the labels. None reads no labels.
    """
    reading = reading or Reading()
    if is_registered(source):
        graphs = read_pyg(DATASETS.choose(source).build(), reading, target)
    elif not isinstance(source, str | os.PathLike):
        graphs = read_pyg(source, reading, target)
    elif path := local_path(source):
        try:
            graphs = _read_path(path, reading, target)
        except OSError as error:
            raise UserError(f"{path} cannot be loaded: {error}") from error
    else:
        graphs = _read_name(str(source), reading, target)
    if not len(graphs):
        raise UserError("The dataset holds no graphs.")
    if reading.extra_columns and graphs.extras is None:
        raise UserError(
            f"{source} has no {reading.extra_columns[0]!r}. --data.extra_columns names a table's columns, "
            "fields of PyG graphs, or TU graph attributes."
        )
    return replace(graphs, target=target) if isinstance(target, Target) else graphs


def is_registered(source: Source) -> bool:
    return isinstance(source, Mapping) or source in DATASETS


def resolve(dataset: Source) -> Source:
    """A name, an absolute path, a registered dataset's name and options, or the graphs themselves."""
    if is_registered(dataset):
        spec = DATASETS.choose(dataset).spec()
        return spec if len(spec) > 1 else spec["name"]
    if isinstance(dataset, str | os.PathLike):
        return str(local_path(dataset) or dataset)
    return dataset


def local_path(source: str | os.PathLike[str]) -> Path | None:
    """The absolute path that `source` means, or None if it is a dataset's name.

    A folder hides a name only if it holds a dataset, since a run's folder may well be called NCI1.
    """
    path = Path(source).expanduser().absolute()
    is_word = isinstance(source, str) and re.fullmatch(r"[\w-]*", source)
    holds_data = source != "" and any(any(path.glob(f"{depth}*{ANCHOR}")) for depth in ("", "*/"))
    return None if is_word and not holds_data else path


def _read_path(path: Path, reading: Reading, target: str | Target | None) -> GraphSet:
    if not path.exists():
        raise UserError(f"There is no file or folder {path}.")
    if path.is_dir() or path.suffix.lower() == ".zip":
        return _read_tu(path, reading, target)
    check_bytes(path.stat().st_size, path)
    if path.suffix.lower() in (".pt", ".pth"):
        return cached([path], ("pyg", _key(reading, target)), lambda: read_saved(path, reading, target))
    if molecule_files.is_molecule_file(path):
        key = (path.name, _rdkit_version(), _key(reading, target))  # the name tells the format
        return cached([path], key, lambda: read_spooled(path, reading, target))
    raise UserError(
        f"{path} is not a kind of file that can be read. Give a TU folder or .zip, PyG graphs in a .pt, "
        f"or molecules: {molecule_files.KINDS}."
    )


def _read_tu(path: Path, reading: Reading, target: str | Target | None) -> GraphSet:
    parts = tu_files(path)
    files = [path / member.name for member in parts.values()] if path.is_dir() else [path]
    key = ("tu", [member.name for member in parts.values()], _key(reading, target))
    return cached(files, key, lambda: read_tu(path, reading, target))


def _read_name(name: str, reading: Reading, target: str | Target | None) -> GraphSet:
    if name == "motifs":
        return generate_motifs(target)
    catalogue = ogb.catalogue()
    if entry := catalogue.get(name):
        archive = fetch(f"ogb/{entry['download_name']}.zip", entry["url"].replace("http:", "https:"))
        key = ("ogb", entry, _rdkit_version(), _key(reading, target))
        return cached([archive], key, lambda: ogb.read_ogb(archive, entry, reading, target))
    if name.lower().startswith("ogb"):
        raise unknown("dataset", name, catalogue)
    known = ["motifs", *DATASETS.all(), *catalogue, *tu_names.NAMES]
    try:
        return _read_tu(fetch(f"tu/{name}.zip", f"{TU_HOST}/{name}.zip"), reading, target)
    except Unavailable as error:
        if name in known:
            raise
        raise unknown("dataset", name, known, str(error)) from error


def _key(reading: Reading, target: str | Target | None) -> object:
    """What a reader's result depends on. A target's weights and scale play no part in parsing."""
    return reading, (target.kind, target.names) if isinstance(target, Target) else target


def _rdkit_version() -> str | None:
    try:
        return version("rdkit")
    except PackageNotFoundError:
        return None
