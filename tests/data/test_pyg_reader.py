import numpy as np
import pytest
import torch
from torch_geometric.data import Data

from lightning_gnn.data import load
from registry.errors import UserError


@pytest.mark.parametrize("seed", range(3))
def test_lists_and_files_keep_every_graph(random_graphs, tmp_path, seed):
    source = random_graphs(30, seed)
    torch.save(source, tmp_path / "graphs.pt")
    graphs = load(tmp_path / "graphs.pt")
    assert graphs.fingerprint == load(source).fingerprint
    for i, graph in enumerate(source):
        assert graphs.edge_index(i).tolist() == graph.edge_index.tolist()
        assert graphs.node_names(i) == [str(label) for label in graph.x[:, 0].tolist()]
        assert graphs.classes[graphs.y[i]] == str(graph.y.item())
        assert graphs.edges.labels[graphs.edge_rows(i)].tolist() == graph.edge_attr.tolist()


def test_real_columns_and_tasks():
    rows = [[1.0, torch.nan], [0.0, 1.0]]
    graphs = load([Data(torch.tensor([0.5, 2.0]), y=torch.tensor([row])) for row in rows] + [Data(torch.ones(1))])
    assert graphs.nodes.attributes[:, 0].tolist() == [0.5, 2, 0.5, 2, 1]
    np.testing.assert_array_equal(graphs.y, [*rows, [np.nan, np.nan]])


def test_faulty_graphs_keep_their_place():
    edge = torch.tensor([[0], [1]])
    source = [
        Data(torch.ones(2, 1), edge + 1),
        Data(torch.tensor([[1.0], [torch.inf]]), edge),
        Data(torch.ones(0, 1)),
        Data(torch.ones(2, 1), edge.T),
        Data(torch.ones(2, 1), edge),
    ]
    graphs = load(source, labelled=False)
    assert graphs.sizes.tolist() == [0, 0, 0, 0, 2]
    assert graphs.edge_index(4).tolist() == [[0, 1], [1, 0]]
    for i, cause in enumerate(["outside 0 to 1", "not a finite number", "no nodes", "shape [2, edges]"]):
        assert cause in graphs.errors[i]


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ([], "no graphs"),
        ([{"x": 1}], "position 0 is a dict"),
        ([Data(num_nodes=2)], "No graph has a label"),
        ([Data(num_nodes=10**9, y=0)], "past the limit"),
        ([Data(torch.ones(1, 2), y=0), Data(torch.ones(1, 3), y=1)], "3 real columns at position 1"),
        ([Data(num_nodes=1, y=torch.tensor([0.25]))], "Regression"),
        ([Data(num_nodes=1, y=k) for k in range(50)], "50 different ones for 50 graphs"),
    ],
)
def test_unusable_lists(source, message):
    with pytest.raises(UserError, match=message):
        load(source)


def test_a_saved_file_cannot_run_code(tmp_path):
    class Trap:
        def __reduce__(self):
            return open, (str(tmp_path / "sprung"), "w")

    torch.save([Data(num_nodes=1, y=0, extra=Trap())], tmp_path / "graphs.pt")
    with pytest.raises(UserError, match="loaded safely"):
        load(tmp_path / "graphs.pt")
    assert not (tmp_path / "sprung").exists()


@pytest.mark.parametrize("content", [b"", b"smiles,label\n", b"PK\x03\x04 cut short"])
def test_damaged_files(tmp_path, content):
    (tmp_path / "graphs.pt").write_bytes(content)
    with pytest.raises(UserError, match="damaged"):
        load(tmp_path / "graphs.pt")
