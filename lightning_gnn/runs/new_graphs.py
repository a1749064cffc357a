"""The input of `predict`, as consecutive chunks of graphs."""

import hashlib
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate
from pathlib import Path

import numpy as np
import torch

from lightning_gnn.data import GraphLoader, GraphSet, Reading, Rows
from lightning_gnn.data.molecules.graphs import Molecules
from lightning_gnn.data.molecules.libraries import rdkit
from lightning_gnn.data.molecules.workers import FEWEST_JOBS
from lightning_gnn.data.readers.molecule_files import MoleculeFile
from lightning_gnn.files import file_digest
from lightning_gnn.targets import unlabelled
from lightning_gnn.training import GraphClassifier
from registry.compiling.threads import using_threads
from registry.errors import UserError

BATCHES = 4  # in a chunk of a dataset that was read whole
MOST_READERS = 8  # processes; one model cannot keep up with more


@dataclass(frozen=True)
class Chunk:
    loader: GraphLoader
    positions: range  # its graphs in the loader's dataset
    offset: int  # from those to the positions in the whole input
    rows: Rows
    changed: int = 0  # how many molecules differ from their parents

    def steps(self) -> list[np.ndarray]:
        """The positions in each batch."""
        start, stop = self.loader.ids.searchsorted([self.positions.start, self.positions.stop])
        ids = self.loader.ids[start:stop]
        return np.array_split(ids, -(-len(ids) // self.loader.batch_size)) if len(ids) else []


class MoleculeStream:
    """A file of molecules, of which only a few thousand are in memory at a time."""

    def __init__(self, model: GraphClassifier, path: Path, reading: Reading, batch_size: int | None) -> None:
        self.model, self.path, self.batch_size = model, path, batch_size
        self.stamp = _stamp(path)
        self.file = MoleculeFile(path, reading, None)
        self.header = self.file.table.header
        self.starts = list(accumulate(self.file.counts(), initial=0))
        self.count = self.starts[-1]

    @property
    def identity(self) -> object:
        return file_digest(self.path), self.path.suffixes, self.file.reading, self.starts, rdkit("rdBase").rdkitVersion

    def chunks(self, done: int, rank: int, world: int) -> Iterator[Chunk]:
        """A rank's share of those after the first `done` graphs."""
        first, cores = self.starts.index(done) + rank, torch.get_num_threads()  # a rank has its own share by now
        has_readers = len(self.starts[first:-1:world]) >= FEWEST_JOBS
        pieces = self.file.pieces(first, world, min(cores, MOST_READERS))
        # Torch's threads wait for each other by spinning, which wastes the cores that they share with RDKit.
        with closing(pieces), using_threads(max(1, cores // 2) if has_readers else cores):
            for start, piece in zip(self.starts[first::world], pieces, strict=False):
                self._require_unchanged()
                target, y = unlabelled(len(piece.lines))
                graphs = Molecules(self.file.reading, piece.codes).pack(y=y, target=target, errors=piece.codes.errors)
                loader = self.model.loader(graphs, self.batch_size)
                yield Chunk(loader, range(len(graphs)), start, piece.rows, piece.codes.changed)
        self._require_unchanged()

    def _require_unchanged(self) -> None:
        if _stamp(self.path) != self.stamp:
            raise UserError(f"{self.path} changed while it was read. Repeat the command once the file is complete.")


class WholeInput:
    """Any other input, which comes from the cache."""

    def __init__(self, model: GraphClassifier, graphs: GraphSet, batch_size: int | None) -> None:
        self.graphs, self.loader = graphs, model.loader(graphs, batch_size)
        self.count = len(graphs)
        ids = [[name] for name in graphs.ids] if graphs.ids else [[]] * len(graphs)
        self.rows = graphs.rows or Rows(["id"] if graphs.ids else [], ids, list(range(len(graphs))))
        self.header = self.rows.header

    @property
    def identity(self) -> object:
        cells = hashlib.sha256()
        for row in zip(self.rows.graphs, self.rows.cells, strict=True):
            cells.update(repr(row).encode())
        return self.graphs.fingerprint, self.graphs.errors, self.header, cells.hexdigest()

    @cached_property
    def _first_rows(self) -> np.ndarray:
        """[G + 1]: where the rows of each graph start. Blank ones go with the graph before them."""
        filled = np.flatnonzero(np.array(self.rows.graphs) >= 0)
        return np.concatenate([[0], filled[1:], [len(self.rows.graphs)]])

    def chunks(self, done: int, rank: int, world: int) -> Iterator[Chunk]:
        size = BATCHES * self.loader.batch_size
        for start in range(done, self.count, size)[rank::world]:
            stop = min(start + size, self.count)
            span = slice(*self._first_rows[[start, stop]])
            rows = Rows(self.header, self.rows.cells[span], self.rows.graphs[span])
            yield Chunk(self.loader, range(start, stop), 0, rows)


def _stamp(path: Path) -> tuple[int, int]:
    status = path.stat()
    return status.st_size, status.st_mtime_ns
