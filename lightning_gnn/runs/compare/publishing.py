"""A comparison's tables, plot and best configs, in its folder and on W&B."""

import itertools
import re
from pathlib import Path

import pandas as pd

from lightning_gnn.files import write_atomically
from lightning_gnn.report import comparison as tables
from lightning_gnn.report import paper
from lightning_gnn.runs.compare.plan import Plan
from lightning_gnn.runs.trainer import wants_wandb

_FOR_DISPLAY = ["scale", "sign"]


def publish(plan: Plan, scores: pd.DataFrame, summary: pd.DataFrame, folder: Path) -> list[str]:
    """Returns the names of the files and folders."""
    baseline, notes = str(plan.comparison.baseline), plan.notes()
    by_variant = scores.sort_values(["dataset", "variant"], kind="stable").dropna(axis=1, how="all")
    files: dict[str, str | bytes] = {
        "runs.csv": tables.to_csv(by_variant.drop(columns=_FOR_DISPLAY)),
        "summary.csv": tables.to_csv(summary.drop(columns=_FOR_DISPLAY)),
        "summary.md": tables.to_markdown(summary, baseline),
        "summary.tex": tables.to_latex(summary, baseline),
        "table.md": paper.to_markdown(scores, summary, notes),
        "table.tex": paper.to_latex(scores, summary, notes),
        "forest.png": tables.forest_plot(summary, baseline),
    }
    if trials := [row for selection in plan.selections for row in selection.log()]:
        files["trials.csv"] = tables.to_csv(pd.DataFrame(trials).sort_values(["dataset", "variant"], kind="stable"))
    files |= _best_configs(plan, scores)
    for name, content in files.items():
        write_atomically(folder / name, content)
    if wants_wandb(plan.variants[0].examples[0].trainer):
        from lightning_gnn.training import tracking  # only now, since W&B is slow to import

        logger = tracking.start_wandb(folder, group=folder.name, name="summary", job_type="compare")
        tracking.log_table(logger.experiment, "comparison", summary.drop(columns=_FOR_DISPLAY).to_dict("records"))
        logger.log_image("forest", [str(folder / "forest.png")])
        logger.finish()
    return list(dict.fromkeys(re.sub("/.*", "/", name) for name in files))


def _best_configs(plan: Plan, scores: pd.DataFrame) -> dict[str, str]:
    """For each variant that had a choice, the settings that won on most splits, and then with the best validation."""
    chosen = [selection.chosen[0] for selection in plan.selections if selection.chosen]  # one for each row of `scores`
    configs: dict[str, str] = {}
    for (dataset, variant), own in scores.dropna(subset="settings").groupby(["dataset", "variant"], sort=False):
        own = own.assign(wins=own.settings.map(own.settings.value_counts()), merit=own.sign * own.val)
        best = own.sort_values(["wins", "merit"], ascending=False, kind="stable").iloc[0]
        stem = re.sub(r"[^\w-]+", "_", f"{dataset}-{variant}")
        names = (f"best/{stem}{f'-{number}' if number > 1 else ''}.yaml" for number in itertools.count(1))
        name = next(name for name in names if name.lower() not in map(str.lower, configs))
        comment = f"# Validation data chose these settings on {best.wins} of {len(own)} splits. This is one of them."
        configs[name] = f"{comment}\n{chosen[best.name].config.to_yaml()}"
    return configs
