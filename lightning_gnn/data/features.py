"""The model's input columns, fitted on training graphs: degree, clustering, attributes, labels."""

from dataclasses import dataclass
from functools import cached_property
from itertools import count, islice
from typing import Any

import numpy as np
import torch
from torch import Tensor

from lightning_gnn.data.encoding import Encoder, Encoding
from lightning_gnn.data.graphset import GraphSet
from lightning_gnn.data.structure import clustering_coefficients, degree_bins, degree_name
from registry.errors import UserError


@dataclass(frozen=True)
class Features:
    degree_bins: list[int]  # the lowest degree of each one-hot column; empty without degrees
    clustering: bool
    nodes: Encoding
    edges: Encoding
    layout: dict[str, str]  # the columns of the training data, which any other input must have too

    @classmethod
    def fit(
        cls,
        graphs: GraphSet,
        ids: np.ndarray,
        degree: bool = True,
        clustering: bool = True,
        attributes: bool = True,
        labels: bool = True,
    ) -> "Features":
        """Fit to the graphs at `ids`; no other graph is looked at."""
        training = np.zeros(len(graphs), dtype=bool)
        training[ids] = True
        nodes, edges = training.repeat(graphs.sizes), training.repeat(np.diff(graphs.edge_ptr))
        features = cls(
            degree_bins(graphs.degrees[nodes]) if degree else [],
            clustering,
            Encoding.fit(graphs.nodes, nodes, attributes, labels),
            Encoding.fit(graphs.edges, edges, attributes, labels),
            {part: kind for part, kind in _layout(graphs).items() if (labels if "labels" in part else attributes)},
        )
        if not features.width:
            raise UserError("The nodes are left with no input features. Turn on --data.degree.")
        return features

    @classmethod
    def from_dict(cls, values: dict[str, Any]) -> "Features":
        encodings: dict[str, Any] = {part: Encoding(**values[part]) for part in ("nodes", "edges")}
        return cls(**values | encodings)

    @cached_property
    def _structural(self) -> dict[str, list[str]]:
        groups = {"degree": list(map(degree_name, self.degree_bins)), "clustering": ["clustering"] * self.clustering}
        return {name: columns for name, columns in groups.items() if columns}

    @property
    def names(self) -> list[str]:
        return [name for names in (self._structural | self.nodes.groups).values() for name in names]

    @property
    def modalities(self) -> dict[str, list[int]]:
        columns = count()
        return {key: list(islice(columns, len(names))) for key, names in (self._structural | self.nodes.groups).items()}

    @property
    def structural_width(self) -> int:
        return len(self.degree_bins) + self.clustering

    @property
    def width(self) -> int:
        return self.structural_width + self.nodes.width

    @property
    def edge_width(self) -> int:
        return self.edges.width

    @property
    def content_names(self) -> list[str]:
        return [*self._structural, *self.names[self.structural_width :]]

    def check(self, graphs: GraphSet) -> None:
        """Refuse graphs that are described otherwise than the training graphs were."""
        for part, found in _layout(graphs).items():
            if self.layout.get(part, found) != found:
                raise UserError(f"The model was trained on {self.layout[part]} of {part}, but the input has {found}.")

    def content(self, graphs: GraphSet, i: int) -> tuple[Tensor, Tensor, Tensor | None]:
        """Graph i in the form that an explainer perturbs: x [n, D], edge_index [2, e] and edge_attr [e, edge_width].

        x has a column of ones for each structural feature, which `complete` fills in, then the other columns.
        """
        self.check(graphs)
        lead = len(self._structural)
        x = Encoder(self.nodes, graphs.nodes, lead)(np.arange(*graphs.node_ptr[i : i + 2]))
        x[:, :lead] = 1
        edge_attr = torch.from_numpy(Encoder(self.edges, graphs.edges)(graphs.edge_rows(i)))
        return torch.from_numpy(x), torch.from_numpy(graphs.edge_index(i)), edge_attr if self.edge_width else None

    def complete(self, x: Tensor, edge_index: Tensor) -> Tensor:
        """The model's input [n, width] from `content`'s x [n, D], on any sorted, symmetric `edge_index` [2, e]."""
        if not self._structural:
            return x
        sources, neighbours = edge_index.numpy(force=True)
        degrees = np.bincount(sources, minlength=len(x))
        clustering = clustering_coefficients(np.append(0, degrees.cumsum()), neighbours) if self.clustering else 0
        structure = np.zeros((len(x), self.structural_width), dtype=np.float32)
        self.write_structure(structure, degrees, clustering)
        groups = torch.from_numpy(structure).to(x).split([len(names) for names in self._structural.values()], 1)
        return torch.cat([*(group * x[:, k, None] for k, group in enumerate(groups)), x[:, len(groups) :]], 1)

    def write_structure(self, x: np.ndarray, degrees: np.ndarray, clustering: np.ndarray | float) -> None:
        """Fill the first columns of x [n, ...], which are zero."""
        if self.degree_bins:
            x[np.arange(len(x)), self._degree_columns.take(degrees, mode="clip")] = 1
        if self.clustering:
            x[:, len(self.degree_bins)] = clustering

    @cached_property
    def _degree_columns(self) -> np.ndarray:
        """Each degree's column. One that training never saw takes the nearest column below it, or the first."""
        return np.searchsorted(self.degree_bins[1:], np.arange(self.degree_bins[-1] + 1), side="right")


def _layout(graphs: GraphSet) -> dict[str, str]:
    """The columns of labels and attributes, in words. With no nodes or no edges, theirs cannot be told."""

    def columns(count: int) -> str:
        return f"{count or 'no'} column{'s' * (count != 1)}"

    layout = {}
    for kind, part in (("node", graphs.nodes), ("edge", graphs.edges)):
        if len(part.labels):
            names = f" ({', '.join(part.vocabulary)})" if len(part.vocabulary) > 1 else ""
            layout[f"{kind} labels"] = columns(len(part.vocabulary)) + names
            layout[f"{kind} attributes"] = columns(part.attributes.shape[1])
    return layout
