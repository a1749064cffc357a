"""What `compare` gains from a second worker, and what its scheduler costs. Everything listens on loopback.

python benchmarks/cluster.py workers                    # 20 runs of PROTEINS; needs two idle cores
python benchmarks/cluster.py empty --workers 2 100 300  # runs that train nothing
"""

import argparse
import asyncio
import json
import logging
import multiprocessing
import os
import resource
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import dask
import psutil
from distributed import Client, Worker

from lightning_gnn.runs.compare import task

ROOT = Path(__file__).parents[1]
LOOPBACK = "127.0.0.1"
OPTIONS = {"config": "proteins", "trainer.logger": False, "trainer.accelerator": "cpu"}
IDLE_SECONDS = 10


def two_workers(runs: int, epochs: int, folder: Path) -> None:
    """The wall-clock time of the whole command, with its start and its tables."""
    import pandas as pd

    from lightning_gnn import GraphDataModule

    GraphDataModule("PROTEINS").setup()  # so that both find the cache filled
    options = OPTIONS | {"trainer.max_epochs": epochs}
    content = {"options": options, "datasets": ["PROTEINS"], "seeds": runs, "variants": {"proteins": {}}}
    (config := folder / "runs.yaml").write_text(json.dumps(content))
    seconds, scores = [], []
    for workers in (1, 2):
        words = ["compare", f"--config={config}", f"--workers={workers}", f"--run_dir={folder / str(workers)}"]
        start = time.perf_counter()
        subprocess.run([sys.executable, ROOT / "cli.py", *words], check=True, env=os.environ | {"OMP_NUM_THREADS": "1"})
        seconds.append(time.perf_counter() - start)
        scores.append(pd.read_csv(folder / str(workers) / "runs.csv")[["val", "test"]])
    print(f"\n{runs} runs: one worker {seconds[0]:.1f} s, two {seconds[1]:.1f} s, ratio {seconds[1] / seconds[0]:.3f}")
    print(f"The scores are {'equal' if scores[0].equals(scores[1]) else 'NOT equal'}.")


def empty_workers(address: str, count: int, files: dict[str, bytes], folder: Path) -> None:
    """Many of Dask's workers in one process. Each answers a run at once, with the files of a real one."""
    task.run = lambda order: task.Outcome(None, files)
    logging.disable(logging.WARNING)
    quiet = {"admin.tick.interval": "1h", "admin.system-monitor.interval": "1h", "worker.profile.enabled": False}
    dask.config.set({f"distributed.{key}": value for key, value in quiet.items()})  # or they would take a core

    async def serve() -> None:
        place = {"host": LOOPBACK, "dashboard_address": f"{LOOPBACK}:0", "local_directory": str(folder)}
        thread = ThreadPoolExecutor(1)  # one for all, or hundreds would fight for the interpreter
        workers = [await Worker(address, nthreads=1, memory_limit=0, executor=thread, **place) for _ in range(count)]
        await workers[0].finished()

    asyncio.run(serve())


def empty_runs(counts: list[int], runs: int, folder: Path) -> None:
    """CPU time, of the real command and a real scheduler."""
    from lightning_gnn.runs.compare import results, shipping, workers
    from lightning_gnn.runs.compare.comparison import Comparison
    from lightning_gnn.runs.compare.execution import execute
    from lightning_gnn.runs.compare.plan import plan

    def planned(members: int):
        variants = {"proteins": {"ensemble": members}}
        return plan(
            Comparison.read({"options": OPTIONS, "datasets": ["PROTEINS"], "seeds": 1, "variants": variants}), {}
        )

    (real,) = planned(1)
    if failure := workers.train(real, folder, lambda: False):
        sys.exit(failure)
    files = {path.name: path.read_bytes() for path in results.result_path(folder, real).parent.glob("[!.]*.*")}
    print(f"A run hands back {sum(map(len, files.values())) / 1e3:.0f} kB in {len(files)} files.")
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)

    print(
        "workers,scheduler_idle_share,scheduler_ms_per_run,command_ms_per_run,scheduler_mb,sockets,scheduler_s_per_gb"
    )
    for count in counts:
        with ExitStack() as stack:
            own = Path(stack.enter_context(tempfile.TemporaryDirectory(dir=folder)))
            listening = [f"--host={LOOPBACK}", "--port=0", "--no-dashboard", f"--dashboard-address={LOOPBACK}:0"]
            command = [sys.executable, "-m", "dask", "scheduler", *listening, f"--scheduler-file={own / 'address'}"]
            scheduler = psutil.Popen(command, stderr=subprocess.DEVNULL)
            stack.callback(scheduler.kill)
            client = Client(scheduler_file=own / "address", set_as_default=False)
            arguments = (address := client.scheduler.address, count, files, own)
            (host := multiprocessing.get_context("spawn").Process(target=empty_workers, args=arguments)).start()
            stack.callback(host.kill)
            stack.enter_context(client)
            while len(client.nthreads()) < count and host.is_alive():
                time.sleep(1)

            start = cpu_seconds(scheduler)
            time.sleep(IDLE_SECONDS)
            idle = (cpu_seconds(scheduler) - start) / IDLE_SECONDS

            every_run = planned(runs)
            start, own_start, clock = cpu_seconds(scheduler), time.process_time(), time.perf_counter()
            if failures := execute(every_run, own / "out", address, None):
                sys.exit(failures[0])
            busy = cpu_seconds(scheduler) - start - idle * (time.perf_counter() - clock)
            per_run = f"{1e3 * busy / runs:.1f},{1e3 * (time.process_time() - own_start) / runs:.1f}"
            held = f"{scheduler.memory_info().rss / 1e6:.0f},{len(scheduler.net_connections())}"

            client.publish_dataset(os.urandom(shipping.CHUNK), name="chunk")
            start, clock = cpu_seconds(scheduler), time.perf_counter()
            gigabytes = sum(len(client.get_dataset("chunk")) for _ in range(30)) / 1e9
            sending = cpu_seconds(scheduler) - start - idle * (time.perf_counter() - clock)
            print(f"{count},{idle:.3f},{per_run},{held},{sending / gigabytes:.2f}", flush=True)


def cpu_seconds(process: psutil.Process) -> float:
    return sum(process.cpu_times()[:2])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("what", choices=["workers", "empty"])
    parser.add_argument("--runs", type=int, help="20 that train, or 2,000 empty ones")
    parser.add_argument("--epochs", type=int, default=30)
    parser.add_argument("--workers", type=int, nargs="+", default=[2, 100, 300], help="for empty runs")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        if given.what == "workers":
            two_workers(given.runs or 20, given.epochs, Path(scratch))
        else:
            empty_runs(given.workers, given.runs or 2000, Path(scratch))
