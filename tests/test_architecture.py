"""Imports run one way."""

import ast

import pytest

from tests.helpers import ROOT

MAY_IMPORT = {
    "registry": set(),
    "lightning_gnn/data": {"lightning", "files"},
    "lightning_gnn/nn": set(),
    "lightning_gnn/explain": set(),
    "lightning_gnn/report": set(),
    "lightning_gnn/training": {"lightning", "wandb", "files", "data", "nn", "explain", "report"},
    "lightning_gnn/commands": {"lightning", "wandb", "files", "data", "nn", "explain", "report", "training"},
}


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
