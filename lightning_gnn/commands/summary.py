"""The few lines that a command ends with."""

from pathlib import Path

from lightning_gnn.commands.job import Job
from lightning_gnn.commands.run_folder import RUN_FILES
from lightning_gnn.training import tracking

_METRICS = {"accuracy": "accuracy", "roc_auc": "ROC-AUC", "average_precision": "average precision"}


def summarise(job: Job, folder: Path, figures: dict[str, float], explanations: list[dict] | None = None) -> None:
    """Call it while the W&B run is open."""
    if not job.trainer.is_global_zero:
        return
    lines, unit = {}, f"{job.model.task}s"
    if figures:
        lines["Data"] = f"{job.options['data.dataset']} ({job.datamodule.split.description})"
    if "epochs" in figures:
        lines["Training"] = f"{figures['epochs']} epochs in {figures['training_seconds']:.0f} s"
    for part, title in (("val", "Validation"), ("test", "Test")):
        if f"{part}/graphs" in figures:
            scores = [
                f"{label} {figures[key]:.3f}"
                for name, label in _METRICS.items()
                if (key := f"{part}/{name}") in figures
            ]
            lines[title] = f"{', '.join(scores)} on {figures[f'{part}/graphs']} {unit}"
            if not job.nodes:
                planted = figures.get(f"{part}/pruned_planted")
                lines[title] += f"; {figures[f'{part}/pruned']:.1%} of nodes pruned"
                lines[title] += "" if planted is None else f", {planted:.1%} of the planted ones"
    if explanations:
        lines["Explained"] = f"{sum('error' not in record for record in explanations)} {unit}"
        lines["Explained"] += f", {sum(record.get('poor', False) for record in explanations)} marked as poor"
    shown = folder.relative_to(Path.cwd()) if folder.is_relative_to(Path.cwd()) else folder
    lines["Files"] = f"{shown}: {', '.join(name for name in RUN_FILES if (folder / name).exists())}"
    if (run := tracking.wandb_run(job.trainer)) and not run.disabled:
        lines["W&B"] = f"offline; upload with: wandb sync {shown}/wandb/offline-run-*" if run.offline else str(run.url)
    print("", *(f"{title:12}{text}" for title, text in lines.items()), sep="\n")
