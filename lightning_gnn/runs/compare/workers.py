"""What a worker does with one run: train it on one core or GPU, and write its result."""

import itertools
import os
import shutil
import socket
import traceback
from collections.abc import Callable
from functools import cache
from pathlib import Path

import lightning
import torch
from filelock import BaseFileLock, FileLock, Timeout
from lightning import Callback

from lightning_gnn.data.folder import cache_folder
from lightning_gnn.files import write_json
from lightning_gnn.runs.compare import digests
from lightning_gnn.runs.compare.memory import PeakMemory, prepare_process
from lightning_gnn.runs.compare.results import Result, result_path
from lightning_gnn.runs.compare.stopping import MedianStopping, StopIfCancelled
from lightning_gnn.runs.compare.variants import Trial
from lightning_gnn.runs.config import RunConfig
from lightning_gnn.runs.run import Run
from registry.errors import UserError

_IMPORTED = digests.of_package()  # a cluster's worker may outlive an upgrade of the files


class _Run(Run):
    """With callbacks that stay out of the run's config and checkpoints."""

    def __init__(self, config: RunConfig, *callbacks: Callback) -> None:
        super().__init__(config, say=lambda note: None)
        self.more_callbacks = callbacks

    def _start(self, *callbacks: Callback) -> lightning.Trainer:
        return super()._start(*callbacks, *self.more_callbacks)


def gpus(config: RunConfig) -> int:
    return 0 if config.trainer.get("accelerator") == "cpu" else torch.cuda.device_count()


def train(trial: Trial, folder: Path, is_cancelled: Callable[[], bool]) -> str | None:
    """Returns why the run failed, if it did."""
    torch.set_num_threads(1)
    return _train(trial, folder, _slot()[0] if gpus(trial.config) > 1 else 0, is_cancelled)


@cache
def _slot() -> tuple[int, BaseFileLock]:
    """The lowest number that no other worker with these GPUs holds. A worker that dies leaves its own to the next."""
    machine = digests.digest(socket.gethostname(), os.environ.get("CUDA_VISIBLE_DEVICES"))
    for number in itertools.count():
        try:
            lock = FileLock(cache_folder() / "locks" / f"gpu-{machine}-{number}.lock", blocking=False)
            lock.acquire()
            break
        except Timeout:
            continue
    return number, lock


def _train(trial: Trial, folder: Path, slot: int, is_cancelled: Callable[[], bool] = lambda: False) -> str | None:
    prepare_process()
    path = result_path(folder, trial)
    shutil.rmtree(path.parent, ignore_errors=True)  # what a killed attempt left
    os.environ["WANDB_NAME"] = f"{trial.dataset} {trial.variant} {trial.digest[:6]}"
    gpu = slot % count if (count := gpus(trial.config)) else None
    devices, memory = 1 if gpu is None else [gpu], PeakMemory(gpu)
    own = {"run_dir": str(path.parent), "trainer.devices": devices, "trainer.enable_progress_bar": False}
    searching, stopping = trial.medians is not None, MedianStopping(trial.metric, trial.medians or [])
    try:
        run = _Run(trial.config.replace(own), StopIfCancelled(is_cancelled), *([stopping] if searching else []))
        _require_unchanged(trial, run, dict(_IMPORTED))
        if not trial.config.nodes:
            run.model.compiler.repeats = trial.repeats
        try:
            run.fit(report=False)
            result = _result(run, memory) | {"state": "stopped" if stopping.stopped else "complete"}
        except UserError as error:
            if not (searching and str(error).startswith("The loss is not finite")):
                raise
            result = {"state": "diverged"}  # to a search that is a bad setting, and no fault
        _require_unchanged(trial, run, {})  # a plugin may import more as it runs
        write_json(path, result | {"curve": stopping.curve})
    except Exception as error:
        return str(error) if isinstance(error, UserError | OSError) else traceback.format_exc(limit=-3)
    return None


def _result(run: Run, memory: PeakMemory) -> Result:
    target, evaluations = run.model.schema.target, run.model.evaluations
    more = {
        "train/graphs": len(run.data.split.train),
        "val/task_loss": run.metrics.get(f"val/{run.model.objective.term}"),
    }
    if (megabytes := memory.megabytes()) is not None:
        more["peak_memory_mb"] = megabytes
    parts = {
        part: {"predictions": target.decode(e.outputs).tolist(), "y": e.y.tolist()} for part, e in evaluations.items()
    }
    return {"metrics": run.metrics | more, "target": target.to_dict(), **parts}


def _require_unchanged(trial: Trial, run: Run, hashes: dict[Path, str]) -> None:
    if digests.of_code(trial.config, hashes) != trial.code:
        raise UserError(
            f"the code or a library's version on {socket.gethostname()} is not what the comparison started with"
        )
    if digests.of_data(run.data) != trial.data:
        raise UserError("the data or its split is not what it was when the comparison started")
