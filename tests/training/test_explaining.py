"""Signed effects, the dataset-wide view and the pool's levels, on models that are trained here."""

import csv
from pathlib import Path

import networkx as nx
import numpy as np
import pytest
import torch
from scipy.sparse import csr_array
from torch_geometric.data import Data
from torch_geometric.explain import Explainer

from lightning_gnn import GraphClassifier, GraphDataModule, RunConfig, TraP2, TraP2Callback, run
from lightning_gnn.data import load
from lightning_gnn.data.motifs import MOTIFS
from lightning_gnn.targets.target import Question
from lightning_gnn.training import fragments
from lightning_gnn.training.as_pyg import AsPyG
from lightning_gnn.training.epoch import Evaluation
from lightning_gnn.training.explanations import explain
from lightning_gnn.training.inspection import collapse, inspect
from lightning_gnn.training.sample import Sample
from lightning_gnn.training.substructures import CHANCE, _run_without, p_value, survey
from tests.helpers import ROOT, blocks, read_json, save_graphs

QUICK = {
    "trainer": {"max_epochs": 3, "logger": False, "accelerator": "cpu", "enable_progress_bar": False},
    "model.backbone": {"channels": 16, "depth": 2},
    "explain": {"graphs": 2, "probes": 100},
}
OFFSET, PER_CHLORINE, PER_OXYGEN = 1e6, 30, -20


def fit(folder, dataset, **options):
    return run(RunConfig.of(QUICK, {"data.dataset": dataset, "run_dir": folder}, options), say=lambda _: None)


def substructures(folder):
    with (folder / "substructures.csv").open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def scored(model, data):
    return model.eval().evaluate(data.test_dataloader())


@pytest.fixture(scope="module")
def chains(tmp_path_factory):
    """The default ensemble on a value far from zero, which each chlorine raises and each hydroxyl lowers."""
    folder, rng, lines = tmp_path_factory.mktemp("chains"), np.random.default_rng(0), ["id,smiles,noise,weight"]
    for k in range(300):
        smiles = "C" + "".join(rng.choice(["C", "C(Cl)", "C(O)"], rng.integers(3, 9), p=[0.6, 0.2, 0.2])) + "C"
        weight = OFFSET + PER_CHLORINE * smiles.count("Cl") + PER_OXYGEN * smiles.count("O")
        lines.append(f"=<i>{k},{smiles},{rng.normal()},{weight}")
    (folder / "chains.csv").write_text("\n".join(lines))
    options = {"data.label_columns": ["noise", "weight"], "explain.task": "weight", "trainer.max_epochs": 6}
    return fit(folder / "run", folder / "chains.csv", **options, **{"explain.graphs": 6})


def test_effects_are_signed_and_in_the_unit_of_the_chosen_value(chains):
    records = read_json(chains.folder / "explanations.json")
    effects, names = (np.concatenate([record[key] for record in records]) for key in ("node_effects", "node_names"))
    assert {record["unit"] for record in records} == {"weight"}
    assert effects[names == "Cl"].mean() == pytest.approx(PER_CHLORINE, rel=0.6)
    assert effects[names == "O"].mean() == pytest.approx(PER_OXYGEN, rel=0.6)
    assert not {"charge = 0", "aromatic = False", "clustering"} & {name for r in records for name in r["features"]}


def test_the_nearest_graphs_are_from_training_and_carry_their_labels(chains):
    graphs, split = chains.data.graphs, chains.data.split
    for other in (other for record in chains.explanations for other in record["nearest"]):
        assert (i := graphs.ids.index(other["id"])) not in split.test
        assert other["label"] == graphs.y[i, 1]
    (own,) = explain(chains.model, graphs, split.train[:1], TraP2(probes=8))
    assert own["nearest"][0]["similarity"] == 1


def test_the_view_shows_fragments_and_keeps_ids_as_text(chains):
    rows = substructures(chains.folder)
    raises, lowers = ([row for row in rows if sign * float(row["effect"]) > 0] for sign in (1, -1))
    assert "Cl" in raises[0]["substructure"] and "O" in lowers[0]["substructure"]
    assert all(float(row["low"]) < float(row["effect"]) < float(row["high"]) for row in rows)
    assert all(row["examples"].startswith("'=<i>") for row in rows)
    page = (chains.folder / "report.html").read_text("utf-8")
    assert "=&lt;i&gt;" in page and "<i>" not in page
    titles = ["Test scores", "Each value", "Calibration", "What the model learnt", "The worst errors", "Explanations"]
    places = [page.index(f"<h2>{title}") for title in [*titles, "What the pool does", "Training"]]
    assert places == sorted(places)


def test_a_value_that_was_not_learnt_has_no_view(chains):
    test = scored(chains.model, chains.data)
    assert not survey(AsPyG(chains.model, "noise"), chains.data.graphs, test, 6).supported


def test_a_graph_without_a_substructure_is_predicted_as_that_graph(chains):
    adapter, graphs, ids = AsPyG(chains.model.eval()), chains.data.graphs, np.array([7, 3])
    sample = Sample.of(graphs, adapter.features, ids)
    removed = csr_array(([1], ([0], [sample.node_ptr[1] + 2])), (2, sample.node_ptr[-1]))
    cut = Data(**adapter.features.content(graphs, 3)).subgraph(torch.arange(graphs.sizes[3]) != 2)
    with torch.no_grad():
        expected = torch.cat([adapter.run(**cut.to_dict()).logits, adapter.run(**adapter.inputs(graphs, 7)).logits])
        torch.testing.assert_close(
            _run_without(adapter, sample, np.array([1, 0]), removed), expected, atol=1e-4, rtol=0
        )


@pytest.mark.parametrize(("tasks", "task"), [(0, None), (3, 2)])
def test_pygs_explainer_gives_the_effects_of_the_records(tasks, task):
    data = GraphDataModule(save_graphs("graphs.pt", tasks=tasks))
    model = GraphClassifier(backbone={"channels": 8}, subtree_models=False, members=2, calibrate=False)
    model.attach(data, "test")
    task = task and model.schema.target.names[task]
    module = AsPyG(model.eval(), task)
    explainer = Explainer(module, TraP2(probes=40), "model", module.model_config, node_mask_type="object")
    (record,) = explain(model, data.graphs, [5], TraP2(probes=40), task)
    assert record["unit"] == "log-odds" and any(record["node_effects"])
    found = explainer(**module.inputs(data.graphs, 5)).node_effects
    assert found.tolist() == pytest.approx(record["node_effects"], abs=1e-5)


def test_the_manuals_example_explains_a_value_in_its_unit(chains):
    Path("RUN").symlink_to(chains.folder)
    Path("molecules.csv").write_text("smiles\nCC(Cl)CC(O)C\n")
    (block,) = [block for block in blocks(ROOT / "docs/trap2.md", "python") if "AsPyG" in block]
    exec(block.replace("task=None", "task='weight'"), names := {})
    assert float(names["explanation"].prediction) == pytest.approx(OFFSET + PER_CHLORINE + PER_OXYGEN, abs=15)
    elements = names["graphs"].node_names(0)
    assert names["explanation"].node_effects[elements.index("Cl")] > 5
    assert names["explanation"].node_effects[elements.index("O")] < -5


def test_a_constant_attribute_is_no_top_feature():
    graphs = torch.load(save_graphs("graphs.pt"), weights_only=False)
    for graph in graphs:
        graph.x[:, 1] = 1
    model, data = GraphClassifier("topk", "none", {"channels": 8}, calibrate=False), GraphDataModule(graphs)
    model.attach(data, "fit")
    names = model.schema.features.content_names
    assert [names[k] for k in AsPyG(model).constant_features(data.graphs)] == ["attribute 1"]
    assert "attribute 1" not in explain(model.eval(), data.graphs, [4], TraP2(probes=16))[0]["features"]


def test_the_bar_moves_within_one_explanation(chains, monkeypatch):
    steps = []
    monkeypatch.setattr("tqdm.tqdm.update", lambda bar, step: steps.append(step) or setattr(bar, "n", bar.n + step))
    explain(chains.model, chains.data.graphs, [0], TraP2(probes=16), progress=True)
    assert sum(steps) == pytest.approx(1) and sum(step > 0 for step in steps) > 2


@pytest.mark.parametrize(
    ("options", "count", "seconds"),
    [
        ({}, 1, 50),
        ({}, 6, 20),
        ({}, 1000, 10),
        ({"total_seconds": 6}, 12, 0.5),
        ({"total_seconds": None}, 12, 50),
        ({"seconds": 80}, 12, 80),
        ({"preset": "paper"}, 12, None),
        ({"preset": "paper", "total_seconds": 24}, 12, 2),
    ],
)
def test_explanations_share_the_time_budget(options, count, seconds):
    assert TraP2Callback(**options)._budgeted(count).settings.seconds == seconds


def test_the_view_finds_each_classs_motif(tmp_path):
    rows = substructures(fit(tmp_path / "run", "motifs", **{"trainer.max_epochs": 5}).folder)
    for name, edges in MOTIFS.items():
        best = next(row for row in rows if row["of"].endswith(name))
        found = [pair.strip("()").split(", ") for pair in best["edges"].split("; ")]
        assert nx.is_isomorphic(nx.Graph(found), nx.Graph(edges))
        assert (float(best["low"]) > 0, best["graphs"], best["mean_label_with"]) == (True, "200", "1")


def test_shuffled_labels_are_learnt_by_heart_and_nothing_is_claimed(tmp_path):
    motifs, graphs = load("motifs"), []
    for i, label in enumerate(np.random.default_rng(0).permutation(motifs.y[:300])):
        x = torch.eye(4)[motifs.nodes.labels[motifs.node_range(i), 0].astype(int)]
        graphs.append(Data(x, torch.from_numpy(motifs.edge_index(i)), y=torch.tensor([label])))
    torch.save(graphs, "shuffled.pt")
    done = fit(tmp_path / "run", "shuffled.pt")
    train = done.data.split.train
    assert (done.model.predict("shuffled.pt")[train].argmax(1).numpy() == done.data.graphs.y[train]).mean() > 0.5
    assert not (done.folder / "substructures.csv").exists()
    assert "No substructure is listed" in (done.folder / "report.html").read_text("utf-8")


@pytest.mark.parametrize("positives", [0.05, 0.5])
def test_chance_passes_for_skill_as_rarely_as_promised(positives):
    rng, question = np.random.default_rng(0), Question("", torch.arange(100.0), None, None)
    passed = [p_value(question._replace(labels=rng.random(100) < positives)) < CHANCE for _ in range(1000)]
    assert np.mean(passed) <= 2 * CHANCE


def numbered(graph):
    adjacency = nx.to_scipy_sparse_array(graph)
    return csr_array((np.arange(1, adjacency.nnz + 1), adjacency.indices, adjacency.indptr), adjacency.shape)


@pytest.mark.parametrize("seed", range(5))
def test_ring_systems_equal_networkxs(seed):
    graph = nx.disjoint_union_all([nx.gnm_random_graph(20, 22, seed=10 * seed + k) for k in range(4)])
    found = {frozenset(np.flatnonzero(row)) for row in fragments.ring_systems(numbered(graph).astype(bool)).toarray()}
    assert found == {frozenset(part) for part in nx.k_edge_components(graph, 2) if len(part) > 1}


def test_occurrences_have_one_key_exactly_if_they_are_isomorphic():
    graph, labels = nx.gnm_random_graph(40, 50, seed=0), np.random.default_rng(0).integers(2, size=40)
    found, kinds = fragments.find(numbered(graph), labels, np.zeros(100, dtype=int)), {}
    for key, roles in zip(found.keys, found.members.toarray(), strict=True):
        part = graph.subgraph(np.flatnonzero(roles)).copy()
        nx.set_node_attributes(
            part, {n: (roles[n], labels[n] if roles[n] != fragments.BLANK else 0) for n in part}, "a"
        )
        alike = [k for k, other in kinds.items() if nx.vf2pp_is_isomorphic(part, other, "a")]
        assert alike == ([key] if key in kinds else [])
        kinds[key] = part


@pytest.mark.parametrize("shape", ["no edges", "dense", "weighted"])
def test_the_view_copes_with_any_graphs(shape, tmp_path):
    """Node 0's label is the class. Graphs of one node would vanish without it, and dense ones have no small part."""
    torch.manual_seed(0)
    size, graphs = {"no edges": 1, "dense": 30, "weighted": 5}[shape], []
    edges = (1 - torch.eye(size)).nonzero().T
    for i in range(60 if shape == "dense" else 200):
        x = torch.cat([torch.eye(3)[torch.tensor([i % 2] + [2] * (size - 1))], torch.full((size, 1), i / 100)], 1)
        weights = {"edge_weight": torch.full((edges.size(1),), 1.0 + i)} if shape == "weighted" else {}
        graphs.append(Data(x, edges, y=torch.tensor([i % 2]), **weights))
    model, data = GraphClassifier("none", "none", {"channels": 4, "depth": 1}, calibrate=False), GraphDataModule(graphs)
    model.attach(data, "test")
    y = torch.from_numpy(data.graphs.y)
    perfect = Evaluation(torch.arange(len(y)), torch.eye(2)[y], y, {})
    view = survey(AsPyG(model.eval()), data.graphs, perfect, 6)
    assert view.supported and view.graphs > 0
    sizes = {row["fragment"]["nodes"] for row in view.rows}
    assert {"no edges": not sizes, "dense": sizes <= {1}, "weighted": bool(sizes)}[shape]


def test_a_hub_is_part_of_no_substructure():
    found = fragments.find(numbered(nx.star_graph(5000)), np.zeros(5001, dtype=int), np.zeros(10_000, dtype=int))
    assert found.members.nnz == 5000


@pytest.mark.parametrize(
    ("assignment", "fault"),
    [
        (np.eye(3)[[0, 0, 1, 2]], None),
        (np.eye(3)[[1, 1, 1, 1]], "one_cluster"),
        (np.full((4, 3), 1 / 3) + 0.01 * np.eye(4, 3), "alike"),
        (np.eye(4, 2), None),
        (np.ones((4, 1)), None),
    ],
)
def test_collapsed_clusters_are_told_from_distinct_ones(assignment, fault):
    assert collapse(csr_array(assignment)) == fault


@pytest.mark.parametrize("pools", [["topk", "topk"], ["graclus", "set2set"], ["none"]])
def test_each_level_is_traced_back_to_the_inputs_nodes(dataset, pools):
    model, data = GraphClassifier(pools, "none", {"channels": 8}, calibrate=False), GraphDataModule(dataset)
    model.attach(data, "test")
    pooling = inspect(model, data.graphs, scored(model, data))["pooling"]
    if pools == ["none"]:
        assert pooling is None
        return
    first, second = pooling["levels"]
    assert first["before"] == data.graphs.sizes[data.split.test].mean() > first["after"] == second["before"]
    kept = [np.array(level["clusters"]) >= 0 for level in (first, second)]
    if pools[0] == "topk":
        assert not first["merges"] and (kept[1] <= kept[0]).all() and kept[0].sum() > kept[1].sum() > 0
    else:
        assert first["merges"] and kept[0].all() and second["readout"] and not first["readout"]


def test_the_report_says_when_clusters_have_collapsed(tmp_path, dataset):
    done = fit(tmp_path / "run", dataset, **{"model.pool": "mincut", "explain.graphs": 0, "trainer.max_epochs": 1})
    for parameter in done.model.network.networks[0].pools.parameters():
        parameter.data.zero_()
    callback = TraP2Callback(graphs=0, folder="zeroed", after="test")
    done.trainer.callbacks = [callback]
    done.trainer.test(done.model, datamodule=done.data, verbose=False)
    page = Path("zeroed/report.html").read_text("utf-8")
    assert "have collapsed" in page and "In 100% of the graphs, all nodes are spread" in page
