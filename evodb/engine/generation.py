"""A generation that is born but not yet closed, and the scores that it has so far."""

import numpy as np

from evodb.arrays import NO_INTS, Flags, Floats, Ints, stretches
from evodb.events import FITNESS, Results, Task, is_failure
from evodb.recording.brood import BroodBuilder
from evodb.recording.pending import open_task
from evodb.store.attempts import StoredAttempts
from evodb.store.reader import Reader
from evodb.store.runs import RunStatus
from evodb.strategies.decisions import Decisions

_FEW, _STREAK = 30, 10  # in steps of fewer children, so many failures in a row are an outage
_LONG_STREAK = 100
_GAP = 1000  # ids further apart than this are read by separate queries
_FAILURES_KEPT = 100_000


class OpenGeneration:
    """It is closed once everybody in its task has had a last attempt."""

    def __init__(self, decisions: Decisions, builder: BroodBuilder, width: int) -> None:
        self.decisions, self.builder = decisions, builder
        self.task = open_task(decisions.state, decisions.rescored, builder.brood)
        count = len(self.task)
        self.scores = np.empty((count, width))
        self.attempts = np.zeros(count, np.int64)
        self.failed = np.zeros(count, bool)  # whether the last attempt did
        self.forgiven: int | Ints = 0  # attempts that an outage used up
        self.awaited = np.zeros(count, bool)
        self.message = ""  # of the first failure
        # With a cheap fitness, a whole task goes out and comes back at once. These spare the
        # looking at each row.
        self._all_awaited = self._all_well = False

    def recall(self, reader: Reader) -> None:
        """Take in the attempts that were stored before the run last stopped."""
        ids = self.task.ids
        for part in stretches(ids, _GAP):
            stored = StoredAttempts(reader, int(part[0]), int(part[-1]))
            if found := stored.latest().get(self.task.generation):
                rows = ids.searchsorted(found.ids)
                self.scores[rows], self.attempts[rows] = found.scores, found.numbers
                self.failed[rows] = is_failure(found.statuses)
        if self._stopped_for_outage(reader):
            self.forgiven = self.attempts.copy()
        else:  # the run may have stopped while it was making up for an outage
            retries = reader.settings.evaluation.retries
            self.forgiven = max(0, int(self.attempts.max()) - 1 - retries)

    def _stopped_for_outage(self, reader: Reader) -> bool:
        return self.outage(reader.settings.evaluation.pause_above, out_of_calls=True)

    def follow(self, previous: OpenGeneration) -> None:
        """Take over what the generation before it has left unfinished."""

    @property
    def unscored(self) -> Flags:
        return np.logical_not(self.attempts)

    def due(self, retries: int, calls_left: int | None) -> Task | None:
        """Those who are still to be scored, or to be tried again; they are now awaited."""
        if self._all_well:
            return None
        due = self.unscored
        if np.count_nonzero(self.failed):
            # What an outage spoilt is always made up for. Other retries must fit the budget.
            due |= self.failed & (self.attempts <= self.forgiven)
            taken = due | self.awaited
            again = self.failed & ~taken & (self.attempts <= self.forgiven + retries)
            if calls_left is not None:
                again &= again.cumsum() <= calls_left - np.count_nonzero(taken)
            due |= again
        due &= ~self.awaited
        self.awaited |= due
        count = np.count_nonzero(due)
        self._all_awaited = count == len(due)
        if not count:
            return None
        return self.task if self._all_awaited else self.task[due]

    def enter(self, results: Results) -> tuple[Ints, Results]:
        """Take in results, less any that were not awaited. Returns their numbers, and them."""
        whole = self._all_awaited and results.ids.tobytes() == self.task.ids.tobytes()
        self._all_awaited = False
        rows: Ints | slice = slice(None)
        if not whole:
            rows = self.task.ids.searchsorted(results.ids)
            if np.count_nonzero(wanted := self.awaited[rows]) < len(rows):
                rows, results = rows[wanted], results[wanted]
        self.attempts[rows] = numbers = self.attempts[rows] + 1
        self.scores[rows] = results.scores
        self.failed[rows] = failed = is_failure(results.statuses)
        self.awaited[rows] = False
        if not np.count_nonzero(failed):
            self._all_well = whole
        elif not self.message:
            self.message = results.messages.get(int(results.ids[failed.argmax()]), "")
        return numbers, results

    def outage(self, pause_above: float, out_of_calls: bool) -> bool:
        """Whether too many have failed to choose survivors from."""
        if self._all_well or not (failed := int(np.count_nonzero(self.failed))):
            return False
        count, decisions = len(self.failed), self.decisions
        # A few children may well all fail by chance, so it is a streak of failures that counts.
        steps = decisions.breeding.strategy.step_size or "population" in decisions.evolution.chosen
        few = steps and count < _FEW
        # Where most of the space fails, a short streak is no sign of anything.
        budget = decisions.generation.ranking.settings.stop.evaluations or _STREAK
        patience = min(max(budget // 5, _STREAK), _LONG_STREAK)
        if self.task.generation == 0:
            may_redraw = decisions.may_draw(decisions.state.draws + 1) and not out_of_calls
            unlucky = few and may_redraw and decisions.state.evaluations + count < patience
            return failed == count and not unlucky
        if few:
            streak = decisions.state.failure_streak + failed
            if not decisions.breeding.strategy.nears_failures:
                patience = _STREAK
            elif not np.isnan(decisions.state.population.scores[:, FITNESS]).any():
                patience = min(patience, _FEW)
            return failed == count and pause_above < 1 and streak >= patience
        if decisions.breeding.strategy.nears_failures and _longest_run(self.failed) < failed / 2:
            return False
        return failed > pause_above * count

    def finished(self) -> tuple[Ints, Floats]:
        """The ids and scores that it is closed with."""
        return self.task.ids, self.scores


class OverlappingGeneration(OpenGeneration):
    """That of an asynchronous run. It is closed as soon as a worker would have nothing to do."""

    _failed_earlier: Ints = NO_INTS

    def follow(self, previous: OpenGeneration) -> None:
        assert isinstance(previous, OverlappingGeneration)
        running = previous.awaited
        rows = self.task.ids.searchsorted(previous.task.ids[running])
        self.awaited[rows] = True
        # Attempts are numbered afresh in each generation, but retries are not granted afresh.
        self.forgiven = np.zeros(len(self.task), np.int64)
        self.forgiven[rows] = np.minimum(previous.forgiven - previous.attempts, 0)[running]
        self._failed_earlier = previous._failed_ids()[-_FAILURES_KEPT:]

    def _stopped_for_outage(self, reader: Reader) -> bool:
        return reader.record.status in (RunStatus.PAUSED, RunStatus.FAILED)

    def outage(self, pause_above: float, out_of_calls: bool) -> bool:
        """Failures often come sooner than scores, so a streak is counted in the order of births."""
        if self.task.generation == 0:
            return not self.awaited.any() and super().outage(pause_above, out_of_calls)
        if pause_above >= 1 or not (latest := self.task.ids[self.failed & ~self.awaited]).size:
            return False
        streaks, length = stretches(self._failed_ids()), max(_STREAK, self.builder.size)
        return any(len(each) >= length and np.isin(latest, each).any() for each in streaks)

    def _failed_ids(self) -> Ints:
        return np.union1d(self._failed_earlier, self.task.ids[self.failed & ~self.awaited])

    def finished(self) -> tuple[Ints, Floats]:
        return self.task.ids[self.has_arrived], self.scores[self.has_arrived]

    @property
    def has_arrived(self) -> Flags:
        return (self.attempts > 0) & ~self.awaited


def _longest_run(flags: Flags) -> int:
    """The most that are true in a row."""
    return int(np.diff(np.flatnonzero(np.concatenate(([True], ~flags, [True])))).max()) - 1
