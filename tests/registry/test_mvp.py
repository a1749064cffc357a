"""MVP against the paper's equations, written densely for one graph at a time."""

import pytest
import torch
from torch.nn.functional import binary_cross_entropy_with_logits, one_hot
from torch.testing import assert_close

from registry import Graphs
from registry.errors import UserError
from registry.pruners import pair_sums
from registry.pruners.mvp import MVP
from registry.pruners.views import choose_columns
from tests.helpers import batch_of, random_graph


def dense_codes(encoder, x, a, self_loops=True):
    a = a + self_loops * torch.eye(len(a))
    scale = a.sum(1).clamp(min=1e-9).rsqrt()
    embeddings = encoder.embed.split([len(columns) + 1 for columns in encoder.columns])
    views = zip(encoder.columns, embeddings, encoder.convolve, strict=True)
    return torch.cat([(scale[:, None] * a * scale @ (x[:, c] @ e[:-1] + e[-1]) @ w).relu() for c, e, w in views], 1)


def dense_mvp(mvp, x, a):
    z = dense_codes(mvp.encode, x, a)
    feature_errors = (x - mvp.decode.linear(z).relu()).square()
    score = 0.6 * (a - (z @ z.T).sigmoid()).square().sum(1) + 0.4 * feature_errors.sum(1)
    deviation = score.std(correction=0) if len(x) > 1 else 0
    p = (-score + score.mean() + 2 * deviation).sigmoid()
    kept = p >= 0.5 - 1e-9
    gate = 1 + p - p.detach() if mvp.task_gradient else torch.ones_like(p)
    return binary_cross_entropy_with_logits(z @ z.T, a), feature_errors.mean(), score, kept, (x * gate[:, None])[kept]


@pytest.mark.parametrize("task_gradient", [False, True])
@pytest.mark.parametrize("sizes", [[12], [1, 7, 30, 9], [3, 300, 41, 150], [16, 16]])
@pytest.mark.parametrize("starved", [False, True])
def test_losses_scores_and_gradients_match_the_equations(sizes, task_gradient, starved, monkeypatch):
    if starved:  # many chunks, as for large graphs
        monkeypatch.setattr(pair_sums, "TILE_SIZES", pair_sums.TILE_SIZES[:1])
        monkeypatch.setattr(pair_sums, "CHUNK_ENTRIES", {"cpu": 200, "cuda": 200})
        monkeypatch.setattr(pair_sums, "WORTH_SHRINKING", 0)
    torch.manual_seed(len(sizes))
    dense = [random_graph(size, 11, dtype=torch.float64) for size in sizes]
    star = torch.zeros(9, 9, dtype=torch.float64).index_fill(0, torch.tensor(0), 1).triu(1)
    dense += [(torch.ones(9, 11, dtype=torch.float64), star + star.T)] * 2  # equal codes, within and between graphs
    mvp = MVP(scoring="printed", overlap=0.5, task_gradient=task_gradient).build(11).double()
    mvp.encode.convolve.data[1] = 0  # and columns without any
    pruned = mvp(batch_of(dense))
    adjacency, features, score, kept, x = zip(*(dense_mvp(mvp, *graph) for graph in dense), strict=True)

    assert_close(pruned.losses, {"adjacency": torch.stack(adjacency), "features": torch.stack(features)})
    assert_close(pruned.scores, torch.cat(score))
    assert pruned.kept.tolist() == torch.cat(kept).tolist()
    assert_close(pruned.graphs.x, torch.cat(x))

    weights = torch.rand(len(dense), dtype=torch.float64)
    ours = weights @ sum(pruned.losses.values()) + pruned.graphs.x.sin().sum()
    theirs = weights @ (torch.stack(adjacency) + torch.stack(features)) + torch.cat(x).sin().sum()
    assert_close(torch.autograd.grad(ours, mvp.parameters()), torch.autograd.grad(theirs, mvp.parameters()))


def test_neighbour_scoring_is_the_likelihood_of_a_node_given_its_neighbours():
    torch.manual_seed(0)
    attributes, a = random_graph(20, 2)
    labels = torch.randint(4, (20,))
    x = torch.cat([torch.ones(20, 1), attributes, one_hot(labels, 4)], 1)
    mvp = MVP(scoring="neighbours").build(7, {"degree": [0], "attributes": [1, 2], "labels": [3, 4, 5, 6]})
    guess = mvp.decode.linear(dense_codes(mvp.encode, x, a, self_loops=False))
    expected = (guess[:, :2] - attributes).square().mean(1) / 2 - guess[:, 2:].log_softmax(1)[range(20), labels]
    pruned = mvp(batch_of([(x, a)]))
    assert_close(pruned.scores, expected)
    assert_close(pruned.losses, {"features": expected.mean()[None]})


@pytest.mark.parametrize("scoring", ["printed", "neighbours"])
@pytest.mark.parametrize("seed", range(5))
def test_small_graphs_and_equal_scores_are_spared_and_at_most_a_fifth_goes(scoring, seed):
    torch.manual_seed(seed)
    graphs = [random_graph(size, 3) for size in [1, 2, 3, 4, 5, *torch.randint(6, 60, (20,)).tolist()]]
    one_outlier_in_five = (torch.tensor([[0.1] * 3] * 4 + [[50.0] * 3]), torch.zeros(5, 5))
    cycle = torch.eye(90).roll(1, 0)
    batch = batch_of([one_outlier_in_five, (torch.ones(90, 3), cycle + cycle.T), *graphs])
    lost = batch.sizes - MVP(scoring=scoring).build(3)(batch).graphs.sizes
    assert lost[:7].tolist() == [0] * 7
    assert lost.sum() > 0
    assert (5 * lost <= batch.sizes).all()


def test_views():
    torch.manual_seed(0)
    assert sorted(c for view in choose_columns(4, 0, 10, None) for c in view) == list(range(10))
    assert {c for view in choose_columns(8, 0, 3, None) for c in view} == {0, 1, 2}
    assert choose_columns("modalities", 0, 3, {"degree": [0, 1], "labels": [2]}) == [[0, 1], [2]]
    assert choose_columns([[0, 1], [2, 3]], 0.5, 4, None) == [[0, 1, 2], [2, 3, 0]]
    with pytest.raises(UserError, match="column 4"):
        choose_columns([[0, 4]], 0, 4, None)


def test_the_views_travel_with_the_weights():
    first, second = MVP().build(20), MVP().build(20)
    assert first.encode.columns != second.encode.columns
    second.load_state_dict(first.state_dict())
    assert first.encode.columns == second.encode.columns


def test_neighbour_scoring_learns_to_prune_the_stranger_and_nobody_else():
    torch.manual_seed(0)
    ring = torch.eye(12).roll(1, 0)
    labels = [torch.full((12,), kind) for kind in range(3)]  # every node has its neighbours' label
    mvp = MVP().build(3, {"labels": [0, 1, 2]})
    clean = batch_of([(one_hot(each, 3).float(), ring + ring.T) for each in labels])
    optimizer = torch.optim.Adam(mvp.parameters(), 0.01)
    for _ in range(50):
        optimizer.zero_grad()
        mvp(clean).losses["features"].mean().backward()
        optimizer.step()
    x = clean.x.clone()
    x[5] = x[30]
    x[17] *= 0.9  # an outlier within its graph, but far more likely than a blind guess
    assert (~mvp(clean.replace(x=x)).kept).nonzero().flatten().tolist() == [5]


def test_by_default_only_nodes_with_features_of_their_own_are_judged_by_their_neighbours():
    assert "adjacency" in MVP().build(2, {"degree": [0, 1]})(batch_of([random_graph(6, 2)])).losses
    assert "adjacency" not in MVP().build(2, {"degree": [0], "labels": [1]})(batch_of([random_graph(6, 2)])).losses


def test_structural_encodings_are_predicted_only_as_a_last_resort_and_never_as_labels():
    assert (
        "adjacency" in MVP().build(3, {"degree": [0], "structure/walks": [1, 2]})(batch_of([random_graph(6, 3)])).losses
    )
    decode = MVP().build(5, {"structure/walks": [0, 1], "pos": [2], "labels/atom": [3, 4]}).decode
    assert (decode.columns.tolist(), decode.one_hot) == ([2, 3, 4], [False, True])
    decode = MVP(scoring="neighbours").build(3, {"degree": [0], "structure/walks": [1, 2]}).decode
    assert decode.one_hot == [True, False]


def test_edge_weights_shape_the_codes_and_the_adjacency_term_asks_only_which_edges_exist():
    torch.manual_seed(0)
    x, a = random_graph(25, 4, dtype=torch.float64)
    weight = torch.rand_like(a) * 3
    weighted, plain = a * (weight + weight.T), batch_of([(x, a)])
    graphs = Graphs.from_csr(
        x, plain.adjacency.rowptr, plain.adjacency.source, plain.nodes.sizes, None, weighted[a > 0]
    )
    mvp = MVP(scoring="printed").build(4).double()
    z, pruned = dense_codes(mvp.encode, x, weighted), mvp(graphs)
    expected = binary_cross_entropy_with_logits(z @ z.T, a)
    assert_close(pruned.losses["adjacency"][0], expected)
    ours, theirs = (torch.autograd.grad(loss, mvp.encode.embed) for loss in (pruned.losses["adjacency"], expected))
    assert_close(ours, theirs)
    left = weighted[pruned.kept][:, pruned.kept]
    assert not pruned.kept.all()
    assert_close(pruned.graphs.edge_weight, left[left > 0])


def test_an_mvp_without_weights_says_so():
    with pytest.raises(UserError, match="build"):
        MVP()(batch_of([random_graph(6, 3)]))
