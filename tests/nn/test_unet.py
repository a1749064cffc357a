import pytest
import torch

from lightning_gnn.nn.cluster_network import hard_clusters
from lightning_gnn.nn.embedding import Embedding
from lightning_gnn.nn.settings import UNetLayers
from lightning_gnn.nn.unet import UNet
from registry import POOLS
from tests.helpers import batch_of, random_graph

LIFTING = [name for name, pool in POOLS.all().items() if not pool.readout]


@pytest.mark.parametrize("pool", LIFTING)
def test_any_pool_carries_the_gradient_through_two_levels(pool):
    torch.manual_seed(0)
    network = UNet(5, 2, 3, UNetLayers(channels=8, depth=1, levels=2, skip=False), pool)
    output = network(batch_of([random_graph(40, 5)], 2))
    output.logits.square().sum().backward()
    assert output.logits.shape == (40, 3) and len(output.levels[-1].lift(output.levels[-1].graphs.x)) == 40
    assert network.embedding.weight.grad.isfinite().all() and network.embedding.weight.grad.any()


@pytest.mark.parametrize("skip", [True, False])
def test_the_unet_equals_its_dense_equations(skip):
    torch.manual_seed(0)
    x, a = random_graph(30, 5)
    layers = UNetLayers(channels=8, depth=1, norm="none", residual=False, skip=skip)
    network = UNet(5, 0, 3, layers, {"name": "diffpool", "clusters": 4})

    def gcn(linear, a, h):
        a = a + torch.eye(len(a))
        scale = a.sum(1, keepdim=True).rsqrt()
        return linear(scale * a * scale.T @ h)

    h = gcn(network.encoder[0][0].linear, a, x @ network.embedding.weight + network.embedding.bias).relu()
    s = gcn(network.pools[0].assign, a, h).softmax(1)
    coarse = gcn(network.down[0][0][0].linear, s.T @ a @ s, s.T @ h / s.sum(0).clamp_min(1)[:, None]).relu()
    expected = network.head(gcn(network.up[0][0][0].linear, a, s @ coarse + (h if skip else 0)).relu())
    torch.testing.assert_close(network(batch_of([(x, a)])).logits, expected)


def test_skipping_zeros_changes_no_value_and_no_gradient():
    torch.manual_seed(0)
    x = torch.randn(50, 40) * (torch.rand(50, 40) < 0.05)
    graphs, layer, upstream = batch_of([(x, torch.zeros(50, 50))]), Embedding(40, 40, 0.5), torch.randn(50, 40)
    torch.testing.assert_close(layer.eval()(graphs).x, x @ layer.weight)

    torch.nn.init.eye_(layer.weight)
    dropped = layer.train()(graphs).x
    dropped.backward(upstream)
    assert set((dropped / x)[x != 0].tolist()) == {0, 2}
    torch.testing.assert_close(layer.weight.grad, dropped.detach().T @ upstream)


def test_a_tie_goes_to_the_first_cluster_and_a_dropped_node_stands_alone():
    s = torch.tensor([[0, 0.2, 0.8], [0, 0.5, 0.5], [0, 0, 0], [0, 1, 0], [0, 0, 0]])
    assert hard_clusters(s.to_sparse()).tolist() == [1, 0, 2, 0, 3]
