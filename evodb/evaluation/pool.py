"""A pool of worker processes that survives whatever a fitness function does."""

import threading
import time
from collections import deque
from contextlib import suppress
from math import inf

from multiprocess.connection import wait

from evodb.errors import EvodbError
from evodb.evaluation.backlog import Backlog
from evodb.evaluation.command import ending
from evodb.evaluation.pickled import PickledFitness
from evodb.evaluation.returns import storable
from evodb.evaluation.scorer import COUNT, FIRST, STARTED, TICK_SECONDS, Fitness, Report, grace
from evodb.evaluation.worker import Reaper, Worker, forks, signals_deferred
from evodb.events import Results, Status, Task

_POLL_SECONDS = 0.02
_STARTS = 3  # tries for each worker, before the pool gives up


class Pool:
    """Scores on `workers` processes, started when first needed. A parcel always spawns them.

    Another thread can stop `score` by setting `cancelled`.
    """

    def __init__(
        self,
        problem: Fitness | PickledFitness,
        workers: int,
        timeout: float | None,
        cancelled: threading.Event | None = None,
    ) -> None:
        self._problem = (
            problem
            if isinstance(problem, PickledFitness) or forks()
            else PickledFitness.of(problem)
        )
        self._size, self._timeout = workers, timeout
        self._cancelled = cancelled or threading.Event()
        self._backlog = Backlog(problem.objectives, problem.batch, timeout, overhead=0.001)
        self._reaper: Reaper | None = None
        self._workers: list[Worker] = []
        self._finished: deque[Results] = deque()
        self._held: list[tuple[float, Results]] = []  # crashes, and when to believe them
        self._false_starts = 0

    def score(self, task: Task, report: Report) -> None:
        self._backlog.begin(task)
        try:
            while self._backlog or self._held or self._busy():
                if self._cancelled.is_set():
                    raise EvodbError("the scoring was cancelled")
                self._start_workers(min(self._size, len(task)))
                self._dispatch()
                self._report(report)  # after dispatching, so that no worker waits for it
                self._receive()
                for worker in list(self._workers):
                    self._inspect(worker)
                self._release_held()
            self._report(report)
        except BaseException as error:
            try:
                if isinstance(error, KeyboardInterrupt):
                    self._salvage(report)
            finally:
                self.close()
            raise

    def close(self) -> None:
        while self._workers:
            self._workers[-1].kill()
            self._workers.pop().connection.close()
        if self._reaper:
            self._reaper.close()
        self._reaper, self._false_starts = None, 0
        self._finished.clear()
        self._held.clear()

    def _busy(self) -> bool:
        return any(worker.chunk for worker in self._workers)

    def _start_workers(self, count: int) -> None:
        try:
            while self._backlog and len(self._workers) < count:
                with signals_deferred():
                    self._reaper = self._reaper or Reaper()
                    self._workers.append(Worker(self._problem, self._reaper))
        except OSError as error:
            raise EvodbError(f"a worker could not start: {error}") from error

    def _dispatch(self) -> None:
        for worker in self._workers:
            if worker.idle and self._backlog:
                worker.give(self._backlog.take(self._size))

    def _report(self, report: Report) -> None:
        while self._finished:
            report(self._finished[0])
            self._finished.popleft()

    def _receive(self) -> None:
        listening = {w.connection: w for w in self._workers if not w.connection.closed}
        for connection in wait(list(listening), _POLL_SECONDS):
            self._read(listening[connection])

    def _read(self, worker: Worker) -> None:
        with suppress(EOFError, OSError):  # it has died, which `_inspect` deals with
            while worker.connection.poll():
                message = worker.receive()
                if isinstance(message, str):
                    raise EvodbError(f"a worker could not start scoring: {message}")
                if message is None:
                    if worker.chunk:
                        self._backlog.put_back(worker.chunk[worker.done :])
                    worker.idle, worker.chunk = True, None
                else:
                    self._finished.append(message)
                    self._backlog.observe(message)
                    worker.done += len(message.ids)
                    self._false_starts = 0

    def _inspect(self, worker: Worker) -> None:
        """Remove a worker that is dead or overdue, and blame the call that it was in."""
        dead = worker.connection.closed or not worker.process.is_alive()
        first, count = int(worker.progress[FIRST]), int(worker.progress[COUNT])
        seconds = time.monotonic() - worker.progress[STARTED]  # negative outside a call
        if not dead and seconds <= (self._timeout or inf):
            return
        if dead:
            worker.process.join(0.5)  # its pipe may close a moment before it has an exit code
        exit_code = worker.kill()
        self._read(worker)
        worker.connection.close()
        self._workers.remove(worker)
        chunk, done = worker.chunk, worker.done
        if not chunk or seconds < 0 or first < done:
            if chunk:
                self._backlog.put_back(chunk[done:])
            self._note_false_start(exit_code)
            return
        self._backlog.put_back(chunk[first + count :])
        self._backlog.put_back(chunk[done:first])  # finished, but lost with the worker
        if dead:
            status, message = Status.CRASHED, f"the worker died with {ending(exit_code)}"
        else:
            status, message = Status.TIMEOUT, f"timed out after {self._timeout:g} s"
        message = storable(f"{message}\n{worker.stderr}".rstrip())
        self._false_starts = 0
        if results := self._backlog.blame(chunk[first : first + count], status, message, seconds):
            self._held.append((time.monotonic() + dead * grace(exit_code), results))

    def _note_false_start(self, exit_code: int) -> None:
        self._false_starts += 1
        if self._false_starts >= _STARTS * self._size:
            time.sleep(grace(exit_code))
            raise EvodbError(f"workers keep dying before they can score, with {ending(exit_code)}")

    def _release_held(self) -> None:
        now = time.monotonic()
        self._finished += (results for due, results in self._held if due <= now)
        self._held = [(due, results) for due, results in self._held if due > now]

    def _salvage(self, report: Report) -> None:
        """Report what has finished, giving the workers' tickers time to send it."""
        deadline = time.monotonic() + 1.5 * TICK_SECONDS
        with suppress(EvodbError):
            while self._busy() and time.monotonic() < deadline:
                self._receive()
        self._report(report)
