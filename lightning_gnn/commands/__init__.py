"""The command line. Each command is imported when it is called, so that the cheap ones start at once."""

import atexit
import gc
import io
import signal
import sys
from collections.abc import Sequence
from importlib import import_module

COMMANDS = {
    "fit": "Train, test the best checkpoint, and explain it",
    "validate": "Score a checkpoint on its validation graphs",
    "test": "Score a checkpoint on its test graphs, or on those of --input",
    "predict": "Write a checkpoint's predictions for new graphs to a CSV file",
    "explain": "Explain a checkpoint's predictions with TraP2",
    "compare": "Run variants on the same splits, and tabulate the differences",
    "pools": "List the pools, with their options and citations",
    "parts": "List every registered part: pools, convolutions, pruners, datasets, losses and metrics",
    "check": "Test that a pool, convolution or pruner keeps the contract",
}
_MODULES = {"compare": "compare", "pools": "parts", "parts": "parts", "check": "check"}


def main(arguments: Sequence[str] | None = None) -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # a pipe on Windows has no λ
    command, *rest = (sys.argv[1:] if arguments is None else arguments) or ["--help"]
    if command in ("-h", "--help"):
        listing = "\n".join(f"  {name:10}{summary}" for name, summary in COMMANDS.items())
        print(f"usage: lightning-gnn COMMAND [options]\n\n{listing}\n\nTry: lightning-gnn fit --config quickstart")
        print("Each command has its own --help.")
        return

    # Lightning alone would end with status 0, as if the work were done.
    handler = signal.signal(signal.SIGTERM, lambda *_: sys.exit("Stopped by SIGTERM."))
    try:
        _run(command, rest, own_process=arguments is None)
    except BrokenPipeError:  # as in `fit --help | head`
        sys.exit(1)
    except OSError as error:
        sys.exit(f"Error: {error}")
    except KeyboardInterrupt:
        sys.exit("Stopped.")
    finally:
        signal.signal(signal.SIGTERM, handler)


def _run(command: str, words: Sequence[str], own_process: bool) -> None:
    """The imports make a million lasting objects. Searching them for garbage, again and again, would take seconds."""
    if own_process:
        gc.disable()
    from registry.errors import UserError, unknown

    try:
        if command not in COMMANDS:
            raise unknown("command", command, COMMANDS)
        module = import_module(f"{__name__}.{_MODULES.get(command, 'run')}")
        if own_process:
            gc.freeze()
            gc.enable()
            atexit.register(_release_triton)
        module.main(command, words)
    except UserError as error:
        sys.exit(f"Error: {error}")


def _release_triton() -> None:
    """Triton, which comes with torch for CUDA, prints each frozen object as a leak. Collecting them takes a second."""
    if "triton" in sys.modules:
        gc.unfreeze()
