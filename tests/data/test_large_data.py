"""Data that is read in many blocks and mapped, with the sizes of both turned down."""

import tracemalloc

import numpy as np
import pytest
import torch
from torch_geometric.data import Data

from lightning_gnn import GraphClassifier
from lightning_gnn.data import GraphDataModule, arrays, graphset, limits, load, twins
from lightning_gnn.data.features import inputs
from lightning_gnn.data.features.moments import moments
from lightning_gnn.data.readers import archives
from lightning_gnn.nn.counts.table import Table
from lightning_gnn.training import counting
from registry.errors import UserError


@pytest.fixture
def shrink(monkeypatch, tmp_path):
    """Makes blocks of so many values, and an empty cache."""

    def apply(cells):
        monkeypatch.setenv("LIGHTNING_GNN_CACHE", str(tmp_path / f"cache {cells}"))
        for module, name in [(arrays, "CELLS"), (arrays, "IN_MEMORY"), (archives, "BLOCK"), (twins, "CHUNK")]:
            monkeypatch.setattr(module, name, cells)
        monkeypatch.setattr(inputs, "PREFETCHED", 0)
        monkeypatch.setattr(graphset, "SLOW_DIGESTS", 0)

    return apply


def generated(count, nodes, edges, width):
    """Graphs with loops, repeats and one-way edges, made one at a time."""
    rng = np.random.default_rng(0)
    for i in range(count):
        size = int(rng.integers(nodes // 2, nodes))
        fields = {"x": rng.integers(2 + i % 5, size=(size, 2)), "pos": rng.normal(5, 100, (size, width))}
        fields |= {"edge_index": rng.integers(size, size=(2, edges)), "edge_attr": rng.random((edges, width))}
        fields |= {"edge_weight": rng.random(edges)} if i > 3 else {}
        yield Data(y=i % 3, **{name: torch.from_numpy(values) for name, values in fields.items()})


def as_tu(write_tu, graphs):
    """With the nodes and the edges in random order."""
    rng, sizes = np.random.default_rng(0), np.array([graph.num_nodes for graph in graphs])
    pairs = np.hstack([g.edge_index.numpy() + start for g, start in zip(graphs, sizes.cumsum() - sizes, strict=True)]).T
    nodes, edges = rng.permutation(sizes.sum()), rng.permutation(len(pairs))
    tables = {
        "A": nodes.argsort()[pairs[edges]] + 1,
        "graph_indicator": np.arange(1, len(graphs) + 1).repeat(sizes)[nodes, None],
        "graph_labels": np.array([[graph.y] for graph in graphs]),
        "node_labels": np.vstack([graph.x for graph in graphs])[nodes],
        "node_attributes": np.vstack([graph.pos for graph in graphs])[nodes],
        "edge_attributes": np.vstack([graph.edge_attr for graph in graphs])[edges] * 9 // 1,
    }
    texts = {name: "".join(f"{str(row)[1:-1]}\n" for row in table.tolist()) for name, table in tables.items()}
    return write_tu(edge_labels=None, **texts)


def outcome(source, **options):
    data = GraphDataModule(source, random_walk=3, **options)
    batches = [batch.graphs for batch in data.train_dataloader()]
    tensors = [t.tolist() for g in batches for t in (g.x, g.edge_index, g.edge_attr, g.edge_weight) if t is not None]
    found = data.fingerprint, data.digests.tolist(), data.split.to_dict(), data.schema, data.summary, data.notes
    return data.graphs, (*found, tensors)


@pytest.mark.parametrize("form", ["pyg", "one column", "planted", "tu", "molecules"])
def test_blocks_and_maps_change_nothing(form, shrink, mirror, write_tu, tmp_path):
    source, options = list(generated(40, 12, 15, 1 if form == "one column" else 3)), {"fields": "pos"}
    if form == "planted":
        options["planted"] = 0.2
    elif form == "tu":
        source, options = as_tu(write_tu, source), {}
    elif form == "molecules":
        source, options = tmp_path / "assay.csv", {}
        rows = [f"{'C' * (1 + i % 7)}{end},{i % 2}\n" for end in ("Br", "O", "(", "#N") for i in range(10)]
        source.write_text("".join(["smiles,label\n", *rows]))
    whole, expected = outcome(source, **options)
    assert arrays.map_of(whole.neighbours) is None
    shrink(100)
    for _ in ("cold", "warm"):
        graphs, found = outcome(source, **options)
        assert arrays.map_of(graphs.neighbours) is not None and not graphs.neighbours.flags.writeable
        assert found == expected


@pytest.mark.parametrize("form", ["pyg", "tu"])
def test_memory_stays_far_below_the_size_of_the_data(form, shrink, write_tu):
    outcome(as_tu(write_tu, list(generated(20, 6, 5, 2))))  # the imports are not to count
    source = generated(120, 60, 500, 24) if form == "pyg" else as_tu(write_tu, list(generated(100, 60, 300, 24)))
    shrink(2**14)
    tracemalloc.start()
    try:
        data = GraphDataModule(source, batch_size=1)
        seen = sum(len(batch.ids) for batch in data.train_dataloader())
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert seen == len(data.split.train)
    assert peak < data.graphs.edges.attributes.nbytes / 4


@pytest.mark.parametrize("width", [1, 2, 40])
def test_moments_are_numpys_to_the_last_bit(width):
    values = np.random.default_rng(0).lognormal(0, 9, (20_000, width)).astype(np.float32)
    mean, deviation = moments(lambda: np.split(values, [0, 7, 9001]), width)
    assert mean.tolist() == values.mean(0, dtype=np.float64).tolist()
    assert deviation.tolist() == values.std(0, dtype=np.float64).tolist()


@pytest.mark.parametrize("keys", [[], [3] * 9, [0, 0, 1, 4, 4, 4], [1, 1, 1, 1, 0], [*range(5)] * 7])
def test_grouping_is_a_stable_sort(keys, shrink):
    shrink(4)
    counts, order = arrays.grouped(np.array(keys, dtype=np.int32), 6)
    assert counts.tolist() == [keys.count(key) for key in range(6)]
    assert (order is None) == (keys == sorted(keys))
    assert order is None or order.tolist() == np.argsort(keys, kind="stable").tolist()


@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
def test_later_blocks_keep_the_format_and_the_line_numbers(write_tu, shrink, ending):
    shrink(7)
    decimals = load(write_tu(node_attributes=f"1;2{ending}" * 6 + "0,5;3,25"))
    assert decimals.nodes.attributes[5:].tolist() == [[1, 2], [0.5, 3.25]]
    for line, problem in [("1, x", "expected 2 whole"), ("3, 4", "the edge joins"), ("1, 8", "nodes are numbered")]:
        with pytest.raises(UserError, match=rf"line 11 \('{line}'\): {problem}"):
            load(write_tu(A=ending.join(["1, 2"] * 9 + ["", line]), edge_labels=None))
    with pytest.raises(UserError, match=r"line 7.*expected 2 finite"):
        load(write_tu(node_attributes=f"1, 2{ending}" * 6 + "1, 2, 3"))


def test_a_changed_byte_in_the_cache_is_noticed(write_tu, mirror, tmp_path):
    expected = load(write_tu()).fingerprint
    (entry,) = (tmp_path / "cache/parsed").iterdir()
    for content in (b"\x07" + entry.read_bytes()[1:], b"", b"\0" * 4):
        entry.write_bytes(content)
        assert load(write_tu()).fingerprint == expected


def test_a_spool_leaves_no_file_and_names_an_unwritable_cache(shrink, tmp_path):
    shrink(8)
    assert arrays.joined([np.arange(9), np.arange(2)]).tolist() == [*range(9), 0, 1]
    (tmp_path / "cache 8").rmdir()
    (tmp_path / "cache 8").touch()
    with pytest.raises(UserError, match="LIGHTNING_GNN_CACHE"):
        arrays.joined([np.arange(9)])


def test_node_ids_cannot_overflow():
    limits.check_sizes(np.full(158_100, 300))
    with pytest.raises(UserError, match="2,200,000,000 nodes in all"):
        limits.check_sizes(np.full(11_000, limits.MAX_NODES))


def prepared(**options):
    data, model = GraphDataModule("motifs"), GraphClassifier(**options)
    model.attach(data, "fit")
    counting.prepare(model.network, model.label, data, seed=0)
    return data, model.network.counts


def test_subtrees_are_counted_in_a_bounded_sample(monkeypatch):
    assert "Subtrees" not in prepared(members=1)[0].summary
    monkeypatch.setattr(counting, "MOST_NODES", 1000)
    data, counts = prepared(subtree_models=False)
    ids = [int(name.removeprefix("graph ")) for name in counts.names]
    assert data.graphs.sizes[ids].sum() == pytest.approx(1000, rel=0.1)
    assert np.isin(ids, data.split.val).any() and not np.isin(ids, data.split.test).any()
    assert f"random {len(ids)} of the 540" in data.summary["Subtrees"]


def test_counts_that_do_not_fit_name_the_way_out(monkeypatch):
    monkeypatch.setattr(Table, "fit", lambda counts: np.empty(2**58))
    with pytest.raises(UserError, match=r"not enough memory.*--model\.calibrate false"):
        prepared(members=1)
