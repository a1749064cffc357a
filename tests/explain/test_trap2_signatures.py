import pytest
import torch
from torch.testing import assert_close
from torch_geometric.nn import GCNConv, global_add_pool

from lightning_gnn import TraP2
from tests.helpers import random_graph


class OnTensors(torch.nn.Module):
    def __init__(self, graph_level):
        super().__init__()
        torch.manual_seed(0)
        self.convolve, self.graph_level = GCNConv(3, 2), graph_level

    def forward(self, x, edge_index, batch):
        h = self.convolve(x, edge_index).tanh()
        return global_add_pool(h, batch) if self.graph_level else h


class OnData(OnTensors):
    def forward(self, data):
        assert not self.training
        return super().forward(data.x, data.edge_index, data.batch)


@pytest.mark.parametrize(("model_class", "index"), [(OnTensors, None), (OnData, None), (OnData, 2)])
def test_a_model_is_called_as_its_forward_asks(model_class, index):
    torch.manual_seed(0)
    (x, adjacency), model = random_graph(12, 3), model_class(index is None)
    edges, batch = adjacency.nonzero().T, torch.zeros(12, dtype=torch.long)
    expected = TraP2().explain(OnTensors(index is None), x, edges, index=index, batch=batch)
    assert_close(TraP2().explain(model, x, edges, index=index).node_scores, expected.node_scores)
    assert expected.node_scores.any() and model.training
