"""Files of molecules. Each format is read as a table of text, and the table, piece by piece, into graphs."""

from collections.abc import Generator, Iterator
from functools import partial
from itertools import islice
from pathlib import Path

import torch

from lightning_gnn.data.molecules.graphs import resolve
from lightning_gnn.data.molecules.workers import jobs, map_on_cores
from lightning_gnn.data.readers.molecule_formats import open_table, suffix_of
from lightning_gnn.data.readers.molecule_rows import Piece, read_rows
from lightning_gnn.data.reading import Reading
from lightning_gnn.targets import Target
from registry.errors import UserError

SUFFIXES = (".csv", ".tsv", ".txt", ".smi", ".sdf", ".xlsx")
KINDS = "a .csv, .tsv, .txt, .smi, .sdf or .xlsx, which may be gzipped"


def is_molecule_file(path: Path) -> bool:
    return suffix_of(path) in SUFFIXES


class MoleculeFile:
    """Its molecules, in consecutive pieces of bounded size. With `target=None` no labels are to be read."""

    def __init__(self, path: Path, reading: Reading, target: str | Target | None) -> None:
        self.reading = resolve(reading, "rdkit")
        # A model of format 1 knows its training file by a digest, so the rows that it could not read must stay unread.
        self.repair = target is None or not reading.format_1
        names = [reading.smiles_column or "smiles"]
        self.table = open_table(path, names if isinstance(target, str) else [*names, "smiles"], self.repair)
        if not any(map(self.table.layout.length, self.table.rows())):
            raise UserError(f"{path} has no rows under its header.")

    def counts(self) -> Iterator[int]:
        """How many graphs each piece has, which takes no RDKit."""
        length = self.table.layout.length
        return (sum(length(row) > 0 for row in job) for job in jobs(self.table.rows(), length))

    def pieces(self, start: int = 0, step: int = 1, cores: int | None = None) -> Generator[Piece, None, None]:
        """Number `start`, `start + step` and so on. By default they are read on as many cores as torch uses."""
        layout = self.table.layout
        read = partial(read_rows, layout=layout, reading=self.reading, repair=self.repair)
        chosen = islice(jobs(self.table.rows(), layout.length), start, None, step)
        return map_on_cores(read, chosen, cores or torch.get_num_threads())
