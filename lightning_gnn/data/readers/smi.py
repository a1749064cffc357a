"""A SMILES file: on each line a SMILES, then its name and any other fields."""

import re
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path

from lightning_gnn.data.molecules.libraries import rdkit
from lightning_gnn.data.molecules.structures import parse, split_name
from lightning_gnn.data.readers.molecule_rows import Layout, Row
from lightning_gnn.data.readers.molecule_table import Lines, Table, plain
from lightning_gnn.data.readers.spreadsheet import DELIMITERS, HEADER_LINES


def is_smi(lines: Lines, smiles_names: Sequence[str], by_name: bool) -> bool:
    """Whether a .smi (`by_name`) or a .txt is a SMILES file, and not a spreadsheet."""
    names = set(map(plain, smiles_names))
    top = islice(lines(), HEADER_LINES)
    cells = (cell.strip().strip('"') for line in top for cell in re.split(f"[{DELIMITERS}]", line))
    if names & set(map(plain, cells)):
        return False
    first = [split_name(line)[0] for line in islice(filter(_filled, lines()), 2)]
    with rdkit("rdBase").BlockLogs():
        return by_name or (bool(first) and (plain(first[0]) in names or all(map(parse, first))))


def read_smi(path: Path, lines: Lines, smiles_names: Sequence[str]) -> Table:
    """Fields are separated by tabs. In a line without tabs, spaces separate them, and the last takes the rest."""
    start, header = 0, []
    for number, line in enumerate(islice(lines(), HEADER_LINES), 1):
        words = line.lstrip("#").split()
        if words and plain(words[0]) in map(plain, smiles_names) and not line.startswith("# "):
            start, header = number, words
            break
    count = len(header) or 2

    def rows() -> Iterator[Row]:
        for number, line in islice(enumerate(lines(), 1), start, None):
            yield number, _fields(line, count) if _filled(line) else []

    if not header:
        width = max((len(cells) for _, cells in rows()), default=1)
        header = ["smiles", "name", *(f"column {k}" for k in range(3, width + 1))][:width]
    return Table(path, Layout(header, 0), rows)


def _filled(line: str) -> bool:
    return bool(line.strip()) and not line.startswith("#")


def _fields(line: str, count: int) -> list[str]:
    first, *others = line.rstrip().split("\t")
    smiles, rest = split_name(first)
    if others or count < 2:
        return [first, *others]
    return [smiles, *rest.split(maxsplit=count - 2)]
