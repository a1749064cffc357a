"""`fit`: train, test the best checkpoint, and explain it."""

import traceback
from collections.abc import Sequence
from pathlib import Path

from lightning import Callback

from lightning_gnn.commands.arguments import Arguments, section
from lightning_gnn.commands.job import Job
from lightning_gnn.commands.run_folder import choose_folder, load_data, logged_run
from lightning_gnn.commands.summary import summarise
from lightning_gnn.files import write_atomically
from lightning_gnn.training import TraP2Callback
from lightning_gnn.training.checkpoints import Checkpoints, Patience
from lightning_gnn.training.recorder import Recorder
from registry.errors import UserError


def fit(words: Sequence[str]) -> None:
    train(Job("fit", Arguments.parse(words)))


def train(job: Job, report: bool = True) -> Recorder:
    """The recorder holds the best checkpoint's results. Without `report`, nothing is explained, drawn or printed."""
    options = job.options
    if options.get("trainer.enable_checkpointing") is False:
        raise UserError("`fit` tests and explains the best checkpoint, so it needs --trainer.enable_checkpointing.")
    source = Path(options["ckpt_path"]).expanduser().absolute() if job.checkpoint else None
    home = source.parent if source and source.name == "last.ckpt" and source.with_name("split.json").exists() else None
    folder = home if home and not options["run_dir"] else choose_folder(job)
    in_place = home is not None and home.resolve() == folder.resolve()

    recorder = Recorder(folder, {"options": job.recipe()})
    explainer = TraP2Callback(**section(options, "explain"), folder=folder)
    callbacks: list[Callback] = [recorder, *[explainer] * report, Checkpoints(folder)]
    job.start(*callbacks, *([Patience(options["patience"])] if options["patience"] else []))
    load_data(job, quietly=not report)

    earlier = job.checkpoint.get("callbacks", {}).get("Recorder", {}) if job.checkpoint and in_place else {}
    with logged_run(job, folder, in_place, earlier.get("wandb_id")) as wandb_id:
        recorder.state["wandb_id"] = wandb_id
        if source and job.trainer.is_global_zero and not (folder / "best.ckpt").exists():
            best = home / "best.ckpt" if home and (home / "best.ckpt").exists() else source  # the one to beat
            write_atomically(folder / "best.ckpt", best.read_bytes())
        try:
            job.trainer.fit(job.model, datamodule=job.datamodule, ckpt_path=source, weights_only=True)
        except Exception as error:
            if not recorder.figures:
                raise
            summarise(job, folder, recorder.figures)
            if not isinstance(error, UserError):
                traceback.print_exc()
            raise UserError(
                f"Explaining failed: {error}\nThe checkpoints and metrics in {folder} are complete."
            ) from None
        if report:
            summarise(job, folder, recorder.figures, explainer.explanations)
    return recorder
