"""The pools that coarsen by structure alone: their dense equations, their cache and their order of nodes."""

import pickle
from copy import deepcopy
from itertools import combinations

import networkx as nx
import numpy as np
import pytest
import torch
from scipy.sparse import csr_array
from torch.testing import assert_close

from registry import POOLS, Coarsening, Graphs, StructuralPool, build_pool, check_pool, pools
from registry.errors import UserError
from registry.pools.spectra import lowest_eigenvectors

C = 4
STRUCTURAL = [name for name in pools.__all__ if issubclass(POOLS[name], StructuralPool)]
every_pool = pytest.mark.parametrize("name", STRUCTURAL)


def weighted(graph, seed=0):
    a = np.triu(nx.to_numpy_array(graph) * np.random.default_rng(seed).uniform(0.5, 1.5, (len(graph),) * 2), 1)
    return a + a.T


def small_world(nodes=24, seed=0):
    return weighted(nx.connected_watts_strogatz_graph(nodes, 4, 0.2, seed=seed), seed)


def batch(matrices, x=None):
    a = torch.block_diag(*map(torch.tensor, matrices))
    x = torch.randn(len(a), C, dtype=torch.float64, requires_grad=True) if x is None else x
    index = torch.repeat_interleave(torch.tensor([len(matrix) for matrix in matrices]))
    return Graphs.from_edges(x, a.nonzero().T, index, a[a != 0])


def pool_of(name, **options):
    if name in ("random", "nmf", "eigen"):
        options.setdefault("clusters", 4)
    return build_pool({"name": name, **options}, C).double()


def assignment(pool, a):
    return pool(batch([a])).assignment.to_dense().numpy()


def partition(s):
    return {frozenset(np.flatnonzero(column).tolist()) for column in s.T}


@pytest.mark.parametrize("name", ["graclus", "nmf", "random", "sep"])
def test_features_and_edges_are_the_products_with_the_assignment(name, dense, assert_same):
    graphs = batch([small_world(24), np.zeros((3, 3)), small_world(9, 1) + np.eye(9)])
    pooled = pool_of(name)(graphs)
    s, a = pooled.assignment.to_dense(), dense(graphs).fill_diagonal_(0)
    assert_same([pooled.graphs.x, dense(pooled.graphs)], [s.T @ graphs.x, (s.T @ a @ s).fill_diagonal_(0)], [graphs.x])


@pytest.mark.parametrize("seed", range(4))
def test_graclus_matches_greedily_by_normalised_cut(seed):
    a = small_world(seed=seed)
    degree, free, pairs = a.sum(1), np.ones(len(a), bool), set()
    for node in degree.argsort():
        if free[node]:
            gain = a[node] * (1 / degree[node] + 1 / degree) * free
            partner = gain.argmax() if gain.any() else node
            free[[node, partner]] = False
            pairs.add(frozenset([node, partner]))
    assert partition(assignment(pool_of("graclus"), a)) == pairs


def kron(a, kept, threshold):
    """The graph on the kept nodes that has the same effective resistances between them."""
    centre = np.eye(kept.sum()) - 1 / kept.sum()
    inverse = np.linalg.pinv(np.diag(a.sum(1)) - a, 1e-10)[np.ix_(kept, kept)]
    reduced = -np.linalg.pinv(centre @ inverse @ centre, 1e-10)
    return np.where(reduced > threshold, reduced, 0)


@pytest.mark.parametrize("seed", range(4))
def test_ndp_keeps_a_side_of_the_last_eigenvector_and_its_effective_resistances(seed, dense):
    a = small_world(seed=seed)
    degree = a.sum(1)
    side = np.linalg.eigh(np.eye(len(a)) - a / np.sqrt(np.outer(degree, degree)))[1][:, -1] > 0
    kept = side if degree[side].mean() > degree[~side].mean() else ~side
    graphs = batch([a])
    pooled = pool_of("ndp")(graphs)
    s = pooled.assignment.to_dense()
    assert partition(s.numpy()) == {frozenset([node]) for node in np.flatnonzero(kept)}
    assert_close(pooled.graphs.x, s.T @ graphs.x)
    assert_close((s @ dense(pooled.graphs) @ s.T)[kept][:, kept], torch.tensor(kron(a, kept, 0.01)))


def test_ndp_decimates_each_component_and_keeps_hubs_and_isolated_nodes():
    graph = nx.disjoint_union_all([nx.star_graph(5), nx.empty_graph(1), nx.cycle_graph(8), nx.complete_graph(6)])
    kept = assignment(pool_of("ndp"), nx.to_numpy_array(graph)).any(1)
    assert kept[:7].tolist() == [True, False, False, False, False, False, True]
    assert (kept[7:14] != kept[8:15]).all()
    assert 0 < kept[15:].sum() < 6


def test_nmf_finds_an_exact_factorisation():
    a = nx.to_numpy_array(nx.disjoint_union(nx.complete_bipartite_graph(3, 4), nx.complete_bipartite_graph(5, 2)))
    s = assignment(pool_of("nmf", iterations=500), a)
    assert partition(s > 0.01) == {frozenset(range(*ends)) for ends in [(0, 3), (3, 7), (7, 12), (12, 14)]}
    np.testing.assert_allclose(s, s > 0.01, atol=0.01)


def test_nmf_is_as_close_as_plain_multiplicative_updates():
    def fit(a, w, h, learn_h):
        for _ in range(500):
            w = w * (a @ h.T) / (w @ h @ h.T + 1e-12)
            h = h * (w.T @ a) / (w.T @ w @ h + 1e-12) if learn_h else h
        return np.linalg.norm(a - w @ h)

    a, draw = small_world(), np.random.default_rng(0).random
    ours = fit(a, draw((24, 4)), assignment(pool_of("nmf"), a).T, False)
    assert ours == pytest.approx(fit(a, draw((24, 4)), draw((4, 24)), True), rel=0.03)


def test_eigen_finds_communities_and_takes_their_fourier_coefficients(dense):
    graph = nx.ring_of_cliques(3, 6)
    graph.add_edges_from([(18, 19), (2, 18)])
    a = weighted(graph)
    a[2, 18] = a[18, 2] = 0.01
    pool, graphs = pool_of("eigen"), batch([a], torch.eye(20, dtype=torch.float64))
    pool.project = torch.nn.Identity()
    pooled = pool(graphs)
    s = pooled.assignment.to_dense()
    assert partition(s.numpy()) == {frozenset(range(start, min(start + 6, 20))) for start in range(0, 20, 6)}
    assert_close(dense(pooled.graphs), (s.T @ dense(graphs) @ s).fill_diagonal_(0))
    for members, modes in zip(s.T.bool().numpy(), pooled.graphs.x.view(4, 3, 20).numpy(), strict=True):
        inner, expected = a[np.ix_(members, members)], np.zeros((3, 20))
        vectors = np.linalg.eigh(np.diag(inner.sum(1)) - inner)[1][:, :3].T
        expected[: len(vectors), members] = vectors
        np.testing.assert_allclose(modes * np.sign((modes * expected).sum(1, keepdims=True)), expected, atol=1e-4)
        assert modes[0].min() >= 0


@pytest.mark.parametrize("graph", [nx.complete_graph(25), nx.cycle_graph(30), nx.star_graph(27)], ids=str)
def test_rounding_does_not_choose_among_the_vectors_of_a_repeated_eigenvalue(graph):
    a = nx.to_numpy_array(graph)
    noise = np.random.default_rng(0).normal(0, 1e-16, a.shape)
    np.testing.assert_allclose(lowest_eigenvectors(-a, 20), lowest_eigenvectors(noise + noise.T - a, 20), atol=1e-5)


def entropy(a, branches):
    """Of the tree whose branches are these nested sets of nodes, within a root that holds all."""
    everything, total = frozenset(range(len(a))), 0
    for part in [*branches, *(frozenset([node]) for node in everything)]:
        parent = min((other for other in branches if part < other), key=len, default=everything)
        volume, inside = a[list(part)].sum(), a[np.ix_(list(part), list(part))].sum()
        total -= (volume - inside) / a.sum() * np.log(volume / a[list(parent)].sum())
    return total


@pytest.mark.parametrize("seed", range(4))
def test_sep_joins_and_dissolves_greedily_by_structural_entropy(seed):
    a = small_world(14, seed)
    tops, branches = {frozenset([node]) for node in range(len(a))}, set()
    while len(tops) > 2:
        pair = min(combinations(tops, 2), key=lambda pair: entropy(a, branches | {pair[0] | pair[1]}))
        tops, branches = tops - set(pair) | {pair[0] | pair[1]}, branches | {pair[0] | pair[1]}
    while nested := {one for one in branches for other in branches if one < other or other < one}:
        branches.remove(min(nested, key=lambda branch: entropy(a, branches - {branch})))
    alone = {frozenset([node]) for node in range(len(a)) if not any(node in branch for branch in branches)}
    assert partition(assignment(pool_of("sep"), a)) == branches | alone


def test_random_clusters_are_even_fixed_and_blind_to_communities():
    a = nx.to_numpy_array(nx.ring_of_cliques(4, 25))
    s = assignment(pool_of("random"), a)
    assert s.sum(0).tolist() == [25] * 4
    assert np.trace(s.T @ a @ s) / a.sum() == pytest.approx(0.25, abs=0.05)
    assert np.array_equal(s, assignment(pool_of("random").eval(), a))
    assert not np.array_equal(s, assignment(pool_of("random", seed=1), a))


@every_pool
@pytest.mark.parametrize(
    "graph",
    [nx.cycle_graph(13), nx.balanced_tree(2, 3), nx.path_graph(10), nx.gnm_random_graph(30, 45, seed=1)],
    ids=["ring", "tree", "path", "random"],
)
def test_renumbering_an_unweighted_graph_gives_the_same_pooled_graph(name, graph, dense):
    a, pool, results = nx.to_numpy_array(graph), pool_of(name), []
    for seed in range(4):
        order = np.random.default_rng(seed).permutation(len(a))
        shuffled = a[np.ix_(order, order)]
        x = torch.tensor(np.stack([np.linalg.matrix_power(shuffled, n).sum(1) for n in range(C)], 1))
        pooled = pool(batch([shuffled], x)).graphs
        results.append((pooled.x, dense(pooled)))
    assert_close(results[1:], results[:1] * 3)


class Halves(StructuralPool):
    def __init__(self, channels: int, parts: int = 2) -> None:
        super().__init__()
        self.parts, self._calls = parts, 0

    def coarsening(self, adjacency: csr_array) -> Coarsening:
        self._calls += 1
        return Coarsening(np.arange(adjacency.shape[0]) * self.parts // adjacency.shape[0])


def test_a_plugin_needs_one_method():
    check_pool(Halves)


def test_each_structure_is_coarsened_once_whatever_its_batch():
    pool, (a, b, c) = Halves(C), (small_world(12, seed) for seed in range(3))
    for matrices in ([a, b, a], [b], [c, a]):
        pool(batch(matrices))
    assert pool._calls == 3
    pruned = batch([a, b]).keep(torch.arange(24) != 3)
    for graphs, calls in [(pruned, 4), (pruned, 4), (batch([2 * a]), 5), (batch([np.pad(a, (0, 1))]), 6)]:
        pool(graphs)
        assert pool._calls == calls


def test_a_changed_option_or_precision_is_not_served_from_the_cache():
    pool, graphs = Halves(C), batch([small_world()])
    assert pool(graphs.replace(x=graphs.x.float())).graphs.edge_weight.dtype == torch.float32
    assert pool(graphs).graphs.edge_weight.dtype == torch.float64
    pool.parts = 3
    assert len(pool(graphs).graphs.x) == 3


@every_pool
@pytest.mark.parametrize("limit", [0, 12_000, 1 << 20])
def test_results_do_not_depend_on_the_cache_which_stays_bounded(name, limit, dense):
    pool, graphs = pool_of(name), batch([small_world(12, seed) for seed in range(6)])
    pool.cache_bytes = limit
    first = pool(graphs).graphs
    expected = first.x.clone(), dense(first)
    first.edge_weight.zero_()  # what a caller does to a result stays with it
    second = pool(graphs).graphs
    assert_close((second.x, dense(second)), expected, rtol=0, atol=0)
    assert pool._cache.bytes <= limit


def test_learned_weights_are_not_cached():
    pool, graphs = Halves(C), batch([small_world()])
    pool(graphs.replace(edge_weight=graphs.edge_weight.clone().requires_grad_()))
    assert pool._cache.bytes == 0


def test_nothing_of_the_cache_is_saved_or_copied():
    pool = pool_of("graclus")
    before = pickle.dumps(pool)
    pool(batch([small_world()]))
    assert pool._cache.bytes > 0
    assert (pickle.dumps(pool), pool.state_dict(), deepcopy(pool)._cache.bytes) == (before, {}, 0)


def test_what_was_cached_in_inference_mode_serves_training():
    pool, a = pool_of("graclus"), small_world()
    with torch.inference_mode():
        pool(batch([a]))
    graphs = batch([a])
    pool(graphs).graphs.x.sum().backward()
    assert_close(graphs.x.grad, torch.ones_like(graphs.x))


def test_negative_weights_and_empty_assignments_are_refused():
    class DropsAll(Halves):
        def coarsening(self, adjacency):
            return Coarsening(np.full(adjacency.shape[0], -1))

    with pytest.raises(UserError, match="not negative"):
        Halves(C)(batch([-small_world()]))
    with pytest.raises(UserError, match="at least one cluster"):
        DropsAll(C)(batch([small_world()]))
