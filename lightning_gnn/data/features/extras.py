"""Inputs that describe a whole graph, such as a temperature or a solvent. Every node is given them."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from lightning_gnn.data.features.annotations import Encoder, Encoding
from lightning_gnn.data.graphset import GraphSet
from registry.errors import UserError


@dataclass(frozen=True)
class Extras:
    """What training saw: numbers come first, standardised, then flags for missing ones, then text, one-hot."""

    numbers: dict[str, list[float]] = field(default_factory=dict)  # each column's mean and deviation
    gaps: list[str] = field(default_factory=list)  # the columns in which a training graph had no number
    texts: Encoding = field(default_factory=lambda: Encoding([], [], {}))

    @classmethod
    def fit(cls, graphs: GraphSet, training: np.ndarray) -> "Extras":
        """Fit to the graphs that `training` [G] marks."""
        if graphs.extras is None:
            return cls()
        numbers, gaps = {}, []
        for name, column in zip(graphs.reading.number_columns or [], graphs.extras.attributes[training].T, strict=True):
            known = column[~np.isnan(column)].astype(np.float64)
            if not len(known):
                raise UserError(f"No training graph has a value for {name!r}. Take it out of --data.extra_columns.")
            numbers[name] = [float(known.mean()), float(known.std()) if np.ptp(known) else 1.0]
            if len(known) < len(column):
                gaps.append(name)
        texts = Encoding.fit(graphs.extras, np.arange(len(graphs) + 1), training, attributes=False, labels=True)
        return cls(numbers, gaps, texts)

    @classmethod
    def from_dict(cls, values: dict[str, Any]) -> "Extras":
        return cls(values["numbers"], values["gaps"], Encoding(**values["texts"]))

    @property
    def columns(self) -> list[str]:
        """The user's columns."""
        return [*self.numbers, *self.texts.vocabulary]

    @property
    def names(self) -> list[str]:
        """The model's columns."""
        labels = [name for names in self.texts.groups.values() for name in names]
        return [*self.numbers, *(f"{name} is missing" for name in self.gaps), *labels]

    def check(self, graphs: GraphSet) -> None:
        found = [*(graphs.reading.number_columns or []), *graphs.extras.vocabulary] if graphs.extras else []
        if self.columns and found != self.columns:
            raise UserError(f"The model was trained with the extra columns {self.columns}, but the input has {found}.")

    def encode(self, graphs: GraphSet, ids: np.ndarray) -> np.ndarray:
        """float32 [len(ids), len(names)]. A missing number is the training mean."""
        if not self.columns or graphs.extras is None:
            return np.empty((len(ids), 0), dtype=np.float32)
        values = graphs.extras.attributes[ids]
        mean, deviation = np.reshape(list(self.numbers.values()), (-1, 2)).T
        missing = np.isnan(values[:, [name in self.gaps for name in self.numbers]])
        texts = Encoder(self.texts, graphs.extras)(ids)
        return np.hstack([np.nan_to_num((values - mean) / deviation), missing, texts], dtype=np.float32)
