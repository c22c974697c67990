"""A pool of worker processes that survives whatever a fitness function does."""

import logging
import threading
import time
from collections import deque
from contextlib import suppress
from dataclasses import dataclass
from itertools import count
from math import inf
from pathlib import Path

from multiprocess.connection import wait

from evodb.errors import EvodbError
from evodb.evaluation.backlog import Backlog
from evodb.evaluation.command import ending
from evodb.evaluation.executors import Executor, Report
from evodb.evaluation.forking import fork_preferred, prepare_to_fork
from evodb.evaluation.function import FunctionFitness
from evodb.evaluation.inheritance import find_inherited
from evodb.evaluation.interrupts import current_watch
from evodb.evaluation.pickled import PickledFitness
from evodb.evaluation.scorer import (
    COUNT,
    FIRST,
    STARTED,
    STOPPING,
    TICK_SECONDS,
    Fitness,
    grace,
)
from evodb.evaluation.worker import Broken, Idle, Reaper, Scored, Setup, Worker, signals_deferred
from evodb.events import Results, Status, Task
from evodb.text import storable

_POLL_SECONDS = 0.02
_HOLD_SECONDS = 0.5
_STARTS = 3  # tries for each worker, before the pool gives up
_FORKED_ANYWAY = (
    "Workers are forked beside a library's threads, because %s. If they hang or die, make that "
    "object inside the function."
)


@dataclass(eq=False)
class _Held:
    """Results that may be the work of a shutdown which has not reached the driver yet.

    A scheduler signals every process of a job, in any order, and a program may answer with a
    partial score. While `witness`, the worker that ran it, lives, there is no sign of that.
    """

    results: Results
    until: float
    witness: Worker | None

    @property
    def vouched_for(self) -> bool:
        return self.witness is not None and self.witness.alive


class Pool(Executor):
    """Scores on `workers` processes, started when first needed, in the present folder.

    Another thread can stop `score` by setting `cancelled`. Workers are numbered from
    `first_number`, and those with different numbers draw different random numbers. Many pools in
    one process start sooner with a `shared` reaper, which their owner closes.
    """

    def __init__(
        self,
        fitness: Fitness | PickledFitness,
        workers: int,
        timeout: float | None,
        cancelled: threading.Event | None = None,
        first_number: int = 0,
        shared: Reaper | None = None,
    ) -> None:
        if not isinstance(fitness, PickledFitness) and not fork_preferred():
            fitness = PickledFitness.of(fitness)
        self._fitness, self._has_warned = fitness, False
        self._size, self._timeout = workers, timeout
        self._cancelled = cancelled or threading.Event()
        self._numbers = count(first_number)
        self._folder = Path.cwd()
        self._backlog = Backlog(fitness.objectives, fitness.batch, timeout, overhead=0.001)
        self._reaper: Reaper | None = None
        self._shared = shared
        self._workers: list[Worker] = []
        self._finished: deque[Results] = deque()
        self._held: list[_Held] = []
        self._false_starts = 0
        self._unreported = 0  # individuals
        self._winding_down = False

    @property
    def workers(self) -> int:
        return self._size

    def score(self, task: Task, report: Report, leave: int = 0) -> None:
        self._backlog.add(task)
        self._unreported += len(task)
        watch = current_watch()
        try:
            while self._must_wait(leave):
                watch.check()
                if self._cancelled.is_set():
                    raise EvodbError("the scoring was cancelled")
                self._start_workers(min(self._size, self._unreported))
                self._dispatch()
                self._report(report)  # after dispatching, so that no worker waits for it
                self._receive()
                for worker in list(self._workers):
                    self._inspect(worker)
                self._release_held(leave)
            self._report(report)
        except BaseException as error:
            try:
                if isinstance(error, KeyboardInterrupt):
                    self._salvage(report)
            finally:
                self.close()
            raise

    def wind_down(self) -> None:
        self._winding_down = True

    def close(self) -> None:
        while self._workers:
            self._workers[-1].kill()
            self._workers.pop().connection.close()
        if self._reaper:
            self._reaper.close()
        self._reaper, self._false_starts = None, 0
        self._finished.clear()
        self._held.clear()
        self._backlog.clear()
        self._unreported = 0

    def _must_wait(self, leave: int) -> bool:
        if self._winding_down:
            self._backlog.clear()
        elif leave:
            return self._unreported - sum(len(each.ids) for each in self._finished) > leave
        return bool(self._backlog or self._held or self._scoring())

    def _scoring(self) -> bool:
        return any(worker.chunk for worker in self._workers)

    def _start_workers(self, wanted: int) -> None:
        if not self._backlog or len(self._workers) >= wanted:
            return
        try:
            self._spawn_if_unsafe_to_fork()
            forking_function = isinstance(self._fitness, FunctionFitness)
            inherited = find_inherited() if forking_function else []
            while len(self._workers) < wanted:
                setup = Setup(next(self._numbers), self._folder, self._fitness, inherited)
                with signals_deferred():
                    if not (reaper := self._shared or self._reaper):
                        reaper = self._reaper = Reaper()
                    self._workers.append(Worker(setup, reaper, from_server=bool(self._shared)))
        except OSError as error:
            raise EvodbError(f"a worker could not start: {error}") from error

    def _spawn_if_unsafe_to_fork(self) -> None:
        if isinstance(self._fitness, FunctionFitness) and not prepare_to_fork():
            try:
                self._fitness = PickledFitness.of(self._fitness)
            except EvodbError as error:  # forking is the only hope
                if not self._has_warned:
                    logging.getLogger("evodb").warning(_FORKED_ANYWAY, error)
                self._has_warned = True

    def _dispatch(self) -> None:
        for worker in self._workers:
            if worker.idle and self._backlog:
                worker.give(self._backlog.take(self._size))

    def _report(self, report: Report) -> None:
        while self._finished:
            report(self._finished[0])
            self._unreported -= len(self._finished.popleft().ids)

    def _receive(self) -> None:
        listening = {each.connection: each for each in self._workers if not each.connection.closed}
        for connection in wait(list(listening), _POLL_SECONDS):
            self._read(listening[connection])

    def _read(self, worker: Worker) -> None:
        with suppress(EOFError, OSError):  # it has died, which `_inspect` deals with
            while worker.connection.poll():
                match worker.receive():
                    case Scored() as scored:
                        self._accept(worker, scored)
                    case Idle():
                        if worker.chunk:
                            self._backlog.put_back(worker.chunk[worker.done :])
                        worker.idle, worker.chunk = True, None
                    case Broken(reason):
                        raise EvodbError(f"a worker could not start scoring: {reason}")

    def _accept(self, worker: Worker, scored: Scored) -> None:
        results = scored.results
        if scored.runs_programs:
            self._held.append(_Held(results, time.monotonic() + _HOLD_SECONDS, worker))
        else:
            self._finished.append(results)
        self._backlog.observe(results)
        worker.done += len(results.ids)
        self._false_starts = 0

    def _inspect(self, worker: Worker) -> None:
        """Remove a worker that is dead or overdue, and blame the call that it was in."""
        dead = not worker.alive
        first, rows = int(worker.progress[FIRST]), int(worker.progress[COUNT])
        seconds = time.monotonic() - worker.progress[STARTED]  # negative outside a call
        if not dead and seconds <= (self._timeout or inf):
            return
        if dead:
            worker.process.join(0.5)  # its pipe may close a moment before it has an exit code
        exit_code = worker.kill()
        self._read(worker)
        worker.connection.close()
        self._workers.remove(worker)
        until = time.monotonic() + (grace(exit_code) if dead else 0.0)
        for held in self._held:
            if held.witness is worker:
                held.until = until
        chunk, done = worker.chunk, worker.done
        if not chunk or seconds < 0 or first < done:
            if chunk:
                self._backlog.put_back(chunk[done:])
            self._note_false_start(exit_code)
            return
        self._backlog.put_back(chunk[first + rows :])
        self._backlog.put_back(chunk[done:first])  # finished, but lost with the worker
        if dead:
            status, message = Status.CRASHED, f"the worker died with {ending(exit_code)}"
        else:
            status, message = Status.TIMEOUT, f"timed out after {self._timeout:g} s"
        message = storable(f"{message}\n{worker.stderr}".rstrip())
        self._false_starts = 0
        if results := self._backlog.blame(chunk[first : first + rows], status, message, seconds):
            self._held.append(_Held(results, until, witness=None))

    def _note_false_start(self, exit_code: int) -> None:
        self._false_starts += 1
        if self._false_starts >= _STARTS * self._size:
            time.sleep(grace(exit_code))
            raise EvodbError(f"workers keep dying before they can score, with {ending(exit_code)}")

    def _release_held(self, leave: int) -> None:
        """Waiting on a live worker is free only while there is other work, so it ends with that."""
        if not self._held:
            return
        busy = sum(worker.chunk is not None for worker in self._workers)
        now, working = time.monotonic(), bool(self._backlog) or busy > leave
        for held in list(self._held):
            if held.until <= now or (not working and held.vouched_for):
                self._finished.append(held.results)
                self._held.remove(held)

    def _salvage(self, report: Report) -> None:
        """Report what has finished, giving the workers' tickers time to send it."""
        for worker in self._workers:
            worker.progress[STOPPING] = True
        started = time.monotonic()
        with suppress(EvodbError):
            while self._scoring() or self._held:
                # On a busy machine a ticker may be late.
                is_owed = any(it.chunk and it.progress[FIRST] > it.done for it in self._workers)
                if time.monotonic() - started > (10 if is_owed else 1.5) * TICK_SECONDS:
                    break
                self._receive()
        self._finished += (held.results for held in self._held if held.vouched_for)
        self._report(report)
