"""Imports run one way, and libraries are used through their public names."""

import ast
import re
from functools import cache
from pathlib import Path

import jsonargparse
import lightning
import pytest
from lightning.pytorch.callbacks import EarlyStopping, ModelCheckpoint, ProgressBar
from lightning.pytorch.loggers import WandbLogger

from tests.helpers import ROOT

BELOW_TRAINING = {"lightning", "wandb", "files", "targets", "data", "nn", "explain", "report"}
MAY_IMPORT = {
    "registry": set(),
    "lightning_gnn/targets": set(),
    "lightning_gnn/data": {"lightning", "files", "targets"},
    "lightning_gnn/nn": {"targets"},
    "lightning_gnn/explain": {"lazy"},
    "lightning_gnn/report": set(),
    "lightning_gnn/training": BELOW_TRAINING,
    "lightning_gnn/runs": BELOW_TRAINING | {"training"},
    "lightning_gnn/commands": BELOW_TRAINING - {"lightning", "wandb"} | {"training", "runs"},
}
SOURCES = [path for package in ("lightning_gnn", "registry") for path in (ROOT / package).rglob("*.py")]


def imported_layers(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import | ast.ImportFrom):
            assert not getattr(node, "level", 0), f"{path} has a relative import"
            for alias in node.names:
                first, second, *_ = f"{getattr(node, 'module', alias.name)}.{alias.name}".split(".")
                if first in ("lightning", "wandb", "lightning_gnn", "cli"):
                    yield second if first == "lightning_gnn" else first


@pytest.mark.parametrize("package", MAY_IMPORT)
def test_a_package_imports_only_the_layers_below_it(package):
    files = list((ROOT / package).rglob("*.py"))
    assert files
    for path in files:
        assert set(imported_layers(path)) <= MAY_IMPORT[package] | {package.split("/")[-1]}, path


def private_names(tree):
    """Attributes, methods, imports and strings that start with one underscore."""
    for node in ast.walk(tree):
        names = [getattr(node, field, None) for field in ("attr", "value")]
        if isinstance(node, ast.ClassDef):
            names += [member.name for member in node.body if isinstance(member, ast.FunctionDef)]
        if isinstance(node, ast.Import | ast.ImportFrom):
            paths = [getattr(node, "module", None) or "", *(alias.name for alias in node.names)]
            names += [part for path in paths for part in path.split(".")]
        yield from (name for name in names if isinstance(name, str) and re.fullmatch(r"_[a-zA-Z]\w*", name))


@cache
def private_names_of_libraries():
    files = [path for library in (lightning, jsonargparse) for path in Path(library.__file__).parent.rglob("*.py")]
    return {name for path in files for name in re.findall(r"(?:\.|def |class )(_[a-zA-Z]\w*)", path.read_text("utf-8"))}


def borrowed_names(source):
    """A name that a module defines itself is its own, unless it overrides a method of a library's class."""
    tree = ast.parse(source)
    own = {node.name for node in ast.walk(tree) if isinstance(node, ast.FunctionDef)}
    own |= {
        node.attr
        for node in ast.walk(tree)
        if isinstance(getattr(node, "ctx", None), ast.Store) and hasattr(node, "attr")
    }
    bases = (lightning.LightningModule(), lightning.LightningDataModule(), ModelCheckpoint(), EarlyStopping("loss"))
    extends = re.search(r"^(from|import) lightning\b", source, re.MULTILINE)
    own -= {name for base in (*bases, ProgressBar(), WandbLogger, lightning.Trainer) for name in dir(base) if extends}
    return (set(private_names(tree)) & private_names_of_libraries()) - own


@pytest.mark.parametrize(
    "source",
    [
        "parser._actions",
        "import lightning\nself._log_hyperparams = True",
        "hasattr(launcher, '_start_method')",
        "from lightning import Trainer\nclass Own(Trainer):\n def _run(self): ...",
        "import lightning\nclass Own(ModelCheckpoint):\n def _save_checkpoint(self): ...",
        "from jsonargparse._actions import x",
    ],
)
def test_a_private_name_would_be_noticed(source):
    assert borrowed_names(source)


def test_no_private_name_of_lightning_or_jsonargparse_is_used():
    assert {path.name: names for path in SOURCES if (names := borrowed_names(path.read_text()))} == {}


def test_a_library_that_fails_to_import_is_named_as_the_cause(monkeypatch):
    Path("outer").mkdir()
    Path("outer/inner.py").write_text("import os\nos.gone\n")
    Path("outer/__init__.py").write_text(
        "from lightning_gnn.lazy import lazy_names\n__getattr__ = lazy_names(__name__, {'Thing': 'inner'})\n"
    )
    monkeypatch.syspath_prepend(Path.cwd())
    with pytest.raises(ImportError, match="'os' has no attribute 'gone'"):
        from outer import Thing  # noqa: F401
