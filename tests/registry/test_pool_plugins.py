"""Registering pools from files, modules and installed packages, their options, and the manual's example."""

import re
from pathlib import Path

import pytest

from registry import POOLS, Pool, build_pool, check_pool, load_plugins, pools, register_pool
from registry.errors import UserError
from registry.plugins import load_installed, origin

pytestmark = pytest.mark.usefixtures("own_pools")

MANUAL = Path(__file__).parents[2] / "docs" / "pools.md"
PLUGIN = '''
from typing import Literal
from registry import Pool, Pooled, register_pool

@register_pool("sample")
class Sample(Pool):
    """Do nothing.

    Args:
        width: How wide
            it is.
    """

    def __init__(self, channels: int, level: int, width: int = 4, mode: Literal["sum", "max"] = "sum") -> None:
        super().__init__()
        self.given = channels, level, width, mode

    def forward(self, graphs):
        return Pooled(graphs)
'''


@pytest.fixture
def plugin(tmp_path):
    path = tmp_path / "sample_plugin.py"
    path.write_text(PLUGIN)
    return path


def test_a_file_loads_once(plugin):
    load_plugins([plugin, str(plugin)])
    assert build_pool("sample", 16, level=1).given == (16, 1, 4, "sum")
    assert origin(POOLS["sample"]) == str(plugin)


def test_a_module_loads(plugin, monkeypatch):
    monkeypatch.syspath_prepend(plugin.parent)
    load_plugins(["sample_plugin"])
    assert origin(POOLS["sample"]) == "sample_plugin"


def test_an_installed_package_needs_no_loading(plugin, monkeypatch):
    metadata = plugin.parent / "sample_plugin-1.0.dist-info"
    metadata.mkdir()
    (metadata / "METADATA").write_text("Metadata-Version: 2.1\nName: sample_plugin\nVersion: 1.0\n")
    (metadata / "entry_points.txt").write_text("[lightning_gnn.pools]\nsample = sample_plugin\n")
    monkeypatch.syspath_prepend(plugin.parent)
    load_installed.cache_clear()
    assert POOLS["sample"].__module__ == "sample_plugin"


@pytest.mark.parametrize("name", ["absent.py", "sample_plugin_that_is_absent"])
def test_a_missing_plugin_is_named(name):
    with pytest.raises(UserError, match=name):
        load_plugins([name])


def test_a_duplicate_name_is_refused(plugin):
    plugin.write_text(PLUGIN.replace('"sample"', '"mincut"'))
    with pytest.raises(UserError, match=r"'mincut' is taken by registry\.pools\.mincut"):
        load_plugins([plugin])
    assert POOLS["mincut"] is pools.mincut.MinCut


def test_only_a_pool_that_takes_channels_registers():
    class Bare(Pool):
        def __init__(self) -> None:
            super().__init__()

    with pytest.raises(UserError, match="must take `channels`"):
        register_pool("bare")(Bare)
    with pytest.raises(UserError, match="subclass"):
        register_pool("bare")(dict)


def test_options_are_typed_and_documented(plugin):
    load_plugins([plugin])
    listed = [(option.name, option.type_name, option.default, option.help) for option in POOLS.options("sample")]
    assert listed == [("width", "int", 4, "How wide it is."), ("mode", "sum | max", "sum", "")]
    assert repr(build_pool({"name": "sample", "width": 32.0}, 8).given) == "(8, 0, 32, 'sum')"
    assert POOLS.choose({"name": "sample", "width": "7"}).spec() == {"name": "sample", "width": 7, "mode": "sum"}


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ({"name": "sample", "width": 2.5}, "'width' of the pool 'sample' cannot be 2.5"),
        ({"name": "sample", "mode": "mean"}, "'sum' or 'max'"),
        ({"name": "sample", "widht": 2}, "Did you mean width"),
        ({"name": "topk", "ratio": 1.5}, "less than or equal to 1"),
        ("min_cut", "Did you mean mincut"),
    ],
)
def test_a_bad_spec_says_what_would_do(plugin, spec, message):
    load_plugins([plugin])
    with pytest.raises(UserError, match=message):
        build_pool(spec, 8)


def test_the_manuals_example_passes_the_check(tmp_path):
    before = POOLS.all().keys()
    (tmp_path / "my_pool.py").write_text(re.search(r"```python\n(.*?)```", MANUAL.read_text(), re.DOTALL)[1])
    load_plugins([tmp_path / "my_pool.py"])
    assert POOLS.all().keys() - before == {"contrast"}
    check_pool("contrast")
    check_pool("contrast", nodes=4)


@pytest.mark.parametrize("name", pools.__all__)
def test_built_in_pools_are_documented(name):
    pool = POOLS[name]
    row = re.search(rf"^\| `{name}` .*", MANUAL.read_text(), re.MULTILINE)[0]
    assert pool.citation or name == "none"
    for option in POOLS.options(name):
        assert option.help
        assert f"`{option.name}` {option.default}" in row
