"""For anything but a table, `evaluations` is a cap on the calls that are really made."""

from collections.abc import Sequence

import numpy as np

from evodb.evaluation.cache import Cached
from evodb.events import Results, Status, is_failure
from evodb.problems.base import Problem
from evodb.store import history, summaries
from evodb.store.reader import Reader
from evodb.store.results import stored_results
from evodb.store.runs import Note

EDIT_ACCEPTED = "edit accepted"  # the kind of a note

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
        self._idle_after = max(last_call, reader.rules().generation - 1, 0)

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


def refill(cache: Cached, reader: Reader, notes: Sequence[Note]) -> None:
    """Fill the cache from the record, so that a resumed run spends no call on a known answer.

    It takes the latest individuals, as many as it has room for. `notes` are not yet stored.
    """
    is_edited = any(note.kind == EDIT_ACCEPTED for note in notes)
    if is_edited or summaries.note_details(reader, [EDIT_ACCEPTED]):
        return  # the scores on record may not be those that the function gives now
    first_id = max(1, history.last_born(reader) + 1 - len(cache.keys))
    for results in stored_results(reader, first_id):
        answered = results[~is_failure(results.statuses)]
        cache.recall(reader.genomes(answered.ids), answered)
