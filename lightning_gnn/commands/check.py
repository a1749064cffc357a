"""`check`, which needs neither Lightning nor W&B."""

import sys
from collections.abc import Sequence
from typing import Any

from lightning_gnn.commands import COMMANDS
from lightning_gnn.commands.arguments import Arguments
from lightning_gnn.commands.help import describe_group, help_page
from lightning_gnn.nn.tracing import why_eager
from lightning_gnn.runs.layers import NAMED, flatten, merge, read_config
from lightning_gnn.runs.options import PLUGINS, Group, import_plugins
from registry import run_checks
from registry.errors import UserError, unknown

KINDS: dict[str, Any] = {"model.pool": "pool", "model.backbone.conv": "convolution", "model.prune": "pruner"}
USAGE = """NAME is looked for among the pools, the convolutions and the pruners, in that order.
Or name it as `fit` does, with --model.pool, --model.backbone.conv or --model.prune.
Its options are those of `fit`, such as --model.pool.ratio 0.5."""


def main(command: str, words: Sequence[str]) -> None:
    if words and not words[0].startswith("-"):
        words = ["--name", *words]
    elif len(words) % 2 and not words[-1].startswith("-") and not any("=" in word for word in words):
        words = [*words[:-1], "--name", words[-1]]
    arguments = Arguments.parse(words)
    if "help" in arguments.flags:
        return print(help_page("check NAME [options]", [COMMANDS[command], USAGE, describe_group(PLUGINS)]))
    given = merge(*(flatten(read_config(name)) for name in arguments.configs), arguments.typed)
    import_plugins(given)
    if name := given.get("name"):
        if not (keys := [key for key in KINDS if name in NAMED[key]]):
            known = [name for key in KINDS for name in NAMED[key].all()]
            raise unknown("part", name, known, "A part of your own needs --plugins '[FILE.py]'.")
        given[key := keys[0]] = str(name)
    elif not (key := next((key for named in (arguments.typed, given) for key in KINDS if key in named), "")):
        raise UserError(f"Name the part to check. {USAGE}")

    name, group = given[key], Group.of_part(key, given[key])
    for option in arguments.typed.keys() - (allowed := {"plugins", "name", key, *group.options}):
        raise unknown("option", f"--{option}", [f"--{option}" for option in allowed])
    options = {option.removeprefix(f"{key}."): value for option, value in group.resolve(given).items()}
    results = run_checks(KINDS[key], {"name": name, **options})
    for result in results:
        remark = result.failure or result.note
        print(f"{'FAILED' if result.failure else 'passed'}  {result.name}{f': {remark}' if remark else ''}")
    if failures := [result.name for result in results if result.failure]:
        sys.exit(f"{name} fails: {', '.join(failures)}.")
    reason = why_eager(KINDS[key], {"name": name, **options})
    print(f"It trains without compiling, since {reason}." if reason else "It compiles: a step with it is one graph.")
    print(f"{name} passes all {len(results)} checks.")
