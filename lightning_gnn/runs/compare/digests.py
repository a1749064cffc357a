"""Digests of all that shapes a run's result, so that a result is reused only for the same options, code and data."""

import ast
import hashlib
import inspect
import json
import site
import sys
from collections.abc import Iterable, Iterator
from functools import cache
from importlib.metadata import packages_distributions, version
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import registry
from lightning_gnn.data import GraphDataModule
from lightning_gnn.files import file_digest
from lightning_gnn.runs.config import RunConfig
from lightning_gnn.runs.layers import NAMED
from lightning_gnn.runs.source_files import OURS, our_files

_NO_EFFECT = ("explain.", "plugins", "trainer.logger", "trainer.enable_progress_bar", "trainer.devices")
_IN_DATA_DIGEST = ("data.dataset", "data.split")
_LIBRARIES = ("torch", "torch_geometric", "lightning", "numpy")
_INSTALLED = (*site.getsitepackages(), site.getusersitepackages())


def digest(*parts: Any) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:16]


def of_options(config: RunConfig) -> str:
    options = config.options().items()
    return digest({k: v for k, v in options if not k.startswith(_NO_EFFECT) and k not in _IN_DATA_DIGEST})


def of_data(data: GraphDataModule) -> str:
    return digest(data.fingerprint, data.split.to_dict())


def of_package() -> dict[Path, str]:
    """The hash of each of this package's files."""
    return {path: file_digest(path) for path in our_files()}


def of_code(config: RunConfig, hashes: dict[Path, str]) -> str:
    """Of this package, of a first stage's checkpoint, and of the plugins that the run uses, with all that they import.

    So editing a plugin does not outdate the built-in parts that it is compared with. A file is read only if `hashes`
    lacks it, and is then added there.
    """
    options = config.options()
    parts = [kind[options[key]] for key, kind in NAMED.items() if options.get(key) in kind]
    parts += [registry.METRICS.choose(spec).component for spec in config.model["metrics"]]
    ours = our_files()
    used = {Path(inspect.getfile(part)) for part in parts} - ours
    if used:  # one plugin may set up what another uses
        used |= {path for name in config.plugins for path in _package_files(name)}
        used |= {path for part in parts for path in _package_files(part.__module__.partition(".")[0])} - ours
    files, libraries, _ = _with_imports(used)
    files |= ours | {Path(name).expanduser() for name in [config.model.get("pretrained")] if name}
    hashes |= {path: file_digest(path) for path in files - hashes.keys()}
    return digest(sorted(hashes[path] for path in files), _versions(frozenset({*_LIBRARIES, *libraries})))


def plugin_sources(plugins: list[str]) -> tuple[set[Path], set[Path]]:
    """The files of the plugins and of what they import, unless it is installed; and the folders they import from."""
    modules = {name.partition(".")[0] for name in plugins if not name.endswith(".py")}
    files = {path for name in plugins if name.endswith(".py") for path in _package_files(name)}
    files, _, modules = _with_imports(files, modules)
    specs = filter(None, map(find_spec, modules))
    places = [place for spec in specs for place in spec.submodule_search_locations or [str(spec.origin)]]
    return files, {Path(place).parent for place in places}


def _with_imports(start: set[Path], names: Iterable[str] = ()) -> tuple[set[Path], set[str], set[str]]:
    """The source that `start` and `names` lead to, and the packages on the way: the installed ones, and the others."""
    files, libraries, modules = set(start), set(), set()
    waiting, seen = {*names, *(name for path in start for name in _imports(path))}, {*sys.stdlib_module_names, *OURS}
    while waiting := waiting - seen:
        seen.add(name := waiting.pop())
        if not (found := _package_files(name)):
            continue
        if any(found[0].is_relative_to(folder) for folder in _INSTALLED):
            libraries.add(name)
        else:
            modules.add(name)
            waiting |= {imported for path in set(found) - files for imported in _imports(path)}
            files |= set(found)
    return files, libraries, modules


def _imports(path: Path) -> Iterator[str]:
    """The top-level packages that a file imports, inside its functions too."""
    for node in ast.walk(ast.parse(path.read_bytes())):
        if isinstance(node, ast.Import):
            yield from (alias.name.partition(".")[0] for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
            yield node.module.partition(".")[0]


def _package_files(name: str) -> list[Path]:
    """The source of a plugin's file, of a module, or of a whole package."""
    if name.endswith(".py"):
        return [Path(name).expanduser().resolve()]
    spec = find_spec(name) if name != "__main__" else None
    if spec and spec.submodule_search_locations:
        return [path for folder in spec.submodule_search_locations for path in Path(folder).rglob("*.py")]
    return [Path(spec.origin)] if spec and spec.origin and spec.origin.endswith(".py") else []


@cache
def _versions(libraries: frozenset[str]) -> list[str]:
    distributions = _distributions()
    return sorted(f"{name} {version(name)}" for library in libraries for name in distributions.get(library, []))


_distributions = cache(packages_distributions)
