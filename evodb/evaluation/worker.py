"""One worker process: how the driver starts and ends it, and what it does in between.

The driver sends a chunk. The worker answers with `Scored` rows and then `Idle`, as it does once at
its start, or with `Broken`.
"""

import gc
import os
import pickle
import resource
import signal
import subprocess
import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from types import ModuleType
from typing import Any
from weakref import WeakSet

import multiprocess

from evodb.evaluation import reaper
from evodb.evaluation.children import flush_streams
from evodb.evaluation.command import STDERR_BYTES, CommandFitness
from evodb.evaluation.forking import fork_warning_ignored
from evodb.evaluation.inheritance import find_inherited, make_own
from evodb.evaluation.interrupts import STOP_SIGNALS, SignalWatch
from evodb.evaluation.pickled import PickledFitness
from evodb.evaluation.scorer import FIRST, NO_PROGRESS, STOPPING, Fitness, Scorer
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


@dataclass(slots=True)
class Scored:
    results: Results
    runs_programs: bool  # whether the fitness has started processes in this worker


class Idle:
    """The worker wants a chunk, and leaves any rest of the last one to others."""


@dataclass(slots=True)
class Broken:
    """An error that is no individual's fault."""

    reason: str


Message = Scored | Idle | Broken


@dataclass(slots=True)
class Setup:
    """What a worker starts with. It is spawned if the fitness is pickled, and otherwise forked."""

    number: int
    folder: Path
    fitness: Fitness | PickledFitness
    inherited: list[Any]  # see `find_inherited`; empty for a spawned worker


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

    def watch(self, pid: int) -> None:
        self._write(f"+{pid}")

    def forget(self, pid: int) -> None:
        self._write(f"-{pid}")

    def _write(self, line: str) -> None:
        with suppress(BrokenPipeError, ValueError):  # it has died, or has been closed
            self._pipe.write(f"{line}\n".encode())

    def close(self) -> None:
        self._pipe.close()
        self._process.wait()


class Worker:
    """The driver's end of a worker."""

    def __init__(self, setup: Setup, watcher: Reaper, from_server: bool = False) -> None:
        """`from_server` has a spawned worker forked from a process that has our imports."""
        self.idle = False
        self.chunk: Task | None = None
        self.done = 0  # rows of the chunk that have been received
        spawned = isinstance(setup.fitness, PickledFitness)
        # A large setup would block the start of a spawned worker, so it goes with the first chunk.
        self._unsent = setup if spawned else None
        self._reaper = watcher
        context = multiprocess.get_context("spawn" if spawned else "fork")
        if spawned and from_server and sys.platform == "linux":
            context = multiprocess.get_context("forkserver")
            context.set_forkserver_preload([__name__, "evodb.encodings", "cloudpickle"])
        self.progress = context.RawArray("d", NO_PROGRESS)
        self._stderr = context.RawArray("c", STDERR_BYTES + 1)
        self.connection, theirs = context.Pipe()
        _private.add(self.connection)
        arguments = (None if spawned else setup, theirs, self.progress, self._stderr)
        self.process = context.Process(target=_serve, args=arguments, daemon=True)
        with theirs, _starting, _main_hidden() if spawned else fork_warning_ignored():
            self.process.start()
            watcher.watch(self.process.pid)

    @property
    def alive(self) -> bool:
        return not self.connection.closed and bool(self.process.is_alive())

    @property
    def stderr(self) -> str:
        """The end of what the running command has written."""
        return bytes(self._stderr.value).decode(errors="replace")

    def give(self, chunk: Task) -> None:
        self.idle, self.chunk, self.done = False, chunk, 0
        self.progress[FIRST] = 0
        with suppress(OSError):  # it has died, which the pool will notice
            _send(self.connection, (self._unsent, chunk))
        self._unsent = None

    def receive(self) -> Message:
        try:
            message: Message = pickle.loads(self.connection.recv_bytes())
        except BaseException:
            self.connection.close()  # what follows half a message is of no use
            raise
        return message

    def kill(self) -> int:
        """End it with all its children. Returns its exit code."""
        reaper.kill_tree(self.process.pid)
        self._reaper.forget(self.process.pid)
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
            for number in STOP_SIGNALS:
                if callable(handler := signal.getsignal(number)):
                    undo.callback(signal.signal, number, handler)
                    signal.signal(number, lambda number, _: caught.append(number))
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, STOP_SIGNALS)
        undo.callback(signal.pthread_sigmask, signal.SIG_SETMASK, mask)
        yield


@contextmanager
def _main_hidden() -> Iterator[None]:
    """A spawned process would run the main script again, which may have no guard against it."""
    main = sys.modules["__main__"]
    try:
        sys.modules["__main__"] = ModuleType("__main__")
        yield
    finally:
        sys.modules["__main__"] = main


def _send(connection: Any, message: Any) -> None:
    connection.send_bytes(pickle.dumps(message, pickle.HIGHEST_PROTOCOL))  # `send` uses slow dill


def _serve(setup: Setup | None, connection: Any, progress: Any, stderr: Any) -> None:
    watch = _leave_driver(connection)
    report = partial(_report, connection)
    scorer = None
    try:
        while True:
            _send(connection, Idle())
            sent_setup, chunk = pickle.loads(connection.recv_bytes())
            try:
                scorer = scorer or _prepare(setup or sent_setup, chunk, progress, stderr)
                watch.check()
                scorer.score(chunk, report)
            except (Exception, SystemExit) as error:
                _send(connection, Broken(" ".join(f"{type(error).__name__}: {error}".split())))
            flush_streams()  # a worker is killed, not asked to leave
    except EOFError, OSError:  # the driver is gone
        pass
    except KeyboardInterrupt:
        if number := watch.received:  # the user's handler took it; die of it all the same
            signal.signal(number, signal.SIG_DFL)
            signal.raise_signal(number)
        if not progress[STOPPING]:
            raise
        connection.poll(None)  # stay alive, as a witness that the signal was the driver's alone


def _report(connection: Any, results: Results) -> None:
    runs_programs = any(resource.getrusage(resource.RUSAGE_CHILDREN))
    _send(connection, Scored(results, runs_programs))


def _leave_driver(connection: Any) -> SignalWatch:
    gc.freeze()  # an inherited database handle must never be finalised here
    os.setsid()
    signal.set_wakeup_fd(-1)
    heeded = [each for each in STOP_SIGNALS if signal.getsignal(each) not in (signal.SIG_IGN, None)]
    for number in heeded:  # before the watch starts, or it would hand these down to children
        signal.signal(number, signal.SIG_DFL)
    watch = SignalWatch()
    watch.start(heeded, signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, STOP_SIGNALS)
    os.set_inheritable(connection.fileno(), False)
    _private.add(connection)
    multiprocess.current_process().daemon = False  # a daemon may not start processes
    return watch


def _prepare(setup: Setup, first: Task, progress: Any, stderr: Any) -> Scorer:
    with suppress(OSError):  # the folder has been removed since
        os.chdir(setup.folder)
    fitness, inherited = setup.fitness, setup.inherited
    if isinstance(fitness, PickledFitness):
        fitness = fitness.open()
        inherited = find_inherited()
    make_own(inherited, setup.number, [fitness.seed, first.generation, int(first.ids[0])])
    if isinstance(fitness, CommandFitness):
        fitness.on_stderr = lambda tail: setattr(stderr, "value", tail.replace(b"\0", b" "))
    return Scorer(fitness, progress, _PATIENCE_SECONDS)
