"""Labels and attributes as columns of numbers, alike for nodes and edges."""

from dataclasses import dataclass

import numpy as np

from lightning_gnn.data.graphset import Annotations

UNSEEN = 2**62  # a column past the end of any batch


@dataclass(frozen=True)
class Encoding:
    """What training saw: standardised attributes come first, then each label column, one-hot."""

    mean: list[float]
    deviation: list[float]
    vocabulary: dict[str, list[str]]

    @classmethod
    def fit(cls, annotations: Annotations, training: np.ndarray, attributes: bool, labels: bool) -> "Encoding":
        """Fit to the rows that `training` [n] marks."""
        mean = deviation = np.empty(0)
        if attributes and annotations.attributes.size and training.any():
            rows = annotations.attributes[training]
            mean, deviation = rows.mean(0, dtype=np.float64), rows.std(0, dtype=np.float64)
            deviation[rows.min(0) == rows.max(0)] = 1
            flags = ((rows == 0) | (rows == 1)).all(0)  # one-hot already; standardising would blow up the rare ones
            mean[flags], deviation[flags] = 0, 1
        vocabulary = {}
        if labels and training.any():
            for (name, values), codes in zip(annotations.vocabulary.items(), annotations.labels.T, strict=True):
                vocabulary[name] = [values[code] for code in np.flatnonzero(np.bincount(codes[training]))]
        return cls(mean.tolist(), deviation.tolist(), vocabulary)

    @property
    def groups(self) -> dict[str, list[str]]:
        """The names of the columns, in order, by modality."""
        groups = {"attributes": [f"attribute {k}" for k in range(len(self.mean))]} if self.mean else {}
        for name, values in self.vocabulary.items():
            groups["labels" if len(self.vocabulary) == 1 else f"labels/{name}"] = [f"{name} = {v}" for v in values]
        return groups

    @property
    def width(self) -> int:
        return len(self.mean) + sum(map(len, self.vocabulary.values()))


class Encoder:
    """An encoding applied to one dataset's rows, after `lead` columns of zeros that the caller fills."""

    def __init__(self, encoding: Encoding, annotations: Annotations, lead: int = 0) -> None:
        self.annotations = annotations
        self.width = lead + encoding.width
        self.real = slice(lead, lead + len(encoding.mean))
        self.mean = np.array(encoding.mean, dtype=np.float32)
        self.deviation = np.array(encoding.deviation, dtype=np.float32)
        # One table for all label columns, from the dataset's own codes to training's columns.
        table: list[int] = []
        offsets, start = [], self.real.stop
        for name, values in encoding.vocabulary.items():
            column = {value: start + k for k, value in enumerate(values)}
            offsets.append(len(table))
            table += [column.get(value, UNSEEN) for value in annotations.vocabulary.get(name, [])]
            start += len(values)
        self.table, self.offsets = np.array(table, dtype=np.int64), np.array(offsets, dtype=np.int64)

    def __call__(self, rows: np.ndarray) -> np.ndarray:
        """float32 [len(rows), width]. A label that training never saw leaves its columns at zero."""
        cells = np.zeros(len(rows) * self.width + 1, dtype=np.float32)  # the spare cell takes the unseen labels
        x = cells[:-1].reshape(len(rows), self.width)
        if len(rows) and len(self.mean):
            x[:, self.real] = (self.annotations.attributes.take(rows, 0) - self.mean) / self.deviation
        if len(rows) and len(self.offsets):
            hot = self.table.take(self.annotations.labels.take(rows, 0) + self.offsets)
            hot += np.arange(0, x.size, self.width)[:, None]
            cells.put(hot, 1, mode="clip")
        return x
