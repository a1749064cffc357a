"""Random graphs, and the files that hold them."""

import networkx as nx
import numpy as np
import pytest
import torch
from torch_geometric.data import Data


@pytest.fixture
def mirror(tmp_path, monkeypatch):
    """An empty mirror, with an empty cache at `tmp_path / "cache"`."""
    for kind in ("tu", "ogb", "splits"):
        (tmp_path / "mirror" / kind).mkdir(parents=True)
    monkeypatch.setenv("LIGHTNING_GNN_MIRROR", str(tmp_path / "mirror"))
    monkeypatch.setenv("LIGHTNING_GNN_CACHE", str(tmp_path / "cache"))
    return tmp_path / "mirror"


@pytest.fixture
def random_graphs():
    """Makes PyG graphs with sorted edges, two integer columns on nodes and one on edges, which differs by direction."""

    def make(count, seed=0, largest=12):
        rng = np.random.default_rng(seed)
        graphs = []
        for i in range(count):
            size = int(rng.integers(1, largest + 1))
            adjacency = nx.to_numpy_array(nx.gnp_random_graph(size, rng.random(), seed=rng))
            edge_index = torch.from_numpy(np.stack(adjacency.nonzero()))
            x = torch.from_numpy(rng.integers([3, 5], size=(size, 2)))
            graphs.append(Data(x, edge_index, (edge_index[0] + 2 * edge_index[1])[:, None] % 3, torch.tensor([i % 2])))
        return graphs

    return make


@pytest.fixture
def write_tu(tmp_path):
    """Writes a small TU folder, with any file's text replaced, or left out by None."""

    def write(name="T", **changes):
        files = {
            "A": "1, 2\n2, 1\n2, 3\n3, 2\n4, 5\n5, 4\n",
            "graph_indicator": "1\n1\n1\n2\n2\n2\n3\n",
            "graph_labels": "1\n-1\n1\n",
            "node_labels": "7\n2\n7\n10\n2\n2\n7\n",
            "node_attributes": "".join(f" {k}.5, -{k}\n" for k in range(7)),
            "edge_labels": "0\n0\n1\n1\n2\n2\n",
        }
        folder = tmp_path / name
        folder.mkdir(exist_ok=True)
        for part, text in (files | changes).items():
            if text is not None:
                (folder / f"{name}_{part}.txt").write_bytes(text.encode())
        return folder

    return write
