"""Every pool trains in the default backbone, with and without MVP, in one process (Linux).

    python -m benchmarks.pool_training PROTEINS [--csv FILE]                  one epoch each
    python -m benchmarks.pool_training REDDIT-BINARY --largest 2 --linear     the batches of the largest graphs

The peak is the whole process's, imports included. Freed memory that the process keeps counts towards later pools.
"""

import argparse
import re
import time
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from torch.nn.functional import cross_entropy

from lightning_gnn import GraphDataModule
from lightning_gnn.nn import Backbone, GraphNetwork
from registry import POOLS, PRUNERS


def train(network, batches):
    """The mean loss, and the peak memory in MB."""
    Path("/proc/self/clear_refs").write_text("5")  # starts a new peak
    optimizer, losses = torch.optim.Adam(network.parameters(), 1e-3), []
    for batch in batches:
        output = network(batch.graphs)
        task = cross_entropy(output.logits, batch.y)
        optimizer.zero_grad()
        (task + sum(loss.mean() for _, loss in output.losses)).backward()
        optimizer.step()
        losses.append(task.item())
    if not all(parameter.isfinite().all() for parameter in network.parameters()):
        raise ArithmeticError("A weight is no longer finite.")
    return np.mean(losses), int(re.search(r"VmHWM:\s+(\d+)", Path("/proc/self/status").read_text())[1]) // 1024


def measure(dataset, pools, largest):
    data = GraphDataModule(dataset)
    loader, width = data.train_dataloader(), data.schema.features.width
    ids = np.random.default_rng(0).permutation(loader.ids)
    if largest:
        ids = np.argsort(-data.graphs.sizes)[: 32 * largest]
    for pool in pools:
        for prune in ("none", "mvp"):
            torch.manual_seed(0)
            pruner = PRUNERS.choose(prune).build().build(width, data.schema.features.modalities)
            network, start = GraphNetwork(width, 0, data.schema.outputs, Backbone(), pool, pruner), time.process_time()
            loss, peak = train(network, map(loader.collate, np.split(ids, range(32, len(ids), 32))))
            row = {"dataset": dataset, "pool": pool, "prune": prune, "cross_entropy": round(loss, 3), "peak_mb": peak}
            print(*row.values(), seconds := round(time.process_time() - start, 1), flush=True)
            yield row | {"cpu_seconds": seconds}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("dataset")
    parser.add_argument("--pools", nargs="+", default=list(POOLS.all()))
    parser.add_argument("--largest", type=int, default=0, help="train on this many batches, of the largest graphs")
    parser.add_argument("--linear", action="store_true", help="leave out the pools that have a size limit")
    parser.add_argument("--csv", type=Path, help="add the rows to this file, in place of older ones")
    arguments = parser.parse_args()
    names = [name for name in arguments.pools if not (arguments.linear and POOLS[name].max_nodes)]
    table = pd.DataFrame(measure(arguments.dataset, names, arguments.largest))
    if arguments.csv:
        if arguments.csv.exists():
            table = pd.concat([pd.read_csv(arguments.csv), table])
        table.drop_duplicates(["dataset", "pool", "prune"], keep="last").to_csv(arguments.csv, index=False)
