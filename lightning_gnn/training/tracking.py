"""Weights & Biases: a run that needs no account, and that an outage cannot hold up."""

import io
import os
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import wandb
from lightning import Trainer
from lightning.pytorch.loggers import WandbLogger
from PIL import Image

START_SECONDS, FINISH_SECONDS = 20, 60  # the longest waits for the server, unless W&B's own variables set others


@contextmanager
def tolerating_outages(what: str) -> Iterator[None]:
    """W&B has many ways to fail, from an unanswered request to the death of its service. None may cost a result."""
    try:
        yield
    except Exception as error:
        warnings.warn(
            f"W&B did not take {what} ({error!r:.200}). The run's folder is complete without it.", stacklevel=3
        )


class TolerantLogger(WandbLogger):
    def log_metrics(self, metrics: Mapping[str, float], step: int | None = None) -> None:
        with tolerating_outages("the metrics"):
            super().log_metrics(metrics, step)

    def finish(self, exit_code: int = 0) -> None:
        with tolerating_outages("the end of the run"):
            self.experiment.finish(exit_code)


def start_wandb(folder: Path, run_id: str | None = None, **options: Any) -> TolerantLogger:
    """Online if there is a key and the server answers, and otherwise offline, in `folder`."""
    settings = wandb.Settings(
        init_timeout=float(os.environ.get("WANDB_INIT_TIMEOUT", START_SECONDS)),
        finish_timeout=float(os.environ.get("WANDB_FINISH_TIMEOUT", FINISH_SECONDS)),
        silent=True,
        console="off",
    )

    def start(mode: str) -> TolerantLogger:
        project = os.environ.get("WANDB_PROJECT", "lightning-gnn")
        logger = TolerantLogger(save_dir=folder, project=project, id=run_id, mode=mode, settings=settings, **options)
        _ = logger.experiment
        return logger

    mode = wandb.setup(wandb.Settings(silent=True)).settings.mode
    if mode != "online":
        return start(mode)
    try:
        return start("online" if wandb.login(prompt=False, verify=False) else "offline")
    except (wandb.errors.Error, TimeoutError) as error:
        print(f"W&B did not answer, so this run is logged offline. ({error})")
        return start("offline")


def wandb_run(trainer: Trainer) -> wandb.Run | None:
    """The Trainer's W&B run, on the rank that logs."""
    loggers = [logger for logger in trainer.loggers if isinstance(logger, WandbLogger)]
    return loggers[0].experiment if loggers and trainer.is_global_zero else None


def log_best(run: wandb.Run, path: str, validation: dict[str, float]) -> None:
    with tolerating_outages("the best checkpoint"):
        run.summary.update(validation)  # in place of the last epoch's
        artifact = wandb.Artifact(f"model-{run.id}", type="model")
        artifact.add_file(path)
        run.log_artifact(artifact, aliases=["best"])


def log_table(run: wandb.Run, name: str, rows: list[dict[str, Any]]) -> None:
    with tolerating_outages(f"the table {name!r}"):
        run.log({name: wandb.Table(columns=list(rows[0]), data=[list(row.values()) for row in rows])})


def log_page(run: wandb.Run, name: str, html: str) -> None:
    with tolerating_outages(f"the {name}"):
        run.log({name: wandb.Html(html, inject=False, data_is_not_path=True)})


def picture(png: bytes) -> wandb.Image:
    return wandb.Image(Image.open(io.BytesIO(png)))
