"""Each operation of `Graphs` against dense matrices, in value and gradient."""

from types import SimpleNamespace

import numpy as np
import pytest
import torch
from torch.testing import assert_close

from registry import Graphs

SIZES = [[7], [1, 1], [5, 5, 5], [3, 1, 40, 9, 2], [150, 4, 17]]


@pytest.fixture(params=[(kind, sizes) for kind in ("csr", "weighted", "directed") for sizes in SIZES], ids=str)
def case(request, random_adjacency):
    kind, sizes = request.param
    weighted = kind != "csr"
    a = torch.block_diag(*(random_adjacency(n, 0.2, weighted, weighted, kind == "directed") for n in sizes))
    x = torch.randn(len(a), 3, dtype=torch.float64, requires_grad=True)
    target, source = a.nonzero().T
    attr = torch.stack([source, target], 1)
    if kind == "csr":
        rowptr = torch.searchsorted(target.contiguous(), torch.arange(len(a) + 1))
        graphs = Graphs.from_csr(x, rowptr, source.contiguous(), np.array(sizes), attr)
        return SimpleNamespace(graphs=graphs, x=x, a=a, sizes=sizes, inputs=[x])
    attr = attr[torch.randperm(len(attr))]
    source, target = attr.T
    weight = a[target, source].requires_grad_()
    graphs = Graphs.from_edges(x, attr.T, torch.repeat_interleave(torch.tensor(sizes)), weight, attr)
    a = torch.zeros_like(a).index_put((target, source), weight)
    return SimpleNamespace(graphs=graphs, x=x, a=a, sizes=sizes, inputs=[x, weight])


def operator(a, normalize, self_loops):
    a = a + torch.eye(len(a)) if self_loops else a
    degree = a.sum(1)
    scale = (degree > 0) / (degree + (degree == 0)).sqrt()
    return scale[:, None] * a * scale if normalize else a


def propagations(graphs, x, a):
    modes = [(normalize, self_loops) for normalize in (False, True) for self_loops in (False, True)]
    ours = [graphs.x, graphs.degree, graphs.adjacency.squared_degree.double()]
    ours += [graphs.propagate(graphs.x, *mode) for mode in modes]
    return ours, [x, a.sum(1), a.square().sum(1), *(operator(a, *mode) @ x for mode in modes)]


def test_edges_and_propagation(case, dense, assert_same):
    ours, expected = propagations(case.graphs, case.x, case.a)
    assert_same([dense(case.graphs), *ours], [case.a, *expected], case.inputs)
    assert torch.equal(case.graphs.edge_attr, case.graphs.edge_index.T)


@pytest.mark.parametrize("columns", [0, slice(None)], ids=["vector", "matrix"])
def test_reductions_per_graph(case, columns, assert_same):
    graphs, h = case.graphs, case.x[:, columns]
    parts = h.split(case.sizes)
    sums = torch.stack([part.sum(0) for part in parts])
    ours = [graphs.sum(h), graphs.mean(h), graphs.max(h), graphs.softmax(h), graphs.spread(sums)]
    means, largest = (torch.stack([reduce(part, 0) for part in parts]) for reduce in (torch.mean, torch.amax))
    assert_same(ours, [sums, means, largest, torch.cat([part.softmax(0) for part in parts]), sums[graphs.batch]], [h])


def test_outer(case, assert_same):
    other = torch.randn(len(case.x), 5, dtype=torch.float64, requires_grad=True)
    expected = torch.stack([a.T @ b for a, b in zip(case.x.split(case.sizes), other.split(case.sizes), strict=True)])
    assert_same([case.graphs.outer(case.x, other)], [expected], [case.x, other])


def test_reductions_over_each_nodes_edges(case, assert_same):
    graphs, linked = case.graphs, case.a > 0
    source, target = graphs.edge_index
    largest = torch.where(linked[..., None], case.x, -1e9).amax(1) * linked.any(1, keepdim=True)
    attention = torch.where(linked, case.x[:, 0], -1e9).softmax(1)[target, source]
    ours = [graphs.neighbour_max(case.x), graphs.incoming.softmax(case.x[source, 0])]
    assert_same(ours, [largest, attention], [case.x])
    assert torch.equal(graphs.edges.index, graphs.batch[source])


def test_keep(case, dense, assert_same):
    mask = (torch.rand(len(case.x)) < 0.6).index_fill(0, case.graphs.nodes.ptr[:-1], True)
    kept, a = case.graphs.keep(mask), case.a[mask][:, mask]
    ours, expected = propagations(kept, case.x[mask], a)
    assert_same([dense(kept), *ours], [a, *expected], case.inputs)
    assert torch.equal(kept.batch, case.graphs.batch[mask])
    assert torch.equal(kept.edge_attr, mask.nonzero().view(-1)[kept.edge_index.T])


@pytest.mark.parametrize("form", ["soft", "sparse", "hard"])
def test_coarsen(case, form, dense, assert_same):
    s = torch.rand(len(case.x), 4, dtype=torch.float64, requires_grad=True)
    cluster = torch.randint(4, (len(s),))
    member = torch.nn.functional.one_hot(cluster, 4).double()
    sparse = s * (member + (torch.rand_like(s) < 0.3)).clamp_max(1)
    given, full = {"soft": (s, s), "sparse": (sparse.to_sparse(), sparse), "hard": (cluster * 7 - 3, member)}[form]
    blocks = [block[:, block.any(0)] for block in full.split(case.sizes)]
    full, coarse = torch.block_diag(*blocks), case.graphs.coarsen(given)

    a = full.T @ case.a @ full
    ours, expected = propagations(coarse, full.T @ case.x, a)
    assert_same([dense(coarse), *ours], [a, *expected], [*case.inputs, s])
    assert coarse.sizes.tolist() == [block.shape[1] for block in blocks]
    assert coarse.edge_attr is None


def test_rank_orders_each_graph_with_ties_to_the_earlier_node(case):
    score = torch.randint(-3, 4, (len(case.x),)).float()
    expected = [part.argsort(descending=True, stable=True).argsort() for part in score.split(case.sizes)]
    assert torch.equal(case.graphs.rank(score), torch.cat(expected))


def edgeless(nodes):
    return Graphs.from_edges(torch.zeros(nodes, 1), torch.zeros(2, 0, dtype=torch.long))


def test_rank_ignores_rounding():
    assert edgeless(4).rank(torch.tensor([1, 1 + 2e-7, 1 - 2e-7, 1.001])).tolist() == [1, 2, 3, 0]


def test_one_huge_score_does_not_tie_the_others():
    score = torch.cat([torch.linspace(0, 1, 3000), torch.tensor([3000.0])])
    assert torch.equal(edgeless(3001).rank(score), torch.arange(3000, -1, -1))


def test_rank_takes_infinite_and_missing_scores():
    assert edgeless(5).rank(torch.tensor([torch.nan, 1, -torch.inf, torch.inf, 2])).tolist() == [3, 2, 4, 0, 1]


def test_from_edges_groups_the_nodes_of_each_graph():
    graphs = Graphs.from_edges(torch.arange(4.0)[:, None], torch.tensor([[0, 2], [2, 0]]), torch.tensor([1, 0, 1, 0]))
    assert graphs.x.view(-1).tolist() == [1, 3, 0, 2]
    assert graphs.batch.tolist() == [0, 0, 1, 1]
    assert graphs.edge_index.tolist() == [[3, 2], [2, 3]]


def test_replace_leaves_the_original_alone(case, dense):
    doubled = case.graphs.replace(edge_weight=2 * case.a[tuple(case.graphs.edge_index.flip(0))])
    assert_close([dense(doubled), dense(case.graphs)], [2 * case.a, case.a])


def test_the_entropy_of_a_saturated_assignment_has_its_true_gradient():
    logits = torch.tensor([[0.0, 1.0, -500.0], [2.0, 0.0, 1.0]], requires_grad=True)
    s = logits.softmax(1)
    Graphs.from_edges(torch.ones(2, 1), torch.tensor([[0, 1], [1, 0]])).coarsen(s)
    (expected,) = torch.autograd.grad(-(logits.softmax(1) * logits.log_softmax(1)).sum(), logits)
    torch.testing.assert_close(torch.autograd.grad(torch.special.entr(s).sum(), logits)[0], expected)
