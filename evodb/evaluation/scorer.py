"""The loop that calls the user's code, in the driver or in a worker."""

import resource
import signal
import threading
import time
import traceback
from collections.abc import MutableSequence
from math import ceil, inf
from subprocess import CalledProcessError
from typing import Any

import numpy as np

from evodb.evaluation.command import CommandFitness
from evodb.evaluation.executors import Executor, Report
from evodb.evaluation.function import FunctionFitness
from evodb.evaluation.interrupts import STOP_SIGNALS, SignalWatch, current_watch
from evodb.evaluation.returns import Outcome, interpret, interpret_batch, snapshot
from evodb.events import Results, Status, Task
from evodb.usercode.loading import PACKAGE

Fitness = FunctionFitness | CommandFitness

# Entries of `progress`: the first row of the current call, its count of rows, when it began
# (infinity between calls), and whether the driver is stopping.
FIRST, COUNT, STARTED, STOPPING = range(4)
NO_PROGRESS = (0.0, 0.0, inf, 0.0)

TICK_SECONDS = 0.1
_REPORT_SECONDS = 0.02
_LINGER_SHARE, _LINGER_SECONDS = 0.01, 0.25  # of a call's time, and at most
_PIECES = 8
_NUMBERS = frozenset({float, int, bool, np.float64, np.float32, np.int64})


def grace(exit_code: int) -> float:
    """How long to keep quiet about a process that ended so.

    A scheduler signals every process of a job, in any order. If that is what happened, the
    driver is about to be stopped too, and the attempt must not go on record as a failure.
    """
    number = -exit_code if exit_code < 0 else exit_code - 128  # as a shell reports it
    if number in STOP_SIGNALS:
        return 1.5
    return 0.15 if number == signal.SIGKILL else 0.0


def pieces(task: Task) -> list[Task]:
    """A failed batch, cut up to find the rows at fault.

    Halves would take twice the calls when every row fails, and more time-outs when one hangs.
    """
    size = ceil(len(task) / _PIECES)
    return [task[start : start + size] for start in range(0, len(task), size)]


class Scorer(Executor):
    """Scores in this process, and reports rows in their order.

    A ticker thread reports what has finished while a later call is still running. `progress`
    lets another process see which call that is. After `patience` seconds, the rest of a task is
    left unscored, for the pool to share out again. A call that a stop signal may have cut short
    is never reported.
    """

    def __init__(
        self,
        fitness: Fitness,
        progress: MutableSequence[float] | None = None,
        patience: float = inf,
    ) -> None:
        self._fitness = fitness
        self._progress = list(NO_PROGRESS) if progress is None else progress
        self._patience, self._winding_down = patience, False
        self._tracebacks: dict[Any, str] = {}
        self._children_usage = resource.getrusage(resource.RUSAGE_CHILDREN)
        self._outbox: _Outbox | None = None
        self._closed = threading.Event()
        threading.Thread(target=self._tick, name="evodb-ticker", daemon=True).start()

    def score(self, task: Task, report: Report, leave: int = 0) -> None:
        if not len(task.ids) or self._winding_down:
            return
        outbox = _Outbox(task, self._fitness, report)
        try:
            self._outbox = outbox
            if self._fitness.batch:
                self._score_batch(task, outbox, current_watch())
            else:
                self._score_each(task, outbox, current_watch())
            outbox.flush()
        except KeyboardInterrupt:
            outbox.flush()
            raise
        finally:
            with outbox.lock:  # the ticker must not report once this has returned
                self._outbox = None

    def wind_down(self) -> None:
        self._winding_down = True

    def close(self) -> None:
        self._closed.set()

    def _score_each(self, task: Task, outbox: _Outbox, watch: SignalWatch) -> None:
        call, arguments = self._fitness.calls(task)
        returned, seconds = outbox.returned, outbox.seconds
        progress, clock = self._progress, time.monotonic
        progress[COUNT] = 1
        started = clock()
        due, give_up = started + _REPORT_SECONDS, started + self._patience
        for row, argument in enumerate(arguments):
            progress[STARTED] = started  # set first, or a new row could show an old time
            progress[FIRST] = row
            try:
                value = call(argument)
            except BaseException as error:
                value = self._failure(error, watch)
            now = clock()
            if type(value) not in _NUMBERS:
                value = self._settled(value)
            if now > due or watch.alarm[0]:
                self._confirm(now - started, watch)
            returned.append(value)
            seconds.append(now - started)
            started = now
            if now > due:
                progress[STARTED] = inf
                outbox.flush()
                if now > give_up or self._winding_down:
                    break
                started = clock()
                due = started + _REPORT_SECONDS
        progress[STARTED] = inf

    def _score_batch(self, task: Task, outbox: _Outbox, watch: SignalWatch) -> None:
        call, (argument,) = self._fitness.calls(task)
        progress, count = self._progress, len(task.ids)
        progress[STARTED] = started = time.monotonic()
        progress[FIRST], progress[COUNT] = len(outbox.seconds), count
        raised = False
        try:
            value = call(argument)
        except BaseException as error:
            value, raised = self._failure(error, watch), True
        seconds = time.monotonic() - started
        self._confirm(seconds, watch)
        progress[STARTED] = inf
        if not raised:
            results = interpret_batch(
                task.ids, value, self._fitness.objectives, self._fitness.names
            )
            results.seconds.fill(seconds / count)
            outbox.send(results)
        elif count > 1:
            for piece in pieces(task):
                self._score_batch(piece, outbox, watch)
        else:
            outbox.returned.append(self._settled(value))
            outbox.seconds.append(seconds)
            if seconds > _REPORT_SECONDS:
                outbox.flush()

    def _confirm(self, seconds: float, watch: SignalWatch) -> None:
        """Raise KeyboardInterrupt if a stop signal came during a call that took `seconds`."""
        watch.check()
        if seconds > _REPORT_SECONDS:
            usage = resource.getrusage(resource.RUSAGE_CHILDREN)
            if usage != self._children_usage:
                # The call ran a program, which a scheduler may have signalled just before us.
                self._children_usage = usage
                self._progress[STARTED] = inf
                time.sleep(min(seconds * _LINGER_SHARE, _LINGER_SECONDS))
                watch.check()
        if self._progress[STOPPING]:
            raise KeyboardInterrupt

    def _settled(self, value: Any) -> Any:
        """A copy of the value, once a program's death has proved to be no part of a shutdown."""
        if isinstance(value, Outcome) and (seconds := grace(value.exit_code)):
            self._progress[STARTED] = inf
            time.sleep(seconds)
        return snapshot(value)

    def _failure(self, error: BaseException, watch: SignalWatch) -> Outcome:
        """The user's traceback. Formatting is slow, and one bug tends to fail many rows."""
        watch.check(error)
        if isinstance(error, KeyboardInterrupt):
            raise error
        frames = error.__traceback__
        while frames and frames.tb_frame.f_code.co_filename.startswith(f"{PACKAGE}/"):
            frames = frames.tb_next
        if error.__cause__ or error.__context__ or isinstance(error, BaseExceptionGroup):
            message = "".join(traceback.format_exception(type(error), error, frames))
        else:
            places = tuple((frame.f_code, frame.f_lasti) for frame, _ in traceback.walk_tb(frames))
            if places not in self._tracebacks:
                lines = ["Traceback (most recent call last):\n", *traceback.format_tb(frames)]
                self._tracebacks[places] = "".join(lines) if frames else ""
            message = self._tracebacks[places] + "".join(traceback.format_exception_only(error))
        exit_code = error.returncode if isinstance(error, CalledProcessError) else 0
        return Outcome(Status.ERROR, message.rstrip(), exit_code=exit_code or 0)

    def _tick(self) -> None:
        while not self._closed.wait(TICK_SECONDS):
            if outbox := self._outbox:
                with outbox.lock:
                    try:
                        if outbox is self._outbox:
                            outbox.flush()
                    except BaseException as error:
                        outbox.error = error


class _Outbox:
    """What has been returned for one task. The lists only grow, so that wherever an interrupt
    strikes, no value can end up with another row's id."""

    __slots__ = ("error", "fitness", "ids", "lock", "report", "returned", "seconds", "sent")

    def __init__(self, task: Task, fitness: Fitness, report: Report) -> None:
        self.ids, self.fitness, self.report = task.ids, fitness, report
        self.returned: list[Any] = []
        self.seconds: list[float] = []
        self.sent = 0
        self.lock = threading.RLock()
        self.error: BaseException | None = None  # what `report` raised in the ticker

    def flush(self) -> None:
        with self.lock:
            if self.error:
                raise self.error
            start, stop = self.sent, len(self.seconds)
            if start < stop:
                ids, returned = self.ids[start:stop], self.returned[start:stop]
                results = interpret(ids, returned, self.fitness.objectives, self.fitness.names)
                results.seconds[:] = self.seconds[start:stop]
                self.report(results)
                self.sent = stop

    def send(self, results: Results) -> None:
        """Report the next rows, which are already interpreted."""
        with self.lock:
            self.flush()
            self.report(results)
            self.sent += len(results.ids)
            if self.sent < len(self.ids):
                self.returned += [None] * len(results.ids)
                self.seconds += [0.0] * len(results.ids)
