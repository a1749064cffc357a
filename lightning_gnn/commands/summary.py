"""The few lines that a command ends with."""

from pathlib import Path

from lightning_gnn.report.names import GROUPS, metric_name, number
from lightning_gnn.runs.folder import RUN_FILES
from lightning_gnn.runs.nodes import CLUSTERS
from lightning_gnn.runs.run import Run


def summary(run: Run) -> str:
    config, metrics, unit = run.config, run.metrics, "nodes" if run.config.nodes else "graphs"
    if config.command == "predict":
        errors = f"; {run.predicted['failed']} have only an error" if run.predicted["failed"] else ""
        return f"Wrote predictions for {run.predicted['graphs']} {unit} to {config.output}{errors}."
    lines = {}
    if metrics and run.input is None:
        lines = {"Data": f"{config.options()['data.dataset']} ({run.data.split.description})", **run.data.summary}
    elif metrics:
        seen = f"{metrics['test/seen']} of its graphs" if "test/seen" in metrics else "an unknown number of its graphs"
        lines["Data"] = f"{config.input}; {seen} also trained or validated the model"
    if "epochs" in metrics:
        lines["Training"] = f"{metrics['epochs']} epochs in {metrics['training_seconds']:.0f} s"
    last = "test"
    if metrics and run.input is None and not run.data.split.holds_out:
        lines["Score"] = "none, since every graph trained. To score the model on other graphs, use `test --input FILE`"
    for part, title in (("val", "Validation"), ("test", "Test")):
        if f"{part}/graphs" in metrics:
            lines[title] = f"{_scores(run, part)} on {metrics[f'{part}/graphs']} {unit}{_pruning(run, part)}"
            last = part
    if trivial := metrics and _scores(run, f"{last}/trivial"):
        lines["Trivial"] = f"{trivial}, by always giving the same answer"
    metric = run.model.schema.target.metric
    if members := _members(run, f"{last}/members/", f"/{metric}") if metrics else "":
        lines["Members"] = f"{metric_name(metric)} of {members}"
    if config.nodes == "cluster":
        sizes = run.model.evaluations[last].outputs[:, 0].long().bincount()
        lines["Clusters"] = f"{len(sizes):,}, of {sizes.min():,} to {sizes.max():,} nodes"
    if run.explanations:
        explained, poor = (sum(bool(record.get(key)) for record in run.explanations) for key in ("node_scores", "poor"))
        advice = ". More --explain.probes can help" if poor else ""
        lines["Explained"] = f"{explained} {unit}, {poor} marked as poor{advice}"
    shown = run.folder.relative_to(Path.cwd()) if run.folder.is_relative_to(Path.cwd()) else run.folder
    files = [name for name in (*RUN_FILES, CLUSTERS) if (run.folder / name).exists()]
    lines["Files"] = f"{shown}: {', '.join(files)}"
    if place := run.wandb_place:
        lines["W&B"] = f"offline; upload with: wandb sync {shown}/wandb/offline-run-*" if place == "offline" else place
    return "".join(f"\n{title:12}{text}" for title, text in lines.items())


def _scores(run: Run, prefix: str) -> str:
    """The dataset's own metric comes first."""
    found = {name: run.metrics.get(f"{prefix}/{name}") for name in run.model.objective.score.metrics}
    scores = {name: f"{metric_name(name)} {number(value)}" for name, value in found.items() if value is not None}
    for name in scores:
        if f"{prefix}/low/{name}" in run.metrics:
            low, high = (number(run.metrics[f"{prefix}/{end}/{name}"]) for end in ("low", "high"))
            scores[name] += f" (95%: {low} to {high})"
    return ", ".join(scores.values())


def _members(run: Run, prefix: str, suffix: str) -> str:
    """What the networks add is the final score's lead over `subtrees`, the kernel model and the forest together."""
    keys = [key for key in run.metrics if key.startswith(prefix) and key.endswith(suffix)]
    scores = {key.removeprefix(prefix).removesuffix(suffix): number(run.metrics[key]) for key in keys}
    groups = [f"{title} {scores.pop(name)}" for name, title in GROUPS.items() if name in scores]
    each = [f"{name} {score} (weight {run.metrics[f'{prefix}{name}/weight']:.2f})" for name, score in scores.items()]
    return f"\n{'':12}".join(", ".join(line) for line in (groups, each) if line)


def _pruning(run: Run, part: str) -> str:
    planted = run.metrics.get(f"{part}/pruned_planted")
    of_planted = "" if planted is None else f", {planted:.1%} of the planted ones"
    return "" if run.config.nodes else f"; {run.metrics[f'{part}/pruned']:.1%} of nodes pruned{of_planted}"
