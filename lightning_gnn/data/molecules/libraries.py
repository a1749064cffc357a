"""RDKit and OGB, imported only when molecules are read."""

import sys
from importlib import import_module
from types import ModuleType
from typing import Any

Mol = Any  # RDKit's molecule


def rdkit(module: str = "Chem") -> ModuleType:
    try:
        return import_module(f"rdkit.{module}")
    except ImportError as error:
        from registry.errors import UserError

        raise UserError("Reading molecules needs RDKit: pip install rdkit (the extra `molecules`).") from error


def ogb_features() -> ModuleType:
    sys.modules["outdated"] = None  # type: ignore[assignment]  # or importing ogb asks PyPI for its latest version
    return import_module("ogb.utils.features")
