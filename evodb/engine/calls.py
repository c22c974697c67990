"""For anything but a table, `evaluations` is a cap on the calls that are really made."""

from collections import defaultdict

import numpy as np

from evodb.evaluation.cache import Cached
from evodb.events import Results, Status, is_failure
from evodb.problems.base import Problem
from evodb.store import history, summaries
from evodb.store.attempts import StoredAttempts
from evodb.store.reader import Reader

# Generations in a row that the cache may serve whole before the search counts as exhausted.
_PATIENCE = 1000


class CallBudget:
    """A retry is a call, and an answer from the cache is not."""

    def __init__(self, reader: Reader, problem: Problem, cap: int) -> None:
        self.cap, self._cached = cap, problem.caches_calls
        self.made, last_call = summaries.calls_made(reader, self._cached)
        # A distinct brood has something new for as long as the space does.
        self._patience = 1 if problem.settings.evolution.distinct else _PATIENCE
        self._made_before = self.made
        # Read from the record, so that a resumed run ends where an unbroken one does.
        # New rules, as of a fork, get their own chance to find something.
        self._idle_after = max(last_call, reader.rules().generation - 1)

    @property
    def left(self) -> int:
        return max(0, self.cap - self.made)

    def exhausted(self, generation: int) -> bool:
        """Whether the search has stopped finding anything that needs a call."""
        return generation - self._idle_after >= self._patience

    def count(self, results: Results) -> None:
        self.made += len(results.ids)
        if self._cached:
            # An invalid score stays invalid when the cache serves it, but takes no time.
            instant = (results.statuses == Status.INVALID) & (results.seconds == 0)
            self.made -= int(np.count_nonzero(instant | (results.statuses == Status.CACHED)))

    def close_generation(self, generation: int) -> None:
        if self.made > self._made_before:
            self._made_before, self._idle_after = self.made, generation


def refill(cache: Cached, reader: Reader, last_id: int) -> None:
    """Fill the cache from the record, so that a resumed run spends no call on a known answer.

    It takes the latest individuals, as many as it has room for.
    """
    first_id, scored_from = max(1, last_id + 1 - len(cache.keys)), reader.scored_from()
    for low, genomes in history.genomes_between(reader, first_id, last_id):
        high, measured = low + len(genomes) - 1, defaultdict(list)
        for row in summaries.measurements_between(reader, low, high):
            measured[row.generation].append((row.individual_id, row.name, row.value))
        for generation, found in StoredAttempts(reader, low, high).latest().items():
            if generation >= scored_from:
                results = Results.of(found.ids, found.scores)
                results.measurements = measured[generation]
                answered = results[~is_failure(found.statuses)]
                cache.recall(genomes[answered.ids - low], answered)
