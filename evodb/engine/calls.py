"""For anything but a table, `evaluations` is a cap on the calls that are really made."""

import numpy as np

from evodb.events import Results, Status
from evodb.problems.base import Problem
from evodb.store import summaries
from evodb.store.reader import Reader

# Generations in a row that the cache may serve whole before the search counts as exhausted.
_PATIENCE = 1000


class CallBudget:
    """A retry is a call, and an answer from the cache is not."""

    def __init__(self, reader: Reader, problem: Problem, cap: int) -> None:
        self.cap, self._cached = cap, problem.caches_calls
        self.made = summaries.call_count(reader, self._cached)
        # A distinct brood has something new for as long as the space does.
        self._patience = 1 if problem.settings.evolution.distinct else _PATIENCE
        self._made_before, self._idle_generations = -1, 0

    @property
    def left(self) -> int:
        return max(0, self.cap - self.made)

    @property
    def exhausted(self) -> bool:
        """Whether the search has stopped finding anything that needs a call."""
        return self._idle_generations >= self._patience

    def count(self, results: Results) -> None:
        self.made += len(results.ids)
        if self._cached:
            # An invalid score stays invalid when the cache serves it, but takes no time.
            instant = (results.statuses == Status.INVALID) & (results.seconds == 0)
            self.made -= int(np.count_nonzero(instant | (results.statuses == Status.CACHED)))

    def close_generation(self) -> None:
        idle = self.made == self._made_before
        self._idle_generations = self._idle_generations + 1 if idle else 0
        self._made_before = self.made
