"""Peak memory beyond the imports, each figure from a process of its own (Linux).

python -m benchmarks.memory peers    MVP + MinCut on DD and REDDIT-BINARY, beside padded PyG
python -m benchmarks.memory large    MVP + MinCut on graphs of 50,000 nodes
python -m benchmarks.memory pools    an epoch of every pool, with and without MVP, on REDDIT-BINARY
"""

import multiprocessing
import os
import re
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import torch
from torch_geometric.data import Data

from benchmarks import peers
from lightning_gnn import GraphDataModule, RunConfig
from lightning_gnn.runs.run import Run
from registry import POOLS


def megabytes(field):
    return int(re.search(rf"{field}:\s+(\d+)", Path("/proc/self/status").read_text())[1]) // 1024


def measured(work, *arguments):
    imports, start = megabytes("VmRSS"), time.perf_counter()
    work(*arguments)
    peak = megabytes("VmHWM")
    return f"{peak} MB, {peak - imports} beyond the imports, {time.perf_counter() - start:.1f} s"


def report(title, work, *arguments):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        print(f"{title}: {process.submit(measured, work, *arguments).result()}", flush=True)


def our_epoch(dataset, *options):
    with tempfile.TemporaryDirectory() as folder:
        quiet = {"max_epochs": 1, "enable_progress_bar": False, "logger": False}
        config = RunConfig.of("paper", {"data.dataset": dataset, "run_dir": folder, "trainer": quiet}, *options)
        Run(config).fit(report=False)


def padded_step(dataset):
    """The batch with the largest graph, which sets an epoch's peak. MVP is looped, so only the pool pads."""
    data = GraphDataModule(dataset)
    graphs = peers.as_pyg(data.train_dataloader())
    model = peers.Model(data.schema.features.width, 2, "mincut", "pyg", "looped MVP")
    peers.epoch_seconds(model, [max(graphs, key=lambda graph: graph.num_nodes), *graphs[:31]], [])


def large_graphs(path):
    sizes = [50_000] * 3 + [50] * 27
    graphs = [
        Data(torch.randn(n, 8), torch.randint(n, (2, 3 * n)), y=torch.tensor([i % 2])) for i, n in enumerate(sizes)
    ]
    torch.save(graphs, path)
    return path


if __name__ == "__main__":
    os.environ["WANDB_MODE"] = "offline"
    part = sys.argv[1] if len(sys.argv) > 1 else sys.exit(__doc__)
    if part == "peers":
        for name in ("DD", "REDDIT-BINARY"):
            report(f"{name}, ours", our_epoch, name)
            report(f"{name}, padded PyG", padded_step, name)
    elif part == "large":
        with tempfile.TemporaryDirectory() as folder:
            report("three graphs of 50,000 nodes", our_epoch, large_graphs(Path(folder) / "large.pt"))
    else:
        for pool in POOLS.all():
            for pruner in ("none", "mvp"):
                report(f"{pool}, {pruner}", our_epoch, "REDDIT-BINARY", {"model": {"pool": pool, "prune": pruner}})
