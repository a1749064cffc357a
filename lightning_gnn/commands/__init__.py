"""The command line. Each command is imported when it is called, so that the cheap ones start at once."""

import sys
from collections.abc import Sequence
from importlib import import_module

COMMANDS = {
    "fit": "Train, test the best checkpoint, and explain it",
    "validate": "Score a checkpoint on its validation graphs",
    "test": "Score a checkpoint on its test graphs",
    "predict": "Write a checkpoint's predictions for new graphs to a CSV file",
    "explain": "Explain a checkpoint's predictions with TraP2",
    "compare": "Run variants on the same splits, and tabulate the differences",
    "pools": "List the pools, with their options and citations",
    "check": "Test that a pool keeps the contract",
}
_MODULES = {"validate": "score", "test": "score", "check": "pools"}


def main(arguments: Sequence[str] | None = None) -> None:
    command, *rest = (sys.argv[1:] if arguments is None else arguments) or ["--help"]
    if command in ("-h", "--help"):
        listing = "\n".join(f"  {name:10}{summary}" for name, summary in COMMANDS.items())
        print(f"usage: lightning-gnn COMMAND [options]\n\n{listing}\n\nTry: lightning-gnn fit --config quickstart")
        print("Each command has its own --help.")
        return

    from registry.errors import UserError, unknown

    try:
        if command not in COMMANDS:
            raise unknown("command", command, COMMANDS)
        getattr(import_module(f"{__name__}.{_MODULES.get(command, command)}"), command)(rest)
    except UserError as error:
        sys.exit(f"Error: {error}")
    except BrokenPipeError:  # as in `fit --help | head`
        sys.exit(1)
