"""The table of pools: registration, plugins and look-up."""

import hashlib
import importlib
import importlib.metadata
import importlib.util
import inspect
import sys
from collections.abc import Callable, Iterable, Mapping
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

from registry.errors import UserError, unknown
from registry.options import Spec, plain, split_spec, validate
from registry.pool import Pool

ENTRY_POINT_GROUP = "lightning_gnn.pools"

PoolClass = TypeVar("PoolClass", bound=type[Pool])
_pools: dict[str, type[Pool]] = {}


def register_pool(name: str) -> Callable[[PoolClass], PoolClass]:
    """Make a `Pool` subclass available under `name`."""
    if not isinstance(name, str):
        raise UserError('register_pool needs a name: write @register_pool("my_pool").')

    def register(pool: PoolClass) -> PoolClass:
        if not (isinstance(pool, type) and issubclass(pool, Pool)):
            raise UserError(f"The pool {name!r} must be a subclass of registry.Pool.")
        if not {"channels", "kwargs"} & inspect.signature(pool.__init__).parameters.keys():
            raise UserError(f"The constructor of the pool {name!r} must take `channels`.")
        if name in _pools:
            raise UserError(f"The pool name {name!r} is taken by {origin(_pools[name])}. Choose another name.")
        _pools[name] = pool
        return pool

    return register


def registered_pools() -> dict[str, type[Pool]]:
    """Every pool by name: built in, installed through an entry point, or loaded as a plugin."""
    _load_installed()
    return dict(sorted(_pools.items()))


def get_pool(name: str) -> type[Pool]:
    if name not in registered_pools():
        raise unknown("pool", str(name), _pools, "A pool of your own needs --plugins '[FILE.py]'.")
    return _pools[name]


def resolve_pool(spec: Spec) -> dict[str, Any]:
    """`spec` checked and completed with every default, as plain values."""
    name, given = split_spec(spec)
    pool = get_pool(name)
    return {"name": name, **plain(pool, validate(f"the pool {name!r}", pool, given))}


def build_pool(spec: Spec, channels: int, level: int = 0) -> Pool:
    name, given = split_spec(spec)
    pool = get_pool(name)
    return construct(pool, validate(f"the pool {name!r}", pool, given), channels, level)


def construct(pool: type[Pool], options: Mapping[str, Any], channels: int, level: int) -> Pool:
    """`pool` with its validated `options`, and with `level` if it takes one."""
    takes_level = "level" in inspect.signature(pool.__init__).parameters
    from_model = {"channels": channels, "level": level} if takes_level else {"channels": channels}
    return pool(**from_model, **options)


def origin(pool: type[Pool]) -> str:
    """What to pass to `--plugins` to get this pool: its file if it was loaded from one, or else its module."""
    loaded_from_file = pool.__module__.startswith("_plugin_")
    return inspect.getfile(pool) if loaded_from_file else pool.__module__


def load_plugins(plugins: Iterable[str | Path]) -> None:
    """Import Python files or modules, so that their pools register. Each is imported once."""
    for plugin in map(str, plugins):
        if plugin.endswith(".py") or Path(plugin).name != plugin:
            _import_file(Path(plugin).expanduser().resolve())
            continue
        try:
            importlib.import_module(plugin)
        except ModuleNotFoundError as error:
            raise UserError(f"The plugin {plugin!r} cannot be imported: {error}.") from None


def _import_file(path: Path) -> None:
    name = f"_plugin_{path.stem}_{hashlib.sha256(bytes(path)).hexdigest()[:8]}"
    if name in sys.modules:
        return
    spec = importlib.util.spec_from_file_location(name, path)
    if not path.is_file() or spec is None or spec.loader is None:
        raise UserError(f"The plugin {path} is not a Python file.")
    sys.modules[name] = importlib.util.module_from_spec(spec)
    try:
        spec.loader.exec_module(sys.modules[name])
    except BaseException:
        del sys.modules[name]
        raise


@cache
def _load_installed() -> None:
    for entry_point in importlib.metadata.entry_points(group=ENTRY_POINT_GROUP):
        entry_point.load()
