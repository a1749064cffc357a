"""RDKit on all cores. It holds Python's lock, so that takes processes."""

import multiprocessing
import os
import signal
import sys
import threading
import time
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Future
from importlib.util import find_spec, module_from_spec
from itertools import chain, islice
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")

MOLECULES, CHARACTERS = 1000, 2**16  # the most in one job
FEWEST_JOBS = 4  # fewer would end before the workers have started


def jobs(items: Iterable[Item], length: Callable[[Item], int]) -> Iterator[list[Item]]:
    """Lists of consecutive `items`, cut by their `length` in characters. An item without any never starts a list."""
    job: list[Item] = []
    count = characters = 0
    for item in items:
        if size := length(item):
            if count == MOLECULES or characters >= CHARACTERS:
                yield job
                job, count, characters = [], 0, 0
            count, characters = count + 1, characters + size
        job.append(item)
    if job:
        yield job


def map_on_cores(
    function: Callable[[Item], Result], items: Iterable[Item], cores: int
) -> Generator[Result, None, None]:
    """`map`, a few items ahead of its consumer. The module of `function` should not import torch."""
    items = iter(items)
    first = list(islice(items, FEWEST_JOBS))
    if cores == 1 or len(first) < FEWEST_JOBS or multiprocessing.current_process().daemon:
        yield from map(function, chain(first, items))
        return

    # Unlike those of `multiprocessing`, these workers do not run the user's script again.
    from joblib.externals.loky import BrokenProcessPool, ProcessPoolExecutor

    from registry.errors import UserError

    one_thread = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
    pool = ProcessPoolExecutor(cores, initializer=_preparation(os.getpid()), env=one_thread)
    pending: deque[Future[Result]] = deque()
    try:
        for item in chain(first, items):
            pending.append(pool.submit(function, item))
            if len(pending) > 3 * cores:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    except BrokenProcessPool as error:
        raise UserError(
            "A process that read molecules died. It was killed, ran out of memory, or RDKit crashed."
        ) from error
    finally:
        pool.shutdown(kill_workers=bool(pending))


def _preparation(parent: int) -> Callable[[], None]:
    """What a worker does first. A nested function is sent as code, so that it runs before any import of ours."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.5)
        os._exit(1)

    def prepare() -> None:
        # The parent handles Ctrl-C and SLURM's warning. If it is killed, its workers end too.
        for name in {"SIGINT", "SIGUSR1"} & signal.Signals.__members__.keys():
            signal.signal(signal.Signals[name], signal.SIG_IGN)
        threading.Thread(target=watch, daemon=True).start()
        # The package's `__init__` imports Lightning, at three seconds and half a gigabyte. Workers need none of it.
        if spec := find_spec("lightning_gnn.data"):
            sys.modules[spec.name] = module_from_spec(spec)

    return prepare
