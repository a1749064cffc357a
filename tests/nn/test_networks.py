import pytest
import torch
from torch.testing import assert_close
from torch_geometric.nn import GCNConv, GINEConv

from lightning_gnn.nn import PRUNERS, Backbone, GraphNetwork, Pruner, build_pruner
from lightning_gnn.nn.backbone import Stage
from lightning_gnn.nn.convolutions import GCN, GCS, GIN
from registry import registered_pools
from tests.helpers import batch_of, random_graph

PAPER = Backbone("gcs", 8, 1, "none", 0, False, levels=2, readout=("mean",), skip=False, head_depth=0)
RICH = Backbone(channels=8, depth=2, levels=2, dropout=0.2, readout=("mean", "sum", "max"))
PRUNER_SPECS = [*PRUNERS, {"name": "mvp", "scoring": "printed", "task_gradient": True}, {"name": "degree", "below": 3}]


def network(backbone, pool="mincut", prune="mvp", edge_features=0):
    torch.manual_seed(0)
    return GraphNetwork(5, edge_features, 3, backbone, pool, build_pruner(prune).build(5))


def awkward_graphs():
    torch.manual_seed(1)
    edgeless = [(torch.randn(size, 5), torch.zeros(size, size)) for size in (1, 7)]
    return [*edgeless, *(random_graph(size, 5) for size in (5, 200, 23))]


@pytest.mark.parametrize("backbone", [PAPER, RICH], ids=["paper", "rich"])
@pytest.mark.parametrize(
    ("pool", "prune"),
    [*((pool, "mvp") for pool in registered_pools()), *(("topk", spec) for spec in PRUNER_SPECS)],
    ids=str,
)
def test_a_graph_gets_the_same_answer_alone_and_in_a_batch(backbone, pool, prune):
    model, graphs = network(backbone, pool, prune, 2).eval(), awkward_graphs()
    together, alone = model(batch_of(graphs, 2)), [model(batch_of([graph], 2)) for graph in graphs]
    assert_close(together.logits, torch.cat([output.logits for output in alone]), rtol=1e-3, atol=1e-4)
    if together.kept is not None:
        assert together.kept.tolist() == torch.cat([output.kept for output in alone]).tolist()
    for term, (_, loss) in enumerate(together.losses):
        assert_close(loss, torch.cat([output.losses[term][1] for output in alone]), rtol=1e-3, atol=1e-4)


@pytest.mark.parametrize("backbone", [PAPER, RICH], ids=["paper", "rich"])
@pytest.mark.parametrize("prune", PRUNER_SPECS, ids=str)
@pytest.mark.parametrize("graphs", [slice(1), slice(1, 2), slice(None)], ids=["one node", "edgeless", "mixed"])
def test_every_weight_gets_a_finite_gradient(backbone, prune, graphs):
    model = network(backbone, prune=prune, edge_features=2)
    output = model(batch_of(awkward_graphs()[graphs], 2))
    loss = output.logits.logsumexp(1).sum() + sum(loss.sum() for _, loss in output.losses)
    assert loss.isfinite()
    assert all(gradient.isfinite().all() for gradient in torch.autograd.grad(loss, list(model.parameters())))


@pytest.mark.parametrize("pool", ["mincut", "topk", "none"])
def test_a_pruned_node_counts_nowhere(pool):
    model, (x, a) = network(RICH, pool).eval(), awkward_graphs()[3]
    pruned = model(batch_of([(x, a)]))
    assert not pruned.kept.all()
    model.pruner = Pruner()
    assert_close(pruned.logits, model(batch_of([(x[pruned.kept], a[pruned.kept][:, pruned.kept])])).logits)


def test_the_papers_levels_have_20_and_10_clusters_and_each_has_losses():
    model = network(PAPER, prune="none")
    assert [pool.assign.out_features for pool in model.pools] == [20, 10]
    assert [name for name, _ in model(batch_of(awkward_graphs())).losses] == ["pool/cut", "pool/orthogonality"] * 2


def test_the_task_loss_reaches_the_scores_only_if_asked():
    for task_gradient in (False, True):
        model = network(PAPER, prune={"name": "mvp", "task_gradient": task_gradient})
        model(batch_of(awkward_graphs())).logits.sum().backward()
        gradient = model.pruner.encode.convolve.grad
        assert (gradient is not None and bool(gradient.any())) == task_gradient


def test_convolutions_match_their_references():
    torch.manual_seed(0)
    x, a = random_graph(30, 4)
    graphs = batch_of([(x, a)], 2)
    gcs, scale = GCS(4, 6, 0), a.sum(1).clamp(min=1).rsqrt()
    assert_close(gcs(graphs), gcs.linear(x) + scale[:, None] * a * scale @ x @ gcs.neighbours)

    gcn, reference = GCN(4, 6, 0), GCNConv(4, 6)
    reference.lin.weight, reference.bias = gcn.linear.weight, gcn.linear.bias
    assert_close(gcn(graphs), reference(x, graphs.edge_index))

    gin, reference = GIN(4, 6, 2), GINEConv(torch.nn.Identity())
    messages = reference(x, graphs.edge_index, gin.edge(graphs.edge_attr))
    assert_close(gin(graphs), gin.second(gin.first(messages).relu()))


def test_the_mlp_backbone_is_blind_to_edges():
    model, (x, a) = network(Backbone(conv="mlp"), "none", "none").eval(), awkward_graphs()[3]
    assert_close(model(batch_of([(x, a)])).logits, model(batch_of([(x, 0 * a)])).logits)


def test_the_controls_prune_what_they_say():
    path = torch.eye(10).roll(1, 1).triu()
    graphs = batch_of([(torch.ones(10, 1), path + path.T)])
    assert build_pruner({"name": "degree", "below": 2})(graphs).kept.tolist() == [False, *[True] * 8, False]
    assert build_pruner({"name": "degree", "share": 0.1})(graphs).kept.tolist() == [*[True] * 9, False]
    assert build_pruner({"name": "degree", "below": 9})(graphs).kept.sum() == 1
    torch.manual_seed(0)
    many = batch_of([random_graph(40, 1) for _ in range(100)])
    kept = [build_pruner({"name": "random", "share": 0.2, "seed": seed})(many).kept.float() for seed in (0, 1)]
    assert kept[0].mean() == pytest.approx(0.8, abs=0.02)
    assert (kept[0] * kept[1]).mean() == pytest.approx(0.64, abs=0.03)
    assert kept[0].view(100, 40).mean(0).min() > 0.6  # no position is always unlucky


def test_dropout_leaves_the_expected_maximum_as_it_is():
    torch.manual_seed(0)
    stage = Stage(Backbone(channels=4, norm="none", dropout=0.5), 1, 5, 0)
    copies = batch_of([random_graph(6, 5)] * 400)
    assert_close(copies.max(stage(copies).x).mean(0), copies.max(stage.eval()(copies).x)[0], rtol=0.15, atol=0)


def test_a_label_that_training_rarely_saw_does_not_decide_the_answer():
    model, (x, a) = network(Backbone(channels=8, depth=1), "none", "none"), random_graph(10, 5)
    common = batch_of([(x * torch.tensor([0, 1, 1, 1, 1]), a) for x, a in [random_graph(10, 5) for _ in range(16)]])
    for _ in range(200):  # the running variance of the first input falls to nothing
        model(common)
    assert model.eval()(batch_of([(x + torch.tensor([1, 0, 0, 0, 0]), a)])).logits.abs().max() < 3
