"""The function that Dask calls for each run. The scheduler imports this file too, so it imports little itself."""

import os
import pickle
import threading
from pathlib import Path
from typing import NamedTuple

from distributed import get_worker

_ONE_RUN = threading.Lock()  # runs in one process would share their random numbers


class Outcome(NamedTuple):
    failure: str | None
    files: dict[str, bytes]  # of the run's folder, unless the worker wrote to the comparison's own


def run(order: bytes) -> Outcome:
    """`order` is a pickle, which the scheduler leaves shut: a `Trial`, and the comparison's folder or a `Parcel`."""
    worker = get_worker()
    state = worker.state.tasks[worker.get_current_task()]

    def is_cancelled() -> bool:
        return state.state == "cancelled"

    with _ONE_RUN:
        # Lightning would take the workers of a SLURM job for the ranks of one run. It looks as it is imported.
        for name in [name for name in os.environ if name.startswith("SLURM_")]:
            del os.environ[name]
        from lightning_gnn.runs.compare import unpacking, workers

        trial, place = pickle.loads(order)
        if isinstance(place, Path):
            os.environ.setdefault("WANDB_RUN_GROUP", place.name)
            return Outcome(workers.train(trial, place, is_cancelled), {})
        store = unpacking.store(Path(worker.local_directory))
        with store.unpacked(trial, place) as own:
            failure = workers.train(own, store.folder, is_cancelled)
        return Outcome(failure, store.take_files(trial))
