"""A generation that is born but not yet closed, and the scores that it has so far."""

import numpy as np

from evodb.arrays import Flags, Ints
from evodb.events import FITNESS, Results, Task, is_failure
from evodb.recording.brood import BroodBuilder, regrown
from evodb.store import history
from evodb.store.attempts import StoredAttempts
from evodb.store.reader import Reader
from evodb.strategies.decisions import Decisions

_FEW, _STREAK = 30, 10  # in steps of fewer children, so many failures in a row are an outage
_LONG_STREAK = 100
_GAP = 1000  # ids further apart than this are read by separate queries


class OpenGeneration:
    def __init__(self, decisions: Decisions, builder: BroodBuilder, width: int) -> None:
        self.decisions, self.builder, brood = decisions, builder, builder.brood
        ids, genomes = brood.ids, brood.genomes
        if len(decisions.rescored):
            elders = decisions.state.population[decisions.rescored]
            ids = np.concatenate((elders.ids, ids))
            genomes = np.concatenate((elders.genomes, genomes))
        self.task = Task(brood.generation, ids, genomes)
        self.scores = np.empty((len(ids), width))
        self.attempts = np.zeros(len(ids), np.int64)
        self.failed = np.zeros(len(ids), bool)  # whether the last attempt did
        self.forgiven: int | Ints = 0  # attempts that an outage used up
        self.awaited = np.zeros(len(ids), bool)
        self.message = ""  # of the first failure
        self._all_awaited = self._all_well = False

    @classmethod
    def stored(cls, decisions: Decisions, reader: Reader, width: int) -> "OpenGeneration | None":
        """The generation that was open when the run last stopped, if one was."""
        brood = history.open_brood(reader, decisions.state)
        if not brood.ids.size and not decisions.catching_up:
            return None
        opened = cls(decisions, regrown(reader.genome, decisions.state, brood, reader.steps), width)
        ids = opened.task.ids
        for part in np.split(ids, (np.diff(ids) > _GAP).nonzero()[0] + 1):
            stored = StoredAttempts(reader, int(part[0]), int(part[-1]))
            if found := stored.latest().get(brood.generation):
                rows = ids.searchsorted(found.ids)
                opened.scores[rows], opened.attempts[rows] = found.scores, found.numbers
                opened.failed[rows] = is_failure(found.statuses)
        evaluation = reader.settings.evaluation
        if opened.outage(evaluation.pause_above, out_of_calls=True):
            opened.forgiven = opened.attempts.copy()
        else:  # the run may have stopped while it was making up for an outage
            opened.forgiven = max(0, int(opened.attempts.max()) - 1 - evaluation.retries)
        return opened

    @property
    def unscored(self) -> Flags:
        return np.logical_not(self.attempts)

    def due(self, retries: int, calls_left: int | None) -> Task | None:
        """Those who are still to be scored, or to be tried again; they are now awaited."""
        if self._all_well:
            return None
        self.awaited = self.unscored
        if np.count_nonzero(self.failed):
            # What an outage spoilt is always made up for. Other retries must fit the budget.
            self.awaited |= self.failed & (self.attempts <= self.forgiven)
            again = self.failed & ~self.awaited & (self.attempts <= self.forgiven + retries)
            if calls_left is not None:
                again &= again.cumsum() <= calls_left - np.count_nonzero(self.awaited)
            self.awaited |= again
        count = np.count_nonzero(self.awaited)
        self._all_awaited = count == len(self.awaited)
        if not count:
            return None
        return self.task if self._all_awaited else self.task[self.awaited]

    def enter(self, results: Results) -> tuple[Ints, Results]:
        """Take in results, less any that were not awaited. Returns their numbers, and them."""
        # With a cheap fitness the whole task comes back at once, and rows need no looking up.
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


def _longest_run(flags: Flags) -> int:
    """The most that are true in a row."""
    return int(np.diff(np.flatnonzero(np.concatenate(([True], ~flags, [True])))).max()) - 1
