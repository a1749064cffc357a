"""The baselines and metrics, on cases small enough to work out by hand."""

import pytest
import torch
from torch_geometric.nn import SimpleConv
from torch_geometric.utils import to_undirected

from lightning_gnn.explain import metrics
from lightning_gnn.explain.baselines import BASELINES, Case, baseline

EDGES = to_undirected(torch.tensor([[0, 0, 2, 3], [1, 2, 3, 4]]))  # the path 1, 0, 2, 3, 4
X = torch.tensor([[0.0, 0], [0, 0.5], [0, 3], [0, 1], [0, 1]])


def scores(name, seed=0):
    return baseline(name, Case(SimpleConv(), X, EDGES, 0), seed)


def test_hops():
    assert scores("Hops")[0].tolist() == pytest.approx([1, 1 / 2, 1 / 2, 1 / 3, 1 / 4])


def test_greedy():
    whole, without_1, without_2 = torch.tensor([3.5, 3, 0.5]).sigmoid().tolist()
    assert scores("Greedy")[0].tolist() == pytest.approx([0, whole - without_1, whole - without_2, 0, 0], abs=1e-6)


def test_grad():
    assert scores("Grad")[0].tolist() == pytest.approx([0, 2**0.5, 2**0.5, 0, 0])


def test_random_stays_within_the_models_reach():
    assert (scores("Random")[0] > 0).tolist() == [True, True, True, False, False]
    assert not torch.equal(scores("Random")[0], scores("Random", seed=1)[0])


def test_gnn_explainer_finds_the_strongest_message():
    assert EDGES[:, scores("GNNExplainer")[1].argmax()].tolist() == [2, 0]


@pytest.mark.parametrize("name", BASELINES)
def test_baselines_are_seeded(name):
    assert all(map(torch.equal, scores(name), scores(name)))


def test_accuracy_gives_ties_no_credit_for_their_position():
    assert metrics.accuracy(torch.tensor([5.0, 1, 4, 3]), torch.tensor([True, True, False, False])) == 0.5
    assert metrics.accuracy(torch.zeros(1000), torch.arange(1000) < 100) == pytest.approx(0.1, abs=0.07)


def test_fidelity_contrast_and_log_odds():
    logits = torch.tensor([0.7, 0.2, 0.1]).log()
    assert metrics.fidelity(logits, torch.tensor([0.4, 0.3, 0.3]).log(), 0) == pytest.approx(0.3)
    assert metrics.log_odds(logits, 1).exp() == pytest.approx(0.25)
    assert metrics.contrast(torch.tensor([10.0, 1, 6, 3]), 2) == pytest.approx((0.4, 3))


def test_edge_auc_counts_a_tie_as_half():
    assert metrics.edge_auc(torch.tensor([3.0, 2, 2, 1]), torch.tensor([True, True, False, False])) == 3.5 / 4
