"""Time cold and warm loads beside PyG's TUDataset, or the search for twins.

    LIGHTNING_GNN_MIRROR=FOLDER python benchmarks/loading.py NCI1 DD COLLAB
    LIGHTNING_GNN_MIRROR=FOLDER python benchmarks/loading.py ogbg-molhiv --twins --copies 1 10

Each load runs in a fresh process and starts from the archive. Times leave out the import of the library, and
include our clustering coefficients, which PyG does not compute. Memory is the whole process's peak.
"""

import argparse
import os
import resource
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

Loader = Callable[[str, str], Callable[[], object]]


def ours(name: str, cache: str) -> Callable[[], object]:
    from lightning_gnn.data import load

    os.environ["LIGHTNING_GNN_CACHE"] = cache
    return lambda: load(name)


def pyg(name: str, cache: str) -> Callable[[], object]:
    from torch_geometric.datasets import TUDataset

    TUDataset.url = f"{os.environ['LIGHTNING_GNN_MIRROR']}/tu"
    return lambda: TUDataset(cache, name, use_node_attr=True, use_edge_attr=True)


def measure(loader: Loader, name: str, cache: str) -> tuple[float, float]:
    """Seconds, and peak megabytes."""
    run = loader(name, cache)
    start = time.perf_counter()
    run()
    seconds = time.perf_counter() - start
    return seconds, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)


def cold_then_warm(loader: Loader, name: str) -> tuple[float, float, float]:
    """Cold seconds, warm seconds, and the cold load's peak megabytes."""
    fresh = ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1)
    with tempfile.TemporaryDirectory() as cache, fresh:
        (cold, peak), (warm, _) = (fresh.submit(measure, loader, name, cache).result() for _ in range(2))
    return cold, warm, peak


def time_twins(name: str, copies: int, repeats: int) -> str:
    """A row of the table: CPU seconds to find the digests of the dataset, repeated end to end, and to split by them."""
    from dataclasses import replace

    import numpy as np

    from lightning_gnn.data import load
    from lightning_gnn.data.splits import make_split
    from lightning_gnn.data.twins import graph_digests

    one = load(name)
    nodes, edges, graphs = (np.tile(np.arange(n), copies) for n in (len(one.degrees), len(one.neighbours), len(one)))
    shifts = (np.arange(copies, dtype=np.int32) * len(one.degrees)).repeat(len(one.neighbours))
    whole = replace(
        one,
        sizes=one.sizes[graphs],
        rowptr=np.append(0, one.degrees[nodes].cumsum()),
        neighbours=one.neighbours[edges] + shifts,
        clustering=one.clustering[nodes],
        nodes=one.nodes.take(nodes),
        edges=one.edges.take(edges),
        y=one.y[graphs],
    )
    runs = []
    for _ in range(repeats):
        start = time.process_time()
        digests = graph_digests(whole)
        found = time.process_time()
        make_split(whole, "random", twins=digests)
        runs.append((found - start, time.process_time() - found))
    finding, splitting = map(statistics.median, zip(*runs, strict=True))
    return f"| {name} × {copies} | {len(whole):,} | {len(edges) // 2:,} | {finding:.2f} | {splitting:.2f} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("datasets", nargs="+", help="TU names, or OGB names, which are timed without a peer")
    parser.add_argument("--repeats", type=int, default=3, help="the median of how many runs")
    parser.add_argument("--no-peer", action="store_true", help="leave PyG out; it needs 7 GB for COLLAB")
    parser.add_argument("--twins", action="store_true", help="time the search for twins, not loading")
    parser.add_argument("--copies", type=int, nargs="+", default=[1], help="with --twins, multiples of each dataset")
    args = parser.parse_args()
    if not os.environ.get("LIGHTNING_GNN_MIRROR"):
        parser.error("set LIGHTNING_GNN_MIRROR, so that the official hosts are not timed")

    if args.twins:
        print("| Dataset | Graphs | Edges | Finding twins, s | Splitting, s |\n|---|---|---|---|---|")
        for name in args.datasets:
            for copies in args.copies:
                print(time_twins(name, copies, args.repeats), flush=True)
        return

    print("| Dataset | Reader | Cold, s | Warm, s | Peak, MB |\n|---|---|---|---|---|")
    for name in args.datasets:
        loaders: dict[str, Loader] = {"lightning-gnn": ours}
        if not args.no_peer and not name.startswith("ogbg-"):
            loaders["PyG"] = pyg
        runs = [[cold_then_warm(loader, name) for loader in loaders.values()] for _ in range(args.repeats)]
        for reader, results in zip(loaders, zip(*runs, strict=True), strict=True):
            cold, warm, peak = map(statistics.median, zip(*results, strict=True))
            print(f"| {name} | {reader} | {cold:.2f} | {warm:.3f} | {peak:.0f} |", flush=True)


if __name__ == "__main__":
    main()
