"""Read and train on a dataset of twice the memory that the process may allocate (Linux).

    python -m benchmarks.larger_than_memory                          one small network
    python -m benchmarks.larger_than_memory --default --limit 2000   the default model, for five steps

The dataset is generated in the layout of ogbg-ppa, with its seven attributes on each edge. One process then runs `fit`
under RLIMIT_DATA, which counts what is allocated, but no map of a file. Another has no limit, and takes the same
training steps in turn from memory, from the map, and from the map with its pages dropped before every step.
"""

import argparse
import gzip
import logging
import mmap
import os
import re
import resource
import tempfile
import threading
import time
import zipfile
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import numpy as np

MB = 10**6
NODES, EDGES, ATTRIBUTES, CLASSES = 100, 900, 7, 37  # of each graph
GRAPH_BYTES = NODES * (8 + 4) + 2 * EDGES * (4 + 4 * ATTRIBUTES)  # in the cache
NETWORK = {"pool": "none", "prune": "none", "calibrate": False, "backbone": {"channels": 16, "depth": 1}}
BATCH, STEPS, ROUNDS = 32, 100, 3
QUIET = {"max_epochs": 1, "enable_progress_bar": False, "logger": False, "accelerator": "cpu"}


def as_text(numbers, prefix=b""):
    """Whole numbers below 1,000 [rows, columns] as lines of CSV, each number after `prefix`."""
    cells = np.array([prefix + b"%03d," % number for number in range(1000)])
    text = cells[numbers].view(np.uint8).reshape(len(numbers), -1)
    text[:, -1] = ord("\n")
    return text


def generate(path, graphs):
    """Random graphs, whose class shifts their first attribute. The files are not compressed, to save time."""
    rng, pairs = np.random.default_rng(0), np.transpose(np.triu_indices(NODES, 1))
    y, (train, val, test) = (
        rng.integers(CLASSES, size=graphs),
        np.split(range(graphs), [graphs * 8 // 10, graphs * 9 // 10]),
    )
    columns = {"raw/num-node-list": [NODES] * graphs, "raw/num-edge-list": [EDGES] * graphs, "raw/graph-label": y}
    columns |= {"split/species/train": train, "split/species/valid": val, "split/species/test": test}
    tables = {name: ["\n".join(map(str, values)).encode()] for name, values in columns.items()}
    tables["raw/edge"] = (as_text(pairs[rng.choice(len(pairs), EDGES, replace=False)]) for _ in y)
    shifts = 10 * y[:, None] * np.eye(ATTRIBUTES, dtype=int)[0]
    tables["raw/edge-feat"] = (as_text(rng.integers(600, size=(EDGES, ATTRIBUTES)) + s, b"0.") for s in shifts)
    path.parent.mkdir(parents=True)
    with zipfile.ZipFile(path, "w") as archive:
        for name, parts in tables.items():
            with (
                archive.open(f"ppa/{name}.csv.gz", "w", force_zip64=True) as member,
                gzip.open(member, "wb", 0) as file,
            ):
                for part in parts:
                    file.write(part.ravel() if isinstance(part, np.ndarray) else part)


def clocks():
    """CPU seconds, wall seconds, and megabytes read from the disk."""
    read = resource.getrusage(resource.RUSAGE_SELF).ru_inblock * 512 / MB
    return np.array([time.process_time(), time.perf_counter(), read])


def allocated():
    return int(re.search(r"VmData:\s+(\d+)", Path("/proc/self/status").read_text())[1]) * 1024


def limited_fit(limit, default, folder):
    resource.setrlimit(resource.RLIMIT_DATA, (limit, limit))
    from lightning_gnn import RunConfig
    from lightning_gnn.runs.run import Run

    samples = [imports := allocated()]

    def watch():
        while True:
            samples.append(allocated())
            time.sleep(0.05)

    def report(stage, start):
        cpu, wall, _ = clocks() - start
        print(f"{stage}: {cpu:.0f} s of CPU, {wall:.0f} s of wall time, {max(samples) / MB:.0f} MB at most", flush=True)
        del samples[:-1]

    threading.Thread(target=watch, daemon=True).start()
    print(f"Limit: {limit / MB:.0f} MB, of which the imports take {imports / MB:.0f}")
    options = {"data.dataset": "ogbg-ppa", "data.split": "official", "data.batch_size": BATCH, "run_dir": folder}
    steps = {f"trainer.limit_{part}_batches": 5 for part in ("train", "val", "test")}
    start = clocks()
    run = Run(RunConfig.of(options, {"trainer": QUIET, "explain.graphs": 1}, steps if default else {"model": NETWORK}))
    report(f"Reading {run.data.graphs}", start)
    print(f"Cache: {cache_entry().stat().st_size / MB:.0f} MB")
    start = clocks()
    run.fit()
    report("Training, validating, testing and the report", start)
    print(f"Test accuracy: {run.metrics['test/accuracy']:.3f}, where chance is {1 / CLASSES:.3f}")


def cache_entry():
    (path,) = Path(os.environ["LIGHTNING_GNN_CACHE"], "parsed").iterdir()
    return path


def drop_pages(mapped):
    """Unmap the pages of the cache's file, and then have the system forget them."""
    mapped.madvise(mmap.MADV_DONTNEED)
    with cache_entry().open("rb") as file:
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def compare_speeds():
    import lightning

    from lightning_gnn import GraphClassifier, GraphDataModule
    from lightning_gnn.data import arrays

    class Stopwatch(lightning.Callback):
        """From the end of one step to the end of the next, so that making the batch counts."""

        def __init__(self, pause):
            self.pause, self.total, self.start = pause, np.zeros(3), None

        def on_train_batch_end(self, *_):
            if self.start is not None:
                self.total += clocks() - self.start
            self.pause()
            self.start = clocks()

    logging.getLogger("lightning.pytorch").setLevel(logging.WARNING)
    mapped, in_memory = (GraphDataModule("ogbg-ppa", "official", batch_size=BATCH) for _ in range(2))
    mapped.setup()
    arrays.IN_MEMORY = float("inf")
    in_memory.setup()
    os.sync()  # pages that are not yet on the disk cannot be dropped
    sources = {
        "Memory": (in_memory, lambda: None),
        "The map, in the page cache": (mapped, lambda: None),
        "The map, on the disk": (mapped, lambda: drop_pages(arrays.map_of(mapped.graphs.edges.attributes))),
    }
    totals = dict.fromkeys(sources, np.zeros(3))
    for seed in range(ROUNDS):
        mapped.graphs.edges.attributes.max(), mapped.graphs.neighbours.max()  # brings the pages back
        for name, (data, pause) in sources.items():
            lightning.seed_everything(seed, verbose=False)
            options = {"limit_val_batches": 0, "enable_checkpointing": False, "enable_model_summary": False}
            trainer = lightning.Trainer(
                **QUIET, **options, limit_train_batches=STEPS + 1, callbacks=[watch := Stopwatch(pause)]
            )
            trainer.fit(GraphClassifier(**NETWORK), datamodule=data)
            totals[name] = totals[name] + watch.total
    print("| Batches from | CPU, ms a step | Speed | Wall, ms a step | Speed | Read, MB a step |")
    print("|---|---:|---:|---:|---:|---:|")
    for name, total in totals.items():
        (cpu, wall, read), speeds = total / STEPS / ROUNDS, totals["Memory"][:2] / total[:2]
        print(f"| {name} | {1000 * cpu:.1f} | {speeds[0]:.0%} | {1000 * wall:.1f} | {speeds[1]:.0%} | {read:.1f} |")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--limit", type=int, default=1000, help="megabytes that the process may allocate")
    parser.add_argument("--default", action="store_true", help="train the default model, and compare no speeds")
    parser.add_argument("--folder", help="for the temporary files, on a disk with room for seven times the limit")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory(dir=args.folder) as folder:
        os.environ.update(LIGHTNING_GNN_MIRROR=folder, LIGHTNING_GNN_CACHE=f"{folder}/cache", OMP_NUM_THREADS="1")
        generate(Path(folder, "ogb/ogbg_ppi_medium.zip"), 2 * args.limit * MB // GRAPH_BYTES + 1)
        with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as fresh:
            fresh.submit(limited_fit, args.limit * MB, args.default, f"{folder}/run").result()
            if not args.default:
                fresh.submit(compare_speeds).result()


if __name__ == "__main__":
    main()
