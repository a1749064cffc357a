"""TraP2, a black-box explainer for any PyG model, with baselines and metrics to compare it by."""

from typing import TYPE_CHECKING

from lightning_gnn.explain.settings import PRESETS, Settings
from lightning_gnn.lazy import lazy_names

if TYPE_CHECKING:
    from lightning_gnn.explain.procedure import Result
    from lightning_gnn.explain.trap2 import TraP2
    from lightning_gnn.explain.trust import Trust

__all__ = ["PRESETS", "Result", "Settings", "TraP2", "Trust"]

__getattr__ = lazy_names(__name__, {"Result": "procedure", "TraP2": "trap2", "Trust": "trust"})
