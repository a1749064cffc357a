"""The `compare` command."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import pandas as pd
from filelock import FileLock, Timeout
from pydantic import PositiveInt

from lightning_gnn.commands import COMMANDS
from lightning_gnn.commands.arguments import Arguments, read_config
from lightning_gnn.commands.compare import statistics, workers
from lightning_gnn.commands.compare.plan import Comparison, Run, plan
from lightning_gnn.commands.options import Group, help_page
from lightning_gnn.files import write_atomically
from lightning_gnn.report import comparison as tables
from lightning_gnn.training import tracking
from registry.errors import UserError

EXAMPLE = """FILE is a shipped comparison's name, such as `pruning`, or YAML like this:
  options: {config: quickstart, plugins: [my_pool.py]}
  datasets: [motifs, PROTEINS]
  seeds: 10
  variants:  # the first is the baseline
    mincut: {model.pool: mincut}
    mine: {model.pool: contrast}"""


@dataclass
class Options:
    """The options of `compare` itself.

    Args:
        run_dir: Where the runs and tables go. A second call goes on from there. By default, runs/compare/NAME.
        workers: How many runs train at once. By default, one for each GPU, or else for each core.
        datasets: Run only these of the config's datasets.
        seeds: Run this many seeds, in place of the config's.
    """

    run_dir: str | None = None
    workers: PositiveInt | None = None
    datasets: list[str] | None = None
    seeds: PositiveInt | None = None


def compare(words: Sequence[str]) -> None:
    group, arguments = Group("Options", "", Options), Arguments.parse(words)
    if arguments.flags:
        rest = "Any option of `fit`, such as --trainer.max_epochs 5, applies to every run."
        return print(help_page("compare --config FILE [options]", [COMMANDS["compare"], group.help(), rest, EXAMPLE]))
    if len(arguments.configs) != 1:
        raise UserError("`compare` needs one --config FILE.")
    options, comparison = group.resolve(arguments.typed), Comparison.read(read_config(arguments.configs[0], "compare"))
    comparison.keep_datasets(options["datasets"])
    comparison.seeds = options["seeds"] or comparison.seeds
    runs = plan(comparison, {key: value for key, value in arguments.typed.items() if key not in options})
    folder = Path(options["run_dir"] or f"runs/compare/{Path(arguments.configs[0]).stem}").expanduser().absolute()
    folder.mkdir(parents=True, exist_ok=True)
    try:
        with FileLock(folder / ".lock", blocking=False):
            failures = workers.execute(runs, folder, options["workers"])
    except Timeout:
        raise UserError(
            f"Another comparison is running in {folder}. Wait for it, or choose another --run_dir."
        ) from None

    scores = statistics.collect(runs, folder)
    if len(scores):
        _publish(scores, str(comparison.baseline), folder, runs[0])
    if failed := {run.digest: run for run in runs if run.digest in failures}:
        lines = [
            f"- {r.dataset}, {r.variant}, seed {r.seed}, fold {r.fold}: {failures[r.digest]}" for r in failed.values()
        ]
        raise UserError("\n".join([f"{len(failed)} runs failed. The same command tries them again.", *lines]))


def _publish(scores: pd.DataFrame, baseline: str, folder: Path, any_run: Run) -> None:
    summary = statistics.summarise(scores, baseline)
    files: dict[str, str | bytes] = {
        "runs.csv": tables.to_csv(scores.sort_values(["dataset", "variant"], kind="stable").dropna(axis=1, how="all")),
        "summary.csv": tables.to_csv(summary),
        "summary.md": tables.to_markdown(summary, baseline),
        "summary.tex": tables.to_latex(summary, baseline),
        "forest.png": tables.forest_plot(summary, baseline),
    }
    for name, content in files.items():
        write_atomically(folder / name, content)
    print(f"\n{tables.to_text(summary, baseline)}\n\n{folder}: {', '.join(files)}")
    if str(any_run.options.get("trainer.logger")).lower() in ("none", "null", "true"):
        logger = tracking.start_wandb(folder, group=folder.name, name="summary", job_type="compare")
        tracking.log_table(logger.experiment, "comparison", summary.to_dict("records"))
        logger.log_image("forest", [str(folder / "forest.png")])
        logger.finish()
