"""Tells the user, once, if a run that waits for whole generations leaves its workers idle."""

import logging
import time

from evodb.evaluation.executors import Executor
from evodb.events import Results

_PATIENCE_SECONDS = 2.0
_SLOW_SECONDS = 0.005  # for quicker calls, more workers would not be busy in any mode


class IdlenessWatch:
    def __init__(self, executor: Executor) -> None:
        self._executor = executor
        self._started: float | None = None  # the first generation also starts the workers
        self._busy_seconds, self._calls, self._has_told = 0.0, 0, False

    def count(self, results: Results) -> None:
        if self._started is not None:
            self._busy_seconds += float(results.seconds.sum())
            self._calls += len(results.ids)

    def close_generation(self) -> None:
        if self._started is None:
            self._started = time.monotonic()
        seconds = time.monotonic() - self._started
        if self._has_told or seconds < _PATIENCE_SECONDS:
            return
        workers = self._executor.workers
        share = self._busy_seconds / (workers * seconds)
        if workers > 1 and share < 0.5 and self._busy_seconds > _SLOW_SECONDS * self._calls:
            self._has_told = True
            logging.getLogger("evodb").warning(
                "The %d workers are busy %.0f%% of the time, since each generation waits for its "
                "slowest evaluation. The setting `asynchronous` keeps them busy; a fork can turn "
                "it on.",
                workers,
                100 * share,
            )
