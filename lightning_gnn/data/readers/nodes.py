"""One graph whose nodes are the samples, as a PyG `Data`: from a name, a plugin, an .npz or a saved `Data`."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from lightning_gnn.data.download import Unavailable, fetch
from lightning_gnn.data.limits import check_bytes
from lightning_gnn.data.node_sets import NODE_SETS
from lightning_gnn.data.readers.archives import DAMAGE, members
from lightning_gnn.data.readers.pyg_files import load_saved
from lightning_gnn.data.sources import is_registered, local_path
from registry import DATASETS
from registry.errors import UserError, unknown

if TYPE_CHECKING:
    from torch_geometric.data import Data

MIRRORED = ("citeseer", "cora")  # at nodes/NAME.npz


def holds_nodes(source: Any) -> bool:
    """Whether the name alone tells that the dataset is one graph."""
    if not isinstance(source, str) or source in DATASETS:
        return False
    return source in (*NODE_SETS, *MIRRORED) or source.lower().endswith(".npz")


def read_graph(source: Any) -> "Data":
    if is_registered(source):
        return _only_graph(DATASETS.choose(source).build())
    if not isinstance(source, str | os.PathLike):
        return _only_graph(source)
    if path := local_path(source):
        return _read_file(path)
    if source in NODE_SETS:
        graph = NODE_SETS[str(source)](0)
        del graph.motif  # the true explanations are no input
        return graph
    if source not in MIRRORED:
        raise unknown("node dataset", str(source), [*NODE_SETS, *MIRRORED, *DATASETS.all()])
    try:
        return _read_file(fetch(f"nodes/{source}.npz"))
    except Unavailable as error:
        advice = "Or give its path with --data.dataset. docs/nodes.md shows how to make it."
        raise Unavailable(f"{source} is read from nodes/{source}.npz in a mirror. {error} {advice}") from None


def _read_file(path: Path) -> "Data":
    read = {".npz": _read_arrays, ".pt": _read_saved, ".pth": _read_saved}.get(path.suffix.lower())
    if read is None:
        raise UserError(f"{path} is not a kind of file that holds one graph. Give an .npz, or a PyG `Data` in a .pt.")
    if not path.is_file():
        raise UserError(f"There is no file {path}.")
    check_bytes(path.stat().st_size, path)
    try:
        return read(path)
    except OSError as error:
        raise UserError(f"{path} cannot be loaded: {error}") from error


def _read_arrays(path: Path) -> "Data":
    """`x` and `edge_attr` are numbers of any type: word counts and flags are usually stored as integers."""
    from torch_geometric.data import Data  # slow to import

    members(path)  # checks the unpacked size
    try:
        with np.load(path, allow_pickle=False) as archive:
            arrays: dict[str, Any] = {name: np.asarray(values) for name, values in archive.items()}
    except (ValueError, MemoryError, *DAMAGE) as error:
        raise UserError(f"{path} is damaged, or holds more than plain arrays: {error}") from error
    if "edge_index" not in arrays:
        raise UserError(f"{path} needs an array `edge_index` [2, edges]. It has {', '.join(arrays) or 'none'}.")
    for name in arrays.keys() & {"x", "edge_attr", "edge_index"}:
        if arrays[name].dtype.kind not in "buif" or not arrays[name].ndim:
            raise UserError(f"`{name}` in {path} must be an array of numbers.")
        if name != "edge_index":
            arrays[name] = arrays[name].astype(np.float32)
    if "num_nodes" in arrays:
        arrays["num_nodes"] = int(arrays["num_nodes"].max())
    elif rows := [len(arrays[name]) for name in ("x", "y") if name in arrays and arrays[name].ndim]:
        arrays["num_nodes"] = rows[0]
    else:
        arrays["num_nodes"] = int(arrays["edge_index"].max(initial=-1)) + 1
    return Data(**arrays)


def _read_saved(path: Path) -> "Data":
    return _only_graph(load_saved(path))


def _only_graph(dataset: Any) -> "Data":
    from torch_geometric.data import Data

    if isinstance(dataset, Data):
        return dataset
    graphs = list(dataset) if hasattr(dataset, "__getitem__") or hasattr(dataset, "__iter__") else [dataset]
    for graph in graphs:
        if not isinstance(graph, Data):
            raise UserError(f"A node task takes a PyG `Data`, not a {type(graph).__name__}.")
    if len(graphs) != 1:
        raise UserError(f"A node task takes one graph, not {len(graphs)}.")
    return graphs[0]
