from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch

from lightning_gnn.data import GraphDataModule, GraphLoader, Reading, Schema, load, remarks
from registry.errors import UserError

SOLVENTS = ["water", "C1CCCCC1", "c1ccccc1"]
# Twenty alcohols, each at three temperatures. The label follows from the temperature.
ROWS = [
    [f"{'C' * n}O", str(t + n), SOLVENTS[(n + t) % 3], str(int(t > 290))] for n in range(1, 21) for t in (280, 300, 320)
]


def table(rows=ROWS, header="smiles,temperature,solvent,label", name="m.csv"):
    Path(name).write_text("\n".join([header, *map(",".join, rows)]))
    return name


def changed(row, column, cell):
    return [[cell if (i, k) == (row, column) else old for k, old in enumerate(cells)] for i, cells in enumerate(ROWS)]


def module(dataset, extra_columns=("temperature", "solvent"), **options):
    data = GraphDataModule(dataset, extra_columns=list(extra_columns), **options)
    data.setup()
    return data


def extras(graphs, features):
    """Each graph's extra columns [G, C], which all of its nodes must have, in a batch as in an explanation."""
    ids = np.arange(len(graphs))
    x = GraphLoader(graphs, features, ids, len(ids)).collate(ids).graphs.x
    for i in ids:
        assert torch.equal(features.complete(**features.content(graphs, i)).x, x[graphs.node_range(i)])
    first = x[graphs.node_ptr[:-1]][:, features.extra_columns]
    assert torch.equal(first.repeat_interleave(torch.from_numpy(graphs.sizes), 0), x[:, features.extra_columns])
    return first.numpy()


@pytest.mark.parametrize("options", [{}, {"planted": 0.2}, {"labels": False, "attributes": False}])
def test_every_node_gets_the_columns_under_their_names(options):
    data = module(table(), **options)
    features = Schema.from_dict(data.schema.to_dict()).features
    names = ["temperature", *(f"solvent = {name}" for name in sorted(SOLVENTS))]
    assert [features.names[k] for k in features.extra_columns] == features.content_names[-4:] == names
    temperature = np.array([float(row[1]) for row in ROWS])
    training, found = temperature[data.split.train], extras(data.graphs, features)
    assert found[:, 0] == pytest.approx((temperature - training.mean()) / training.std(), abs=1e-5)
    assert found[:, 1:].tolist() == [[row[2] == name for name in sorted(SOLVENTS)] for row in ROWS]
    assert data.summary["Inputs"] == "temperature (numbers), solvent (text, 3 values)"
    assert "column" not in data.summary.get("Unused", "")


def test_they_count_in_the_fingerprint_and_come_from_the_cache_unchanged():
    assert module(table(), [], label_columns="label").schema.features.extra_columns == []
    first, cached = module(table()), module(table())
    others = [module(table(changed(0, k, cell))).fingerprint for k, cell in ((1, "0"), (2, "water"))]
    assert first.fingerprint == cached.fingerprint not in others
    assert first.schema == cached.schema


@pytest.mark.parametrize("seed", range(3))
def test_one_molecule_under_several_conditions_stays_in_one_part_and_is_no_conflict(seed):
    data = module(table(), split_seed=seed)
    assert sum(len({ROWS[i][0] for i in part}) for part in data.split.to_dict().values()) == 20
    assert "in 20 groups, 0 with conflicting labels" in data.summary["Duplicates"]
    assert "1 with conflicting" in module(table([*ROWS, [*ROWS[0][:3], "1"]])).summary["Duplicates"]


def test_a_missing_cell_is_told_from_any_value():
    data = module(table([["CO", "n/a", "", "0"], *ROWS[1:]]), split="all")
    features = data.schema.features
    found = dict(zip(features.extras.names, extras(data.graphs, features).T, strict=True))
    assert found["temperature"][0] == 0
    assert found["temperature is missing"].tolist() == found["solvent = (missing)"].tolist() == [1] + [0] * 59
    assert any("1 of 60 graphs, first graph 0, have no 'temperature'" in note for note in data.notes)


def test_new_input_is_read_as_the_training_data_was():
    schema = module(table()).schema
    rows = [["7", "CCO", ""], ["water", "CCO", "300"]]
    graphs = load(table(rows, "Solvent,smiles,Temperature", "new.csv"), schema.reading, None)
    assert extras(graphs, schema.features)[0].tolist() == [0, 0, 0, 0]
    missing, unseen = remarks.extra_notes(graphs, schema.features)
    assert "no 'temperature'" in missing
    assert "a 'solvent' that training did not see ('7')" in unseen
    with pytest.raises(UserError, match=r"'warm' \(line 2\)"):
        load(table([["CCO", "warm", "water"]], "smiles,temperature,solvent"), schema.reading, None)
    with pytest.raises(UserError, match=r"'temperature'.* one of the model's inputs"):
        load(table([["CCO", "water"]], "smiles,solvent"), schema.reading, None)
    with pytest.raises(UserError, match="trained with the extra columns"):
        schema.features.check(replace(graphs, extras=None))


@pytest.mark.parametrize("cell", ["25 C", ">300", "inf", "1e39"])
def test_a_slip_among_numbers_is_refused_by_its_line(cell):
    with pytest.raises(UserError, match=rf"'{cell}' \(line 6\)"):
        module(table(changed(4, 1, cell)))


@pytest.mark.parametrize(
    ("column", "options", "role"),
    [
        ("Label", {}, "the labels"),
        ("temperature", {"label_columns": "temperature"}, "the labels"),
        ("solvent", {"split_column": "solvent"}, "the split"),
        ("split", {}, "the split"),
        ("smiles", {}, "the molecules"),
    ],
)
def test_labels_and_splits_are_no_inputs(column, options, role):
    with pytest.raises(UserError, match=f"holds {role}, so it cannot be an input"):
        module(table([[*row, "train"] for row in ROWS], "smiles,temperature,solvent,label,split"), [column], **options)


def test_the_one_column_that_is_left_holds_the_labels():
    assert module(table(header="smiles,temperature,solvent,soluble")).schema.reading.label_columns == ["soluble"]


def test_fields_of_pyg_graphs(random_graphs):
    graphs = random_graphs(6)
    for i, graph in enumerate(graphs[1:]):
        graph.temperature, graph.solvent = torch.tensor([i + 0.5]), SOLVENTS[i % 2]
    found = load(graphs, Reading(extra_columns=["solvent", "temperature"]))
    np.testing.assert_array_equal(found.extras.attributes[:, 0], [np.nan, 0.5, 1.5, 2.5, 3.5, 4.5])
    solvents = [found.extras.vocabulary["solvent"][code] for code in found.extras.labels[:, 0]]
    assert solvents == ["(missing)", *SOLVENTS[:2] * 2, "water"]
    assert not any("field" in entry for entry in found.unused)
    for name, problem in {"y": "holds the labels", "x": "one value per graph", "ph": "the model's inputs"}.items():
        with pytest.raises(UserError, match=problem):
            load(graphs, Reading(extra_columns=[name]))


def test_tu_graph_attributes_by_position(write_tu):
    folder = write_tu(graph_attributes="0.5, 10\n1.5, 20\n2.5, 60\n")
    data = module(folder, [1], split="all")
    assert data.schema.features.extras.numbers == {"graph attribute 1": pytest.approx([30, np.std([10, 20, 60])])}
    assert data.summary["Unused"] == "graph attribute 0"
    schema = module(folder, [1], split="all", target="values").schema
    assert schema.target.names == ["graph attribute 0"]
    assert load(folder, schema.reading, schema.target).y.tolist() == [[0.5], [1.5], [2.5]]
    with pytest.raises(UserError, match="holds the labels"):
        module(folder, [0, 1], target="values")
    with pytest.raises(UserError, match=r"no NAME_graph_attributes\.txt"):
        load(write_tu("U"), schema.reading, None)


def test_a_dataset_without_such_columns_refuses_them():
    with pytest.raises(UserError, match="motifs has no 'temperature'"):
        module("motifs")
