"""RDKit on all cores. It holds Python's lock, so that takes processes."""

import multiprocessing
import os
import signal
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future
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


def map_on_cores(function: Callable[[Item], Result], items: Iterable[Item], cores: int) -> Iterator[Result]:
    """`map`, a few items ahead of its consumer. The module of `function` should be quick to import."""
    items = iter(items)
    first = list(islice(items, FEWEST_JOBS))
    if cores == 1 or len(first) < FEWEST_JOBS or multiprocessing.current_process().daemon:
        yield from map(function, chain(first, items))
        return

    # Unlike those of `multiprocessing`, these workers do not run the user's script again.
    from joblib.externals.loky import BrokenProcessPool, ProcessPoolExecutor

    from registry.errors import UserError

    one_thread = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
    pool = ProcessPoolExecutor(cores, initializer=_follow, initargs=(os.getpid(),), env=one_thread)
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


def _follow(parent: int) -> None:
    """Leave Ctrl-C to the parent, and end with it even if it is killed."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.5)
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=watch, daemon=True).start()
