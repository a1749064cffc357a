"""A run's folder and its loggers, which the first rank alone touches."""

import os
import re
import secrets
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from filelock import FileLock, Timeout
from lightning import Trainer
from lightning.pytorch.loggers.logger import DummyLogger

from lightning_gnn.files import write_atomically
from lightning_gnn.runs.config import RunConfig
from lightning_gnn.runs.trainer import wants_wandb
from lightning_gnn.training.callbacks.recorder import RESULTS
from registry.errors import UserError

RUN_FILES = ("config.yaml", "split.json", "history.csv", "best.ckpt", "last.ckpt", *RESULTS)
UNFINISHED = ".unfinished"  # marks a folder whose run started here and has not ended
JOB = ".job"  # says which SLURM job and command run here


def choose_folder(config: RunConfig) -> Path:
    root = config.run_dir or str(config.trainer.get("default_root_dir") or "runs")
    if "://" in root:
        raise UserError(f"A run needs a folder on this machine, not {root}. Copy the folder there afterwards.")
    if config.run_dir:
        return Path(root).expanduser().absolute()
    dataset = re.sub(r"[^\w-]", "_", Path(config.options()["data.dataset"] or "graphs").stem)
    return Path(root).expanduser().absolute() / f"{dataset}-{time.strftime('%Y%m%d-%H%M%S')}-{secrets.token_hex(3)}"


@contextmanager
def claimed(folder: Path, resume: bool) -> Iterator[None]:
    """Hold `folder` against other processes. Unless its run is resumed, it must hold nothing that could be lost."""
    try:
        if not resume:
            _require_free(folder)
        folder.mkdir(parents=True, exist_ok=True)
        lock = FileLock(folder / ".lock", blocking=False).acquire()
    except Timeout:
        raise UserError(f"Another run is going on in {folder}. Wait for it, or choose another --run_dir.") from None
    except OSError as error:
        raise UserError(f"Cannot write to {folder}: {error.strerror}.") from None
    with lock:
        if not resume:
            _require_free(folder)  # another run may have come and gone since
            for name in RUN_FILES:
                (folder / name).unlink(missing_ok=True)
        (folder / UNFINISHED).touch()
        yield
        (folder / UNFINISHED).unlink()


def _require_free(folder: Path) -> None:
    """A run that died before its first `last.ckpt` or result left nothing to go on from, and may be repeated."""
    present = {name for name in RUN_FILES if (folder / name).exists()}
    if present and not ((folder / UNFINISHED).exists() and present.isdisjoint({"last.ckpt", *RESULTS})):
        resume = f", or resume it with `fit --ckpt_path {folder}/last.ckpt`" if "last.ckpt" in present else ""
        raise UserError(f"{folder} already holds a run's {min(present)}. Choose another --run_dir{resume}.")


@contextmanager
def logged_run(
    config: RunConfig, trainer: Trainer, folder: Path, resume: bool = False, run_id: str | None = None
) -> Iterator[None]:
    """Claim `folder`, save the config, and keep a W&B run open."""
    with ExitStack() as stack:
        logger = None
        if trainer.is_global_zero:
            stack.enter_context(claimed(folder, resume))
            write_atomically(folder / "config.yaml", config.to_yaml())
            if config.job:
                write_atomically(folder / JOB, config.job)
            if wants_wandb(config.trainer):
                from lightning_gnn.training.tracking import start_wandb  # only now, since W&B is slow to import

                trainer.logger = logger = start_wandb(folder, run_id, job_type=config.command)
            # A sweep has already told W&B the values that it chose, and W&B objects to hearing them again.
            swept = logger.experiment.config.keys() if logger and os.environ.get("WANDB_SWEEP_ID") else []
            for each in trainer.loggers:
                each.log_hyperparams({key: value for key, value in config.options().items() if key not in swept})
        elif wants_wandb(config.trainer):
            trainer.logger = DummyLogger()  # some of Lightning's callbacks insist on one
        status = 1
        try:
            yield
            status = 0
        finally:
            for each in trainer.loggers:
                each.finalize("failed" if status else "success")
            if logger:
                logger.finish(status)
