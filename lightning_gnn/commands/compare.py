"""The `compare` command."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from pydantic import PositiveInt

from lightning_gnn.commands import COMMANDS
from lightning_gnn.commands.arguments import Arguments
from lightning_gnn.commands.help import describe_group, help_page
from lightning_gnn.report.comparison import to_text
from lightning_gnn.runs.compare import statistics
from lightning_gnn.runs.compare.comparison import Comparison
from lightning_gnn.runs.compare.execution import execute
from lightning_gnn.runs.compare.plan import plan
from lightning_gnn.runs.compare.publishing import publish
from lightning_gnn.runs.layers import read_config
from lightning_gnn.runs.options import Group
from registry.errors import UserError

EXAMPLE = """FILE is a shipped comparison's name, such as `pruning`, or YAML like this:
  options: {config: quickstart, plugins: [my_pool.py]}
  datasets: [motifs, PROTEINS]
  seeds: 10
  variants:  # the first is the baseline
    mincut: {model.pool: mincut}
    mine:
      model.pool: contrast
      candidates: {model.pool.nodes: {values: [4, 8]}, model.lr: {min: 0.0005, max: 0.01, log: true}}"""


@dataclass
class Options:
    """The options of `compare` itself.

    Args:
        run_dir: Where the runs and tables go. A second call goes on from there. By default, runs/compare/NAME.
        workers: How many runs train at once. By default, one for each GPU, or else for each core.
        scheduler: The address of a Dask scheduler, whose workers then do the runs. By default, this machine does.
        datasets: Run only these of the config's datasets.
        seeds: Run this many seeds, in place of the config's.
    """

    run_dir: str | None = None
    workers: PositiveInt | None = None
    scheduler: str | None = None
    datasets: list[str] | None = None
    seeds: PositiveInt | None = None


def main(command: str, words: Sequence[str]) -> None:
    group, arguments = Group("Options", "", Options), Arguments.parse(words)
    if arguments.flags:
        rest = "Any option of `fit`, such as --trainer.max_epochs 5, applies to every run."
        return print(
            help_page("compare --config FILE [options]", [COMMANDS[command], describe_group(group), rest, EXAMPLE])
        )
    if len(arguments.configs) != 1:
        raise UserError("`compare` needs one --config FILE.")
    options, comparison = group.resolve(arguments.typed), Comparison.read(read_config(arguments.configs[0], "compare"))
    comparison.keep_datasets(options["datasets"])
    comparison.seeds = options["seeds"] or comparison.seeds
    if options["scheduler"] and options["workers"]:
        raise UserError("--workers starts workers on this machine, and --scheduler uses a cluster's. Give one of them.")
    planned = plan(comparison, {key: value for key, value in arguments.typed.items() if key not in options})
    folder = Path(options["run_dir"] or f"runs/compare/{Path(arguments.configs[0]).stem}").expanduser().absolute()
    for note in planned.notes():
        print(note)
    failures = execute(planned, folder, options["scheduler"], options["workers"])

    if len(scores := statistics.collect(planned.selections, folder)):
        summary = statistics.summarise(scores, baseline := str(comparison.baseline))
        files = publish(planned, scores, summary, folder)
        print(f"\n{to_text(summary, baseline)}\n\n{folder}: {', '.join(files)}")
    if failures:
        lines = [f"- {failure}" for failure in failures]
        raise UserError("\n".join([f"{len(lines)} runs failed. The same command tries them again.", *lines]))
