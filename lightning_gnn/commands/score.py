"""`validate` and `test`: a checkpoint's scores on its own split."""

from collections.abc import Sequence

from lightning_gnn.commands.arguments import Arguments
from lightning_gnn.commands.job import Job
from lightning_gnn.commands.run_folder import choose_folder, load_data, logged_run
from lightning_gnn.commands.summary import summarise
from lightning_gnn.training.classifier import named
from lightning_gnn.training.recorder import Recorder


def validate(words: Sequence[str]) -> None:
    _score("validate", "val", words)


def test(words: Sequence[str]) -> None:
    _score("test", "test", words)


def _score(command: str, part: str, words: Sequence[str]) -> None:
    job = Job(command, Arguments.parse(words))
    job.start()
    load_data(job)
    with logged_run(job, folder := choose_folder(job)):
        getattr(job.trainer, command)(job.model, datamodule=job.datamodule, verbose=False)
        figures = named(part, job.model.evaluation.figures)
        if job.trainer.is_global_zero:
            Recorder(folder, {}).record(job.trainer, job.model, figures, job.model.evaluation)
        summarise(job, folder, figures)
