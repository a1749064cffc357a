"""What every file of molecules is read into: a header and rows of text."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from lightning_gnn.data.readers.molecule_rows import Layout, Row
from registry.errors import UserError, unknown

Lines = Callable[[], Iterator[str]]  # each call reads a file's lines from its start


@dataclass(frozen=True)
class Table:
    path: Path
    layout: Layout
    rows: Callable[[], Iterator[Row]]  # each call reads every row under the header, which may be wider or narrower
    unused: list[str] = field(default_factory=list)  # what the file holds besides the table

    @property
    def header(self) -> list[str]:
        return self.layout.header

    def has(self, name: str) -> bool:
        return plain(name) in map(plain, self.header)

    def find(self, name: str, option: str) -> int:
        return find_column(self.header, name, self.path, f"Name one with --data.{option}.")


def plain(name: str) -> str:
    """A column's name without its letter case, spaces, hyphens and underscores."""
    return "".join(name.casefold().replace("_", " ").replace("-", " ").split())


def find_column(header: list[str], name: str, path: Path, hint: str) -> int:
    matches = [k for k, cell in enumerate(header) if cell == name]
    matches = matches or [k for k, cell in enumerate(header) if plain(cell) == plain(name)]
    if not matches:
        raise unknown("column", name, filter(None, header), hint)
    if len(matches) > 1:
        raise UserError(f"{path} has {len(matches)} columns named {name!r}. Rename all but one.")
    return matches[0]
