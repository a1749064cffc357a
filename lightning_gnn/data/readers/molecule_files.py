"""Files of molecules. Each format is read as a table of text, and the table, piece by piece, into graphs."""

import pickle
from collections.abc import Iterator
from functools import partial
from itertools import islice
from pathlib import Path
from tempfile import SpooledTemporaryFile

import torch

from lightning_gnn.data.graphset import GraphSet
from lightning_gnn.data.molecules.graphs import resolve
from lightning_gnn.data.molecules.workers import jobs, map_on_cores
from lightning_gnn.data.readers.molecule_formats import open_table, suffix_of
from lightning_gnn.data.readers.molecule_rows import Piece, read_rows
from lightning_gnn.data.readers.molecule_survey import Survey
from lightning_gnn.data.reading import Reading
from lightning_gnn.targets import Target
from registry.errors import UserError

SUFFIXES = (".csv", ".tsv", ".txt", ".smi", ".sdf", ".xlsx")
KINDS = "a .csv, .tsv, .txt, .smi, .sdf or .xlsx, which may be gzipped"
PIECES = 16  # in a chunk, which so has at most 16,000 molecules and about a million atoms
IN_MEMORY = 2**26  # bytes of molecules that wait for their labels; more go to a temporary file


def is_molecule_file(path: Path) -> bool:
    return suffix_of(path) in SUFFIXES


def read_molecules(path: Path, reading: Reading, target: str | Target | None) -> GraphSet:
    """The whole file. With `target=None` no labels are read."""
    (graphs,) = read_molecule_chunks(path, reading, target, pieces=None)
    return graphs


def read_molecule_chunks(
    path: Path, reading: Reading, target: str | Target | None, pieces: int | None = PIECES
) -> Iterator[GraphSet]:
    """The file's molecules as consecutive GraphSets, none of them empty. With `target=None` no labels are read.

    All have the whole file's `target`, `reading`, `notes`, `unused` and vocabulary of `extras`, and all or none have
    `ids`. Each has its own vocabularies of nodes and edges, and counts `errors` and `rows.graphs` from its own start.
    """
    file = MoleculeFile(path, reading, target)
    survey, count = Survey(file.table, file.reading, target), 0
    # What a label means depends on all the readable rows, so the molecules wait until the last one is read.
    with SpooledTemporaryFile(IN_MEMORY) as waiting:
        for piece in file.pieces():
            survey.add(piece)
            pickle.dump(piece, waiting)
            count += 1
        waiting.seek(0)
        stored, start = (pickle.load(waiting) for _ in range(count)), 0
        while parts := list(islice(stored, pieces)):
            yield (chunk := survey.pack(Piece.join(parts), start))
            start += len(chunk)


class MoleculeFile:
    def __init__(self, path: Path, reading: Reading, target: str | Target | None) -> None:
        self.reading = resolve(reading, "rdkit")
        # A model of format 1 knows its training file by a digest, so the rows that it could not read must stay unread.
        self.repair = target is None or not reading.format_1
        names = [reading.smiles_column or "smiles"]
        self.table = open_table(path, names if isinstance(target, str) else [*names, "smiles"], self.repair)
        if not any(map(self.table.layout.length, self.table.rows())):
            raise UserError(f"{path} has no rows under its header.")

    def pieces(self, start: int = 0) -> Iterator[Piece]:
        """From the piece number `start` on, read on as many cores as torch uses."""
        layout = self.table.layout
        read = partial(read_rows, layout=layout, reading=self.reading, repair=self.repair)
        return map_on_cores(read, islice(jobs(self.table.rows(), layout.length), start, None), torch.get_num_threads())
