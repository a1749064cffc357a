"""The conformance check: what the model relies on in a pool, a convolution or a pruner."""

import inspect
import traceback
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import torch

from registry.checks.convs import ConvChecks
from registry.checks.pools import PoolChecks
from registry.checks.pruners import PrunerChecks
from registry.checks.requirements import Failure
from registry.checks.suite import Suite
from registry.errors import UserError, unknown
from registry.table import CONVS, POOLS, PRUNERS, Registry, Spec

Kind = Literal["pool", "convolution", "pruner"]

_SUITES: dict[str, tuple[Registry, type[Suite]]] = {
    "pool": (POOLS, PoolChecks),
    "convolution": (CONVS, ConvChecks),
    "pruner": (PRUNERS, PrunerChecks),
}


@dataclass(frozen=True)
class CheckResult:
    name: str
    failure: str | None
    """What was seen and the usual cause, or None if the check passed."""
    note: str | None = None
    """A limit of a part that passed, such as ignoring edge weights."""


def run_checks(kind: Kind, spec: Spec) -> list[CheckResult]:
    """The result of each check, up to the first failure: later checks rely on it, and would name false causes.

    Only an unknown name or a bad option raises.
    """
    if kind not in _SUITES:
        raise unknown("kind of part", kind, _SUITES)
    registry, checks = _SUITES[kind]
    suite, results = checks(registry.choose(spec)), []
    for name, check in suite.checks().items():
        with torch.random.fork_rng(devices=[]), torch.inference_mode(False), torch.enable_grad():
            torch.default_generator.manual_seed(0)
            try:
                results.append(CheckResult(name, None, check()))
            except Failure as failure:
                return [*results, CheckResult(name, str(failure))]
            except Exception as error:
                return [*results, CheckResult(name, _describe(error, suite.choice.component.__module__))]
    return results


def check_pool(pool: Spec, /, **options: Any) -> None:
    """Raise an AssertionError if `pool`, a registered name, a class or an instance, fails a check."""
    _assert_passes("pool", pool, options)


def check_conv(conv: Spec, /, **options: Any) -> None:
    """As `check_pool`, for a convolution."""
    _assert_passes("convolution", conv, options)


def check_pruner(pruner: Spec, /, **options: Any) -> None:
    """As `check_pool`, for a pruner."""
    _assert_passes("pruner", pruner, options)


def _assert_passes(kind: Kind, part: Spec, options: dict[str, Any]) -> None:
    if options and not (isinstance(part, str) or inspect.isclass(part)):
        raise UserError(f"Options go with a {kind}'s name or class, not with an instance.")
    choice = _SUITES[kind][0].choose({"name": part, **options} if options else part)
    last = run_checks(kind, choice)[-1]
    if last.failure:
        raise AssertionError(f"The {kind} {choice.name!r} fails the check {last.name!r}: {last.failure}")


def _describe(error: Exception, module: str) -> str:
    """`error`, with the innermost line of the part's own `module` that it passed through."""
    lines = [
        f" at {Path(frame.f_code.co_filename).name}:{line}"
        for frame, line in traceback.walk_tb(error.__traceback__)
        if frame.f_globals.get("__name__") == module
    ]
    where = "".join([*lines[-1:], *(f" {note}" for note in getattr(error, "__notes__", []))])
    return f"It raised {type(error).__name__}{where}: {error}"
