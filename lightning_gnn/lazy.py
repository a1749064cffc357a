"""Names that a package imports on first use, so that quick commands do not wait for Lightning or PyG."""

from collections.abc import Callable, Mapping
from importlib import import_module
from typing import Any


def lazy_names(package: str, modules: Mapping[str, str]) -> Callable[[str], Any]:
    """A `__getattr__` for `package`. `modules` maps each name to the module within it that defines the name."""

    def find(name: str) -> Any:
        if name not in modules:
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        try:
            return getattr(import_module(f"{package}.{modules[name]}"), name)
        except AttributeError as error:  # `from ... import` would hide it, and say that the name does not exist
            raise ImportError(f"{name} cannot be imported: {error}") from error

    return find
