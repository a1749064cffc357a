"""TraP2, a black-box explainer for any PyG model, with baselines and metrics to compare it by."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from lightning_gnn.explain.settings import PRESETS, Settings

if TYPE_CHECKING:
    from lightning_gnn.explain.procedure import Result
    from lightning_gnn.explain.trap2 import TraP2
    from lightning_gnn.explain.trust import Trust

__all__ = ["PRESETS", "Result", "Settings", "TraP2", "Trust"]

_MODULES = {"Result": "procedure", "TraP2": "trap2", "Trust": "trust"}


def __getattr__(name: str) -> Any:
    """Import on first use, so that `predict` and `test` do not wait for PyG."""
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)
