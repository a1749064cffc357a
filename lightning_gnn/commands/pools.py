"""`pools` and `check`, which need neither Lightning nor W&B."""

import inspect
import sys
from collections.abc import Sequence
from dataclasses import dataclass

from lightning_gnn.commands import COMMANDS
from lightning_gnn.commands.arguments import Arguments, Flat, section
from lightning_gnn.commands.options import Group, describe, help_page
from registry import get_pool, load_plugins, registered_pools
from registry.checks import run_checks
from registry.errors import UserError, unknown
from registry.options import options_of


@dataclass
class Plugins:
    """The option that every command takes.

    Args:
        plugins: Python files or modules that register pools, as '[my_pool.py]'.
    """

    plugins: str | list[str] | None = None


PLUGINS = Group("Pools of your own", "", Plugins)


def import_plugins(given: Flat) -> list[str]:
    plugins = PLUGINS.resolve(given)["plugins"] or []
    load_plugins(plugins := [plugins] if isinstance(plugins, str) else plugins)
    return plugins


def pools(words: Sequence[str]) -> None:
    arguments = Arguments.parse(words)
    if "help" in arguments.flags:
        return print(help_page("pools [options]", [COMMANDS["pools"], PLUGINS.help()]))
    for key in arguments.typed.keys() - {"plugins"}:
        raise unknown("option", f"--{key}", ["--plugins"])
    import_plugins(arguments.over({}))
    for name, pool in registered_pools().items():
        summary = " ".join((inspect.getdoc(pool) or "").split("\n\n")[0].split())
        lines = [f"{name}{' (readout)' * pool.readout}: {summary}", pool.citation and f"  {pool.citation}"]
        lines += [describe(f"--model.pool.{option.name}", option) for option in options_of(pool)]
        print(*filter(None, lines), "", sep="\n")


def check(words: Sequence[str]) -> None:
    if words and not words[0].startswith("-"):
        words = ["--model.pool", *words]
    elif len(words) % 2 and not words[-1].startswith("-") and not any("=" in word for word in words):
        words = [*words[:-1], "--model.pool", words[-1]]
    arguments = Arguments.parse(words)
    if "help" in arguments.flags:
        return print(help_page("check NAME [--model.pool.OPTION VALUE] [options]", [COMMANDS["check"], PLUGINS.help()]))
    given = arguments.over({})
    import_plugins(given)
    if not (name := given.get("model.pool.name")):
        raise UserError(f"Name the pool to check: {', '.join(registered_pools())}.")
    options = Group(name, "model.pool", get_pool(name))
    known = {"plugins", "model.pool.name", *options.options}
    for key in arguments.typed.keys() - known:
        raise unknown("option", f"--{key}", [f"--{key}" for key in known])
    results = run_checks({"name": name, **section(options.resolve(given), "model.pool")})
    for result in results:
        print(f"FAILED  {result.name}: {result.failure}" if result.failure else f"passed  {result.name}")
    if failures := sum(bool(result.failure) for result in results):
        sys.exit(f"{name} fails {failures} of {len(results)} checks.")
    print(f"{name} passes all {len(results)} checks.")
