"""A run's folder and its loggers, which the first rank alone touches."""

import os
import re
import secrets
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from lightning.pytorch.loggers.logger import DummyLogger

from lightning_gnn.commands.job import Job
from lightning_gnn.files import write_atomically
from lightning_gnn.training import tracking
from registry.errors import UserError

RUN_FILES = ("config.yaml", "split.json", "best.ckpt", "last.ckpt", "metrics.json", "explanations.json", "report.html")


def choose_folder(job: Job) -> Path:
    if job.options["run_dir"]:
        return Path(job.options["run_dir"]).expanduser().absolute()
    dataset = re.sub(r"[^\w-]", "_", Path(job.options["data.dataset"] or "graphs").stem)
    name = f"{dataset}-{time.strftime('%Y%m%d-%H%M%S')}-{secrets.token_hex(3)}"
    return Path(job.options.get("trainer.default_root_dir") or "runs").absolute() / name


def _claim(folder: Path) -> None:
    """Of two processes that ask for one folder, only one gets it."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        if any((folder / name).exists() for name in RUN_FILES):
            raise FileExistsError
        (folder / "config.yaml").touch(exist_ok=False)
    except FileExistsError:
        raise UserError(
            f"{folder} already holds a run, or is a file. Choose another --run_dir, or resume a run with "
            "`fit --ckpt_path RUN/last.ckpt`."
        ) from None
    except OSError as error:
        raise UserError(f"Cannot write to {folder}: {error.strerror}.") from None


@contextmanager
def logged_run(job: Job, folder: Path, resume: bool = False, run_id: str | None = None) -> Iterator[str | None]:
    """Claim `folder`, save the config, and keep a W&B run open, whose id this gives."""
    trainer, logger = job.trainer, None
    if trainer.is_global_zero:
        if not resume:
            _claim(folder)
        write_atomically(folder / "config.yaml", job.config_text())
        if job.logs_to_wandb:
            trainer.logger = logger = tracking.start_wandb(folder, run_id, job_type=job.command)
        # A sweep has already told W&B the values that it chose, and W&B objects to hearing them again.
        swept = logger.experiment.config.keys() if logger and os.environ.get("WANDB_SWEEP_ID") else []
        for each in trainer.loggers:
            each.log_hyperparams({key: value for key, value in job.recipe().items() if key not in swept})
    elif job.logs_to_wandb:
        trainer.logger = DummyLogger()  # some of Lightning's callbacks insist on one
    status = 1
    try:
        yield logger.experiment.id if logger else None
        status = 0
    finally:
        for each in trainer.loggers:
            each.finalize("failed" if status else "success")
        if logger:
            logger.finish(status)


def load_data(job: Job, quietly: bool = False) -> None:
    """Read and check the data before any folder exists, so that a mistake leaves nothing behind."""
    job.model.attach(job.datamodule, training=job.command == "fit")
    if job.trainer.is_global_zero and not quietly:
        for note in job.datamodule.notes:
            print(note)
