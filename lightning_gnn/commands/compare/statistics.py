"""From finished runs to one score per variant and split, and from those to means and paired differences."""

import json
from collections import defaultdict
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from scipy import stats

from lightning_gnn.commands.compare.plan import Run
from lightning_gnn.commands.compare.workers import result_path
from lightning_gnn.training import metrics

_SUMMED = {"parameters": "parameters", "seconds": "training_seconds"}
_AVERAGED = {"epochs": "epochs", "train_graphs": "train/graphs", "test_graphs": "test/graphs"} | {
    name: f"test/{name}" for name in ("pruned", "pruned_planted", "pruned_genuine")
}


def collect(runs: list[Run], folder: Path) -> pd.DataFrame:
    """A row for each dataset, variant and split whose runs all finished. Only the chosen candidate is tested."""
    cells: dict[tuple[str, str, int, int, str], dict[int, list[Path]]] = defaultdict(lambda: defaultdict(list))
    for run in runs:
        cells[run.dataset, run.variant, run.seed, run.fold, run.metric][run.candidate].append(result_path(folder, run))
    rows = []
    for cell, paths in cells.items():
        if not all(path.exists() for members in paths.values() for path in members):
            continue
        results = {
            candidate: [json.loads(path.read_text()) for path in members] for candidate, members in paths.items()
        }
        validation = {
            candidate: (_score(members, "val", cell[-1]), -_mean(members, "val/cross_entropy"))
            for candidate, members in results.items()
        }
        chosen = max(validation, key=lambda candidate: tuple(np.nan_to_num(validation[candidate])))
        members = results[chosen]
        rows.append(
            dict(zip(("dataset", "variant", "seed", "fold", "metric"), cell, strict=True))
            | {"candidate": chosen, "val": validation[chosen][0], "test": _score(members, "test", cell[-1])}
            | {name: len(members) * _mean(members, key) for name, key in _SUMMED.items()}
            | {name: _mean(members, key) for name, key in _AVERAGED.items()}
        )
    return pd.DataFrame(rows)


def _mean(members: list[dict[str, Any]], figure: str) -> float:
    return float(np.mean([member["figures"].get(figure, np.nan) for member in members]))


def _score(members: list[dict[str, Any]], part: str, metric: str) -> float:
    """An ensemble predicts the mean of its members' probabilities."""
    if len(members) == 1 and f"{part}/{metric}" in members[0]["figures"]:
        return _mean(members, f"{part}/{metric}")
    p = torch.tensor([member[part]["probabilities"] for member in members], dtype=torch.float64).mean(0)
    y = torch.tensor(members[0][part]["y"])
    return metrics.score(p.clamp(min=1e-300).log() if y.dim() == 1 else p.logit(), y, {metric}).get(metric, np.nan)


def corrected_interval(differences: np.ndarray, test_over_train: float) -> float:
    """Half the 95% interval of a mean difference between splits whose training sets overlap.

    Nadeau and Bengio (2003): the variance of the mean is s² (1/n + test graphs / training graphs).
    """
    if (n := len(differences)) < 2:
        return np.nan
    return float(stats.t.ppf(0.975, n - 1) * np.sqrt(differences.var(ddof=1) * (1 / n + test_over_train)))


def summarise(scores: pd.DataFrame, baseline: str) -> pd.DataFrame:
    """A row for each dataset and variant. Differences use the splits that both it and the baseline finished."""
    rows = []
    for dataset, of_dataset in scores.set_index(["seed", "fold"]).groupby("dataset", sort=False):
        reference = of_dataset[of_dataset.variant == baseline].test
        for variant, own in of_dataset.groupby("variant", sort=False):
            paired = (own.test - reference).dropna().to_numpy()[: None if variant != baseline else 0]
            rows.append(
                {"dataset": dataset, "variant": variant, "metric": own.metric.iloc[0], "runs": own.test.count()}
                | {"mean": own.test.mean(), "deviation": own.test.std()}
                | {"difference": paired.mean() if len(paired) else np.nan}
                | {"interval": corrected_interval(paired, own.test_graphs.mean() / own.train_graphs.mean())}
                | own[["pruned", "pruned_planted", "pruned_genuine", "parameters", "seconds"]].mean().to_dict()
            )
    return pd.DataFrame(rows)
