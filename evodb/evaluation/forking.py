"""Decide whether a worker may be forked.

A fork starts in milliseconds and needs nothing pickled, but it copies only one thread. A library
that had a pool of threads then waits for them for ever.
"""

import ctypes
import multiprocessing
import os
import re
import sys
import warnings
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path
from queue import SimpleQueue
from threading import Semaphore

import multiprocess

# No fitness function waits for these: pyarrow's allocator, and the sockets of a notebook.
_HARMLESS_THREADS = ("jemalloc_bg_thd", "ZMQbg/")
_OMP_PAUSE_SOFT = 1


def fork_preferred() -> bool:
    """On Linux it is, unless the user has chosen another start method."""
    for library in (multiprocess, multiprocessing):
        # Merely using the default sets it, so it is no choice. Python 3.14 changed it.
        method, default = library.get_start_method(True), library.get_all_start_methods()[0]
        if method not in (None, default):
            return bool(method == "fork")
    return sys.platform == "linux"


def prepare_to_fork() -> bool:
    """End the native threads that restart on demand. Returns whether a fork is then safe."""
    if sys.platform != "linux":
        return True  # the user has asked for forks
    if _has_native_threads():
        _pause_openmp()
        _fork_once()
    return not _has_native_threads() and not _numba_forbids_fork()


@contextmanager
def fork_warning_ignored() -> Iterator[None]:
    """Python warns of a fork beside any thread, even our own, which a worker does not need."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "This process .* is multi-threaded", DeprecationWarning)
        yield


def revive(executor: ThreadPoolExecutor) -> None:
    """In a forked worker, make an inherited executor start new threads. There is no public way."""
    vars(executor).update(_threads=set(), _idle_semaphore=Semaphore(0), _work_queue=SimpleQueue())


def _has_native_threads() -> bool:
    count = 0
    for name in Path("/proc/self/task").glob("*/comm"):
        with suppress(OSError):  # the thread has just ended
            if not name.read_text(errors="replace").startswith(_HARMLESS_THREADS):
                count += 1
    return count > len(sys._current_frames())


def _pause_openmp() -> None:
    """GNU OpenMP does nothing about forks itself, and each wheel brings its own copy of it."""
    maps = os.fsdecode(Path("/proc/self/maps").read_bytes())
    for path in set(re.findall(r"/.*/libgomp[^/\n]*$", maps, re.MULTILINE)):
        with suppress(OSError, AttributeError):  # a copy from before OpenMP 5 keeps its threads
            ctypes.CDLL(path).omp_pause_resource_all(_OMP_PAUSE_SOFT)


def _fork_once() -> None:
    """OpenBLAS, and libraries like it, end their threads when the process forks."""
    with warnings.catch_warnings(action="ignore"):  # JAX warns too, but this child does nothing
        pid = os.fork()
    if pid == 0:
        os._exit(0)
    with suppress(ChildProcessError):  # SIGCHLD is ignored
        os.waitpid(pid, 0)


def _numba_forbids_fork() -> bool:
    """Once Numba has run on OpenMP, it aborts a forked child that calls a parallel kernel."""
    if numba := sys.modules.get("numba"):
        with suppress(ValueError):  # no parallel kernel has been compiled
            return bool(numba.threading_layer() == "omp")
    return False
