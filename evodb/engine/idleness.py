"""Tells the user, once, if a run that waits for whole generations leaves its workers idle."""

import logging
import time

from evodb.evaluation.executors import Executor
from evodb.events import Results

_PATIENCE_SECONDS = 2.0
_START_SECONDS = 60.0  # much of a shorter first generation may go into starting the workers
_SLOW_SECONDS = 0.005  # for quicker calls, more workers would not be busy in any mode


class IdlenessWatch:
    def __init__(self, executor: Executor) -> None:
        self._executor, self._has_told, self._is_first = executor, False, True
        self._restart()

    def _restart(self) -> None:
        self._started, self._busy_seconds, self._calls = time.monotonic(), 0.0, 0

    def check_brood(self, size: int | None, workers: int) -> None:
        """Some idleness is plain before anything is scored."""
        if size and size < workers:
            self._tell(f"Each generation has {size} children, so {workers - size} workers are idle")

    def count(self, results: Results) -> None:
        self._busy_seconds += float(results.seconds.sum())
        self._calls += len(results.ids)

    def close_generation(self) -> None:
        seconds, is_first, self._is_first = time.monotonic() - self._started, self._is_first, False
        if is_first and seconds < _START_SECONDS:
            self._restart()
        elif seconds > _PATIENCE_SECONDS and not self._has_told:
            workers = self._executor.workers
            share = self._busy_seconds / (workers * seconds)
            if workers > 1 and share < 0.5 and self._busy_seconds > _SLOW_SECONDS * self._calls:
                self._tell(
                    f"The {workers} workers are busy {share:.0%} of the time, since each "
                    "generation waits for its slowest evaluation"
                )

    def _tell(self, finding: str) -> None:
        self._has_told = True
        remedy = "The setting `asynchronous` keeps them busy, and a fork can turn it on."
        logging.getLogger("evodb").warning("%s. %s", finding, remedy)
