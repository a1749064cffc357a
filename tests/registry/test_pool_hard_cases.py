"""Inputs on which pools in other libraries have been reported to fail, for every built-in pool."""

import subprocess
import sys
import weakref
from pathlib import Path

import networkx as nx
import pytest
import torch
from torch.testing import assert_close
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from registry import POOLS, Graphs, Pool, Pooled, build_pool, pools
from registry.errors import UserError

C = 8
CLUSTERING = ["cheeger", "diffpool", "dmon", "hosc", "justbalance", "mincut"]
SELECTING = ["asap", "maxcut", "pan", "sag", "topk"]
LIMITED = [name for name in pools.__all__ if POOLS[name].max_nodes]
every_pool = pytest.mark.parametrize("name", pools.__all__)


def member(graph, x=None):
    edges = torch.tensor(list(graph.to_directed().edges), dtype=torch.long).view(-1, 2).T
    return torch.randn(len(graph), C) if x is None else x, edges


def batch(members):
    sizes = torch.tensor([len(x) for x, _ in members])
    edges = torch.cat([edges + start for (_, edges), start in zip(members, sizes.cumsum(0) - sizes, strict=True)], 1)
    return Graphs.from_edges(torch.cat([x for x, _ in members]).requires_grad_(), edges, torch.repeat_interleave(sizes))


class Stack(torch.nn.Module):
    """Levels of a pool with a convolution after each. Returns a row per graph: its size, features and losses."""

    def __init__(self, spec, levels=2):
        super().__init__()
        self.levels = torch.nn.ModuleList(build_pool(spec, C, level) for level in range(levels))
        self.eval()  # a pool may sample in training

    def forward(self, graphs):
        losses = []
        for pool in self.levels:
            pooled = pool(graphs)
            graphs = pooled.graphs
            graphs = graphs.replace(x=(graphs.x + graphs.propagate(graphs.x, normalize=True)).tanh())
            losses += pooled.losses.values()
        return torch.column_stack([graphs.sizes, graphs.mean(graphs.x), *losses])


def assert_trains(stack, graphs):
    out = stack(graphs)
    assert len(out) == graphs.num_graphs
    gradients = torch.autograd.grad(out.sum(), [graphs.x, *stack.parameters()])  # raises on an unused parameter
    assert all(value.isfinite().all() for value in (out, *gradients))
    return out


def assert_same_alone(stack, members):
    together = assert_trains(stack, batch(members))
    assert_close(together, torch.cat([stack(batch([one])) for one in members]), rtol=1e-4, atol=1e-4)


@every_pool
def test_a_triangle_beside_three_unconnected_nodes(name):
    assert_same_alone(Stack(name), [member(nx.complete_graph(3)), member(nx.empty_graph(3))])


@every_pool
@pytest.mark.parametrize("nodes", [1, 4])
def test_every_parameter_has_a_finite_gradient_on_one_edgeless_graph(name, nodes):
    assert_trains(Stack(name, levels=4), batch([member(nx.empty_graph(nodes))]))


@every_pool
def test_a_star_alone_and_as_eight_copies(name):
    stack, star = Stack(name), member(nx.star_graph(3))
    assert_close(stack(batch([star] * 8)), stack(batch([star])).expand(8, -1))


@every_pool
def test_a_short_path_beside_a_large_graph(name):
    assert_same_alone(Stack(name), [member(nx.path_graph(5)), member(nx.gnm_random_graph(200, 500, seed=0))])


@every_pool
def test_a_cycle_with_tied_scores(name, dense):
    cycle = member(nx.cycle_graph(6), torch.randn(C).expand(6, C))
    members = [member(nx.path_graph(37)), cycle, member(nx.wheel_graph(10)), cycle]
    assert_same_alone(Stack(name), members)
    pool = build_pool(name, C).eval()
    alone, together = pool(batch([cycle])).graphs, pool(batch(members)).graphs
    rows = together.batch == 1
    assert_close(dense(together)[rows][:, rows], dense(alone))


class LargestTensor(TorchDispatchMode):
    elements = 0

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        out = function(*args, **(kwargs or {}))
        for value in filter(torch.is_tensor, tree_leaves(out)):
            self.elements = max(self.elements, value.numel() if value.layout == torch.strided else value._nnz())
        return out


@pytest.mark.parametrize("name", [name for name in pools.__all__ if name not in LIMITED])
@pytest.mark.parametrize("large", [nx.cycle_graph(6000), nx.star_graph(5999)], ids=["ring", "hub"])
def test_one_huge_graph_among_small_ones_needs_linear_memory(name, large):
    small = [member(nx.gnm_random_graph(20, 40, seed=seed)) for seed in range(31)]
    stack, graphs = Stack(name), batch([*small, member(large)])
    with LargestTensor() as largest:
        out = assert_trains(stack, graphs)
    assert largest.elements < 150 * len(graphs.x)  # padding to the largest graph would take 232 per node
    assert_close(out[:31], stack(batch(small)), rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("name", pools.__all__)
def test_a_step_leaves_none_of_its_batches_behind(name):
    stack, graphs = Stack(name), batch([member(nx.gnm_random_graph(20, 40, seed=seed)) for seed in range(3)])
    made = []
    for module in stack.modules():
        if isinstance(module, Pool):
            module.register_forward_hook(lambda _, __, pooled: made.append(weakref.ref(pooled.graphs.adjacency)))
    stack(graphs).sum().backward()
    del graphs
    assert made and not any(reference() for reference in made)


@pytest.mark.parametrize("name", LIMITED)
def test_a_pool_whose_cost_is_not_linear_refuses_a_graph_beyond_its_limit(name):
    with pytest.raises(UserError, match=r"up to 6,000 nodes.*one has 50,000"):
        build_pool(name, C)(Graphs.from_edges(torch.zeros(50_000, C), torch.zeros(2, 0, dtype=torch.long)))
    pool = build_pool({"name": name, "max_nodes": 5}, C)
    assert pool(batch([member(nx.path_graph(5))] * 3)).graphs.num_graphs == 3
    with pytest.raises(UserError, match="up to 5 nodes"):
        pool(batch([member(nx.path_graph(6))]))


def test_a_plugins_own_option_named_max_nodes_is_no_limit():
    class KeepsFew(Pool):
        def __init__(self, channels: int, max_nodes: int = 2) -> None:
            super().__init__()
            self.max_nodes = max_nodes

        def forward(self, graphs):
            return Pooled(graphs.keep(graphs.rank(graphs.x[:, 0]) < self.max_nodes))

    assert len(KeepsFew(C)(batch([member(nx.path_graph(6))])).graphs.x) == 2


@pytest.mark.parametrize("name", CLUSTERING)
@pytest.mark.parametrize("margin", [15, 30, 60, 100, 1000])
def test_all_nodes_in_one_cluster(name, margin):
    stack = Stack(name)
    with torch.no_grad():
        for pool in stack.levels:
            pool.assign.bias[0] = margin
    assert_trains(stack, batch([member(nx.cycle_graph(7)), member(nx.path_graph(4))]))


@pytest.mark.parametrize("name", SELECTING)
@pytest.mark.parametrize(("ratio", "kept"), [(1.0, [25, 1, 10]), (0.28, [7, 1, 3]), (1e-6, [1, 1, 1])])
def test_ratio_is_a_share_rounded_up(name, ratio, kept):
    graphs = batch([member(nx.path_graph(nodes)) for nodes in (25, 1, 10)])
    assert build_pool({"name": name, "ratio": ratio}, C)(graphs).graphs.sizes.tolist() == kept


@pytest.mark.parametrize("name", CLUSTERING)
def test_each_level_halves_the_clusters(name):
    graphs = batch([member(nx.path_graph(9))])
    assert [len(build_pool(name, C, level)(graphs).graphs.x) for level in range(6)] == [20, 10, 5, 2, 1, 1]


@every_pool
def test_weights_and_self_loops_in_float64(name, random_adjacency):
    a = random_adjacency(30, weighted=True, loops=True)
    x = torch.randn(30, C, dtype=torch.float64, requires_grad=True)
    stack = Stack(name).double()
    assert torch.autograd.gradcheck(
        lambda x: stack(Graphs.from_edges(x, a.nonzero().T, edge_weight=a[a != 0])), [x], fast_mode=True
    )


def test_running_every_part_prints_nothing_and_imports_no_framework():
    script = """
import sys, registry
from registry.checks import samples
registry.build_pool("asap", 32)(samples.batch(samples.ordinary())).graphs.edge_weight.sum().backward()
for name in registry.pools.__all__:
    registry.check_pool(name)
for name in registry.convs.__all__:
    registry.check_conv(name)
for name in registry.pruners.__all__:
    registry.check_pruner(name)
print(*sorted({"lightning", "wandb", "torch_geometric"} & sys.modules.keys()), end="")
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, cwd=Path(__file__).parents[2])
    assert (done.returncode, done.stdout, done.stderr) == (0, "", "")
