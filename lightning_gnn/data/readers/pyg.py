"""PyG graphs: a dataset, a list of `Data`, one `Data` or a `Batch`. They are read one by one, in one pass."""

from collections.abc import Iterable, Iterator
from itertools import chain
from typing import Any

import numpy as np

from lightning_gnn.data.arrays import Spool
from lightning_gnn.data.graphset import GraphSet
from lightning_gnn.data.limits import check_size, check_sizes
from lightning_gnn.data.packing import join_pairs, pack_directed
from lightning_gnn.data.readers.extras import HINT, read_extras, refuse_as_input
from lightning_gnn.data.readers.labels import stored_kind
from lightning_gnn.data.readers.pyg_columns import Columns, Tables, WeightColumn, require_alike
from lightning_gnn.data.readers.pyg_graph import Faulty, FaultyEdgeIndex, Graph, array, table, unpack
from lightning_gnn.data.reading import Reading
from lightning_gnn.targets import Target, read_labels, unlabelled
from registry.errors import UserError, unknown

PART_NAMES = {"": -1, "train": 0, "training": 0, "val": 1, "valid": 1, "validation": 1, "test": 2, "testing": 2}
TELLING = 256  # so many graphs tell whether a field describes nodes or edges


def read_pyg(source: Any, reading: Reading, target: str | Target | None) -> GraphSet:
    """Integer `x` and `edge_attr` are labels, a column each; other ones, and `reading.fields`, are attributes."""
    survey = _Survey(reading)
    graphs = survey.sound_graphs(source)
    first = _first_graphs(graphs) if reading.fields else []
    node_names, edge_names = _sort_fields(reading.fields, [graph for _, graph in first], sorted(survey.names))

    nodes, edges, weights = Columns("x", node_names), Columns("edge_attr", edge_names), WeightColumn()
    pairs, kept = Spool(np.int32), []
    pairs.append(np.empty((0, 2)))
    for i, graph in chain(first, graphs):
        try:
            on_nodes, on_edges = _tables(graph, nodes.names, edges.names, reading.edge_weights)
        except Faulty as fault:
            survey.errors[i] = str(fault)
            continue
        nodes.append(on_nodes, i)
        if len(graph.pairs):
            edges.append(on_edges, i)
        pairs.append(graph.pairs)
        weights.append(graph.weights, len(graph.pairs))
        survey.labels[i] = graph.fields.get("y")  # without its padding
        kept.append((i, graph.size, len(graph.pairs)))
    data, names = survey.texts, sorted(survey.names)
    sizes, counts = np.zeros((2, len(data)), dtype=np.int64)
    if kept:
        positions, sizes_kept, counts_kept = np.transpose(kept)
        sizes[positions], counts[positions] = sizes_kept, counts_kept
    check_sizes(sizes)

    target, y = unlabelled(len(data)) if target is None or not data else _targets(survey.labels, reading, target)
    extras, reading = read_extras(_extra_cells(data, reading, names), "the graphs", reading)
    used = {"x", "edge_attr", "y", reading.id_column, reading.split_column, *reading.fields, *reading.extra_columns}
    return pack_directed(
        sizes,
        join_pairs(pairs.array(), counts, sizes),
        nodes.annotations(sizes.sum()),
        edges.annotations(counts.sum()),
        reading,
        weights.array(),
        errors=survey.errors,
        y=y,
        target=target,
        extras=extras,
        unused=[f"the field `{name}`" for name in names if name not in used and not name.startswith("_")],
        ids=_texts(data, reading.id_column, names) if reading.id_column else None,
        parts=_parts(_texts(data, reading.split_column, names)) if reading.split_column else None,
    )


class _Survey:
    """What is kept of every graph that passes, sound or not."""

    def __init__(self, reading: Reading) -> None:
        self.format_1 = reading.format_1
        self.text_names = [name for name in (reading.id_column, reading.split_column, *reading.extra_columns) if name]
        self.labels: list[Any] = []
        self.texts: list[dict[str, Any]] = []  # the fields that have one value for each graph
        self.names: set[str] = set()  # of all fields
        self.errors: dict[int, str] = {}

    def sound_graphs(self, source: Any) -> Iterator[tuple[int, Graph]]:
        """The graphs that have nodes and sound edges, with their positions."""
        wrong, right = [], 0
        for i, data in enumerate(_each(source)):
            check_size(size := int(data.num_nodes or 0), i)
            self.labels.append(data.y)
            self.texts.append({name: data[name] for name in self.text_names if name in data})
            try:
                graph = unpack(data, size, matrices=not self.format_1) if size else None
            except Faulty as fault:
                self.errors[i] = str(fault)
                if isinstance(fault, FaultyEdgeIndex) and not self.format_1:
                    wrong.append(i)
                continue
            if graph and graph.size:
                right += len(graph.pairs) > 2
                self.names.update(graph.fields)
                yield i, graph
        # If most are wrong then so are the rest, which pass only because two edges make a square.
        if len(wrong) > right and len(wrong) > (count := len(self.labels)) / 4:
            raise UserError(
                f"In {len(wrong)} of {count} graphs, first at position {wrong[0]}, {self.errors[wrong[0]]}."
            )


def _each(source: Any) -> Iterator[Any]:
    from torch_geometric.data import Batch, Data, HeteroData

    is_collection = isinstance(source, Iterable) or hasattr(source, "__getitem__")
    for i, item in enumerate(
        source if is_collection and not isinstance(source, Data | HeteroData | dict) else [source]
    ):
        if not isinstance(item, Data):
            raise UserError(f"Expected a list of PyG `Data` objects, but position {i} is a {type(item).__name__}.")
        yield from item.to_data_list() if isinstance(item, Batch) else [item]


def _first_graphs(graphs: Iterator[tuple[int, Graph]]) -> list[tuple[int, Graph]]:
    """Up to where TELLING of them had edges, and not as many as nodes."""
    first, telling = [], 0
    for i, graph in graphs:
        first.append((i, graph))
        telling += len(graph.pairs) not in (0, graph.size)
        if telling == TELLING:
            break
    return first


def _sort_fields(wanted: list[str], graphs: list[Graph], known: list[str]) -> tuple[list[str], list[str]]:
    """The named fields that describe nodes, and those that describe edges."""
    node_names, edge_names = [], []
    for name in wanted if graphs else []:
        if name not in known:
            raise unknown("field", name, known, "--data.fields names fields of the graphs' nodes or edges.")
        if name in ("x", "edge_attr", "y"):
            raise UserError(f"The field `{name}` is always read. Take it out of --data.fields.")
        rows = [(array(graph.fields[name]).shape[:1], graph) for graph in graphs if name in graph.fields]
        on_nodes = sum(count == (graph.size,) for count, graph in rows)
        on_edges = sum(count == (len(graph.pairs),) for count, graph in rows)
        if max(on_nodes, on_edges) <= len(rows) / 2:
            raise UserError(f"The field `{name}` has neither a row for each node nor a row for each edge.")
        if on_edges > on_nodes or (on_edges == on_nodes and "edge" in name):
            edge_names.append(name)
        else:
            node_names.append(name)
    return node_names, edge_names


def _tables(graph: Graph, node_names: list[str], edge_names: list[str], weighted: bool) -> tuple[Tables, Tables]:
    def read(names: list[str], count: int) -> Tables:
        return {name: table(graph.fields[name], name, count) for name in names if name in graph.fields}

    if graph.weights is not None:
        try:
            table(graph.weights, "edge_weight", len(graph.pairs))
        except Faulty:
            if weighted:
                raise
            graph.weights = np.zeros(len(graph.pairs))  # only to be named as unused
    return read(node_names, graph.size), read(edge_names, len(graph.pairs))


def _targets(labels: list[Any], reading: Reading, target: str | Target) -> tuple[Target, np.ndarray]:
    rows = {i: array(y).ravel() for i, y in enumerate(labels) if y is not None}
    if not any(map(len, rows.values())):
        raise UserError("No graph has a label. Each graph needs its class or its values in `y`.")
    require_alike({i: f"{len(row)} values" for i, row in rows.items()}, "y")
    kind = target.kind if isinstance(target, Target) else target
    if (kind == "classes" or (kind == "auto" and not reading.format_1)) and is_one_hot(rows.values()):
        rows = {i: row.argmax(0, keepdims=True) for i, row in rows.items()}
    if target == "auto" and _are_class_numbers(list(rows.values())):
        target = "classes"
    cells = {i: [str(value).removesuffix(".0") for value in row] for i, row in rows.items()}
    width = len(next(iter(rows.values())))
    names = [f"task {k}" for k in range(width)] if width > 1 else ["y"]
    columns = {name: [cells[i][k] if i in cells else "" for i in range(len(labels))] for k, name in enumerate(names)}
    return read_labels(columns, "the graphs' `y`", stored_kind(columns, reading, target))


def _are_class_numbers(rows: list[np.ndarray]) -> bool:
    """PyG numbers classes from 0 in an integer `y`. Counts differ in that they leave gaps, or seldom recur."""
    if not all(len(row) == 1 and row.dtype.kind in "iu" for row in rows):
        return False
    labels = np.unique(rows)
    return bool(labels[0] == 0 and labels[-1] == len(labels) - 1 and len(labels) <= len(rows) / 2)


def is_one_hot(rows: Iterable[np.ndarray]) -> bool:
    return all(len(row) > 1 and (row == 1).sum() == 1 and (row == 0).sum() == len(row) - 1 for row in rows)


def _extra_cells(data: list[Any], reading: Reading, known: list[str]) -> dict[str, list[str]]:
    roles = {"y": "the labels", "split": "the split", reading.split_column: "the split"}
    for name in reading.extra_columns:
        if name in roles:
            raise refuse_as_input(name, roles[name])
    return {name: _texts(data, name, known, HINT) for name in reading.extra_columns if data}


def _texts(data: list[Any], name: str, known: list[str], hint: str = "") -> list[str]:
    """Each graph's one value in a field, as text."""
    if not any(name in graph for graph in data):
        raise unknown("field", name, known, hint)
    values = [array(graph.get(name, "")) for graph in data]
    for i, value in enumerate(values):
        if value.size != 1:
            raise UserError(f"The field `{name}` needs one value per graph, but has {value.size} at position {i}.")
    return [str(value.item()) for value in values]


def _parts(cells: list[str]) -> np.ndarray:
    words = [cell.strip().lower() for cell in cells]
    for i, word in enumerate(words):
        if word not in PART_NAMES:
            raise UserError(f"The graph at position {i} is in the part {cells[i]!r}. Use train, val or test.")
    return np.array([PART_NAMES[word] for word in words], dtype=np.int8)
