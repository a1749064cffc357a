"""A Dask client: of a cluster that starts on this machine, or of the user's."""

import logging
import os
import signal
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from multiprocessing import resource_tracker

import dask
import torch
from distributed import Client, LocalCluster, Security
from distributed.comm import get_address_host_port
from distributed.utils import get_mp_context

from lightning_gnn.data.folder import cache_folder
from registry.errors import UserError

LOOPBACK = "127.0.0.1"
_PRELOADED = ["distributed", "lightning", "torch_geometric", "wandb", "pandas", "scipy.stats", "matplotlib.figure"]
_LOCAL: dict[str, object] = {
    "distributed.scheduler.allowed-failures": 0,  # the command repeats such a run itself, when no other runs
    "distributed.scheduler.worker-saturation": 1.0,  # a run waits for the first free worker, not for one in particular
    "distributed.scheduler.worker-ttl": None,  # a laptop may sleep
    "distributed.scheduler.http.routes": [],
    "distributed.worker.http.routes": [],
    # Dask's own watching would take turns with the training.
    "distributed.worker.profile.enabled": False,
    "distributed.admin.tick.interval": "1s",
    "distributed.admin.system-monitor.interval": "5s",
    "distributed.nanny.pre-spawn-environ.MALLOC_TRIM_THRESHOLD_": None,
}


@contextmanager
def local(workers: int) -> Iterator[Client]:
    """On loopback, and with a key of its own, since a scheduler runs the code of anyone who can connect to it."""
    # Workers that are forked from a server import the libraries once between them. CUDA does not survive a fork.
    forks = sys.platform == "linux" and not torch.cuda.device_count()
    method = {"distributed.worker.multiprocessing-method": "forkserver" if forks else "spawn"}
    scratch = {"temporary-directory": str(cache_folder())}  # Dask imports from there, so not the shared /tmp
    with ExitStack() as stack:
        stack.enter_context(dask.config.set(_LOCAL | method | scratch))
        if forks:
            get_mp_context().set_forkserver_preload([name for name in _PRELOADED if name in sys.modules])
        with _ctrl_c_blocked():
            cluster = LocalCluster(
                n_workers=workers,
                threads_per_worker=1,
                memory_limit=0,
                host=LOOPBACK,
                security=True,
                dashboard_address=None,
                scheduler_kwargs={"dashboard_address": f"{LOOPBACK}:0"},  # an empty server, which Dask always starts
                silence_logs=logging.CRITICAL,
                env=dict(os.environ),
            )
            stack.enter_context(cluster)
        yield stack.enter_context(Client(cluster, set_as_default=False))


@contextmanager
def remote(address: str) -> Iterator[Client]:
    if address.startswith("tls://") and not Security().get_connection_args("client")["ssl_context"]:
        raise UserError(f"{address} needs certificates, which Dask's config names under distributed.comm.tls.")
    try:
        get_address_host_port(address)  # a client that fails on a malformed address cannot be closed
        client = Client(address, set_as_default=False)
    except (OSError, ValueError) as error:
        raise UserError(f"Cannot reach a Dask scheduler at {address}: {error}") from None
    logging.getLogger("distributed.client").setLevel(logging.CRITICAL)  # or a lost scheduler gives a traceback too
    with client:
        threads = client.nthreads().values()
        if not threads:
            print("The scheduler has no workers yet. The runs start as they join.")
        elif max(threads) > 1:
            print("A worker trains one run at a time. To use all cores, start them with --nworkers N --nthreads 1.")
        yield client


@contextmanager
def _ctrl_c_blocked() -> Iterator[None]:
    """The workers that start meanwhile inherit that, and leave it to the command to stop them."""
    if sys.platform == "win32":
        yield
        return
    resource_tracker.ensure_running()  # whose start would lift the block
    before = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)
