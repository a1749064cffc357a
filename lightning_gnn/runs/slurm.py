"""SLURM's requeue: on SIGUSR1 a job goes back into the queue, and its next attempt goes on where it was."""

import hashlib
import os
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from lightning.pytorch.utilities import rank_zero_only

from lightning_gnn.runs.config import RunConfig
from lightning_gnn.runs.folder import JOB, choose_folder
from lightning_gnn.runs.inheritance import recorded
from lightning_gnn.training.checkpoints import read_checkpoint


class Requeued(SystemExit):
    """No `except Exception` on the way up may swallow it."""


def job_id() -> str | None:
    """Each task of an array has its own, and keeps it when it is requeued."""
    return os.environ.get("SLURM_JOB_ID")


def continued(config: RunConfig) -> RunConfig:
    """A `fit` marked with its job, and set to go on from what the same command left in an earlier attempt."""
    if config.command != "fit" or not job_id():
        return config
    command = hashlib.sha256(repr((config.to_yaml(), config.ckpt_path)).encode()).hexdigest()[:16]
    config = replace(config, job=f"{os.environ.get('SLURM_CLUSTER_NAME', '')} {job_id()} {command}")
    if not int(os.environ.get("SLURM_RESTART_COUNT") or 0):  # the id alone may be a reused one, or that of `salloc`
        return config
    place = choose_folder(config)
    for folder in [place] if config.run_dir else sorted(place.parent.glob("*"), reverse=True):
        if not _is_ours(folder / JOB) or (folder / JOB).read_bytes() != str(config.job).encode():
            continue
        if not (last := folder / "last.ckpt").exists():
            return replace(config, run_dir=str(folder))
        if _is_ours(last) and recorded(checkpoint := read_checkpoint(last)).get("job") == config.job:
            return replace(config, run_dir=str(folder), ckpt_path=str(last), checkpoint=checkpoint)
    return config


def _is_ours(path: Path) -> bool:
    with suppress(OSError):
        return path.stat().st_uid == os.geteuid()
    return False


@contextmanager
def requeueing(has_advanced: Callable[[], bool]) -> Iterator[None]:
    """`has_advanced` says whether this attempt has saved anything for the next one."""
    job, started = job_id(), time.time()
    if not job or threading.current_thread() is not threading.main_thread():
        yield
        return

    @rank_zero_only  # SLURM ends the others
    def requeue(*_: Any) -> None:
        now, job_started = time.time(), float(os.environ.get("SLURM_JOB_START_TIME") or started)
        if not has_advanced() and 2 * (now - started) > now - job_started:
            _say(f"Job {job} is not requeued: it has saved nothing new, and would not next time. Give it more time.")
        elif failure := _scontrol("requeue", job):
            _say(f"Job {job} could not be requeued, and goes on: {failure}")
        else:
            raise Requeued(f"Job {job} is requeued, and will go on from what it has saved.")

    before = signal.signal(signal.SIGUSR1, requeue)
    try:
        yield
    finally:
        signal.signal(signal.SIGUSR1, before)


def _scontrol(*words: str) -> str | None:
    """Returns why it failed, if it did."""
    try:
        done = subprocess.run(["scontrol", *words], capture_output=True, text=True, timeout=60, check=False)
    except (OSError, subprocess.TimeoutExpired) as error:
        return str(error)
    return f"scontrol ended with status {done.returncode}. {done.stderr}".strip() if done.returncode else None


def _say(text: str) -> None:
    with suppress(RuntimeError):  # the signal may have interrupted another write
        print(f"\n{text}", file=sys.stderr)
