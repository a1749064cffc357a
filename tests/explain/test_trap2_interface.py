"""TraP2 as a guest: inside PyG's Explainer, beside a model in use, and given bad input."""

import pytest
import torch
from torch_geometric.data import Batch, Data
from torch_geometric.explain import Explainer
from torch_geometric.nn import GCN, GIN, Sequential, global_mean_pool
from torch_geometric.utils import erdos_renyi_graph

from lightning_gnn.explain import TraP2
from registry.errors import UserError


class Net(torch.nn.Module):
    def __init__(self, level="graph", classes=3, finish=lambda logits: logits):
        super().__init__()
        self.gcn, self.level, self.finish = GCN(4, 8, 2, classes, norm="batch_norm", dropout=0.5), level, finish

    def forward(self, x, edge_index, batch=None, edge_weight=None):
        h = self.gcn(x, edge_index, edge_weight=edge_weight)
        return self.finish(h if self.level == "node" else global_mean_pool(h, batch))


@pytest.fixture
def graph():
    torch.manual_seed(0)
    edge_index = erdos_renyi_graph(14, 0.25)
    batch = torch.zeros(14, dtype=torch.long)
    return {"x": torch.randn(14, 4), "edge_index": edge_index, "batch": batch, "edge_weight": edge_index.sum(0) / 9}


def explainer(model, level, mode="multiclass", returns="raw", nodes="object", kind="model"):
    config = {"mode": f"{mode}_classification", "task_level": level, "return_type": returns}
    return Explainer(model, TraP2(), kind, config, node_mask_type=nodes, edge_mask_type="object")


def assert_same(first, second, tolerance=0.0):
    for name in ("node_scores", "feature_scores", "edge_scores", "subgraph"):
        torch.testing.assert_close(getattr(first, name), getattr(second, name), atol=tolerance, rtol=0)


@pytest.mark.parametrize(("level", "index"), [("graph", None), ("node", 3)])
@pytest.mark.parametrize(
    ("mode", "returns", "finish"),
    [
        ("multiclass", "raw", lambda logits: logits),
        ("multiclass", "probs", lambda logits: logits.softmax(1)),
        ("multiclass", "log_probs", lambda logits: logits.log_softmax(1)),
        ("binary", "raw", lambda logits: logits[:, 0]),
        ("binary", "probs", lambda logits: logits.sigmoid()),
    ],
)
def test_every_form_of_output_gives_the_masks_of_the_logits(graph, level, index, mode, returns, finish):
    model = Net(level, 1 if mode == "binary" else 3)
    expected = TraP2().explain(model, index=index, **graph)
    model.finish = finish
    explanation = explainer(model, level, mode, returns)(index=index, **graph)
    torch.testing.assert_close(explanation.node_mask[:, 0], expected.node_scores, atol=0.01, rtol=0)
    torch.testing.assert_close(explanation.edge_mask, expected.edge_scores, atol=0.01, rtol=0)
    assert explanation.trust[0].fit == pytest.approx(expected.trust.fit, abs=0.01)


def test_feature_masks_and_a_chosen_class(graph):
    model = Net()
    scores = TraP2().explain(model, target=2, **graph).feature_scores
    for nodes, expected in [("attributes", scores), ("common_attributes", scores.sum(0)[None] / scores.sum(0).max())]:
        explanation = explainer(model, "graph", nodes=nodes, kind="phenomenon")(target=torch.tensor([2]), **graph)
        torch.testing.assert_close(explanation.node_mask, expected)


def test_a_graph_of_a_batch_is_explained_as_if_alone(graph):
    model, other = Net(), Data(torch.randn(3, 4), torch.tensor([[0, 1], [1, 0]]))
    batch = Batch.from_data_list([other, Data(graph["x"], graph["edge_index"])])
    alone = TraP2().explain(model, graph["x"], graph["edge_index"], batch=graph["batch"])
    explanation = explainer(model, "graph")(batch.x, batch.edge_index, index=1, batch=batch.batch)
    torch.testing.assert_close(explanation.node_mask[:, 0], torch.cat([torch.zeros(3), alone.node_scores]))
    both = explainer(model, "graph")(batch.x, batch.edge_index, batch=batch.batch)
    assert (len(both.trust), both.node_mask[:3].max(), both.node_mask[3:].max()) == (2, 1, 1)


def test_pygs_sequential_is_given_the_batch_that_it_names(graph):
    model = Net()
    layers = [(model.gcn, "x, edge_index -> x"), (global_mean_pool, "x, batch -> x")]
    plain, sequential = (
        TraP2().explain(each, graph["x"], graph["edge_index"])
        for each in (model, Sequential("x, edge_index, batch", layers))
    )
    assert_same(plain, sequential)


def test_the_model_its_input_and_the_global_generator_are_left_alone(graph):
    model = Net().train()
    model.gcn.norms[0].eval()
    before = [value.clone() for value in (*model.state_dict().values(), *graph.values(), torch.get_rng_state())]
    modes = [module.training for module in model.modules()]
    TraP2().explain(model, **graph)
    assert all(map(torch.equal, before, (*model.state_dict().values(), *graph.values(), torch.get_rng_state())))
    assert [module.training for module in model.modules()] == modes
    assert all(parameter.grad is None for parameter in model.parameters())


@pytest.mark.parametrize("preset", ["default", "paper"])
@pytest.mark.parametrize(("level", "index"), [("graph", None), ("node", 3)])
def test_only_the_seed_decides_the_result(graph, preset, level, index):
    model, quick = Net(level), {"probes": 100, "epochs": 10}
    trap2 = TraP2(preset, **quick)
    first = trap2.explain(model, index=index, **graph)
    torch.manual_seed(5)
    with torch.inference_mode():
        assert_same(trap2.explain(model, index=index, **graph), first)
    assert_same(TraP2(preset, memory_mb=0.1, **quick).explain(model, index=index, **graph), first, 1e-3)
    assert not TraP2(preset, 1, **quick).explain(model, index=index, **graph).node_scores.equal(first.node_scores)


def test_batches_are_well_formed_and_within_the_budget(graph):
    model, calls = Net(), []
    model.register_forward_pre_hook(lambda _, args, kwargs: calls.append((*args, kwargs["batch"])), with_kwargs=True)
    TraP2(memory_mb=0.25, node_rates=(0.1, 0.9)).explain(model, **graph)
    assert len(calls) < sum(int(batch[-1]) + 1 for _, _, batch in calls) / 5
    for x, edge_index, batch in calls:
        assert len(x) + edge_index.size(1) <= 0.25 * 2**20 / (32 * 8)
        assert batch[0] == 0
        assert set(batch.diff().tolist()) <= {0, 1}
        assert torch.equal(*batch[edge_index])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"preset": "papre"}, "Did you mean paper"),
        ({"probs": 9}, "Did you mean probes"),
        ({"pattern": "node"}, "'pattern'.*'both' or 'nodes'"),
        ({"probes": 2}, "probes must be at least"),
        ({"node_rates": (0.1, 1.0)}, "node_rates.*less than 1"),
        ({"memory_mb": 0}, "memory_mb.*greater than 0"),
    ],
)
def test_bad_settings_are_named(options, message):
    with pytest.raises(UserError, match=message):
        TraP2(**options)


@pytest.mark.parametrize(
    ("model", "change", "message"),
    [
        (Net(), {"x": torch.empty(0, 4)}, "at least one node"),
        (Net(), {"edge_index": torch.zeros(3, 2, dtype=torch.long)}, r"shape \[2, edges\]"),
        (Net(), {"edge_index": torch.tensor([[0], [14]])}, "outside 0 to 13"),
        (Net(), {"target": 3}, "class 3"),
        (Net(), {"batch": torch.arange(14)}, "one graph"),
        (Net(), {"index": 1}, "one row per node"),
        (Net("node"), {}, "Give index"),
        (Net("node"), {"index": 14}, "node 14"),
        (Net(finish=lambda logits: logits * torch.nan), {}, "NaN"),
        (GCN(4, 8, 2, cached=True), {"index": 1}, "cached=True"),
    ],
)
def test_bad_input_is_named(graph, model, change, message):
    with pytest.raises(UserError, match=message):
        TraP2().explain(model, **graph | change)


def test_the_paper_preset_refuses_a_table_of_probes_beyond_the_budget():
    star = torch.stack([torch.arange(1, 100), torch.zeros(99, dtype=torch.long)])
    with pytest.raises(UserError, match="Raise memory_mb"):
        TraP2("paper").explain(GIN(800, 2, 1), torch.ones(100, 800), star, index=0)
