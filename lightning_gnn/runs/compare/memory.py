"""Memory in a process that trains many runs: its allocator, and each run's peak."""

import ctypes
import gc
import os
import re
from contextlib import suppress
from functools import cache
from pathlib import Path

import torch

MEGABYTE = 10**6
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3  # glibc's


@cache
def prepare_process() -> None:
    gc.collect()
    gc.freeze()  # or the collection before each run would go through all the libraries
    # Dask sets this for its workers. It makes glibc map fresh pages for each tensor, and training much slower.
    if "MALLOC_TRIM_THRESHOLD_" in os.environ:
        with suppress(OSError, AttributeError):  # these are the values that glibc would grow to by itself
            ctypes.CDLL("libc.so.6").mallopt(_M_MMAP_THRESHOLD, 32 * 2**20)
            ctypes.CDLL("libc.so.6").mallopt(_M_TRIM_THRESHOLD, 64 * 2**20)


class PeakMemory:
    """The most that is held from now on: by tensors on GPU number `gpu`, or else by the whole process."""

    def __init__(self, gpu: int | None = None) -> None:
        self.gpu, self.is_known = gpu, gpu is not None
        gc.collect()  # an earlier run's Trainer and model refer to each other
        if gpu is not None:
            torch.cuda.init()
            torch.cuda.reset_peak_memory_stats(gpu)
            return
        with suppress(OSError, AttributeError):  # only Linux, with glibc, can start a process's peak afresh
            ctypes.CDLL("libc.so.6").malloc_trim(0)  # give back what earlier runs freed
            Path("/proc/self/clear_refs").write_text("5")
            self.is_known = True

    def megabytes(self) -> float | None:
        if self.gpu is not None:
            return torch.cuda.max_memory_allocated(self.gpu) / MEGABYTE
        if not self.is_known:
            return None
        (kibibytes,) = re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())
        return int(kibibytes) * 1024 / MEGABYTE
