import pytest
import torch


@pytest.fixture(autouse=True)
def seeded():
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        yield


@pytest.fixture
def random_adjacency():
    """A dense float64 matrix whose row i holds the edges into node i."""

    def draw(nodes, density=0.25, weighted=False, loops=False, directed=False):
        a = (torch.rand(nodes, nodes) < density).double()
        a = a * (torch.rand_like(a) + 0.5) if weighted else a
        a = a if directed else a.triu() + a.triu(1).T
        return a if loops else a.fill_diagonal_(0)

    return draw


@pytest.fixture
def dense():
    """A batch's whole adjacency, read from its list of edges."""

    def read(graphs):
        source, target = graphs.edge_index
        weight = graphs.x.new_ones(len(source)) if graphs.edge_weight is None else graphs.edge_weight
        return weight.new_zeros(len(graphs.x), len(graphs.x)).index_put((target, source), weight, accumulate=True)

    return read


@pytest.fixture
def assert_same():
    """Two lists of tensors agree, and so do the gradients of a random mix of each with respect to `inputs`."""

    def compare(ours, expected, inputs):
        mixes = [torch.randn_like(value) for value in expected]
        gradients = []
        for values in (ours, expected):
            total = sum((value * mix).sum() for value, mix in zip(values, mixes, strict=True))
            gradients.append(torch.autograd.grad(total, inputs, retain_graph=True, materialize_grads=True))
        torch.testing.assert_close(list(ours), list(expected), rtol=1e-6, atol=1e-8)
        torch.testing.assert_close(*gradients, rtol=1e-6, atol=1e-8)

    return compare
