"""Long-lived processes that train one run at a time each, on one core or GPU."""

import multiprocessing
import os
import queue
import shutil
import threading
import traceback
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor, as_completed
from concurrent.futures.process import BrokenProcessPool
from pathlib import Path

import torch
from tqdm import tqdm

from lightning_gnn.commands.arguments import Arguments
from lightning_gnn.commands.compare.plan import Run
from lightning_gnn.commands.fit import train
from lightning_gnn.commands.job import Job
from lightning_gnn.files import write_json
from registry.errors import UserError


def result_path(folder: Path, run: Run) -> Path:
    return folder / "runs" / run.digest / "result.json"


def execute(runs: list[Run], folder: Path, workers: int | None) -> dict[str, str]:
    """Train the runs that have no result yet. Returns why each one that failed did, by digest."""
    distinct = {run.digest: run for run in runs}
    todo = [run for run in distinct.values() if not result_path(folder, run).exists()]
    if not todo:
        return {}
    count = min(workers or max(map(_gpus, todo)) or torch.get_num_threads(), len(todo))
    # A pool of one process per slot, so that a crash costs the run in that slot and no other.
    idle: queue.Queue[tuple[int, ProcessPoolExecutor]] = queue.Queue()
    for slot in range(count):
        idle.put((slot, _new_worker(folder)))

    def in_a_slot(run: Run) -> str | None:
        slot, worker = idle.get()
        try:
            return worker.submit(_train, run, folder, slot).result()
        except BrokenProcessPool:
            worker = _new_worker(folder)
            return "its process died, perhaps for lack of memory"
        finally:
            idle.put((slot, worker))

    failures, threads = {}, ThreadPoolExecutor(count)
    try:
        futures = {threads.submit(in_a_slot, run): run for run in todo}
        done = len(distinct) - len(todo)
        for future in tqdm(as_completed(futures), "Runs", len(distinct), initial=done, unit="run", smoothing=0):
            if failure := future.result():
                failures[futures[future].digest] = failure
    finally:
        threads.shutdown(cancel_futures=True)
        while not idle.empty():
            idle.get()[1].shutdown()
    return failures


def _gpus(run: Run) -> int:
    return 0 if run.options.get("trainer.accelerator") == "cpu" else torch.cuda.device_count()


def _new_worker(folder: Path) -> ProcessPoolExecutor:
    return ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), _prepare, (folder.name,))


def _prepare(group: str) -> None:
    def die_with_parent() -> None:
        multiprocessing.parent_process().join()  # type: ignore[union-attr]
        os._exit(1)

    threading.Thread(target=die_with_parent, daemon=True).start()
    torch.set_num_threads(1)
    os.environ.setdefault("WANDB_RUN_GROUP", group)


def _train(run: Run, folder: Path, slot: int) -> str | None:
    path = result_path(folder, run)
    shutil.rmtree(path.parent, ignore_errors=True)  # what a killed attempt left
    os.environ["WANDB_NAME"] = f"{run.dataset} {run.variant} {run.digest[:6]}"
    devices = [slot % gpus] if (gpus := _gpus(run)) else 1
    own = {"run_dir": str(path.parent), "trainer.devices": devices, "trainer.enable_progress_bar": False}
    try:
        job = Job("fit", Arguments([], run.options | own))
        recorder = train(job, report=False)
    except Exception as error:
        return str(error) if isinstance(error, UserError) else traceback.format_exc(limit=-3)
    predictions = {
        part: {"probabilities": job.model.probabilities(found.logits).tolist(), "y": found.y.tolist()}
        for part, found in recorder.evaluations.items()
    }
    write_json(path, {"figures": recorder.figures | {"train/graphs": len(job.datamodule.split.train)}, **predictions})
    return None
