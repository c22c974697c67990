"""One worker process: how the driver starts and ends it, and what it does in between.

The driver sends a chunk. The worker answers with results, then None when it is idle (as it does
once at its start), or with the text of an error that is no individual's fault.
"""

import gc
import multiprocessing
import os
import pickle
import random
import signal
import subprocess
import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from math import inf
from types import ModuleType
from typing import Any
from weakref import WeakSet

import multiprocess
import numpy as np

from evodb.evaluation import reaper
from evodb.evaluation.command import STDERR_BYTES, CommandFitness
from evodb.evaluation.pickled import PickledFitness
from evodb.evaluation.scorer import FIRST, SHUTDOWN_SIGNALS, Fitness, Scorer
from evodb.events import Results, Task

_PATIENCE_SECONDS = 0.2
_starting = threading.Lock()

# Pipes whose closing tells the other end that this process is gone. No fork may keep them open.
_private: WeakSet[Any] = WeakSet()


def _close_private() -> None:
    global _starting
    _starting = threading.Lock()
    for pipe in list(_private):
        pipe.close()


os.register_at_fork(after_in_child=_close_private)


def forks() -> bool:
    """Whether workers are forked, by the user's choice or the platform's. If not, they spawn."""
    chosen = multiprocess.get_start_method(True) or multiprocessing.get_start_method(True)
    return chosen == "fork" if chosen else sys.platform == "linux"


class Reaper:
    """The process that kills the workers if the driver cannot."""

    def __init__(self) -> None:
        self._process = subprocess.Popen(
            [sys.executable, "-P", reaper.__file__],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            bufsize=0,
            start_new_session=True,
        )
        assert self._process.stdin
        self._pipe = self._process.stdin
        _private.add(self._pipe)

    def tell(self, sign: str, pid: int) -> None:
        with suppress(BrokenPipeError):
            self._pipe.write(f"{sign}{pid}\n".encode())

    def close(self) -> None:
        self._pipe.close()
        self._process.wait()


class Worker:
    """The driver's end of a worker. A problem is inherited by a fork; a parcel is sent."""

    def __init__(self, problem: Fitness | PickledFitness, watcher: Reaper) -> None:
        self.idle = False
        self.chunk: Task | None = None
        self.done = 0  # rows of the chunk that have been received
        self._parcel = problem if isinstance(problem, PickledFitness) else None
        self._reaper = watcher
        context = multiprocess.get_context("spawn" if self._parcel else "fork")
        self.progress = context.RawArray("d", [0, 0, inf])
        self._stderr = context.RawArray("c", STDERR_BYTES + 1)
        self.connection, theirs = context.Pipe()
        _private.add(self.connection)
        arguments = (None if self._parcel else problem, theirs, self.progress, self._stderr)
        self.process = context.Process(target=_serve, args=arguments, daemon=True)
        with theirs, _main_hidden(self._parcel is not None):
            self.process.start()
            watcher.tell("+", self.process.pid)

    @property
    def stderr(self) -> str:
        """The end of what the running command has written."""
        return bytes(self._stderr.value).decode(errors="replace")

    def give(self, chunk: Task) -> None:
        self.idle, self.chunk, self.done = False, chunk, 0
        self.progress[FIRST] = 0
        with suppress(OSError):  # it has died, which the pool will notice
            _send(self.connection, (self._parcel, chunk))
        self._parcel = None

    def receive(self) -> Results | str | None:
        try:
            message: Results | str | None = pickle.loads(self.connection.recv_bytes())
        except BaseException:
            self.connection.close()  # what follows half a message is of no use
            raise
        return message

    def kill(self) -> int:
        """End it with all its children. Returns its exit code."""
        reaper.kill_tree(self.process.pid)
        self._reaper.tell("-", self.process.pid)
        self.process.join()
        return int(self.process.exitcode or 0)


@contextmanager
def signals_deferred() -> Iterator[None]:
    """For starting processes, which inherit the mask: the reaper keeps it, to outlast a shutdown,
    and a worker lifts it once it has dropped the driver's handlers.

    Another thread can still take a signal, and Python swallows what a handler raises in the
    midst of a fork, so the handlers are set aside as well.
    """
    caught: list[int] = []

    def raise_caught() -> None:
        for number in caught:
            signal.raise_signal(number)

    with ExitStack() as undo:
        undo.callback(raise_caught)
        if threading.current_thread() is threading.main_thread():
            for number in SHUTDOWN_SIGNALS:
                if callable(handler := signal.getsignal(number)):
                    undo.callback(signal.signal, number, handler)
                    signal.signal(number, lambda number, _: caught.append(number))
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, SHUTDOWN_SIGNALS)
        undo.callback(signal.pthread_sigmask, signal.SIG_SETMASK, mask)
        yield


@contextmanager
def _main_hidden(hidden: bool) -> Iterator[None]:
    """A spawned process would run the main script again, which may have no guard against it."""
    with _starting:
        main = sys.modules["__main__"]
        try:
            if hidden:
                sys.modules["__main__"] = ModuleType("__main__")
            yield
        finally:
            sys.modules["__main__"] = main


def _send(connection: Any, message: Any) -> None:
    connection.send_bytes(pickle.dumps(message, pickle.HIGHEST_PROTOCOL))  # `send` uses slow dill


def _serve(problem: Fitness | None, connection: Any, progress: Any, stderr: Any) -> None:
    _leave_driver(connection)
    send = partial(_send, connection)
    scorer = None
    with suppress(EOFError, OSError):  # the driver is gone
        while True:
            send(None)
            parcel, chunk = pickle.loads(connection.recv_bytes())
            try:
                scorer = scorer or _prepare(problem or parcel.open(), progress, stderr)
                scorer.score(chunk, send)
            except (Exception, SystemExit) as error:
                send(" ".join(f"{type(error).__name__}: {error}".split()))
            for stream in (sys.stdout, sys.stderr):  # a worker is killed, not asked to leave
                with suppress(Exception):
                    stream.flush()


def _leave_driver(connection: Any) -> None:
    gc.freeze()  # an inherited database handle must never be finalised here
    os.setsid()
    signal.set_wakeup_fd(-1)
    for number in SHUTDOWN_SIGNALS:
        if callable(signal.getsignal(number)):
            signal.signal(number, signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, SHUTDOWN_SIGNALS)
    os.set_inheritable(connection.fileno(), False)
    _private.add(connection)
    multiprocess.current_process().daemon = False  # a daemon may not start processes


def _prepare(problem: Fitness, progress: Any, stderr: Any) -> Scorer:
    random.seed()
    np.random.seed()
    if isinstance(problem, CommandFitness):
        problem.on_stderr = lambda tail: setattr(stderr, "value", tail.replace(b"\0", b" "))
    return Scorer(problem, progress, _PATIENCE_SECONDS)
