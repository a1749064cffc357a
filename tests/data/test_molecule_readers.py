import gzip
import subprocess
import sys
import zipfile

import numpy as np
import pytest
from ogb.utils import smiles2graph
from rdkit import Chem
from rdkit.Chem.Scaffolds.MurckoScaffold import MurckoScaffoldSmiles

from lightning_gnn.data import Features, GraphDataModule, load
from lightning_gnn.data.molecules import NO_MOLECULE, pack_molecules
from lightning_gnn.data.targets import read_targets, unlabelled
from registry.errors import UserError

SMILES = ["CCO", "c1ccncc1", "C/C=C\\Cl", "[Na+].[Cl-]", "N[C@@H](C)C(=O)O", "C"]
CLEAN = "id,smiles,label\n" + "".join(f"{i},{s},{('active', 'inactive')[i % 2]}\n" for i, s in enumerate(SMILES))


@pytest.fixture
def sheet(tmp_path):
    def write(text, encoding="utf-8"):
        (tmp_path / "m.csv").write_bytes(text.encode(encoding))
        return tmp_path / "m.csv"

    return write


def write_ogb(path, tasks, labels):
    """An archive laid out as OGB's, from OGB's own featuriser."""
    graphs = [smiles2graph(smiles) for smiles in SMILES]
    tables = {
        "raw/num-node-list": [[graph["num_nodes"]] for graph in graphs],
        "raw/num-edge-list": [[len(graph["edge_feat"]) // 2] for graph in graphs],
        "raw/node-feat": np.vstack([graph["node_feat"] for graph in graphs]),
        "raw/edge": np.vstack([graph["edge_index"].T[::2] for graph in graphs]),
        "raw/edge-feat": np.vstack([graph["edge_feat"][::2] for graph in graphs]),
        "raw/graph-label": labels,
        "mapping/mol": [[*tasks, "smiles", "mol_id"], *([*row, s, ""] for row, s in zip(labels, SMILES, strict=True))],
        "split/scaffold/train": [[0], [5]],
        "split/scaffold/valid": [[1], [2]],
        "split/scaffold/test": [[3], [4]],
    }
    with zipfile.ZipFile(path, "w") as archive:
        for name, rows in tables.items():
            text = "".join(",".join(map(str, row)) + "\n" for row in rows)
            archive.writestr(f"{path.stem}/{name}.csv.gz", gzip.compress(text.encode()))


def test_ogb_archive_and_csv_give_the_same_molecules(mirror, sheet):
    write_ogb(mirror / "ogb/hiv.zip", ["HIV_active"], [[1], [0]] * 3)
    archive = load("ogbg-molhiv")
    assert archive.fingerprint == load(sheet(CLEAN.replace("inactive", "0").replace("active", "1"))).fingerprint
    assert archive.smiles == SMILES
    features = Features.fit(archive, np.arange(6))
    for i, smiles in enumerate(SMILES):
        assert archive.node_names(i) == [atom.GetSymbol() for atom in Chem.MolFromSmiles(smiles).GetAtoms()]
        assert archive.edge_index(i).T.tolist() == sorted(smiles2graph(smiles)["edge_index"].T.tolist())
    # A molecule alone in a file has other codes than in the archive, and must get the same columns.
    x, _, edge_attr = features.content(load(sheet("smiles\nc1ccncc1\n"), labelled=False), 0)
    assert x.equal(features.content(archive, 1)[0]) and edge_attr.equal(features.content(archive, 1)[2])
    nitrogen = {name for name, value in zip(features.content_names, x[3], strict=True) if value}
    assert {"element = N", "aromatic = True", "hydrogens = 0", "hybridisation = SP2"} < nitrogen


def test_every_element_has_its_symbol():
    atoms = np.zeros((118, 9), dtype=np.uint8)
    atoms[:, 0] = range(118)
    graphs = pack_molecules(np.array([118]), atoms, np.array([0]), NO_MOLECULE[1], **unlabelled(1))
    assert graphs.node_names(0) == [Chem.GetPeriodicTable().GetElementSymbol(z) for z in range(1, 119)]


@pytest.mark.parametrize(("name", "metric"), [("tox21", "roc_auc"), ("muv", "average_precision")])
def test_ogb_tasks_metric_and_official_split(mirror, name, metric):
    write_ogb(mirror / f"ogb/{name}.zip", ["a", "b"], [[1.0, ""], [0.0, 1.0], [1.0, 0.0], ["", ""], [1, 1], [0, 0]])
    data = GraphDataModule(f"ogbg-mol{name}", split="official")
    data.setup()
    np.testing.assert_array_equal(data.graphs.y[:2], [[1, np.nan], [0, 1]])
    assert (data.schema.tasks, data.schema.metric) == (["a", "b"], metric)
    assert data.split.to_dict() == {"train": [0, 5], "val": [1, 2], "test": [4]}
    assert data.split.description == "official scaffold split"


def test_ogb_is_imported_without_its_version_check(tmp_path):
    (tmp_path / "outdated.py").write_text("def check_outdated(*_): pass")  # stands in for the one that would go online
    code = (
        f"import sys; sys.path.insert(0, {str(tmp_path)!r}); from lightning_gnn.data.molecules import ogb_features;"
        "assert not {'ogb', 'rdkit'} & set(sys.modules); ogb_features();"
        "assert sys.modules['ogb.version'].check_outdated is None"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize(
    "text",
    [
        CLEAN.replace(",", ";"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace("smiles,label", ' SMILES , "Label"'),
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace("\n", "\n\n,,\n"),
        "SMILES\nAssay 7, plate 2\n\n" + CLEAN.replace(",", ";"),
        CLEAN.replace("\n", ",,\n"),
        CLEAN.replace("\n2,", '\nid,smiles,label\n"two,\nlines",'),
        CLEAN.replace("C,inactive", "C , INACTIVE"),
    ],
)
def test_spreadsheet_habits_change_nothing(sheet, text):
    clean, graphs = load(sheet(CLEAN)), load(sheet(text))
    assert (graphs.classes, graphs.y.tolist(), graphs.smiles) == (["inactive", "active"], [1, 0] * 3, SMILES)
    assert graphs.fingerprint == clean.fingerprint


def test_unreadable_rows_keep_their_place(sheet):
    graphs = load(sheet("id,smiles\na,CCO\nb,C1CC\nc,\nd,C\ne,[Na+].[Cl-]\nf,CC O\ng,C,C\n"), labelled=False)
    assert graphs.sizes.tolist() == [3, 0, 0, 1, 2, 0, 0]
    assert graphs.errors == {
        1: "line 3: 'C1CC' is not a valid SMILES",
        2: "line 4: the SMILES is empty",
        5: "line 7: 'CC O' is not a valid SMILES",
        6: "line 8: the row has more cells than the header",
    }


def test_training_says_which_rows_it_left_out(sheet):
    data = GraphDataModule(sheet(CLEAN + "6,C1CC,total\n7,CC,\n8,CCC,activ\n"))
    data.setup()
    assert data.schema.classes == ["activ", "active", "inactive"]
    assert sorted(np.concatenate(list(data.split.to_dict().values()))) == [0, 1, 2, 3, 4, 5, 8]
    assert data.notes == [
        "Left out 1 of 9 graphs that cannot be read: graph 6: line 8: 'C1CC' is not a valid SMILES.",
        "Left out 1 of 9 graphs that have no label: graph 7.",
        "These classes have too few graphs to be in every part; check for typos: 'activ'.",
    ]


def test_columns_named_by_option(sheet):
    path = sheet("Canonical SMILES,toxic,sweet\nC,yes,-1\nCC,NA,1\nCCC,No,\n")
    graphs = load(path, "canonical_smiles", ["toxic", "Sweet"])
    assert graphs.tasks == ["toxic", "sweet"]
    np.testing.assert_array_equal(graphs.y, [[1, 0], [np.nan, 1], [0, np.nan]])
    assert load(path, "canonical_smiles", "toxic").classes == ["No", "yes"]


@pytest.mark.parametrize(
    ("text", "encoding", "message"),
    [
        (CLEAN.replace("label", "labels"), "utf-8", "Did you mean labels.*--data.label_columns"),
        ("CCO,1\nCC,0\n", "utf-8", "--data.smiles_column.*needs a header"),
        ("", "utf-8", "needs a header"),
        (CLEAN.replace("id", "smiles"), "utf-8", "2 columns named 'smiles'"),
        ("smiles,label\n", "utf-8", "no rows"),
        (CLEAN.replace("1,c1", '"1,c1'), "utf-8", "line 3.*quotation marks"),
        ("smiles;label\nC;0,25\nCC;1\n", "utf-8", "such as 0,25.*Regression"),
        (CLEAN, "utf-16", "not UTF-8"),
        (CLEAN.replace("inactive", "inaltéré"), "cp1252", "line 3.*not UTF-8"),
    ],
)
def test_ambiguous_spreadsheets_name_the_cause(sheet, text, encoding, message):
    with pytest.raises(UserError, match=message):
        load(sheet(text, encoding))


def test_missing_rdkit_is_named(sheet, mirror, monkeypatch):
    monkeypatch.setitem(sys.modules, "rdkit.Chem", None)
    with pytest.raises(UserError, match="pip install rdkit"):
        load(sheet(CLEAN))


@pytest.mark.parametrize(
    ("cells", "classes", "y"),
    [
        (["10", "9", "-1", "9.0", ""], ["-1", "9", "10"], [2, 1, 0, 1, -1]),
        (["2", "1"], ["1", "2"], [1, 0]),
        (["TRUE", "false", "-"], ["false", "TRUE"], [1, 0, -1]),
        (["+", "-"], ["-", "+"], [1, 0]),
        (["mutagen", "non-mutagen"], ["non-mutagen", "mutagen"], [1, 0]),
        (["dog", "Cat", "none", "cat."], ["Cat", "dog", "none"], [1, 0, 2, 0]),
    ],
)
def test_classes_keep_their_spelling_and_a_natural_order(cells, classes, y):
    targets = read_targets({"label": cells}, "file")
    assert (targets["classes"], targets["y"].tolist()) == (classes, y)


@pytest.mark.parametrize("cells", [["0", "1", "-1"], ["0", "-1", "0"], ["cat", "dog", ""], ["2", "2", "2"]])
def test_a_task_must_be_yes_or_no(cells):
    with pytest.raises(UserError, match=r"Column 'b'.*yes or no"):
        read_targets({"a": ["0", "0", ""], "b": cells}, "file")


@pytest.mark.parametrize("seed", range(3))
def test_no_scaffold_spans_two_parts(sheet, seed):
    rng = np.random.default_rng(seed)
    smiles = [f"C1{'C' * rng.integers(1, 15)}{rng.choice(list('CNOS'))}1" for _ in range(200)]
    data = GraphDataModule(
        sheet("smiles,label\n" + "".join(f"{'C' * rng.integers(3)}{s},{rng.integers(2)}\n" for s in smiles)),
        split="scaffold",
        split_seed=seed,
    )
    data.setup()
    parts = data.split.to_dict().values()
    found = [{MurckoScaffoldSmiles(data.graphs.smiles[i]) for i in part} for part in parts]
    assert sum(map(len, found)) == len(set.union(*found))
    assert [len(part) for part in parts] == pytest.approx([162, 18, 20], abs=2)


def test_too_few_scaffolds(sheet):
    with pytest.raises(UserError, match=r"too few scaffolds \(2\)"):
        GraphDataModule(sheet(CLEAN), split="scaffold").setup()
