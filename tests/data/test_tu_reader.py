import shutil
import zipfile

import numpy as np
import pytest
from torch_geometric.io import read_tu_data

from lightning_gnn.data import Reading, limits, load
from registry.errors import UserError


def test_folder_is_read_as_written(write_tu):
    graphs = load(write_tu())
    assert graphs.sizes.tolist() == [3, 3, 1]  # a trailing isolated node, and an edgeless last graph
    assert [graphs.edge_index(i).tolist() for i in range(3)] == [
        [[0, 1, 1, 2], [1, 0, 2, 1]],
        [[0, 1], [1, 0]],
        [[], []],
    ]
    assert (graphs.target.names, graphs.y.tolist()) == (["-1", "1"], [1, 0, 1])
    assert graphs.node_names(1) == ["10", "2", "2"]
    assert graphs.nodes.attributes[6].tolist() == [6.5, -6]
    assert graphs.edges.labels[:, 0].tolist() == [0, 0, 1, 1, 2, 2]


@pytest.mark.parametrize(
    "resave",
    [
        lambda text: text.replace("\n", "\r\n"),
        lambda text: "\ufeff" + text,
        lambda text: text.rstrip(),
        lambda text: text + "\n \n\n",
        lambda text: text.replace("\n", "\n\n", 1),
        lambda text: text.replace(" ", "").replace("\n", " \n"),
        lambda text: text.replace(", ", "\t"),
        lambda text: text.replace(", ", ",\t"),
        lambda text: text.replace(", ", "  "),
        lambda text: text.replace(",", ";"),
        lambda text: text.replace(",", ";").replace(".", ","),
        lambda text: text.replace("\n", ",\n"),
        lambda text: text.replace("\n", ";\r\n"),
        lambda text: text.replace("\n", "\n   \n", 1),
    ],
)
def test_saving_habits_change_nothing(write_tu, resave):
    clean = write_tu()
    changes = {path.stem[2:]: resave(path.read_text()) for path in clean.iterdir()}
    assert load(write_tu("U", **changes)).fingerprint == load(clean).fingerprint


@pytest.mark.parametrize(
    ("edges", "labels"),
    [
        ("1,2\n3,2\n4,5\n", "0\n1\n2\n"),
        ("5,4\n1,2\n2,1\n1,2\n3,3\n2,3\n", "2\n0\n0\n0\n1\n1\n"),
        ("1.0e+00,2.0e+00\n3.0,2.0\n4,5\n", "0.0\n1.0\n2.0\n"),
    ],
)
def test_edges_may_be_listed_in_any_way(write_tu, edges, labels):
    graphs = load(write_tu("U", A=edges, edge_labels=labels), Reading(directed=False))
    assert graphs.fingerprint == load(write_tu()).fingerprint


def test_one_way_edges_among_others_are_directions(write_tu):
    graphs = load(write_tu(A="1,2\n2,1\n3,2\n3,2\n5,5\n", edge_labels=None))
    found = [graphs.edges.vocabulary["direction"][code] for code in graphs.edges.labels[graphs.edge_rows(0), 0]]
    assert dict(zip(map(tuple, graphs.edge_index(0).T.tolist()), found, strict=True)) == {
        (0, 1): "both", (1, 0): "both", (2, 1): "in", (1, 2): "out"
    }  # fmt: skip
    assert graphs.unused == ["1 self-loop", "1 repeated edge"]


def test_graph_attributes_are_values_or_unused(write_tu):
    folder = write_tu(graph_attributes="1, 0.5\n0, 2\n1, -3\n", edge_gt="1\n", label_readme="words")
    assert load(folder).unused == ["the file T_edge_gt.txt", "the file T_graph_attributes.txt"]
    graphs = load(folder, target="values")
    assert (graphs.y.tolist(), graphs.unused[1]) == ([[1, 0.5], [0, 2], [1, -3]], "the file T_graph_labels.txt")
    assert load(folder, target=graphs.target).fingerprint == graphs.fingerprint
    alone = load(write_tu("U", graph_labels=None, graph_attributes="1\n0\n1\n"))
    assert (alone.target.kind, alone.y.tolist()) == ("values", [[1], [0], [1]])


def test_many_graph_labels_are_still_classes(write_tu):
    numbers, labels = ("".join(f"{k % last + 1}\n" for k in range(90)) for last in (90, 30))
    nothing = dict.fromkeys(["node_labels", "node_attributes", "edge_labels"])
    target = load(write_tu(A="", graph_indicator=numbers, graph_labels=labels, **nothing)).target
    assert (target.kind, target.outputs) == ("classes", 30)


def test_zip_name_and_folder_agree(write_tu, mirror):
    folder = write_tu()
    with zipfile.ZipFile(mirror / "tu/OWN.zip", "w", zipfile.ZIP_LZMA) as archive:
        archive.writestr("__MACOSX/T/._T_graph_indicator.txt", "\0")
        for path in folder.iterdir():
            archive.write(path, f"T/{path.name}")
    assert load("OWN").fingerprint == load(mirror / "tu/OWN.zip").fingerprint == load(folder).fingerprint


def test_a_folder_without_data_does_not_hide_a_name(tmp_path, monkeypatch, write_tu):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "motifs").mkdir()
    write_tu("NCI1")
    assert (len(load("motifs")), len(load("NCI1"))) == (600, 3)


@pytest.mark.parametrize("labelled", [True, False])
def test_graphs_without_nodes_keep_their_place(write_tu, labelled):
    folder = write_tu(graph_indicator="1\n1\n1\n3\n3\n3\n4\n", graph_labels="0\n1\n2\n10\n1\n")
    graphs = load(folder, target="auto" if labelled else None)
    assert graphs.sizes.tolist() == [3, 0, 3, 1, 0]
    assert list(graphs.errors) == [1, 4]
    assert graphs.y.tolist() == ([0, 1, 2, 3, 1] if labelled else [-1] * 5)


def test_optional_files_may_be_missing_or_empty(write_tu):
    graphs = load(write_tu(A="", edge_labels="", node_labels=None, graph_labels=None), target=None)
    assert (graphs.sizes.tolist(), len(graphs.neighbours), graphs.node_names(0)) == ([3, 3, 1], 0, None)


def test_interleaved_graphs_are_gathered(write_tu):
    graphs = load(write_tu(graph_indicator="2\n2\n2\n1\n1\n3\n1\n"))
    assert [graphs.node_names(i) for i in range(3)] == [["10", "2", "7"], ["7", "2", "7"], ["2"]]
    assert graphs.edge_index(1).tolist() == [[0, 1, 1, 2], [1, 0, 2, 1]]


@pytest.mark.parametrize(
    "text", ["1, 0\n, 1\n0, 1\n", "1;0\n;1\n0;1\n", "1\t0\t\n\t1\t\n0\t1\t\n", '"1", "0"\n"", "1"\n"0", "1"\n']
)
def test_several_label_columns_are_tasks(write_tu, text):
    graphs = load(write_tu(graph_labels=text, A="1,2\n,\n,\n", edge_labels=None))
    np.testing.assert_array_equal(graphs.y, [[1, 0], [np.nan, 1], [0, 1]])


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"A": "1, 2\n\n3, 4\n"}, r"T_A.txt, line 3 \('3, 4'\): the edge joins two different graphs"),
        ({"A": "1, 2\n0, 1\n"}, "T_A.txt, line 2.*from 1 to 7"),
        ({"A": "1; 2\n \n1; 2; 3\n"}, r"T_A.txt, line 3 \('1; 2; 3'\): expected 2 whole numbers"),
        ({"A": "1, 2\n\n1, x\n"}, r"T_A.txt, line 3 \('1, x'\)"),
        ({"A": "1, 2\n" * 300_000 + "1, 4294967298\n"}, "T_A.txt, line 300001"),
        ({"A": None}, "has no T_A.txt"),
        ({"graph_indicator": "0\n" * 7}, "T_graph_indicator.txt, line 1.*numbered from 1"),
        ({"graph_labels": "1\n0\n"}, "T_graph_labels.txt, line 3.*2 rows for 3 graphs"),
        ({"graph_labels": "1\n0\n1\n0\n"}, "T_graph_labels.txt, line 4.*4 rows for 3 graphs"),
        ({"graph_labels": None}, "its graphs have no labels"),
        ({"graph_labels": None, "graph_attributes": "0.5\n\n>9\n2\n"}, r"'>9' \(line 3\)"),
        ({"node_labels": "1\n" * 6}, "T_node_labels.txt, line 7.*6 rows for 7 nodes"),
        ({"node_labels": "1\n1.5\n"}, "T_node_labels.txt, line 2.*whole number"),
        ({"edge_labels": "1\n" * 7}, "T_edge_labels.txt, line 7.*7 rows for 6 edges"),
        ({"node_attributes": "1\n2\nnan\n"}, r"T_node_attributes.txt, line 3 \('nan'\).*finite"),
        ({"node_attributes": "1\n1e300\n"}, "T_node_attributes.txt, line 2.*finite"),
        ({"graph_indicator": "1\n" * (limits.MAX_NODES + 1)}, "200,001 nodes, past the limit"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_faults_name_the_file_and_line(write_tu, changes, message):
    with pytest.raises(UserError, match=message):
        load(write_tu(**changes))


def test_unpacked_size_is_limited(write_tu, tmp_path, monkeypatch):
    archive = shutil.make_archive(tmp_path / "T", "zip", write_tu(A="1, 2\n" * 2000))
    monkeypatch.setattr(limits, "MAX_STREAMED_BYTES", 5000)
    with pytest.raises(UserError, match="bytes unpacked, past the limit"):
        load(archive)


@pytest.mark.parametrize("seed", range(5))
def test_random_folders_match_pyg(write_tu, random_graphs, seed):
    rng = np.random.default_rng(seed)
    source = random_graphs(20, seed)
    source.append(max(source, key=lambda graph: graph.num_edges))  # PyG would drop an edgeless last graph
    sizes = np.array([graph.num_nodes for graph in source])
    pairs = np.hstack([g.edge_index.numpy() + start for g, start in zip(source, sizes.cumsum() - sizes, strict=True)])
    pairs = rng.permutation(pairs.T) + 1

    def text(table):
        return "".join(", ".join(map(str, row)) + "\n" for row in table.reshape(len(table), -1))

    folder = write_tu(
        A=text(pairs),
        graph_indicator=text(np.arange(1, 22).repeat(sizes)),
        graph_labels=text(rng.choice([-1, 2, 10], 21)),
        node_labels=text(np.vstack([graph.x for graph in source])),
        node_attributes=text(rng.normal(size=(sizes.sum(), 780 if seed == 0 else 2))),
        edge_attributes=text(rng.normal(size=(len(pairs), 2))),  # they differ by direction
        edge_labels=None,
    )
    graphs, (data, slices, _) = load(folder), read_tu_data(str(folder), "T")
    np.testing.assert_array_equal(graphs.y, data.y)
    np.testing.assert_array_equal(graphs.edge_ptr, slices["edge_index"])
    np.testing.assert_array_equal(np.hstack([graphs.edge_index(i) for i in range(21)]), data.edge_index)
    np.testing.assert_allclose(
        graphs.edges.attributes[np.hstack(list(map(graphs.edge_rows, range(21))))], data.edge_attr
    )
    one_hot = [np.eye(width)[codes] for width, codes in zip((3, 5), graphs.nodes.labels.T, strict=True)]
    np.testing.assert_allclose(np.hstack([graphs.nodes.attributes, *one_hot]), data.x)


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("proteins", "Unknown dataset 'proteins'. Did you mean PROTEINS"),
        ("ogbg-molhvi", "Did you mean ogbg-molhiv"),
        ("ogbg-molesol", "Put a copy at .*esol.zip"),
        ("QM9", "Put a copy at .*QM9.zip"),
        ("NCI1", "Put a copy at .*NCI1.zip"),
        ("absent/graphs.csv", "There is no file or folder"),
        (__file__, "not a kind of file"),
    ],
)
def test_bad_names(mirror, name, message):
    with pytest.raises(UserError, match=message):
        load(name)
