"""All features together: the structural ones first, then attributes and labels, then the extra columns."""

from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from itertools import accumulate, count, islice, pairwise
from typing import Any

import numpy as np
import torch
from torch import Tensor

from lightning_gnn.data.arrays import prefetch
from lightning_gnn.data.edges import counted
from lightning_gnn.data.features.annotations import Encoder, Encoding
from lightning_gnn.data.features.clustering import Clustering
from lightning_gnn.data.features.degree import Degree
from lightning_gnn.data.features.extras import Extras
from lightning_gnn.data.features.laplacian import Laplacian
from lightning_gnn.data.features.random_walk import RandomWalk
from lightning_gnn.data.features.structural import Structural
from lightning_gnn.data.features.weights import Weights, weights_of
from lightning_gnn.data.graphset import GraphSet
from registry import Graphs
from registry.errors import UserError

STRUCTURAL: dict[str, Any] = {kind.option: kind for kind in (Degree, Clustering, RandomWalk, Laplacian)}
OPTIONS = (*STRUCTURAL, "attributes", "labels")
PREFETCHED = 2**30  # bytes; fewer are likely to stay in the page cache, where prefetching only takes time


@dataclass(frozen=True)
class Features:
    structure: list[Structural]
    nodes: Encoding
    edges: Encoding
    weights: Weights | None
    layout: dict[str, str]  # the columns of the training data, which any other input must have too
    extras: Extras = field(default_factory=Extras)

    @classmethod
    def fit(
        cls, graphs: GraphSet, ids: np.ndarray, attributes: bool = True, labels: bool = True, **settings: Any
    ) -> "Features":
        """Fit to the graphs at `ids`; no other graph is looked at. `settings` are the structural features' options."""
        training = np.zeros(len(graphs), dtype=bool)
        training[ids] = True
        settings = {name: kind.default for name, kind in STRUCTURAL.items()} | settings
        weighted = graphs.weights is not None and graphs.reading.edge_weights
        features = cls(
            [STRUCTURAL[name].fit(setting, graphs, training) for name, setting in settings.items() if setting],
            Encoding.fit(graphs.nodes, graphs.node_ptr, training, attributes, labels),
            Encoding.fit(graphs.edges, graphs.edge_ptr, training, attributes, labels),
            Weights.fit(graphs, training) if weighted else None,
            {part: kind for part, kind in _layout(graphs).items() if (labels if "labels" in part else attributes)},
            Extras.fit(graphs, training),
        )
        if not features.width:
            raise UserError("The nodes are left with no input features. Turn on --data.degree.")
        return features

    def to_dict(self) -> dict[str, Any]:
        values = asdict(self)
        options = [feature.option for feature in self.structure]
        return values | {"structure": dict(zip(options, values["structure"], strict=True))}

    @classmethod
    def from_dict(cls, values: dict[str, Any]) -> "Features":
        return cls(
            [STRUCTURAL[name](**fitted) for name, fitted in values["structure"].items()],
            Encoding(**values["nodes"]),
            Encoding(**values["edges"]),
            Weights(**values["weights"]) if values["weights"] else None,
            values["layout"],
            Extras.from_dict(values["extras"]),
        )

    @cached_property
    def _groups(self) -> dict[str, list[str]]:
        extras = {"extras": self.extras.names} if self.extras.names else {}
        return {feature.modality: feature.names for feature in self.structure} | self.nodes.groups | extras

    @cached_property
    def structural_columns(self) -> list[slice]:
        """Each structural feature's place in the input."""
        ends = accumulate((len(feature.names) for feature in self.structure), initial=0)
        return [slice(start, end) for start, end in pairwise(ends)]

    @property
    def names(self) -> list[str]:
        return [name for names in self._groups.values() for name in names]

    @property
    def modalities(self) -> dict[str, list[int]]:
        """The columns of `degree`, `clustering`, `structure/NAME`, `attributes`, `labels[/NAME]` and `extras`."""
        columns = count()
        return {key: list(islice(columns, len(names))) for key, names in self._groups.items()}

    @property
    def structural_width(self) -> int:
        return self.structural_columns[-1].stop if self.structure else 0

    @property
    def width(self) -> int:
        return self.structural_width + self.nodes.width + len(self.extras.names)

    @property
    def extra_columns(self) -> list[int]:
        """Where the per-graph inputs are in the model's input x. They come last."""
        return list(range(self.structural_width + self.nodes.width, self.width))

    @property
    def edge_width(self) -> int:
        return self.edges.width + (self.weights is not None)

    @property
    def content_names(self) -> list[str]:
        return [*(feature.option for feature in self.structure), *self.names[self.structural_width :]]

    def check(self, graphs: GraphSet) -> None:
        """Refuse graphs that are described otherwise than the training graphs were."""
        for part, found in _layout(graphs).items():
            if self.layout.get(part, found) != found:
                raise UserError(f"The model was trained on {self.layout[part]} of {part}, but the input has {found}.")
        if self.weights and graphs.weights is None and len(graphs.neighbours):
            raise UserError("The model was trained on edge weights, but the input has none.")
        self.extras.check(graphs)

    def digests(self, graphs: GraphSet) -> np.ndarray:
        """`graphs.digests`, of only what this model sees: int64 [G]."""
        labels, attributes = ("node labels" in self.layout), ("node attributes" in self.layout)
        return graphs.visible_digests(labels, attributes)

    def content(self, graphs: GraphSet, i: int) -> dict[str, Tensor]:
        """Graph i as an explainer perturbs it: x [n, D], edge_index [2, e], and any edge_attr and edge_weight.

        x has a column of ones for each structural feature, which `complete` fills in, then the other columns.
        """
        self.check(graphs)
        lead, rows, edge_index = len(self.structure), graphs.edge_rows(i), graphs.edge_index(i)
        x = Encoder(self.nodes, graphs.nodes, lead)(np.arange(*graphs.node_ptr[i : i + 2]))
        x[:, :lead] = 1
        x = np.hstack([x, self.extras.encode(graphs, np.array([i])).repeat(len(x), 0)])
        edge_attr = Encoder(self.edges, graphs.edges, self.edge_width - self.edges.width)(rows)
        edge_weight = None
        if self.weights:
            edge_attr[:, 0] = self.weights.column(weights_of(graphs)[rows])
            if self.weights.positive:
                edge_weight = self.weights.symmetric(weights_of(graphs)[rows], edge_index[1])
        arrays = {"x": x, "edge_index": edge_index, "edge_attr": edge_attr if self.edge_width else None}
        arrays["edge_weight"] = edge_weight
        return {name: torch.from_numpy(values) for name, values in arrays.items() if values is not None}

    def complete(
        self,
        x: Tensor,
        edge_index: Tensor,
        batch: Tensor | None = None,
        edge_attr: Tensor | None = None,
        edge_weight: Tensor | None = None,
    ) -> Graphs:
        """The model's input from `content`, on any symmetric `edge_index`. Structural features are computed anew."""
        graphs = Graphs.from_edges(x, edge_index, batch, edge_weight, edge_attr)
        if not self.structure:
            return graphs
        x, edges = graphs.x, graphs.adjacency.sparse
        rowptr, neighbours = edges.rowptr.numpy(force=True), edges.source.numpy(force=True)
        structure = np.zeros((len(x), self.structural_width), dtype=np.float32)
        for feature, columns in zip(self.structure, self.structural_columns, strict=True):
            feature.write(structure[:, columns], feature.measure(rowptr, neighbours))
        values = torch.from_numpy(structure).to(x)
        groups = [values[:, columns] * x[:, k, None] for k, columns in enumerate(self.structural_columns)]
        return replace(graphs, x=torch.cat([*groups, x[:, len(groups) :]], 1))


class Inputs:
    """Features applied to one dataset, whose nodes and edges are then asked for by number."""

    def __init__(self, features: Features, graphs: GraphSet) -> None:
        features.check(graphs)
        self._nodes = Encoder(features.nodes, graphs.nodes, features.structural_width)
        self._edges = Encoder(features.edges, graphs.edges, features.edge_width - features.edges.width)
        places = zip(features.structure, features.structural_columns, strict=True)
        self._structure = [(feature, columns, feature.measured(graphs)) for feature, columns in places]
        self._extras, self._node_ptr = features.extras.encode(graphs, np.arange(len(graphs))), graphs.node_ptr
        self._weight_column = self._edge_weight = None
        if features.weights:
            self._weight_column, self._edge_weight = features.weights.applied(graphs)
        on_nodes = [graphs.degrees, graphs.nodes.labels, graphs.nodes.attributes]
        on_nodes += [values for _, _, values in self._structure if values is not graphs.degrees]
        on_edges = [
            graphs.neighbours,
            graphs.edges.labels,
            graphs.edges.attributes,
            self._weight_column,
            self._edge_weight,
        ]
        arrays = [(values, graphs.node_ptr) for values in on_nodes if values.size]
        arrays += [(values, graphs.edge_ptr) for values in on_edges if values is not None and values.size]
        self._prefetched = arrays if sum(values.nbytes for values, _ in arrays) > PREFETCHED else []

    def prefetch(self, ids: np.ndarray) -> None:
        """Start to read all that a batch of the graphs at `ids` needs."""
        for values, ptr in self._prefetched:
            prefetch(values, ptr[ids], ptr[ids + 1])

    def x(self, nodes: np.ndarray) -> Tensor:
        """[n, width]."""
        x = self._nodes(nodes)
        for feature, columns, values in self._structure:
            feature.write(x[:, columns], values.take(nodes, axis=0))
        if self._extras.size:
            x = np.hstack([x, self._extras.take(self._node_ptr.searchsorted(nodes, side="right") - 1, axis=0)])
        return torch.from_numpy(x)

    def edges(self, rows: np.ndarray) -> tuple[Tensor, Tensor | None]:
        """edge_attr [e, edge_width], and edge_weight [e] where there are weights."""
        edge_attr = self._edges(rows)
        if self._weight_column is not None:
            edge_attr[:, 0] = self._weight_column.take(rows)
        edge_weight = None if self._edge_weight is None else torch.from_numpy(self._edge_weight.take(rows))
        return torch.from_numpy(edge_attr), edge_weight


def _layout(graphs: GraphSet) -> dict[str, str]:
    """The columns of labels and attributes, in words. With no nodes or no edges, theirs cannot be told."""

    def columns(count: int) -> str:
        return counted(count, "column").replace(",", "") if count else "no columns"

    layout = {}
    for kind, part in (("node", graphs.nodes), ("edge", graphs.edges)):
        if len(part.labels):
            names = f" ({', '.join(part.vocabulary)})" if len(part.vocabulary) > 1 else ""
            layout[f"{kind} labels"] = columns(len(part.vocabulary)) + names
            layout[f"{kind} attributes"] = columns(part.attributes.shape[1])
    return layout
