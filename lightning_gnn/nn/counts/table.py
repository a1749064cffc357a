"""The subtree counts of the training graphs, and how like them other graphs are.

The k-th occurrence of a label in a graph is a token of its own. A graph is then a set of tokens, and the Jaccard index
of two sets is the min-max similarity of their counts.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from scipy.sparse import csr_array
from torch import Tensor

COMMON = 512  # so many of the commonest tokens are multiplied as a dense matrix
ENTRIES = 2**23  # of a block of similarities
_STEP = np.int64(0x2545F4914F6CDD1D)


@dataclass(frozen=True)
class Counts:
    """B graphs as sets of tokens."""

    tokens: np.ndarray  # int64, graph after graph
    sizes: np.ndarray  # [B]: how many each graph has
    context: np.ndarray  # float32 [B, A]: what tokens leave out, such as the mean attributes

    @classmethod
    def of(cls, labels: Tensor, nodes: np.ndarray, context: Tensor) -> "Counts":
        """From the labels [N, R] of graphs with `nodes` [B] nodes."""
        flat, sizes = labels.numpy().ravel(), nodes * labels.shape[1]
        order = (flat + np.arange(len(sizes)).repeat(sizes) * _STEP).argsort()  # brings a graph's equal labels together
        owner, flat = np.arange(len(sizes)).repeat(sizes)[order], flat[order]
        first = np.append(True, (flat[1:] != flat[:-1]) | (owner[1:] != owner[:-1]))
        place = np.arange(len(flat))
        tokens = np.empty_like(flat)
        tokens[order] = flat + (place - np.maximum.accumulate(place * first)) * _STEP
        return cls(tokens, sizes, context.numpy())

    @classmethod
    def join(cls, parts: Sequence["Counts"]) -> "Counts":
        return cls(
            *(np.concatenate([getattr(part, name) for part in parts]) for name in ("tokens", "sizes", "context"))
        )

    def has_tokens_of(self, other: "Counts") -> bool:
        return np.array_equal(self.sizes, other.sizes) and np.array_equal(self.tokens, other.tokens)

    @property
    def keys(self) -> np.ndarray:
        """int64 [B]: equal for graphs with equal counts and context."""
        columns = np.round(self.context * 1000).astype(np.int64) * np.cumprod(np.full(self.context.shape[1], _STEP))
        return np.add.reduceat(self.tokens, self.sizes.cumsum() - self.sizes) + columns.sum(1)


@dataclass(frozen=True)
class Rows:
    """B graphs in a table's terms."""

    matrix: csr_array  # float32 [B, V]: the tokens that the table knows, commonest first
    sizes: np.ndarray  # [B]: all their tokens
    context: np.ndarray  # [B, A], standardised

    def __getitem__(self, rows: np.ndarray | slice) -> "Rows":
        return Rows(self.matrix[rows], self.sizes[rows], self.context[rows])


@dataclass(frozen=True, eq=False)
class Table:
    """n distinct graphs, with V tokens among them."""

    keys: np.ndarray  # int64 [n], ascending
    vocabulary: np.ndarray  # int64 [V], ascending
    columns: np.ndarray  # int32 [V]: each token's place by frequency
    indices: np.ndarray  # int32: the columns of each graph in turn
    sizes: np.ndarray  # [n]
    context: np.ndarray  # float32 [n, A]

    @classmethod
    def fit(cls, counts: Counts) -> tuple["Table", np.ndarray]:
        """Also gives each graph's row [B]. Copies share one, or leaving a graph out would leave its copy in."""
        keys, first, rows = np.unique(counts.keys, return_index=True, return_inverse=True)
        sizes, starts = counts.sizes[first], (counts.sizes.cumsum() - counts.sizes)[first]
        tokens = counts.tokens[np.arange(sizes.sum()) + (starts - sizes.cumsum() + sizes).repeat(sizes)]
        vocabulary, codes, frequency = np.unique(tokens, return_inverse=True, return_counts=True)
        columns = (-frequency).argsort(kind="stable").argsort().astype(np.int32)
        return cls(keys, vocabulary, columns, columns[codes], sizes, counts.context[first]), rows

    @cached_property
    def own(self) -> Rows:
        return self._rows(self.indices, self.sizes, self.sizes, self.context)

    def rows(self, counts: Counts) -> Rows:
        places = self.vocabulary.searchsorted(counts.tokens).clip(max=len(self.vocabulary) - 1)
        known = self.vocabulary[places] == counts.tokens
        lengths = np.add.reduceat(known, counts.sizes.cumsum() - counts.sizes, dtype=np.int64)
        return self._rows(self.columns[places[known]], lengths, counts.sizes, counts.context)

    def find(self, counts: Counts) -> np.ndarray:
        """[B]: each graph's row, or -1 if it has none."""
        places = self.keys.searchsorted(keys := counts.keys).clip(max=len(self.keys) - 1)
        return np.where(self.keys[places] == keys, places, -1)

    def similarities(self, rows: Rows) -> Iterator[tuple[Rows, Tensor]]:
        """Block after block of `rows`, with its min-max similarity to every graph of the table [b, n]."""
        (dense, sparse), step = self._transposed, max(1, ENTRIES // len(self.keys))
        for start in range(0, len(rows.sizes), step):
            block = rows[start : start + step]
            shared = torch.from_numpy((block.matrix[:, COMMON:] @ sparse).toarray())
            shared.addmm_(torch.from_numpy(block.matrix[:, :COMMON].toarray()), dense)
            either = torch.from_numpy(block.sizes).float()[:, None] + torch.from_numpy(self.sizes).float()
            yield block, shared.div_(either.sub_(shared))

    def standardized(self, context: np.ndarray) -> np.ndarray:
        return (context - self._scale[0]) / self._scale[1]

    @cached_property
    def _transposed(self) -> tuple[Tensor, csr_array]:
        matrix = self.own.matrix
        return torch.from_numpy(matrix[:, :COMMON].toarray()).T, matrix[:, COMMON:].T.tocsr()

    @cached_property
    def _scale(self) -> np.ndarray:
        return np.stack([self.context.mean(0), self.context.std(0).clip(min=0.01)])

    def _rows(self, indices: np.ndarray, lengths: np.ndarray, sizes: np.ndarray, context: np.ndarray) -> Rows:
        parts = np.ones(len(indices), np.float32), indices, np.append(0, lengths.cumsum()).astype(np.int32)
        return Rows(csr_array(parts, (len(sizes), len(self.vocabulary))), sizes, self.standardized(context))
