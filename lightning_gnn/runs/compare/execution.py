"""Handing a plan's runs to Dask as they come due, and keeping what comes back."""

import itertools
import pickle
import shutil
import uuid
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

import torch
from distributed import Client, Future, KilledWorker, as_completed
from filelock import FileLock, Timeout
from tqdm import tqdm

from lightning_gnn.files import write_atomically
from lightning_gnn.runs.compare import cluster, task
from lightning_gnn.runs.compare.plan import Plan
from lightning_gnn.runs.compare.results import result_path
from lightning_gnn.runs.compare.selection import Selection
from lightning_gnn.runs.compare.shipping import Shipper, listed_files
from lightning_gnn.runs.compare.variants import Trial
from lightning_gnn.runs.compare.workers import gpus
from registry.errors import UserError

AGAIN = "The same command goes on, and keeps the finished runs."


def execute(plan: Plan, folder: Path, scheduler: str | None, workers: int | None) -> list[str]:
    """Train the runs that have no result yet, and make each selection's choice. Returns a line for each failure."""
    files = listed_files(plan.comparison.files)
    folder.mkdir(parents=True, exist_ok=True)
    try:
        with FileLock(folder / ".lock", blocking=False), ExitStack() as stack:
            agenda, total = Agenda(folder), sum(variant.runs for variant in plan.variants)
            if not (due := [trial for selection in plan.selections for trial in agenda.due(selection)]):
                return agenda.failures
            if scheduler:
                client = stack.enter_context(cluster.remote(scheduler))
                shipper = Shipper(client, folder, files)
                stack.callback(shipper.close)
                runs = Runs(client, lambda run: (_without_checkpoint(run), shipper.parcel(run.config)))
            else:
                count = workers or max(gpus(trial.config) for trial in plan) or torch.get_num_threads()
                client = stack.enter_context(cluster.local(min(count, total - agenda.done)))
                runs = Runs(client, lambda run: (run, folder))
            runs.submit(due)
            with tqdm(desc="Runs", total=total, initial=agenda.done, unit="run", smoothing=0) as bar:
                for trial, outcome in runs:
                    _keep(outcome.files, result_path(folder, trial))
                    runs.submit(agenda.finish(trial, outcome.failure))
                    bar.update(agenda.done - bar.n)
            return agenda.failures
    except Timeout:
        raise UserError(f"Another comparison is running in {folder}. Wait, or choose another --run_dir.") from None
    except (KeyboardInterrupt, SystemExit):
        raise UserError(f"The comparison was stopped. {AGAIN}") from None


class Agenda:
    """Which selections wait for which runs. Several may wait for one, which then trains once."""

    def __init__(self, folder: Path) -> None:
        self.folder, self.done = folder, 0
        self.failures: list[str] = []
        self._waiting: dict[str, list[Selection]] = {}  # by the run's digest. A failed run stays here
        self._missing: dict[Selection, int] = {}

    def due(self, selection: Selection) -> list[Trial]:
        """Take `selection` as far as the results go. Returns the runs that it then needs, and no other has yet."""
        while selection.pending:
            missing = [trial for trial in selection.pending if not self._is_finished(trial)]
            self.done += len(selection.pending) - len(missing)
            if missing:
                self._missing[selection] = len(missing)
                new = {trial.digest: trial for trial in missing if trial.digest not in self._waiting}
                for trial in missing:
                    self._waiting.setdefault(trial.digest, []).append(selection)
                return list(new.values())
            if not self._advance(selection):
                break
        return []

    def finish(self, trial: Trial, failure: str | None) -> list[Trial]:
        """Returns the runs that are due now."""
        self.done += len(self._waiting[trial.digest])
        if failure:
            settings = f" ({trial.settings})" if trial.settings else ""
            self.failures.append(f"{self._waiting[trial.digest][0]}{settings}: {failure}")
            return []
        due = []
        for selection in self._waiting.pop(trial.digest):
            self._missing[selection] -= 1
            if not self._missing[selection] and self._advance(selection):
                due += self.due(selection)
        return due

    def _is_finished(self, trial: Trial) -> bool:
        return trial.digest not in self._waiting and result_path(self.folder, trial).exists()

    def _advance(self, selection: Selection) -> bool:
        try:
            selection.advance(self.folder)
        except UserError as error:
            self.failures.append(f"{selection}: {error}")
            return False
        return True


class Runs:
    """The runs that Dask has. Iterating gives each as it ends, those that are submitted meanwhile too."""

    def __init__(self, client: Client, order: Callable[[Trial], object]) -> None:
        self.client, self.order = client, order
        # Dask queues the tasks of a large group, in place of dealing them all out at once.
        self._group, self._numbers = f"run-{uuid.uuid4().hex}", itertools.count()
        self._trials: dict[Future, Trial] = {}
        self._ended = as_completed(loop=client.loop, with_results=True, raise_errors=False)

    def submit(self, trials: list[Trial]) -> None:
        for trial in trials:
            number, order = next(self._numbers), pickle.dumps(self.order(trial))
            future = self.client.submit(task.run, order, key=(self._group, number), priority=-number)
            self._trials[future] = trial
            self._ended.add(future)

    def __iter__(self) -> Iterator[tuple[Trial, task.Outcome]]:
        # Dask blames a worker's death on the runs that waited there too. Only one that dies alone has failed.
        suspects: list[Trial] = []
        alone = next(iter(self._trials.values())) if len(self._trials) == 1 else None
        for future, result in self._ended:
            trial, status = self._trials.pop(future), future.status
            future.release()
            if status == "cancelled":
                raise UserError(f"The connection to the scheduler was lost. {AGAIN}")
            if status != "error":
                yield trial, result
            elif not isinstance(result[1], KilledWorker):
                yield trial, task.Outcome(f"its worker could not start it: {result[1]!r}", {})
            elif trial is alone:
                yield trial, task.Outcome("its process died, perhaps for lack of memory", {})
            else:
                suspects.append(trial)
            if suspects and not self._trials:
                self.submit([alone := suspects.pop(0)])


def _without_checkpoint(trial: Trial) -> Trial:
    """A first stage's checkpoint travels once, as a file."""
    return replace(trial, config=replace(trial.config, checkpoint=None))


def _keep(files: dict[str, bytes], result: Path) -> None:
    """The result is written last, since it marks the run as finished."""
    if files:
        shutil.rmtree(result.parent, ignore_errors=True)
    for name in sorted(files, key=lambda name: name == result.name):
        write_atomically(result.parent / name, files[name])
