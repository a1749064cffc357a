"""The generated node-classification graphs."""

import networkx as nx
import pytest
import torch
from torch_geometric.utils import to_networkx

from lightning_gnn.data.node_sets import NODE_SETS

EXPECTED = {
    "ba_shapes": (nx.house_graph(), [300, 160, 160, 80]),
    "ba_community": (nx.house_graph(), [300, 160, 160, 80] * 2),
    "tree_cycles": (nx.cycle_graph(6), [511, 480]),
    "tree_grid": (nx.grid_2d_graph(3, 3), [511, 720]),
}


@pytest.mark.parametrize("name", NODE_SETS)
def test_motifs_are_planted_in_one_connected_graph(name):
    data, (motif, class_sizes) = NODE_SETS[name](0), EXPECTED[name]
    graph = to_networkx(data, to_undirected=True)
    assert data.y.bincount().tolist() == class_sizes
    assert data.is_undirected() and data.is_coalesced() and not data.has_self_loops() and nx.is_connected(graph)
    assert torch.equal(data.motif < 0, data.y % 4 == 0)
    copies = [graph.subgraph((data.motif == i).nonzero()[:, 0].tolist()) for i in range(data.motif.max() + 1)]
    assert sum(nx.is_isomorphic(copy, motif) for copy in copies) >= len(copies) - 2  # a random edge may fall inside
    assert torch.equal(data.edge_index, NODE_SETS[name](0).edge_index)
    assert not torch.equal(data.edge_index, NODE_SETS[name](1).edge_index)


def test_features_tell_the_communities_apart():
    data = NODE_SETS["ba_community"](0)
    assert ((data.x[:, :2].sum(1) > 0) == (data.y >= 4)).float().mean() > 0.98
