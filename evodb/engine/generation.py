"""A generation that is born but not yet closed, and the scores that it has so far."""

import numpy as np

from evodb.arrays import Flags, Ints
from evodb.engine.search import Search
from evodb.events import Brood, Results, Status, Task
from evodb.record.brood import BroodBuilder
from evodb.settings import MAX_POPULATION
from evodb.state import State
from evodb.store import history
from evodb.store.reader import Reader

_UNSCORED, _FAILED = -1, int(Status.ERROR)  # NumPy is slow to compare with an enum
_STREAK = 10  # in steady state, this many failures in a row are an outage


def stored_brood(reader: Reader, state: State) -> Brood:
    """Those who were born after `state`, who may be none."""
    last = reader.rows("select max(id) from births where run_id = ?")[0][0] or 0
    size = min(max(last + 1 - state.next_id, 0), MAX_POPULATION)
    return history.broods(reader, [(state.generation + 1, state.next_id, size)])[0]


class OpenGeneration:
    def __init__(self, search: Search, builder: BroodBuilder, width: int) -> None:
        self.search, self.builder, brood = search, builder, builder.brood
        ids, genomes = brood.ids, brood.genomes
        if len(search.rescored):
            elders = search.state.population[search.rescored]
            ids, genomes = (
                np.concatenate((elders.ids, ids)),
                np.concatenate((elders.genomes, genomes)),
            )
        self.task = Task(brood.generation, ids, genomes)
        self.scores = np.empty((len(ids), width))
        self.statuses = np.array(_UNSCORED).repeat(len(ids))
        self.attempts = np.zeros(len(ids), np.int64)
        self.forgiven: int | Ints = 0  # attempts that an outage used up
        self.awaited = np.zeros(len(ids), bool)
        self.message = ""  # of the first failure

    @classmethod
    def stored(cls, search: Search, reader: Reader, width: int) -> "OpenGeneration | None":
        """The generation that was open when the run last stopped, if one was."""
        state, generation = search.state, search.generation
        brood = stored_brood(reader, state)
        if not brood.ids.size and not search.catching_up:
            return None
        opened = cls(search, BroodBuilder.regrown(reader.genome, state, brood, reader.steps), width)
        ids = opened.task.ids
        for part in np.split(ids, (np.diff(ids) > 1000).nonzero()[0] + 1):
            if found := history.verdicts(reader, int(part[0]), int(part[-1])).get(generation):
                rows = ids.searchsorted(found.ids)
                opened.scores[rows], opened.statuses[rows] = found.scores, found.statuses
                opened.attempts[rows] = found.attempts
        evaluation = search.experiment.settings.evaluation
        if opened.outage(evaluation.pause_above):
            opened.forgiven = opened.attempts.copy()
        else:  # the run may have stopped while it was making up for an outage
            opened.forgiven = max(0, int(opened.attempts.max()) - 1 - evaluation.retries)
        return opened

    @property
    def unscored(self) -> Flags:
        return np.asarray(self.statuses == _UNSCORED)

    def due(self, retries: int) -> Task | None:
        """Those who are still to be scored, or to be tried again; they are now awaited."""
        self.awaited = self.statuses == _UNSCORED
        failed = self.statuses >= _FAILED
        if np.count_nonzero(failed):
            self.awaited |= failed & (self.attempts <= self.forgiven + retries)
        count = np.count_nonzero(self.awaited)
        return self.task if count == len(failed) else self.task[self.awaited] if count else None

    def enter(self, results: Results) -> tuple[Ints, Results]:
        """Take in results, less any that were not awaited. Returns them, and their numbers."""
        rows = self.task.ids.searchsorted(results.ids)
        if np.count_nonzero(wanted := self.awaited[rows]) < len(rows):
            rows, results = rows[wanted], results[wanted]
        self.attempts[rows] = numbers = self.attempts[rows] + 1
        self.scores[rows], self.statuses[rows], self.awaited[rows] = (
            results.scores,
            results.statuses,
            False,
        )
        if results.messages and not self.message:
            failed = results.ids[results.statuses >= Status.ERROR].tolist()
            self.message = results.messages.get(failed[0], "") if failed else ""
        return numbers, results

    def outage(self, pause_above: float) -> int:
        """How many failed, if that is too many to choose survivors from; otherwise 0."""
        failed, search = int(np.count_nonzero(self.statuses >= _FAILED)), self.search
        if not failed:
            return 0
        everyone = failed == len(self.statuses)
        if search.generation == 0:
            return failed * everyone
        if search.evolution.survivors == "steady_state" and len(self.statuses) < _STREAK:
            return failed * (
                everyone and pause_above < 1 and search.state.failure_streak + failed >= _STREAK
            )
        return failed * (failed > pause_above * len(self.statuses))
