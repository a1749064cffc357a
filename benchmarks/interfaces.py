"""Wall-clock seconds of each command and of the Python interface, and `predict` beside a PyG loop over the same model.

python -m benchmarks.interfaces
"""

import contextlib
import io
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import torch
from torch_geometric.loader import DataLoader

from benchmarks import peers
from lightning_gnn import GraphClassifier, GraphDataModule
from lightning_gnn.commands import main
from lightning_gnn.data import GraphLoader, load

CLI = Path(__file__).parents[1].absolute() / "cli.py"


def seconds(work, *arguments, **options):
    start = time.perf_counter()
    with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()):
        work(*arguments, **options)
    return time.perf_counter() - start


def time_commands():
    largest = load("REDDIT-BINARY").sizes.argmax()
    for line in [
        "--help",
        "pools",
        "check mincut",
        "fit --config quickstart",
        "fit --config proteins --run_dir proteins",
        "fit --config proteins --explain.graphs 0",
        "test --ckpt_path proteins/best.ckpt",
        "explain --ckpt_path proteins/best.ckpt",
        "fit --data.dataset ogbg-molbace --run_dir bace",
        "test --ckpt_path bace/best.ckpt",
        "fit --config paper --data.dataset REDDIT-BINARY --trainer.max_epochs 1 --explain.graphs 0 --run_dir reddit",
        f"explain --ckpt_path reddit/best.ckpt --explain.ids [{largest}]",
        "fit --config paper --data.dataset ogbg-molhiv --trainer.max_epochs 1 --explain.graphs 0 --run_dir hiv",
        "predict --ckpt_path hiv/best.ckpt --input ogbg-molhiv",
    ]:
        taken = seconds(subprocess.run, [sys.executable, CLI, *line.split()], check=True, capture_output=True)
        print(f"{taken:6.1f}  {line}", flush=True)


def predict(source):
    return seconds(main, ["predict", "--ckpt_path=hiv/best.ckpt", f"--input={source}"])


@torch.inference_mode()
def pyg_loop(model, graphs, batch_size):
    return torch.cat([model(data)[0].softmax(1) for data in DataLoader(graphs, batch_size)])


def time_predicting():
    data = GraphDataModule("ogbg-molhiv")
    data.setup()
    graphs = peers.as_pyg(GraphLoader(data.graphs, data.schema.features, np.arange(len(data.graphs)), 1))
    model = peers.Model(data.schema.features.width, 2, "mincut", "pyg", "padded MVP").eval()
    by_batch = {size: seconds(pyg_loop, model, graphs[::8], size) for size in (32, 64, 256)}
    size = min(by_batch, key=by_batch.get)
    rounds = [(predict("ogbg-molhiv"), seconds(pyg_loop, model, graphs, size)) for _ in range(3)]
    ours, theirs = map(statistics.median, zip(*rounds, strict=True))
    print(
        f"predict beyond start-up: {ours:.2f} s; PyG, in batches of {size}: {theirs:.2f} s; {theirs / ours:.1f} times"
    )


def time_python():
    """The default model, on the molecules that `time_commands` trained it on."""
    start = time.perf_counter()
    model = GraphClassifier.load_from_checkpoint("bace/best.ckpt")
    print(f"{time.perf_counter() - start:6.2f}  load_from_checkpoint")
    smiles = load("ogbg-molhiv").smiles
    for count, methods in ((10, ("predict", "table", "explain")), (10_000, ("predict", "table"))):
        for name in methods:  # each on a file of its own, since what was read is cached
            Path(file := f"{name}{count}.csv").write_text("\n".join(["smiles", *smiles[methods.index(name) :][:count]]))
            print(f"{seconds(getattr(model, name), file):6.2f}  {name} on {count} new SMILES", flush=True)


if __name__ == "__main__":
    if (mirror := Path(os.environ.get("LIGHTNING_GNN_MIRROR", "?"))).is_dir():
        os.environ["LIGHTNING_GNN_MIRROR"] = str(mirror.absolute())
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        os.environ.update(WANDB_MODE="offline", LIGHTNING_GNN_CACHE=folder)
        time_commands()
        time_predicting()
        time_python()
