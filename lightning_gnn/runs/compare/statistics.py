"""From finished runs to one score per variant and split, and from those to means and paired differences."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

from lightning_gnn.runs.compare import results
from lightning_gnn.runs.compare.selection import Selection
from lightning_gnn.runs.compare.variants import Trial

_PARTS = ("networks", "subtrees")  # of the default ensemble, each scored alone
_SUMMED = {"parameters": "parameters", "seconds": "training_seconds"}
_AVERAGED = {"epochs": "epochs", "train_graphs": "train/graphs", "test_graphs": "test/graphs"} | {
    name: f"test/{name}" for name in ("pruned", "pruned_planted", "pruned_genuine")
}


def collect(selections: list[Selection], folder: Path) -> pd.DataFrame:
    """A row for each dataset, variant and split whose runs all finished. Only the chosen candidate's test is read."""
    return pd.DataFrame([_row(selection.chosen, folder) for selection in selections if selection.chosen])


def _row(chosen: list[Trial], folder: Path) -> dict[str, Any]:
    run, members = chosen[0], [results.read(folder, member) for member in chosen]
    scorer = results.scorer_of(members[0], run.metric)
    return (
        {name: getattr(run, name) for name in ("dataset", "variant", "seed", "fold", "metric", "candidate")}
        | {part: results.score(members, part, run.metric) for part in ("val", "test")}
        | {f"test_{part}": results.mean(members, f"test/members/{part}/{run.metric}") for part in _PARTS}
        | {"scale": 100 if scorer.target.in_percent else 1, "sign": scorer.sign(run.metric)}
        | {name: len(members) * results.mean(members, key) for name, key in _SUMMED.items()}
        | {name: results.mean(members, key) for name, key in _AVERAGED.items()}
        | {"peak_memory_mb": np.max([member["metrics"].get("peak_memory_mb", np.nan) for member in members])}
        | {"settings": run.settings}
    )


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
            paired = (own.test - reference).dropna().to_numpy() if variant != baseline else np.empty(0)
            rows.append(
                {"dataset": dataset, "variant": variant, "metric": own.metric.iloc[0], "runs": own.test.count()}
                | {"mean": own.test.mean(), "deviation": own.test.std()}
                | {"difference": paired.mean() if len(paired) else np.nan}
                | {"interval": corrected_interval(paired, own.test_graphs.mean() / own.train_graphs.mean())}
                | own[["pruned", "pruned_planted", "pruned_genuine", "parameters", "seconds", "scale"]].mean().to_dict()
                | {"peak_memory_mb": own.peak_memory_mb.max(), "sign": own.sign.iloc[0]}
            )
    return pd.DataFrame(rows)
