"""Labels and attributes as columns of numbers, alike for nodes and edges."""

from dataclasses import dataclass, field
from zlib import crc32

import numpy as np

from lightning_gnn.data.arrays import selected
from lightning_gnn.data.features.moments import moments
from lightning_gnn.data.graphset import Annotations

UNSEEN = 2**62  # a column past the end of any batch
# A label with more values than MOST gets columns for its commonest values, and the others share columns by a hash.
# Otherwise node ids, or words, would make the input as wide as the dataset is long.
MOST = 512
COMMONEST = SHARED = MOST // 2


@dataclass(frozen=True)
class Encoding:
    """What training saw: standardised attributes come first, then each label column, one-hot."""

    mean: list[float]
    deviation: list[float]
    vocabulary: dict[str, list[str]]  # the values that have a column of their own
    shared: dict[str, int] = field(default_factory=dict)  # how many more columns a label has for its other values

    @classmethod
    def fit(
        cls, annotations: Annotations, ptr: np.ndarray, training: np.ndarray, attributes: bool, labels: bool
    ) -> "Encoding":
        """Fit to the graphs that `training` [G] marks, whose rows start at `ptr` [G + 1]."""
        mean = deviation = np.empty(0)
        has_rows = np.diff(ptr)[training].any()
        if attributes and annotations.attributes.size and has_rows:
            mean, deviation = _scale(annotations.attributes, ptr, training)
        vocabulary, shared = {}, {}
        if labels and has_rows:
            all_counts = [np.zeros(len(values), dtype=np.int64) for values in annotations.vocabulary.values()]
            for block in selected(annotations.labels, ptr, training) if all_counts else []:
                for counts, codes in zip(all_counts, block.T, strict=True):
                    counts += np.bincount(codes, minlength=len(counts))
            for (name, values), counts in zip(annotations.vocabulary.items(), all_counts, strict=True):
                own = np.flatnonzero(counts)
                if len(own) > MOST:
                    own, shared[name] = np.sort((-counts).argsort(kind="stable")[:COMMONEST]), SHARED
                    own = own[counts[own] > 1]
                vocabulary[name] = [values[code] for code in own]
        return cls(mean.tolist(), deviation.tolist(), vocabulary, shared)

    @property
    def groups(self) -> dict[str, list[str]]:
        """The names of the columns, in order, by modality."""
        groups = {"attributes": [f"attribute {k}" for k in range(len(self.mean))]} if self.mean else {}
        for name, values in self.vocabulary.items():
            names = [f"{name} = {value}" for value in values]
            names += [f"{name} in group {k}" for k in range(self.shared.get(name, 0))]
            groups["labels" if len(self.vocabulary) == 1 else f"labels/{name}"] = names
        return groups

    @property
    def width(self) -> int:
        return len(self.mean) + sum(map(len, self.vocabulary.values())) + sum(self.shared.values())


def _scale(attributes: np.ndarray, ptr: np.ndarray, training: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The mean and deviation [A] by which each column is standardised."""
    mean, deviation = moments(lambda: selected(attributes, ptr, training), attributes.shape[1])
    first = attributes[ptr[np.flatnonzero(training & (np.diff(ptr) > 0))[0]]]
    constant, flags = np.ones((2, len(first)), dtype=bool)
    for rows in selected(attributes, ptr, training):
        constant &= (rows == first).all(0)
        flags &= ((rows == 0) | (rows == 1)).all(0)  # one-hot already; standardising would blow up the rare ones
        if not (constant | flags).any():
            break
    mean[flags], deviation[constant | flags] = 0, 1
    return mean, deviation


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
            start, shared = start + len(values), encoding.shared.get(name, 0)
            table += [
                column.get(value, start + crc32(value.encode()) % shared if shared else UNSEEN)
                for value in annotations.vocabulary.get(name, [])
            ]
            start += shared
        self.table, self.offsets = np.array(table, dtype=np.int64), np.array(offsets, dtype=np.int64)

    def __call__(self, rows: np.ndarray) -> np.ndarray:
        """float32 [len(rows), width]. A value that has no column leaves its label's columns at zero."""
        cells = np.zeros(len(rows) * self.width + 1, dtype=np.float32)  # the spare cell takes the unseen labels
        x = cells[:-1].reshape(len(rows), self.width)
        if len(rows) and len(self.mean):
            x[:, self.real] = (self.annotations.attributes.take(rows, 0) - self.mean) / self.deviation
        if len(rows) and len(self.offsets):
            hot = self.table.take(self.annotations.labels.take(rows, 0) + self.offsets)
            hot += np.arange(0, x.size, self.width)[:, None]
            cells.put(hot, 1, mode="clip")
        return x
