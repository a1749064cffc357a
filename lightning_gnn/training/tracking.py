"""Weights & Biases: a run that needs no account, and that an outage cannot hold up."""

import os
from pathlib import Path
from typing import Any

import wandb
from lightning import Trainer
from lightning.pytorch.loggers import WandbLogger

START_SECONDS, FINISH_SECONDS = 20, 60  # the longest waits for the server, unless W&B's own variables set others


def start_wandb(folder: Path, run_id: str | None = None, **options: Any) -> WandbLogger:
    """Online if there is a key and the server answers, and otherwise offline, in `folder`."""
    settings = wandb.Settings(
        init_timeout=float(os.environ.get("WANDB_INIT_TIMEOUT", START_SECONDS)),
        finish_timeout=float(os.environ.get("WANDB_FINISH_TIMEOUT", FINISH_SECONDS)),
        silent=True,
        console="off",
    )

    def start(mode: str) -> WandbLogger:
        project = os.environ.get("WANDB_PROJECT", "lightning-gnn")
        logger = WandbLogger(save_dir=folder, project=project, id=run_id, mode=mode, settings=settings, **options)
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


def log_checkpoint(run: wandb.Run, path: str) -> None:
    artifact = wandb.Artifact(f"model-{run.id}", type="model")
    artifact.add_file(path)
    run.log_artifact(artifact, aliases=["best"])


def log_table(run: wandb.Run, name: str, rows: list[dict[str, Any]]) -> None:
    run.log({name: wandb.Table(columns=list(rows[0]), data=[list(row.values()) for row in rows])})
