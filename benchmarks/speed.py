"""Seconds per epoch of `fit --config paper` beside the fastest peer, interleaved in one process.

    python -m benchmarks.speed [--models mvp topk ...] [--datasets NCI1 ...] [--csv FILE]

A model is `mvp` (with MinCut) or a pool without pruning. Our epochs are timed from one start to the next, so they
include shuffling, validation, the progress bar, offline W&B and checkpoints. `compiling` is what the first epoch
takes beyond that: point TORCHINDUCTOR_CACHE_DIR at an empty folder to see its full cost. On a machine with a GPU both
sides use it, and ours with CUDA graphs; CUDA_VISIBLE_DEVICES="" gives that machine's CPU for comparison.
"""

import argparse
import contextlib
import io
import math
import os
import statistics
import sys
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from lightning import Callback

from benchmarks import peers
from lightning_gnn import GraphDataModule
from lightning_gnn.commands import main

DATASETS = ["PROTEINS", "NCI1", "IMDB-BINARY", "DD", "REDDIT-BINARY"]


class Interleave(Callback):
    """Times our epochs, and gives the peer its turn between them."""

    between = None
    seconds = None

    def on_fit_start(self, trainer, module):
        self.start = time.perf_counter()

    def on_train_epoch_start(self, trainer, module):
        if trainer.current_epoch:
            self.on_train_end(trainer, module)
            self.start = time.perf_counter()

    def on_train_end(self, trainer, module):
        self.seconds.append(time.perf_counter() - self.start)
        if len(self.seconds) > 1:  # the first epoch compiles, and warms up
            Interleave.between(self.seconds[-1])


def model_options(model):
    return ["--model.pool=mincut"] if model == "mvp" else [f"--model.pool={model}", "--model.prune=none"]


def ours(dataset, options, rounds, between=lambda seconds: None):
    """The seconds of the first epoch, and the median of the others."""
    Interleave.between, Interleave.seconds = between, []
    words = ["fit", "--config=paper", f"--data.dataset={dataset}", f"--trainer.max_epochs={rounds + 1}", *options]
    with (
        tempfile.TemporaryDirectory() as folder,
        contextlib.redirect_stderr(io.StringIO()),
        contextlib.redirect_stdout(io.StringIO()),
    ):
        main([*words, f"--run_dir={folder}", "--explain.graphs=0", f"--trainer.callbacks+={__name__}.Interleave"])
    return Interleave.seconds[0], statistics.median(Interleave.seconds[1:])


class Peer:
    """Tries every mode in the first round and keeps the fastest. A mode is cut short once it cannot be that one."""

    def __init__(self, model, sizes, train, val, cap, try_compiling):
        pool, prune = ("mincut", "mvp") if model == "mvp" else (model, None)
        self.models = {mode: peers.Model(*sizes, pool, *mode) for mode in peers.modes(pool, prune)}
        self.data, self.cap, self.seconds, self.mode = (train, val), cap, [], None
        self.try_compiling, self.compiled_ratio = try_compiling, math.nan

    def __call__(self, our_seconds):
        best = limit = self.cap * our_seconds
        if self.mode:
            return self.seconds.append(peers.epoch_seconds(self.models[self.mode], *self.data))
        largest = max(graph.num_nodes for graph in self.data[0])
        for mode, model in ({} if self.seconds else self.models).items():
            if largest > 1000 and mode[1] == "padded MVP" and peers.DEVICE.type == "cpu":
                continue  # one such batch takes longer than the looped mode's epoch, and most of the memory
            peers.epoch_seconds(model, sorted(self.data[0], key=lambda graph: graph.num_nodes)[:32], [])
            try:
                if (seconds := peers.epoch_seconds(model, *self.data, best)) < best:
                    best, self.mode = seconds, mode
            except RuntimeError as error:  # as unpadded tgp does on some batches with an edgeless graph
                print(f"{mode} failed: {error}", file=sys.__stdout__)
        self.seconds.append(best if self.mode else limit)
        if self.mode and self.try_compiling:
            self._compile()

    def _compile(self):
        """Keep `torch.compile` if it helps the fastest mode. Its first two epochs do not count."""
        eager = self.models[self.mode]
        compiled = torch.compile(eager, dynamic=True)
        turns = [[peers.epoch_seconds(model, *self.data) for model in (eager, compiled)] for _ in range(5)][2:]
        self.compiled_ratio = statistics.median(before / after for before, after in turns)
        if self.compiled_ratio > 1:
            self.models[mode := (*self.mode, "compiled")] = compiled
            self.mode, self.seconds = mode, [turns[-1][1]]


def measure(datasets, models, rounds, cap, compile_peers):
    for dataset in datasets:
        data = GraphDataModule(dataset)
        graphs = peers.as_pyg(data.train_dataloader()), peers.as_pyg(data.val_dataloader())
        for model in models:
            peer = Peer(model, (data.schema.features.width, data.schema.outputs), *graphs, cap, compile_peers)
            first, seconds = ours(dataset, [*model_options(model), "--model.compile=true"], rounds, peer)
            _, eager = ours(dataset, [*model_options(model), "--model.compile=false"], min(rounds, 3))
            theirs = statistics.median(peer.seconds)
            row = {"dataset": dataset, "model": model, "ours": seconds, "peer": theirs, "ratio": theirs / seconds}
            row |= {"eager": eager, "eager_ratio": theirs / eager, "compiling": first - seconds}
            mode = ", ".join(filter(None, peer.mode)) if peer.mode else "all cut short"
            yield row | {"fastest_peer": mode, "compiled_peer": peer.compiled_ratio}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--datasets", nargs="+", default=DATASETS)
    parser.add_argument("--models", nargs="+", default=["mvp", "mincut", "diffpool", "topk", "sag"])
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--cap", type=float, default=15, help="cut a peer short at this many times our epoch")
    parser.add_argument("--compile_peers", action="store_true", help="which takes minutes for each row")
    parser.add_argument("--csv", type=Path, help="add the rows to this file, in place of older ones")
    arguments = parser.parse_args()
    os.environ["WANDB_MODE"] = "offline"
    warnings.simplefilter("ignore")
    print(f"{peers.DEVICE}, {torch.get_num_threads()} threads")
    table = pd.read_csv(arguments.csv) if arguments.csv and arguments.csv.exists() else pd.DataFrame()
    for row in measure(arguments.datasets, arguments.models, arguments.rounds, arguments.cap, arguments.compile_peers):
        print(
            *(f"{key} {value:.3f}" if isinstance(value, float) else value for key, value in row.items()),
            sep="  ",
            flush=True,
        )
        table = pd.concat([table, pd.DataFrame([row])]).drop_duplicates(["dataset", "model"], keep="last")
        if arguments.csv:
            table.to_csv(arguments.csv, index=False, float_format="%.3f")
    ratios = table.pivot(index="model", columns="dataset", values="ratio")
    print(ratios.assign(geometric_mean=np.exp(np.log(ratios.filter(DATASETS)).mean(axis=1))).round(1).to_string())
