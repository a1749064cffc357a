import pickle
from copy import deepcopy
from dataclasses import replace

import pytest
import torch
from torch.testing import assert_close

from lightning_gnn.nn import Backbone, GraphNetwork, Layers, NodeNetwork
from lightning_gnn.nn.pooling import set_progress
from registry import CONVS, PRUNERS, Pool, Pooled, Pruner, convs, pools, pruners
from registry.backbone.builder import Builder
from registry.backbone.stage import Stage
from registry.errors import UserError
from tests.helpers import batch_of, random_graph

PAPER = Backbone("gcs", 8, 1, "none", 0, False, levels=2, readout=("mean",), skip=False, head_depth=0)
RICH = Backbone(channels=8, depth=2, levels=2, dropout=0.2, readout=("mean", "sum", "max"))
PRUNER_SPECS = [
    *pruners.__all__,
    {"name": "mvp", "scoring": "printed", "task_gradient": True},
    {"name": "degree", "below": 3},
]


def network(backbone, pool="mincut", prune="mvp", edge_features=0):
    torch.manual_seed(0)
    return GraphNetwork(5, edge_features, 3, backbone, pool, PRUNERS.choose(prune).build().build(5))


def awkward_graphs():
    torch.manual_seed(1)
    edgeless = [(torch.randn(size, 5), torch.zeros(size, size)) for size in (1, 7)]
    return [*edgeless, *(random_graph(size, 5) for size in (5, 200, 23))]


@pytest.mark.parametrize("backbone", [PAPER, RICH], ids=["paper", "rich"])
@pytest.mark.parametrize(
    ("pool", "prune"),
    [*((pool, "mvp") for pool in pools.__all__), *(("topk", spec) for spec in PRUNER_SPECS)],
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


def test_the_mlp_backbone_is_blind_to_edges():
    model, (x, a) = network(Backbone(conv="mlp"), "none", "none").eval(), awkward_graphs()[3]
    assert_close(model(batch_of([(x, a)])).logits, model(batch_of([(x, 0 * a)])).logits)


def test_dropout_leaves_the_expected_maximum_as_it_is():
    torch.manual_seed(0)
    stage = Stage(Layers(channels=4, norm="none", dropout=0.5), Builder(CONVS.choose("gin")), 1, 5, 0, "graph")
    copies = batch_of([random_graph(6, 5)] * 400)
    assert_close(copies.max(stage(copies)[0].x).mean(0), copies.max(stage.eval()(copies)[0].x)[0], rtol=0.15, atol=0)


def test_a_label_that_training_rarely_saw_does_not_decide_the_answer_with_synchronised_norms_either():
    model, (x, a) = network(Backbone(channels=8, depth=1), "none", "none"), random_graph(10, 5)
    common = batch_of([(x * torch.tensor([0, 1, 1, 1, 1]), a) for x, a in [random_graph(10, 5) for _ in range(16)]])
    for _ in range(200):  # the running variance of the first input falls to nothing
        model(common)
    rare = batch_of([(x + torch.tensor([1, 0, 0, 0, 0]), a)])
    logits, keys = model.eval()(rare).logits, list(model.state_dict())
    assert logits.abs().max() < 3

    model = torch.nn.SyncBatchNorm.convert_sync_batchnorm(model)
    assert isinstance(model.head[0], torch.nn.SyncBatchNorm)
    assert list(model.state_dict()) == keys
    assert_close(model(rare).logits, logits)


@pytest.mark.parametrize("conv", convs.__all__)
@pytest.mark.parametrize("pool", ["mincut", "topk", "asap"])
def test_every_convolution_trains_around_a_pool_with_a_virtual_node(conv, pool):
    model, graphs = network(replace(RICH, conv=conv, virtual_node=True), pool, "none", 2), awkward_graphs()
    loss = model(batch_of(graphs, 2)).logits.logsumexp(1).sum()
    assert all(gradient.isfinite().all() for gradient in torch.autograd.grad(loss, list(model.parameters())))
    together, alone = model.eval()(batch_of(graphs, 2)), [model(batch_of([graph], 2)).logits for graph in graphs]
    assert_close(together.logits, torch.cat(alone), rtol=1e-3, atol=1e-4)


@pytest.mark.parametrize("conv", convs.__all__)
def test_every_convolution_runs_in_mixed_precision(conv):
    model, graphs = (
        network(replace(RICH, conv=conv, virtual_node=True), "topk", "none", 2),
        batch_of(awkward_graphs(), 2),
    )
    with torch.autocast("cpu", torch.bfloat16):
        loss = model(graphs.replace(edge_weight=torch.rand(len(graphs.edge_attr)))).logits.float().logsumexp(1).sum()
    assert all(gradient.isfinite().all() for gradient in torch.autograd.grad(loss, list(model.parameters())))


@pytest.mark.parametrize(("options", "reaches"), [({}, False), ({"virtual_node": True}, True), ({"conv": "gps"}, True)])
def test_only_a_virtual_node_or_attention_reaches_an_unlinked_node(options, reaches):
    torch.manual_seed(0)
    model, x = (
        NodeNetwork(5, 0, 3, Layers(channels=8, depth=2, **options)).eval(),
        torch.randn(6, 5, requires_grad=True),
    )
    model(batch_of([(x[:3], torch.zeros(3, 3)), (x[3:], torch.zeros(3, 3))])).logits[0].sum().backward()
    assert x.grad.any(1).tolist() == [True, reaches, reaches, False, False, False]
    assert model.sees_whole_graph == reaches


@pytest.mark.parametrize("use", [True, False])
def test_a_node_classifier_uses_edge_features_unless_told_not_to(use):
    model, graphs = NodeNetwork(5, 2, 3, Layers(channels=8, edge_features=use)), batch_of(awkward_graphs(), 2)
    graphs.edge_attr.requires_grad_()
    model(graphs).logits.square().sum().backward()
    assert (graphs.edge_attr.grad is not None) == use


def test_a_node_classifier_drops_out_node_by_node_whatever_its_settings_class():
    torch.manual_seed(0)
    model = NodeNetwork(5, 0, 3, Backbone(channels=8, depth=1, norm="none", dropout=0.5))
    assert len(model(batch_of([(torch.ones(20, 5), torch.zeros(20, 20))])).logits.unique(dim=0)) > 1


@pytest.mark.parametrize("pool", pools.__all__)
def test_each_level_lifts_back_to_the_input_through_pruning(pool):
    model, graphs = network(RICH, pool, {"name": "degree", "share": 0.2}).eval(), batch_of(awkward_graphs())
    steps = []
    for each in model.pools:
        each.register_forward_hook(lambda pool, given, pooled: steps.append((pool, *given)))
    output = model(graphs)
    expected = torch.eye(len(graphs.x))[:, output.kept]
    assert len(output.levels) == len(model.pools)
    for level, (each, given) in zip(output.levels, list(steps), strict=True):
        expected = expected @ each(given).assignment.to_dense()
        h = torch.randn_like(level.graphs.x)
        assert_close(level.assignment.to_dense(), expected)
        assert_close(level.lift(h), expected @ h)


def test_a_network_can_be_copied_and_pickled_after_a_step():
    model, graphs = network(RICH, edge_features=2).eval(), batch_of(awkward_graphs(), 2)
    logits = model(graphs).logits
    for other in (deepcopy(model), pickle.loads(pickle.dumps(model))):
        other.load_state_dict(model.state_dict())
        assert_close(other(graphs).logits, logits)


def test_a_list_of_one_pool_twice_is_that_pool_at_two_levels():
    single, listed = network(RICH, "mincut").eval(), network(replace(RICH, levels=5), ["mincut", "mincut"]).eval()
    assert list(single.state_dict()) == list(listed.state_dict())
    assert_close(single(batch_of(awkward_graphs())).logits, listed(batch_of(awkward_graphs())).logits)


@pytest.mark.parametrize("backbone", [PAPER, RICH], ids=["paper", "rich"])
@pytest.mark.parametrize(
    ("pool", "sizes"),
    [
        ([{"name": "topk", "ratio": 0.5}, "mincut", "topk"], [12, 10, 8]),
        (["mincut", "gmt"], [20, 1]),
        (["topk", "dmon", "set2set"], [19, 10, 1]),
        (["sort"], [1]),
    ],
    ids=str,
)
def test_each_level_has_its_own_pool_and_a_readout_may_come_last(backbone, pool, sizes):
    model = network(backbone, pool, "none", 2)
    output = model(batch_of(awkward_graphs(), 2))
    assert [int(level.graphs.sizes[-1]) for level in output.levels] == sizes
    assert len(output.levels[-1].lift(output.levels[-1].graphs.x)) == 236
    loss = output.logits.logsumexp(1).sum()
    assert all(gradient.isfinite().all() for gradient in torch.autograd.grad(loss, list(model.parameters())))


def test_edge_features_last_until_the_first_pool_that_drops_them():
    model = network(RICH, ["topk", "mincut", "topk"], edge_features=2)
    assert [stage.edge_features for stage in model.stages] == [2, 2, 0, 0]


@pytest.mark.parametrize(("pool", "cause"), [(["gmt", "topk"], "'gmt' is a readout"), ([], "is empty")])
def test_a_list_of_pools_that_makes_no_network_is_refused(pool, cause):
    with pytest.raises(UserError, match=cause):
        network(RICH, pool)


class Fades(Pool):
    def __init__(self, channels: int) -> None:
        super().__init__()

    def forward(self, graphs):
        return Pooled(graphs.replace(x=graphs.x * self.progress))


class FadesAndRemembers(Fades):
    stores_progress = True


@pytest.mark.parametrize(("pool", "evaluated", "keys"), [(Fades, 1.0, 0), (FadesAndRemembers, 0.25, 2)])
def test_a_pool_sees_the_progress_of_training_and_evaluates_as_its_checkpoint_does(pool, evaluated, keys):
    model, loaded, graphs = network(RICH, pool), network(RICH, pool), batch_of(awkward_graphs())
    set_progress(model.pools, 0.25)
    assert [each.progress for each in model.pools] == [0.25, 0.25]
    assert [each.progress for each in model.eval().pools] == [evaluated, evaluated]
    assert len(model.pools.state_dict()) == keys
    loaded.load_state_dict(model.state_dict())
    assert_close(loaded.eval()(graphs).logits, model(graphs).logits)
