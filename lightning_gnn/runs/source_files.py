"""This package's own code, on which a stored result or a half-written prediction depends."""

import inspect
from pathlib import Path

import registry

OURS = {"lightning_gnn": Path(__file__).parents[1], "registry": Path(inspect.getfile(registry)).parent}


def our_files() -> set[Path]:
    return {path for folder in OURS.values() for path in folder.rglob("*.py")}
