"""A padded batch against the same graphs without padding."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from torch.testing import assert_close

from registry.batch.capacity import Capacity, deal, plan_capacities, shard_bounds
from registry.batch.linear import scatter_rows, sum_rows
from registry.compiling.packing import Rows, Shard, unpack
from registry.pruners import pair_sums
from registry.pruners.pairs import adjacency_errors
from tests.helpers import batch_of, random_graph

NOTHING = Rows({}, {})


def drawn(seed):
    """Graphs, and the same padded by anything from the least that will do to twice that."""
    torch.manual_seed(seed)
    rng = np.random.default_rng(seed)
    sizes = rng.choice([1, 2, 7, 8, 9, 30], rng.integers(1, 6))
    graphs = batch_of([random_graph(size, 4, rng.integers(4), torch.float64) for size in sizes], edge_features=2)
    (shard,) = Shard.cut(graphs, 1)
    least = Capacity.least(sizes, shard.edge_count, len(sizes) + int(rng.integers(1, 4)), 8)
    capacity = Capacity(least.graphs, *(n + int(rng.integers(2) * rng.integers(n + 2)) for n in least[1:-1]), 8)
    return graphs, unpack(shard.pack(graphs, NOTHING, capacity), NOTHING, capacity)[0]


def assert_same_graphs(padded, graphs):
    nodes, edges, count = len(graphs.x), graphs.edge_index.shape[1], graphs.num_graphs
    assert_close(padded.x[:nodes], graphs.x)
    assert_close(padded.sizes[:count], graphs.sizes)
    assert_close(padded.edge_index[:, :edges], graphs.edge_index)
    assert_close(padded.edge_attr[:edges], graphs.edge_attr)
    source, target = padded.edge_index[:, edges:]
    assert source.tolist() == target.tolist() and (source >= nodes).all()
    assert (padded.nodes.ptr.diff() > 0).all() and padded.nodes.real.sum() == count
    assert_close(padded.outer(padded.x, padded.x.sin())[:count], graphs.outer(graphs.x, graphs.x.sin()))
    assert_close(padded.softmax(padded.x)[:nodes], graphs.softmax(graphs.x))


def sent_by(graphs, mask):
    return replace(graphs, adjacency=graphs.select(mask).sent(graphs.adjacency.sparse))


@pytest.mark.parametrize("seed", range(25))
def test_keeping_nodes_moves_the_others_to_the_padding(seed):
    graphs, padded = drawn(seed)
    shapes = padded.x.shape, padded.edge_index.shape
    for _ in range(3):
        assert_same_graphs(padded, graphs)
        assert (padded.x.shape, padded.edge_index.shape) == shapes
        masks = [each.rank(each.x[:, 0].round()) <= each.spread(each.sizes // 2) for each in (graphs, padded)]
        assert_same_graphs(sent_by(padded, masks[1]), sent_by(graphs, masks[0]))
        graphs, padded = graphs.keep(masks[0]), padded.keep(masks[1])


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize("shrinking", [0, 2**18])
def test_pair_terms_and_their_gradients(seed, shrinking, monkeypatch):
    monkeypatch.setattr(pair_sums, "WORTH_SHRINKING", shrinking)
    monkeypatch.setattr("registry.batch.capacity._MANY_PAIRS", shrinking)
    graphs, padded = drawn(seed)

    def terms(batch):
        z = batch.x.relu().round().requires_grad_()
        loss, errors = adjacency_errors(batch, z)
        loss, errors = loss[: graphs.num_graphs], errors[: len(graphs.x)]
        return loss, errors, torch.autograd.grad(loss.sum() + errors.sin().sum(), z)[0][: len(graphs.x)]

    assert_close(terms(padded), terms(graphs))


@pytest.mark.parametrize("seed", range(3))
def test_the_sparse_product_for_gpus(seed):
    graphs, _ = drawn(seed)
    edges = graphs.adjacency.sparse
    for weight in (None, graphs.edge_attr[:, 0]):
        arguments = graphs.x, edges.source, edges.rowptr, weight
        assert_close(scatter_rows(*arguments), sum_rows(*arguments))


@pytest.mark.parametrize("spread", [0.1, 1.5])
def test_a_few_capacities_hold_nearly_every_batch(spread):
    rng = np.random.default_rng(0)
    samples = [(sizes, 3 * int(sizes.sum())) for sizes in np.ceil(rng.lognormal(3, spread, (1000, 16))).astype(int)]
    capacities = plan_capacities(samples[:500])
    assert len(capacities) == (1 if spread < 1 else 2)
    assert np.mean([capacities[-1].holds(*sample) for sample in samples[500:]]) > 0.95


@pytest.mark.parametrize("shards", [2, 3, 4])
def test_dealing_evens_out_the_shards(shards):
    sizes = np.random.default_rng(shards).integers(5, 60, 31)
    order = deal(sizes, shards)
    assert sorted(order) == list(range(31))
    assert np.ptp(np.add.reduceat(sizes[order], shard_bounds(31, shards)[:-1])) < 30
