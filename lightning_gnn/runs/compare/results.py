"""A finished run's `result.json`, and the scores of one run or of an ensemble."""

import json
from pathlib import Path
from typing import Any

import numpy as np
import torch

from lightning_gnn.runs.compare.variants import Trial
from lightning_gnn.targets import Target
from lightning_gnn.targets.metrics import Scorer

Result = dict[str, Any]


def result_path(folder: Path, trial: Trial) -> Path:
    return folder / "runs" / trial.digest / "result.json"


def read(folder: Path, trial: Trial) -> Result:
    return json.loads(result_path(folder, trial).read_text())


def scorer_of(result: Result, metric: str) -> Scorer:
    return Scorer(Target.from_dict(result["target"]), [metric])


def mean(members: list[Result], name: str) -> float:
    return float(np.mean([member["metrics"].get(name, np.nan) for member in members]))


def score(members: list[Result], part: str, metric: str) -> float:
    """An ensemble gives the mean of its members' predictions."""
    if len(members) == 1 and f"{part}/{metric}" in members[0]["metrics"]:
        return mean(members, f"{part}/{metric}")
    scorer = scorer_of(members[0], metric)
    predictions = torch.tensor([member[part]["predictions"] for member in members], dtype=torch.float64).mean(0)
    y = torch.from_numpy(np.array(members[0][part]["y"]))
    return scorer(scorer.target.to_outputs(predictions), y).get(metric, np.nan)


def merit(members: list[Result], metric: str) -> tuple[float, float]:
    """By validation data alone; higher is better. The loss breaks ties, and decides where the metric is undefined."""
    validation, loss = score(members, "val", metric), mean(members, "val/task_loss")
    return (-loss if np.isnan(validation) else scorer_of(members[0], metric).sign(metric) * validation), -loss
