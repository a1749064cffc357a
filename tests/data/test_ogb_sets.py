"""ogbg-ppa and ogbg-molpcba, as generated archives that OGB's own reader and Evaluator check."""

import gzip
import zipfile

import numpy as np
import pytest
import torch
from ogb.graphproppred import Evaluator
from ogb.io.read_graph_raw import read_csv_graph_raw

from lightning_gnn.data import GraphDataModule, limits, load
from lightning_gnn.targets.metrics import Scorer
from registry.errors import UserError

GRAPHS = 150
PARTS = dict(
    zip(("train", "valid", "test"), np.split(np.random.default_rng(0).permutation(GRAPHS), [80, 110]), strict=True)
)


def tables_of(name):
    rng = np.random.default_rng(0)
    sizes = rng.integers(1, 9, GRAPHS)
    edges = [rng.permutation(np.transpose(np.triu_indices(size, 1)))[: rng.integers(12)] for size in sizes]
    pairs = rng.permuted(np.vstack(edges), axis=1)
    tables = {"raw/num-node-list": sizes[:, None], "raw/num-edge-list": [[len(e)] for e in edges], "raw/edge": pairs}
    tables |= {
        f"split/{'species' if name == 'ppa' else 'scaffold'}/{part}": ids[:, None] for part, ids in PARTS.items()
    }
    if name == "ppa":
        labels = rng.permutation(np.arange(GRAPHS) % 37)[:, None]
        return tables | {"raw/edge-feat": rng.random((len(pairs), 7)).round(3), "raw/graph-label": labels}
    labels = rng.choice(["0.0", "1.0", ""], (GRAPHS, 128), p=[0.55, 0.05, 0.4])
    header = [*(f"PCBA-{k}" for k in range(128)), "smiles", "mol_id"]
    return tables | {
        "raw/node-feat": rng.integers(2, size=(sizes.sum(), 9)),
        "raw/edge-feat": rng.integers(2, size=(len(pairs), 3)),
        "raw/graph-label": labels,
        "mapping/mol": [header, *([*row, "C" * sizes[i], f"CID{i}"] for i, row in enumerate(labels))],
    }


def write(mirror, name, tables):
    stem = {"ppa": "ogbg_ppi_medium", "molpcba": "pcba"}[name]
    with zipfile.ZipFile(mirror / f"ogb/{stem}.zip", "w") as archive:
        for table, rows in tables.items():
            text = "".join(",".join(map(str, row)) + "\n" for row in rows)
            archive.writestr(f"{stem}/{table}.csv.gz", gzip.compress(text.encode()))
        archive.extractall()
    return f"{stem}/raw"


@pytest.mark.parametrize(
    ("name", "split", "outputs", "metric", "theirs"),
    [("ppa", "species", 37, "accuracy", "acc"), ("molpcba", "scaffold", 128, "average_precision", "ap")],
)
def test_graphs_split_and_metric_are_ogbs(mirror, name, split, outputs, metric, theirs):
    raw = write(mirror, name, tables := tables_of(name))
    data = GraphDataModule(f"ogbg-{name}", split="official")
    data.setup()
    graphs, target = data.graphs, data.schema.target
    for i, expected in enumerate(read_csv_graph_raw(raw, add_inverse_edge=True)):
        order = np.lexsort(expected["edge_index"][::-1])
        np.testing.assert_array_equal(graphs.edge_index(i), expected["edge_index"][:, order])
        on_edges = graphs.edges.attributes if name == "ppa" else graphs.edges.labels
        np.testing.assert_array_equal(on_edges[graphs.edge_rows(i)], expected["edge_feat"][order])
        assert graphs.sizes[i] == expected["num_nodes"]
    assert list(data.split.to_dict().values()) == [sorted(ids) for ids in PARTS.values()]
    assert (data.split.description, target.outputs, target.metric) == (f"official {split} split", outputs, metric)

    test = data.split.test
    logits = torch.from_numpy(np.random.default_rng(1).normal(size=(len(test), outputs)))
    if name == "ppa":
        true = tables["raw/graph-label"][test]
        logits[range(len(test)), true[:, 0]] += 2
        predicted = logits.argmax(1, keepdim=True).numpy()
    else:
        true, predicted = (
            np.where((cells := tables["raw/graph-label"][test]) == "", "nan", cells).astype(float),
            logits.numpy(),
        )
    expected = Evaluator(f"ogbg-{name}").eval({"y_true": true, "y_pred": predicted})[theirs]
    assert Scorer(target, [metric])(logits, torch.from_numpy(graphs.y[test]))[metric] == pytest.approx(
        expected, abs=1e-6
    )


@pytest.mark.parametrize(
    ("table", "row", "message"),
    [
        ("raw/edge", [0, 8], r"edge.csv.gz, line 3 \('0,8'\): the graph has no such node"),
        ("raw/edge-feat", [0.5], "edge-feat.csv.gz, line 3.*expected 7 finite numbers"),
        ("raw/num-node-list", [-1], "line 3.*negative"),
        ("split/species/test", [GRAPHS], "test.csv.gz, line 3.*150 graphs"),
    ],
)
def test_faults_name_the_file_and_line(mirror, table, row, message):
    tables = tables_of("ppa")
    write(mirror, "ppa", tables | {table: [*tables[table][:2], row, *tables[table][3:]]})
    with pytest.raises(UserError, match=message):
        load("ogbg-ppa")


def test_what_a_gzipped_table_unpacks_to_is_limited(mirror, monkeypatch):
    write(mirror, "ppa", tables_of("ppa") | {"raw/edge-feat": np.zeros((5000, 7))})
    monkeypatch.setattr(limits, "MAX_STREAMED_BYTES", 100_000)
    with pytest.raises(UserError, match=r"edge-feat\.csv\.gz holds .* past the limit"):
        load("ogbg-ppa")
