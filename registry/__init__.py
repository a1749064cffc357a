"""All that a plugin's author needs: the batch type, the contracts, the tables of parts and the conformance check."""

from registry.batch.graphs import Graphs
from registry.checks import CheckResult, check_conv, check_pool, check_pruner, run_checks
from registry.plugins import load_plugins
from registry.pool import Pool, Pooled
from registry.pruner import Modalities, Pruned, Pruner
from registry.structural import Coarsening, StructuralPool
from registry.table import (
    CONVS,
    DATASETS,
    LOSSES,
    METRICS,
    POOLS,
    PRUNERS,
    Choice,
    build_pool,
    register_conv,
    register_dataset,
    register_loss,
    register_metric,
    register_pool,
    register_pruner,
)
from registry.wrapping import register_pool_layer

from registry import convs, pools, pruners  # isort: skip  (the built-in parts import the names above, as any plugin does)

__all__ = [
    "CONVS",
    "DATASETS",
    "LOSSES",
    "METRICS",
    "POOLS",
    "PRUNERS",
    "CheckResult",
    "Choice",
    "Coarsening",
    "Graphs",
    "Modalities",
    "Pool",
    "Pooled",
    "Pruned",
    "Pruner",
    "StructuralPool",
    "build_pool",
    "check_conv",
    "check_pool",
    "check_pruner",
    "convs",
    "load_plugins",
    "pools",
    "pruners",
    "register_conv",
    "register_dataset",
    "register_loss",
    "register_metric",
    "register_pool",
    "register_pool_layer",
    "register_pruner",
    "run_checks",
]
