"""An SD file as a table: each record's title, its structure as a SMILES, and its properties."""

import re
from collections.abc import Iterator
from pathlib import Path

from lightning_gnn.data.molecules.records import read_record
from lightning_gnn.data.readers.molecule_rows import Layout, Row
from lightning_gnn.data.readers.molecule_table import Lines, Table, plain
from registry.errors import UserError

PROPERTY = re.compile(r"\n\s*>[^<\n]*<([^_].*|.?)>")


def read_sdf(path: Path, lines: Lines) -> Table:
    """Each row has one cell, the record's text. Only a record that seems to have a new property is parsed here."""

    def rows() -> Iterator[Row]:
        record: list[str] = []
        start = 1
        for number, line in enumerate(lines(), 1):
            if line.startswith("$$$$"):
                yield start, ["".join(record)]
                start, record = number + 1, []
            else:
                record.append(line)
        if (rest := "".join(record)).strip():
            yield start, [rest]

    if not any("M  END" in line for line in lines()):
        raise UserError(f"{path} is not an SD file: no line says 'M  END'.")
    names: dict[str, None] = {}
    for _, (text,) in rows():
        if any(name not in names for name in PROPERTY.findall(text)):
            names |= dict.fromkeys(read_record(text).properties)
    own = [f"record {name}" if name in map(plain, names) else name for name in ("title", "smiles")]
    return Table(path, Layout([*own, *names], 1, records=True), rows)
