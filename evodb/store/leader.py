"""The best of a run so far, which may be in a generation that is still open."""

from collections.abc import Sequence

import numpy as np

from evodb.arrays import NO_INTS, Ints
from evodb.events import FITNESS
from evodb.state import State
from evodb.store.attempts import scores_as_of
from evodb.store.reader import Reader
from evodb.store.rows import Attempts


class Leader:
    """With hour-long evaluations a generation lasts for days, so its results count at once."""

    _ids: Ints
    _is_open: bool  # whether results of the open generation can count

    def __init__(self, reader: Reader, state: State) -> None:
        self._rules, self.ranking = reader.rules(), reader.rules().ranking
        self._take(state)
        if (best := reader.record.best_id) and self._is_open and best not in self._ids:
            self._ids = np.array([best])
            self._scores = scores_as_of(reader, [best], state.generation + 1)

    def _take(self, state: State) -> None:
        self._state, champion = state, state.archive[:1]
        self._ids, self._scores = champion.ids, champion.scores
        # A table's generations are brief, and scores by a fork's new fitness have no champion yet.
        is_stale = self._rules.rescore and 0 < self._rules.generation == state.generation + 1
        self._is_open = not (self._rules.recipe or is_stale)

    def after(self, state: State | None, batches: Sequence[Attempts]) -> tuple[int, float] | None:
        """Its id and fitness after one more commit, unless the state's champion is to stand."""
        if state:
            self._take(state)
        generation, members = self._state.generation + 1, self._state.population.ids
        results = [each.results for each in batches if each.generation == generation]
        if not (self._is_open and results):
            return None
        ids = np.concatenate([each.ids for each in results])
        scores = np.concatenate([each.scores for each in results])
        rivals = ~np.isin(ids, members) & ~np.isnan(scores[:, FITNESS])
        ids = np.concatenate((NO_INTS, self._ids, ids[rivals]))
        if not len(ids):
            return None
        scores = np.concatenate((self._scores.reshape(-1, scores.shape[1]), scores[rivals]))
        best = self.ranking.best(scores)
        self._ids, self._scores = ids[best : best + 1], scores[best : best + 1]
        return int(ids[best]), float(scores[best, FITNESS])
