"""The default `fit`, with no tuning, beside a forest and chemprop. Finished runs are skipped.

    python -m benchmarks.defaults assays      MoleculeACE's assays on their published splits
    python -m benchmarks.defaults physical    BBBP, Lipophilicity and delaney by scaffold
    python -m benchmarks.defaults forests     BACE, BBBP and Tox21 on five scaffold splits, and a forest on each
    python -m benchmarks.defaults large       the official splits of ogbg-molhiv and ogbg-molesol, and NCI1
    python -m benchmarks.defaults chemprop --chemprop PATH    the peer, on the splits of the first two
    python -m benchmarks.defaults table

LIGHTNING_GNN_MIRROR is a folder that also holds molecules/{BBBP,Lipophilicity,delaney-processed}.csv and
molecules/ace/*.csv. Each run is a process of its own, and its seconds are CPU time with start-up. Its megabytes are
an upper bound, since Linux counts this script's own memory at the moment that the run starts.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from filelock import FileLock
from rdkit import Chem, rdBase
from rdkit.Chem import rdFingerprintGenerator
from scipy.sparse import csr_array
from sklearn.ensemble import RandomForestClassifier
from sklearn.metrics import roc_auc_score

from lightning_gnn import GraphClassifier, GraphDataModule

CLI = Path(__file__).parents[1].absolute() / "cli.py"
MOLECULES = Path(os.environ.get("LIGHTNING_GNN_MIRROR", ".")).absolute() / "molecules"
AGAINST_CHEMPROP = ["CHEMBL1862_Ki", "CHEMBL2034_Ki", "CHEMBL2047_EC50", "CHEMBL4616_EC50", "CHEMBL4005_Ki"]
COLUMNS = {"BBBP": "BBBP", "Lipophilicity": "exp", "delaney-processed": "measured log solubility in mols per litre"}


def options(name, seed=0):
    if name.startswith("CHEMBL"):
        return {"dataset": str(MOLECULES / f"ace/{name}.csv"), "label_columns": "y", "split_column": "split"}
    if name in ("ogbg-molhiv", "ogbg-molesol", "NCI1"):
        return {"dataset": name, "split": "official"} if name != "NCI1" else {"dataset": name, "split_seed": seed}
    table = {"dataset": str(MOLECULES / f"{name}.csv"), "label_columns": COLUMNS.get(name)}
    return (table if name in COLUMNS else {"dataset": name}) | {"split": "scaffold", "split_seed": seed}


def timed(*words):
    process = subprocess.Popen(list(map(str, words)), stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0, words
    return {"seconds": usage.ru_utime + usage.ru_stime, "megabytes": usage.ru_maxrss / 1024}


def calibration_error(p, y, bins=10):
    """The mean gap between probability and frequency, in bins of equal width."""
    which = np.minimum((p * bins).astype(int), bins - 1)
    return np.abs(np.bincount(which, p - y)).sum() / len(y)


def score(data, predictions):
    """`predictions` [test graphs, tasks] are values, or the probabilities of yes."""
    y = data.graphs.y[data.split.test].reshape(len(predictions), -1)
    if data.schema.target.kind == "values":
        return {"rmse": np.sqrt(np.mean((predictions - y) ** 2))}
    tasks = [(p[~np.isnan(t)], t[~np.isnan(t)]) for p, t in zip(predictions.T, y.T.astype(float), strict=True)]
    return {
        "roc_auc": np.mean([roc_auc_score(t, p) for p, t in tasks if t.std()]),
        "calibration_error": np.mean([calibration_error(p, t) for p, t in tasks]),
        "accuracy": np.mean([np.mean((p > 0.5) == t) for p, t in tasks]),
    }


@torch.no_grad()
def ours(data, given, folder, seed):
    words = [f"--data.{key}={value}" for key, value in given.items()]
    row = timed(sys.executable, CLI, "fit", *words, f"--run_dir={folder}", f"--seed_everything={seed}")
    metrics, metric = json.loads((folder / "metrics.json").read_text()), data.schema.target.metric
    row |= {part: metrics[f"test/members/{part}/{metric}"] for part in ("networks", "subtrees")}
    model, test = GraphClassifier.load_from_checkpoint(folder / "best.ckpt"), data.split.test
    predictions = model.in_order(data.graphs, map(model.predict_step, data.test_dataloader())).numpy()
    row |= score(data, predictions[test, 1:] if data.schema.target.kind == "classes" else predictions[test])
    if "split_column" in given:
        table, y = model.frame(data.graphs).loc[test], data.graphs.y[test, 0]
        squares, cliffs = (table.prediction - y) ** 2, pd.read_csv(given["dataset"]).cliff_mol.iloc[test] == 1
        subsets = {"cliff_rmse": cliffs, "rmse_inside": table.in_domain, "rmse_outside": ~table.in_domain}
        row |= {key: np.sqrt(squares[subset].mean()) for key, subset in subsets.items()}
        row |= {"covered": ((table.low <= y) & (y <= table.high)).mean(), "outside": (~table.in_domain).mean()}
    return row


def forest(data, given, folder, seed):
    """500 trees on Morgan counts of radius 2, one forest for each task, on the training and validation molecules."""
    morgan = rdFingerprintGenerator.GetMorganGenerator(radius=2, fpSize=2048)
    with rdBase.BlockLogs():
        molecules = [Chem.MolFromSmiles(smiles) for smiles in data.graphs.smiles]
    x = np.stack([morgan.GetCountFingerprintAsNumPy(m) if m else np.zeros(2048) for m in molecules]).astype(np.float32)
    seen, columns = np.concatenate([data.split.train, data.split.val]), []
    for y in data.graphs.y.reshape(len(x), -1).T.astype(float):
        known = seen[~np.isnan(y[seen])]
        trees = RandomForestClassifier(500, random_state=seed).fit(csr_array(x[known]), y[known])
        columns.append(trees.predict_proba(x[data.split.test])[:, 1])
    return score(data, np.stack(columns, 1))


def chemprop(data, given, folder, seed):
    """Its defaults, on the same three parts and the same standardised molecules."""
    rows = [
        (data.graphs.smiles[i], data.graphs.y[i].item(), part)
        for part, ids in data.split.to_dict().items()
        for i in ids
    ]
    pd.DataFrame(rows, columns=["smiles", "y", "split"]).to_csv(folder / "data.csv", index=False)
    kind = "regression" if data.schema.target.kind == "values" else "classification"
    words = ["-i", folder / "data.csv", "-s", "smiles", "--target-columns", "y", "--splits-column", "split", "-t", kind]
    row = timed(arguments.chemprop, "train", *words, "-o", folder)
    return row | score(data, pd.read_csv(folder / "model_0/test_predictions.csv")[["y"]].to_numpy())


def runs(part):
    scaffolds = [(name, seed) for name in ("ogbg-molbace", "BBBP", "ogbg-moltox21") for seed in range(5)]
    assays = dict.fromkeys([*AGAINST_CHEMPROP, *sorted(path.stem for path in MOLECULES.glob("ace/*.csv"))])
    return {
        "assays": [(ours, name, 0) for name in assays],
        "physical": [(ours, name, 0) for name in COLUMNS],
        "forests": [(method, *case) for case in scaffolds for method in (ours, forest)],
        "large": [
            (ours, "ogbg-molhiv", 0),
            *((ours, name, seed) for name in ("ogbg-molesol", "NCI1") for seed in range(3)),
        ],
        "chemprop": [(chemprop, name, 0) for name in (*AGAINST_CHEMPROP, *COLUMNS)],
    }.get(part, [])


def results():
    return pd.read_csv(arguments.csv) if arguments.csv.exists() else pd.DataFrame(columns=["method", "dataset", "seed"])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("parts", nargs="+")
    parser.add_argument("--chemprop", default="chemprop", help="its program, which needs an environment of its own")
    parser.add_argument("--csv", type=Path, default=Path(__file__).parent / "results/defaults.csv")
    arguments = parser.parse_args()
    os.environ["WANDB_MODE"] = "offline"
    for method, name, seed in (run for part in arguments.parts for run in runs(part)):
        key = {"method": method.__name__, "dataset": name, "seed": seed}
        if key not in results()[list(key)].to_dict("records"):
            (data := GraphDataModule(**options(name, seed))).setup()
            with tempfile.TemporaryDirectory() as folder:
                os.environ["LIGHTNING_GNN_CACHE"] = f"{folder}/cache"  # so that reading the molecules counts
                row = key | {"tested": len(data.split.test)} | method(data, options(name, seed), Path(folder), seed)
            with FileLock(Path(tempfile.gettempdir()) / "defaults.lock"):
                pd.DataFrame([*results().to_dict("records"), row]).to_csv(
                    arguments.csv, index=False, float_format="%.4f"
                )
            print(row, flush=True)
    print(results().drop(columns="seed").groupby(["dataset", "method"]).mean().round(3).to_string(na_rep=""))
