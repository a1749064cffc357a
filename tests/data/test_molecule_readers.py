"""Files of molecules, and OGB's archives."""

import csv
import gzip
import io
import os
import subprocess
import sys
import zipfile
from dataclasses import replace

import numpy as np
import openpyxl
import pytest
from ogb.utils import smiles2graph
from rdkit import Chem
from rdkit.Chem import AllChem
from rdkit.Chem.Scaffolds.MurckoScaffold import MurckoScaffoldSmiles

from lightning_gnn.data import Features, GraphDataModule, limits, load
from lightning_gnn.data.format_1 import READING
from lightning_gnn.data.molecules import workers
from lightning_gnn.data.reading import Reading
from registry.errors import UserError

SMILES = ["CCO", "c1ccncc1", "C/C=C\\Cl", "[Na+].[Cl-]", "N[C@@H](C)C(=O)O", "C"]
ROWS = [[f"m{i}", smiles, ("active", "inactive")[i % 2]] for i, smiles in enumerate(SMILES)]
CLEAN = "id,smiles,label\n" + "".join(",".join(row) + "\n" for row in ROWS)
CANONICAL = [Chem.CanonSmiles(smiles) for smiles in SMILES]
AS_WRITTEN = Reading(featurizer="ogb", standardize=False)


@pytest.fixture
def sheet(tmp_path, mirror):
    def write(content, name="m.csv", encoding="utf-8"):
        data = content.encode(encoding) if isinstance(content, str) else content
        (tmp_path / name).write_bytes(gzip.compress(data) if name.endswith(".gz") else data)
        return tmp_path / name

    return write


def sdf(rows, three_dimensional=False):
    text = io.StringIO()
    with Chem.SDWriter(text) as writer:
        for title, smiles, label in rows:
            molecule = Chem.MolFromSmiles(smiles)
            if three_dimensional:
                molecule = Chem.AddHs(molecule)
                AllChem.EmbedMolecule(molecule, randomSeed=1)
            molecule.SetProp("_Name", title)
            molecule.SetProp("label", label)
            writer.write(molecule)
    return text.getvalue()


def workbook(**sheets):
    book, file = openpyxl.Workbook(), io.BytesIO()
    for title, rows in sheets.items():
        page = book.create_sheet(title)
        for row in rows:
            page.append(row)
    book.save(file)
    return file.getvalue()


FORMATS = {
    "m.csv": CLEAN,
    "m.TSV": CLEAN.replace(",", "\t"),
    "m.txt": CLEAN.replace(",", "|"),
    "spaces.smi": "SMILES Name label\n" + "".join(f"{s}  {i} {label}\n" for i, s, label in ROWS),
    "tabs.smi": "# no header\n" + "".join(f"{s}\t{i}\t{label}\n" for i, s, label in ROWS),
    "table.smi": CLEAN.replace(",", "\t"),
    "bare.txt": "".join(f"{s}\t{i}\t{label}\n" for i, s, label in ROWS),
    "spaces.txt": "smiles id label\n" + "".join(f"{s} {i} {label}\n" for i, s, label in ROWS),
    "flat.sdf": sdf(ROWS),
    "solid.sdf": sdf(ROWS, three_dimensional=True).replace("\n", "\r\n"),
    "m.xlsx": workbook(data=[["Assay 7"], [], ["id", "smiles", "label"], *ROWS]),
    "named.csv": "smiles,label\n" + "".join(f"{s} {i},{label}\n" for i, s, label in ROWS),
}


@pytest.mark.parametrize("name", FORMATS)
@pytest.mark.parametrize("packing", ["", ".gz"])
def test_every_format_gives_the_same_dataset(sheet, name, packing):
    graphs = load(sheet(FORMATS[name], name + packing))
    assert (graphs.smiles, graphs.ids, graphs.unused) == (CANONICAL, [row[0] for row in ROWS], [])
    assert graphs.fingerprint == load(sheet(CLEAN, "clean.csv")).fingerprint
    assert (graphs.reading.featurizer, graphs.reading.directed) == ("rdkit", False)


@pytest.mark.parametrize(
    "text",
    [
        CLEAN.replace(",", ";"),
        CLEAN.replace("smiles,label", ' SMILES , "Label"'),
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace("\n", "\n\n,,\n"),
        "SMILES\nAssay 7, plate 2\n\n" + CLEAN.replace(",", ";"),
        CLEAN.replace("\n", ",,\n"),
        CLEAN.replace("\nm2,", '\nid,smiles,label\n"two,\nlines",'),
        CLEAN.replace("C,inactive", "C , INACTIVE"),
        CLEAN.replace("id,", '"Compound\nID",'),
        CLEAN.replace("m1", '"m1'),
        CLEAN.replace("m1", '"a, b" and c'),
        CLEAN.replace("CCO", 'CCO"'),
        CLEAN.replace(",", "\t").replace("m1", '"A"; "B"'),
        CLEAN.replace(",", "\t").replace("m1", '"m1').replace("m4", '5"'),
    ],
)
def test_spreadsheet_habits_change_nothing(sheet, text):
    clean, graphs = load(sheet(CLEAN)), load(sheet(text))
    assert (graphs.target.names, graphs.y.tolist(), graphs.smiles) == (["inactive", "active"], [1, 0] * 3, CANONICAL)
    assert graphs.fingerprint == clean.fingerprint


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("m.csv", "smiles,id\n{},a\n"),
        ("m.csv", 'smiles,id\n"{}",a\n'),
        ("m.tsv", "smiles\n{} a\n"),
        ("m.smi", "{} a\n"),
        ("m.smi", "{}\ta\n"),
    ],
)
def test_cxsmiles(sheet, name, text):
    graphs = load(sheet(text.format("C[C@H](O)C[C@H](C)N |&1:1,4|"), name), target=None)
    assert (graphs.sizes.tolist(), graphs.ids) == ([7], ["a"])


def test_unreadable_rows_keep_their_place(sheet):
    graphs = load(sheet("id,smiles\na,CCO\nb,C1CC\nc,\nd,C\ne,CC O\nf,C,C\ng,no structure\nh,CC |o1\n"), target=None)
    assert graphs.sizes.tolist() == [3, 0, 0, 1, 0, 0, 0, 0]
    assert graphs.errors == {
        1: "line 3: 'C1CC' is not a valid SMILES",
        2: "line 4: the SMILES is empty",
        4: "line 6: 'CC O' may be a SMILES with a stray space, or a SMILES and a name",
        5: "line 7: the row has more cells than the header",
        6: "line 8: 'no structure' is not a valid SMILES",
        7: "line 9: 'CC |o1' is not a valid SMILES",
    }
    assert load(sheet("CC O\nCCC propane gas\n", "m.smi"), target=None).ids == ["O", "propane gas"]


def test_an_unreadable_row_adds_no_class(sheet):
    graphs = load(sheet(CLEAN + "6,C1CC,total\n7,CC,\n"))
    assert (graphs.target.names, graphs.y.tolist()[-3:]) == (["inactive", "active"], [0, -1, -1])


def test_rows_are_kept_as_written(sheet):
    header = 'smiles,"IC50\n(nM)",note\n'
    text = f'Title\n{header}OCC ,007\n\n""\n,,\nC1,1e3,"a, ""b"""\n{header}N,,x,y\nC\n\n'
    graphs = load(sheet(text), target=None)
    assert graphs.rows.header == ["smiles", "IC50\n(nM)", "note"]
    expected = [(row + [""] * 3)[:3] for row in list(csv.reader(io.StringIO(text)))[2:]]
    expected[6][2] = "x,y"
    assert graphs.rows.cells == expected
    assert graphs.rows.graphs == [0, -1, -1, -1, 1, -1, 2, 3, -1]
    assert graphs.errors[2].startswith("line 11:")


def test_an_sd_file_keeps_its_broken_records(sheet):
    records = [sdf([row]) for row in (("a", "CCO", "1"), ("b", "CC(C)(C)C", "0"), ("", "CN", "0"), ("d", "CF", "1"))]
    records[1] = records[1].replace(" C   0", " F   0")
    records[2] = records[2].replace("$$$$", "> <SMILES>\nCCCC\n\n$$$$")
    graphs = load(sheet("".join([*records[:3], "junk\n$$$$\n", records[3].removesuffix("$$$$\n")]), "m.sdf"))
    assert graphs.sizes.tolist() == [3, 0, 2, 0, 2]
    assert graphs.errors[1] == f"line {records[0].count(chr(10)) + 1}: the record is not a valid molecule"
    assert graphs.rows.header == ["title", "record smiles", "label", "SMILES"]
    assert graphs.rows.cells[1:3] == [["b", "", "0", ""], ["", "CN", "0", "CCCC"]]
    assert (graphs.y.tolist(), graphs.unused) == ([1, -1, 0, -1, 1], ["the column 'SMILES'"])


def test_a_workbook_gives_numbers_and_names_its_other_sheets(sheet):
    data = [["SMILES", "pKa"], ["CC(=O)O", 4.76], [], ["CO", 15.5], ["C", 48], ["CC", None]]
    graphs = load(sheet(workbook(notes=[["Read me"]], data=data), "m.xlsx"))
    np.testing.assert_array_equal(graphs.y[:, 0], [4.76, 15.5, 48, np.nan])
    assert (graphs.rows.graphs, graphs.rows.cells[3]) == ([0, -1, 1, 2, 3], ["C", "48"])
    assert graphs.unused == ["the sheet 'notes'"]


def test_columns_named_by_option(sheet):
    path = sheet(
        "Canonical SMILES,name,well,toxic,sweet,Set\n"
        "C,x,A1,yes,-1,Train\nCC,y,,NA,1,VALID\nCCC,z,A3,No,,\nN,,A4,no,1,test\n"
    )
    reading = Reading("canonical_smiles", ["toxic", "Sweet"], id_column="well", split_column="set")
    graphs = load(path, reading)
    assert graphs.target.names == graphs.reading.label_columns == ["toxic", "sweet"]
    np.testing.assert_array_equal(graphs.y, [[1, 0], [np.nan, 1], [0, np.nan], [0, 1]])
    assert (graphs.ids, graphs.parts.tolist()) == (["A1", "line 3", "A3", "A4"], [0, 1, -1, 2])
    assert graphs.unused == ["the column 'name'"]
    for option in ("id_column", "split_column"):
        with pytest.raises(UserError, match=f"--data.{option}"):
            load(path, replace(reading, **{option: "absent"}))
    with pytest.raises(UserError, match="Molecules have none"):
        load(path, replace(reading, fields=["well"]))
    with pytest.raises(UserError, match="line 2: 'x' is no part of a split"):
        load(path, replace(reading, split_column="name"))

    new = load(sheet("mol_id,SMILES\nq,CCO\n"), graphs.reading, None)
    assert (new.smiles, new.ids, new.parts) == (["CCO"], ["q"], None)


@pytest.mark.parametrize(
    "name", ["ID", "Name", "mol_id", "Molecule ChEMBL ID", "CMPD_CHEMBLID", "Compound ID", "Title"]
)
def test_an_evident_id_and_the_only_other_column(sheet, name):
    graphs = load(sheet(CLEAN.replace("id,smiles,label", f"{name},smiles,outcome")))
    assert (graphs.ids[0], graphs.reading.label_columns) == ("m0", ["outcome"])
    assert "'outcome'" in graphs.notes[0]


def test_an_id_is_preferred_to_a_name_and_an_acid_is_neither(sheet):
    graphs = load(sheet("name,acid,smiles,label,id\nx,1,C,0,a\ny,2,N,1,b\n"))
    assert (graphs.ids, graphs.unused) == (["a", "b"], ["the column 'name'", "the column 'acid'"])


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("m.csv", "id,smiles,mass,logP\na,C,16,1\n", "--data.label_columns.*'mass', 'logP'\\.$"),
        ("m.csv", "smiles,split\nC,train\n", "no column 'label'"),
        ("m.csv", "CCO,1\nCC,0\n", "--data.smiles_column.*needs a header"),
        ("m.csv", "", "needs a header"),
        ("m.csv", CLEAN.replace("id", "smiles"), "2 columns named 'smiles'"),
        ("m.csv", "smiles,label\n\n", "no rows"),
        ("m.csv", "smiles,label\nC,0.5\n\nCC,1.5\nN,2.5\nO,>100\n", "line 6"),
        ("m.csv", CLEAN.encode("utf-16"), "not UTF-8"),
        ("m.csv", CLEAN.replace("inactive", "inaltéré").encode("cp1252"), "line 3.*not UTF-8"),
        ("m.smi", "", "no rows"),
        ("m.sdf", CLEAN, "not an SD file"),
        ("m.xlsx", CLEAN, "not an Excel workbook"),
        ("m.xlsx", workbook(data=[["structure"], ["C"]]), "--data.smiles_column"),
        ("m.csv.GZ", CLEAN, "cannot be unpacked"),
    ],
    ids=range(14),
)
def test_ambiguous_files_name_the_cause(sheet, name, content, message):
    with pytest.raises(UserError, match=message):
        load(sheet(content, name))


@pytest.mark.parametrize("name", ["m.csv.gz", "m.xlsx"])
def test_the_limit_is_on_the_unpacked_size(sheet, monkeypatch, name):
    path = sheet(CLEAN * 1000 if name.endswith(".gz") else workbook(data=[["smiles"]] * 2000), name)
    monkeypatch.setattr(limits, "MAX_BYTES", 2 * path.stat().st_size)
    with pytest.raises(UserError, match="past the limit"):
        load(path)


def test_a_file_that_trained_a_model_of_format_1_keeps_its_positions(sheet):
    axial = "Cc1cccc(Br)c1-c1c(F)cccc1Cl |wU:7.6|"
    path = sheet(f'smiles,label,"a\nb"\nOCC,1\nCCN amine,0\n{axial},1\nC,0\n')
    assert load(path, Reading(**READING)).sizes.tolist() == [0, 3, 0, 0, 1]
    assert load(path, Reading(**READING), None).sizes.tolist() == load(path, AS_WRITTEN).sizes.tolist() == [3, 3, 16, 1]


@pytest.mark.parametrize("name", ["m.csv", "flat.sdf", "tabs.smi", "named.csv"])
def test_a_file_read_in_pieces_is_the_same_dataset(sheet, monkeypatch, name):
    text = FORMATS[name] if name.endswith(".sdf") else FORMATS[name].replace("inactive\n", "inactive\n\n")
    path = sheet(text + ("junk\n$$$$\n" if name.endswith(".sdf") else "C1CC\n\n"), name)
    whole = load(path)
    monkeypatch.setattr(workers, "MOLECULES", 2)
    monkeypatch.setenv("LIGHTNING_GNN_CACHE", str(path.with_name("another cache")))
    joined = load(path)
    for field in ("fingerprint", "errors", "rows", "ids", "smiles", "notes", "unused"):
        assert getattr(joined, field) == getattr(whole, field)
    assert list(whole.errors) == [6]


def test_workers_keep_the_order_and_import_no_torch():
    def work(k):
        from lightning_gnn.data.readers.molecule_rows import Layout, read_rows

        piece = read_rows([(1, ["C" * k])], Layout(["smiles"], 0), Reading(featurizer="rdkit"), repair=True)
        return piece.codes.sizes[0], os.getpid(), "torch" in sys.modules

    taken = []
    results = workers.map_on_cores(work, (taken.append(k) or k for k in range(1, 21)), cores=2)
    first = next(results)
    assert len(taken) == 7  # it reads only a few items ahead
    sizes, pids, torches = zip(first, *results, strict=True)
    assert (list(sizes), os.getpid() in pids, any(torches)) == (list(range(1, 21)), False, False)
    with pytest.raises(UserError, match="died"):
        list(workers.map_on_cores(os._exit, [1] * 4, cores=2))


def test_missing_rdkit_is_named(sheet, monkeypatch):
    monkeypatch.setitem(sys.modules, "rdkit.Chem", None)
    with pytest.raises(UserError, match="pip install rdkit"):
        load(sheet(CLEAN))


def write_ogb(path, tasks, labels):
    """An archive laid out as OGB's, from OGB's own featuriser."""
    graphs = [smiles2graph(smiles) for smiles in SMILES]
    mapping = [[*row, smiles, name] for row, (name, smiles, _) in zip(labels, ROWS, strict=True)]
    tables = {
        "raw/num-node-list": [[graph["num_nodes"]] for graph in graphs],
        "raw/num-edge-list": [[len(graph["edge_feat"]) // 2] for graph in graphs],
        "raw/node-feat": np.vstack([graph["node_feat"] for graph in graphs]),
        "raw/edge": np.vstack([graph["edge_index"].T[::2] for graph in graphs]),
        "raw/edge-feat": np.vstack([graph["edge_feat"][::2] for graph in graphs]),
        "raw/graph-label": labels,
        "mapping/mol": [[*tasks, "smiles", "mol_id"], *mapping],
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
    path = sheet(CLEAN.replace("inactive", "0").replace("active", "1"))
    archive = load("ogbg-molhiv")
    assert archive.fingerprint == load(path, AS_WRITTEN).fingerprint
    assert (archive.smiles, archive.ids[0]) == (SMILES, "m0")
    own = load(path)
    assert load("ogbg-molhiv", own.reading, own.target).fingerprint == own.fingerprint != archive.fingerprint

    # New molecules have other codes than the archive's, and must get the same columns.
    features = Features.fit(archive, np.arange(6))
    new = load(sheet("smiles\nc1ccncc1\nCl.N1=CC=CC=C1\n"), archive.reading, None)
    for i in range(2):
        content = features.content(new, i)
        assert all(content[name].equal(expected) for name, expected in features.content(archive, 1).items())
    nitrogen = {name for name, value in zip(features.content_names, content["x"][3], strict=True) if value}
    assert {"element = N", "aromatic = True", "hydrogens = 0", "hybridisation = SP2"} < nitrogen


@pytest.mark.parametrize(("name", "metric"), [("tox21", "roc_auc"), ("muv", "average_precision")])
def test_ogb_tasks_metric_and_official_split(mirror, name, metric):
    write_ogb(mirror / f"ogb/{name}.zip", ["a", "b"], [[1.0, ""], [0.0, 1.0], [1.0, 0.0], ["", ""], [1, 1], [0, 0]])
    graphs = load(f"ogbg-mol{name}")
    np.testing.assert_array_equal(graphs.y[:2], [[1, np.nan], [0, 1]])
    assert (graphs.target.kind, graphs.target.names, graphs.target.metric) == ("tasks", ["a", "b"], metric)
    assert graphs.parts.tolist() == [0, 1, 1, 2, 2, 0]
    one = load(f"ogbg-mol{name}", Reading(label_columns=["b"]))
    assert (one.y.tolist(), one.unused) == ([-1, 1, 0, -1, 1, 0], ["the task 'a'"])


@pytest.mark.parametrize("values", [[-0.77, 1e-7, 1234.567891, 0, 2.5, 3], [0, 1, 0, 1, 2, 2]])
def test_ogb_regression_sets_are_values(mirror, values):
    write_ogb(mirror / "ogb/esol.zip", ["log S"], [[value] for value in values])
    graphs = load("ogbg-molesol")
    assert (graphs.target.kind, graphs.target.names, graphs.target.metric) == ("values", ["log S"], "rmse")
    assert graphs.y[:, 0].tolist() == values


def test_ogb_is_imported_without_its_version_check(tmp_path):
    (tmp_path / "outdated.py").write_text("def check_outdated(*_): pass")  # stands in for the one that would go online
    code = (
        f"import gc, os, sys; gc.disable(); sys.path.insert(0, {str(tmp_path)!r});"
        "from lightning_gnn.data.molecules.libraries import ogb_features;"
        "assert not {'ogb', 'rdkit', 'openpyxl'} & set(sys.modules); ogb_features();"
        "assert sys.modules['ogb.version'].check_outdated is None; os._exit(0)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize("seed", range(3))
def test_no_scaffold_spans_two_parts(sheet, seed):
    rng = np.random.default_rng(seed)
    rings = [f"C1{'C' * rng.integers(1, 15)}{rng.choice(list('CNOS'))}1" for _ in range(200)]
    forms = [ring.replace("N", rng.choice(["N", "[NH2+]"])) + rng.choice(["", ".c1ccccc1S(=O)(=O)O"]) for ring in rings]
    path = sheet("smiles,label\n" + "".join(f"{'C' * rng.integers(3)}{form},{rng.integers(2)}\n" for form in forms))
    data = GraphDataModule(path, split="scaffold", split_seed=seed, standardize=False)
    data.setup()
    parts = data.split.to_dict().values()
    found = [{MurckoScaffoldSmiles(rings[i]) for i in part} for part in parts]
    assert sum(map(len, found)) == len(set.union(*found))
    assert [len(part) for part in parts] == pytest.approx([162, 18, 20], abs=2)


def test_too_few_scaffolds(sheet):
    with pytest.raises(UserError, match=r"too few scaffolds \(2\)"):
        GraphDataModule(sheet(CLEAN), split="scaffold").setup()
