"""Weights & Biases: a run that needs no account, and that an outage cannot hold up."""

import io
import os
import shutil
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import wandb
from lightning import Trainer
from lightning.pytorch.loggers import WandbLogger
from PIL import Image, ImageOps

PICTURE = (924, 500)  # pixels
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
    # W&B reads its variables once, and a comparison's worker names run after run.
    options = {"name": os.environ.get("WANDB_NAME") or None} | options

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


@contextmanager
def staging_in(run: wandb.Run) -> Iterator[None]:
    """W&B copies a table's files aside until they are uploaded, by default into the user's home."""
    before = os.environ.get("WANDB_DATA_DIR")
    os.environ["WANDB_DATA_DIR"] = str(Path(run.dir).parent)
    try:
        yield
    finally:
        if before is None:
            del os.environ["WANDB_DATA_DIR"]
        else:
            os.environ["WANDB_DATA_DIR"] = before


def log_best(run: wandb.Run, path: str, validation: dict[str, float]) -> None:
    """The checkpoint becomes one of the run's files, and online an artifact as well.

    `wandb sync` finds a run's files wherever its folder has moved, but an artifact's only at their old absolute paths.
    """
    with tolerating_outages("the best checkpoint"):
        run.summary.update(validation)  # in place of the last epoch's
        copy = shutil.copy(path, run.dir)
        run.save(copy, base_path=run.dir, policy="now", glob=False)
        if not run.offline:
            artifact = wandb.Artifact(f"model-{run.id}", type="model")
            artifact.add_file(copy, skip_cache=True, policy="immutable")  # or W&B keeps copies in the user's home
            run.log_artifact(artifact, aliases=["best"])


def log_table(run: wandb.Run, name: str, rows: list[dict[str, Any]]) -> None:
    with tolerating_outages(f"the table {name!r}"), staging_in(run):
        run.log(_as_run_files(run, name, rows) if run.offline else {name: _table(rows)})


def _table(rows: list[dict[str, Any]]) -> wandb.Table:
    return wandb.Table(columns=list(rows[0]), data=[list(row.values()) for row in rows])


def _as_run_files(run: wandb.Run, name: str, rows: list[dict[str, Any]]) -> dict[str, Any]:
    """A table that needs no artifact. Only an artifact's table holds pictures, so they go beside it, in row order."""
    pictured = [column for column, cell in rows[0].items() if isinstance(cell, wandb.Image)]
    table = _table([{column: cell for column, cell in row.items() if column not in pictured} for row in rows])
    table.bind_to_run(run, name, run.step)  # W&B makes an artifact of any table that is not yet a file of the run
    return {name: table} | {f"{name}_{column}": [row[column] for row in rows] for column in pictured}


def log_page(run: wandb.Run, name: str, html: str) -> None:
    with tolerating_outages(f"the {name}"):
        run.log({name: wandb.Html(html, inject=False, data_is_not_path=True)})


def picture(png: bytes, caption: str | None = None) -> wandb.Image:
    """Padded to one size, which W&B needs of the pictures in a list."""
    return wandb.Image(
        ImageOps.pad(Image.open(io.BytesIO(png)).convert("RGB"), PICTURE, color="white"), caption=caption
    )
