"""The conformance check passes correct pools, and each check catches a pool broken for it."""

import pytest
import torch
import torch_geometric.nn as pyg

from registry import Graphs, Pool, Pooled, check_pool, pools, register_pool, run_checks
from registry.errors import UserError


@pytest.mark.parametrize("name", pools.__all__)
def test_built_in_pools_pass(name):
    check_pool(name)


class Soft(Pool):
    def __init__(self, channels: int, clusters: int = 8) -> None:
        super().__init__()
        self.assign = torch.nn.Linear(channels, clusters)

    def forward(self, graphs):
        s = self.assign(graphs.x).softmax(-1)
        return Pooled(graphs.coarsen(s), {"entropy": graphs.mean(torch.special.entr(s).sum(-1))})


class Regularised(Pool):
    def __init__(self, channels: int) -> None:
        super().__init__()
        layers = [torch.nn.Linear(channels, 6), torch.nn.BatchNorm1d(6), torch.nn.Dropout(), torch.nn.Softmax(1)]
        self.assign = torch.nn.Sequential(*layers)
        self.frozen = torch.nn.Parameter(torch.rand(1), requires_grad=False)

    def forward(self, graphs):
        return Pooled(graphs.coarsen(self.assign(graphs.x * self.frozen)))


class ConvolvedByPyG(Pool):
    def __init__(self, channels: int) -> None:
        super().__init__()
        self.assign = pyg.GCNConv(-1, 5)

    def forward(self, graphs):
        return Pooled(graphs.coarsen(self.assign(graphs.x, graphs.edge_index, graphs.edge_weight).softmax(1)))


class PooledByPyG(Pool):
    def __init__(self, channels: int) -> None:
        super().__init__()
        self.pool = pyg.TopKPooling(channels)

    def forward(self, graphs):
        x, edges, weight, batch, *_ = self.pool(graphs.x, graphs.edge_index, graphs.edge_weight, graphs.batch)
        return Pooled(Graphs.from_edges(x, edges, batch, weight))


class ContractedByPyG(Pool):
    def __init__(self, channels: int) -> None:
        super().__init__()
        self.pool = pyg.EdgePooling(channels)

    def forward(self, graphs):
        return Pooled(Graphs.from_edges(*self.pool(graphs.x, graphs.edge_index, graphs.batch)[:3]))


class HighestDegrees(Pool):
    def __init__(self, channels: int) -> None:
        super().__init__()

    def forward(self, graphs):
        return Pooled(graphs.keep(graphs.rank(graphs.degree) < 5))


@pytest.mark.parametrize("pool", [Soft, Regularised, ConvolvedByPyG, PooledByPyG, ContractedByPyG, HighestDegrees])
def test_correct_plugins_pass(pool):
    check_pool(pool)


def failures(forward, **attributes):
    """By check, for a pool that runs `forward(pool, graphs)` after scaling the features by its one parameter."""

    @register_pool("broken")
    class Broken(Pool):
        readout = attributes.get("readout", False)

        def __init__(self, channels: int) -> None:
            super().__init__()
            self.gain = torch.nn.Parameter(torch.rand(channels) + 0.5)
            self.unsaved = torch.rand(channels)

        def forward(self, graphs):
            self.given = graphs
            out = forward(self, graphs.replace(x=graphs.x * self.gain))
            return Pooled(out) if isinstance(out, Graphs) else out

    return {result.name: result.failure for result in run_checks("broken") if result.failure}


def one_edge_across(graphs):
    return Graphs.from_edges(graphs.x, torch.tensor([[0], [len(graphs.x) - 1]]), graphs.batch)


def doubles_its_input(pool, graphs):
    pool.given.x.data *= 2
    return graphs


def saturates(pool, graphs):
    return graphs.replace(x=graphs.x.softmax(1).sqrt())


def needs_no_self_loops(graphs):
    source, target = graphs.edge_index
    assert (source != target).all()
    return graphs.coarsen(torch.full((len(graphs.x), 2), 0.5))


@pytest.mark.parametrize(
    ("check", "seen", "forward"),
    [
        ("batch independence", "alone and in a batch", lambda p, g: g.replace(x=g.x - g.x.mean(0))),
        ("batch independence", "the loss 'size'", lambda p, g: Pooled(g, {"size": g.sizes / len(g.x)})),
        ("node order", "renumbering", lambda p, g: g.keep(g.rank(torch.zeros(len(g.x))) < 4)),
        ("finite values", "gradient of the input features on features of about 1e6", saturates),
        ("gradients", "No gradient reaches gain", lambda p, g: p.given),
        ("gradients", "the input features", lambda p, g: g.replace(x=p.given.x.detach() * p.gain)),
        ("unmutated input", "changed graphs.x", doubles_its_input),
        ("state dict", "saving and loading", lambda p, g: g.replace(x=g.x * p.unsaved)),
        ("second level", "AssertionError at test_pool_checks.py:", lambda p, g: needs_no_self_loops(g)),
    ],
)
def test_a_fault_fails_its_own_check_alone(check, seen, forward, own_pools):
    found = failures(forward)
    assert list(found) == [check]
    assert seen in found[check]


@pytest.mark.parametrize(
    ("check", "seen", "forward"),
    [
        ("shapes", "x is [104, 5]", lambda p, g: g.replace(x=g.x[:, :5])),
        ("shapes", "need a node each", lambda p, g: g.keep(g.degree > 0)),
        ("shapes", "1 edges join two different graphs", lambda p, g: one_edge_across(g)),
        ("shapes", "The loss 'mean' is []", lambda p, g: Pooled(g, {"mean": g.x.mean()})),
        ("shapes", "returned a tuple", lambda p, g: (g, {})),
        ("finite values", "features on edgeless graphs", lambda p, g: g.replace(x=g.x / g.degree[:, None])),
        ("finite values", "pooled features on features of about 1e6", lambda p, g: g.replace(x=g.x.exp())),
        ("finite values", "gradient", lambda p, g: Pooled(g, {"root": g.sum(g.degree * g.x[:, 0] ** 2).sqrt()})),
        ("finite values", "on one-node graphs", lambda p, g: Pooled(g, {"pairs": 1 / (g.sizes - 1)})),
        ("deterministic evaluation", "two calls", lambda p, g: g.replace(x=torch.dropout(g.x, 0.5, True))),
    ],
)
def test_a_fault_that_spreads_still_fails_its_own_check(check, seen, forward, own_pools):
    assert seen in failures(forward)[check]


def test_a_readout_must_return_one_node(own_pools):
    assert "one node per graph" in failures(lambda p, g: g, readout=True)["shapes"]


def test_an_exception_fails_each_check_and_is_listed():
    class Raises(Soft):
        def forward(self, graphs):
            raise KeyError("lost")

    with pytest.raises(AssertionError, match="'Raises' fails 9 of 9 checks") as caught:
        check_pool(Raises)
    assert str(caught.value).count("KeyError at test_pool_checks.py") == 9


def test_options_reach_the_pool_and_are_validated():
    with pytest.raises(AssertionError, match="32 channels among 5 heads"):
        check_pool("gmt", heads=5)
    with pytest.raises(UserError, match="Did you mean clusters"):
        check_pool(Soft, cluster=3)


def test_the_callers_random_state_and_grad_mode_do_not_matter():
    state = torch.get_rng_state()
    with torch.inference_mode():
        check_pool(Regularised)
    assert torch.equal(state, torch.get_rng_state())
