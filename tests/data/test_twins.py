from itertools import combinations

import networkx as nx
import numpy as np
import pytest
import torch
from torch_geometric.data import Data
from torch_geometric.utils import from_networkx

from lightning_gnn.data import GraphDataModule, Reading, load, twins
from lightning_gnn.data.splits import make_split
from lightning_gnn.data.subtrees import subtree_labels
from registry.errors import UserError


def bare(shape, y=None):
    return Data(None, from_networkx(shape).edge_index, y=y, num_nodes=len(shape))


def renumbered(graph, rng):
    order, copy = torch.from_numpy(rng.permutation(graph.num_nodes)), graph.clone()
    copy.edge_index = order.argsort()[graph.edge_index]
    copy.x = None if graph.x is None else graph.x[order]
    return copy


def digests(graphs, **reading):
    return load(graphs, Reading(**reading), None).digests.tolist()


def ready(source, **options):
    data = GraphDataModule(source, **options)
    data.setup()
    return data


def copies(counts, labels):
    """`counts[k]` copies of a graph that is unlike the others, with `labels` in turn."""
    kinds = np.arange(len(counts)).repeat(counts)
    return [Data(torch.tensor([kind + 0.5]), y=y) for kind, y in zip(kinds, labels, strict=True)], kinds


def circulant_skip_links():
    return [nx.circulant_graph(41, [1, skip]) for skip in (2, 3, 4, 5, 6, 9, 11, 12, 13, 16)]


@pytest.mark.parametrize("seed", range(3))
def test_a_digest_depends_on_nothing_but_the_graph(random_graphs, monkeypatch, seed):
    rng = np.random.default_rng(seed)
    source = random_graphs(20, seed) + random_graphs(4, seed, largest=300)
    for graph in source:
        graph.edge_weight = torch.rand(graph.num_edges)
    expected = digests(source)
    assert [digests([renumbered(graph, rng)])[0] for graph in source] == expected
    monkeypatch.setattr(twins, "CHUNK", 50)
    assert digests([Data(num_nodes=0), *source[::-1], Data(num_nodes=0)])[1:-1] == expected[::-1]


def test_digests_stay_as_checkpoints_store_them():
    graph = Data(torch.tensor([5, 7, 7]), torch.tensor([[0, 1], [1, 2]]), torch.tensor([0.5, -0.0]))
    assert digests([graph]) == [8416288439407263839]


def test_every_small_graph_has_its_own_digest():
    atlas = [bare(shape) for shape in nx.graph_atlas_g()[1:]]
    assert len(set(digests(atlas))) == len(atlas) == 1252


def test_graphs_that_weisfeiler_lehman_confuses_differ():
    decalin = nx.cycle_graph(10)
    decalin.add_edge(0, 5)
    bicyclopentyl = nx.disjoint_union(nx.cycle_graph(5), nx.cycle_graph(5))
    bicyclopentyl.add_edge(0, 5)
    cubic = [nx.random_regular_graph(3, 100, seed) for seed in range(20)]
    shapes = [decalin, bicyclopentyl, *circulant_skip_links(), *cubic]
    assert len(set(digests(list(map(bare, shapes))))) == len(shapes)


def test_long_chains_differ_by_their_order():
    def chain(marks):
        return Data(torch.isin(torch.arange(300), torch.tensor(marks)).long(), bare(nx.path_graph(300)).edge_index)

    first, second, mirrored = digests([chain([80, 160]), chain([80, 170]), chain([139, 219])])
    assert first == mirrored != second


def test_any_content_tells_graphs_apart():
    edges = torch.tensor([[0, 1, 2], [1, 2, 3]])
    base = {"x": torch.eye(4)[:, :2], "edge_index": edges, "edge_attr": torch.tensor([1, 2, 3])}
    changes = [
        {},
        {"x": torch.eye(4)[:, [1, 0]]},
        {"edge_attr": torch.tensor([1, 3, 2])},
        {"edge_weight": torch.tensor([1.0, 1, 2])},
        {"edge_index": edges.flip(0)},
    ]
    graphs = [Data(**base | change) for change in changes]
    assert len(set(digests(graphs, directed=True))) == 5
    assert len(set(digests(graphs, edge_weights=False))) == 3


@pytest.mark.filterwarnings("ignore:The hashes")
def test_subtree_labels_match_networkx():
    shape = nx.random_labeled_tree(200, seed=0)
    nx.set_node_attributes(shape, {node: node % 2 for node in shape}, "label")
    expected = nx.weisfeiler_lehman_subgraph_hashes(shape, node_attr="label", iterations=3)
    graphs = load(bare(shape), target=None)
    rounds = subtree_labels(graphs.rowptr, graphs.neighbours, np.arange(200, dtype=np.uint64) % 2)
    for depth in range(3):
        ours, theirs = next(rounds).tolist(), [expected[node][depth] for node in range(200)]
        assert len(set(ours)) == len(set(theirs)) == len(set(zip(ours, theirs, strict=True)))


@pytest.mark.parametrize("options", [{}, {"split": "kfold", "fold": 2}, {"split_column": "part"}])
def test_twins_stay_in_one_part(options):
    rng = np.random.default_rng(0)
    source = [bare(shape, k % 2) for k, shape in enumerate(nx.graph_atlas_g()[100:200])]
    for k, graph in enumerate(source):
        graph.part = "train" if k < 90 else "test"
    source += [renumbered(graph, rng) for graph in source]
    source[0].y = 1
    data = ready(source, **options)
    for one, other in combinations(data.split.to_dict().values(), 2):
        assert not {i % 100 for i in one} & {i % 100 for i in other}
    assert (data.leaked, len(data.split.test), len(data.split.val)) == (0, 20, pytest.approx(18, abs=2))
    assert data.summary["Duplicates"].startswith("100 of 200 graphs repeat another, in 100 groups, 1 with conflicting")


def test_a_split_that_opts_out_counts_its_leaks():
    source, kinds = copies([2] * 100, np.arange(200) // 100)
    data = ready(source, group_twins=False)
    assert data.split.to_dict() == make_split(data.graphs, "random").to_dict()
    assert data.leaked == np.isin(kinds[data.split.test], kinds[data.split.train]).sum() > 10
    assert f"{data.leaked} of 20 test graphs have a duplicate in training" in data.summary["Duplicates"]


def test_twins_are_what_the_model_sees():
    source = [Data(torch.rand(1 + k // 2, 1), y=k % 2) for k in range(100)]
    assert "Duplicates" not in ready(source).summary
    data = ready(source, attributes=False)
    assert data.summary["Duplicates"].startswith("50 of 100") and not set(data.split.test // 2) & set(
        data.split.train // 2
    )


@pytest.mark.parametrize("seed", range(5))
def test_huge_groups_leave_the_parts_in_proportion(seed):
    rng = np.random.default_rng(seed)
    counts = [300, 150, 90, *rng.integers(2, 25, 40), *[1] * 400]
    y = rng.choice(3, sum(counts), p=[0.6, 0.3, 0.1])
    source, kinds = copies(counts, y)
    graphs = load(source)
    split = make_split(graphs, "random", seed=seed, twins=graphs.digests)
    for part, fraction in ((split.test, 0.1), (split.val, 0.09)):
        assert np.bincount(y[part]) == pytest.approx(fraction * np.bincount(y), abs=3)
        assert not set(kinds[part]) & set(kinds[split.train])
    folds = [make_split(graphs, "kfold", fold, 4, seed, graphs.digests).test for fold in range(4)]
    assert sorted(np.concatenate(folds)) == list(range(len(y))) and np.ptp(list(map(len, folds))) < 0.03 * len(y)
    again = make_split(graphs, "random", seed=seed + 1, twins=graphs.digests)
    assert len(np.intersect1d(again.test, split.test)) < 0.6 * len(split.test)


@pytest.mark.parametrize("seed", range(5))
def test_three_distinct_graphs_of_a_class_reach_every_part(seed):
    source, _ = copies([20] * 3 + [1] * 100, [1] * 60 + [0] * 100)
    data = ready(source, split_seed=seed)
    assert [data.graphs.y[part].sum() for part in data.split.to_dict().values()] == [20] * 3


def test_few_distinct_graphs_name_the_option():
    source = [bare(shape, k) for k, shape in enumerate(circulant_skip_links())] * 15
    data = ready(source)
    assert [len(part) for part in data.split.to_dict().values()] == [120, 15, 15]
    assert "The train part has no graph of 2" in " ".join(data.notes) and "--data.group_twins" in data.notes[-1]
    source, _ = copies([30, 30], [0, 1] * 30)
    with pytest.raises(UserError, match=r"copies of only 2\. --data.group_twins false"):
        ready(source)
    assert ready(source, group_twins=False).leaked == 6
