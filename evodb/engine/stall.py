"""The stop rule `stall`: whether the best has lately improved, in the order that selection uses."""

from collections import deque
from typing import NamedTuple

import numpy as np

from evodb.arrays import NO_FLOATS, Floats
from evodb.events import VIOLATION, Closing
from evodb.state import State
from evodb.store import summaries
from evodb.store.attempts import scores_as_of
from evodb.store.reader import Reader


class _Standing(NamedTuple):
    """How good a generation's champion is, and its front in each further objective."""

    violation: float
    losses: list[float]

    def beats(self, other: _Standing, epsilon: float) -> bool:
        if self.violation != other.violation:
            return self.violation < other.violation
        pairs = zip(self.losses, other.losses, strict=False)
        return any(now < then - epsilon for now, then in pairs)


class StallWatch:
    def __init__(self, reader: Reader, generations: int, epsilon: float) -> None:
        self.ranking, self.epsilon = reader.rules().ranking, epsilon
        self.standings: deque[_Standing | None] = deque(maxlen=generations + 1)
        # Only rescoring, or the loss of a front's member, can make a standing worse.
        self.may_worsen = self.ranking.settings.evolution.rescore or len(self.ranking.signs) > 1
        self._recall(reader, max(reader.record.generation - generations, reader.scored_from()))

    def _recall(self, reader: Reader, first: int) -> None:
        last_champion, several = None, len(self.ranking.signs) > 1
        for closed in reader.rounds(first, reader.record.generation):
            if not closed.kept:
                continue
            if closed.champion_id is None:
                self.standings.append(None)
            elif closed.champion_id == last_champion and not self.may_worsen:
                self.standings.append(self.standings[-1])
            else:
                front = summaries.front_ids(reader, closed.generation) if several else []
                scores = scores_as_of(reader, [closed.champion_id, *front], closed.generation)
                self.standings.append(self._standing(scores[:1], scores[1:]))
            last_champion = closed.champion_id

    def add(self, state: State, closing: Closing) -> None:
        if not len(state.archive):
            self.standings.append(None)
            return
        front = state.population.scores[state.population.ids.searchsorted(closing.front)]
        self.standings.append(self._standing(state.archive.scores[:1], front))

    def _standing(self, champion: Floats, front: Floats) -> _Standing:
        further = self.ranking.objectives(front)[:, 1:].min(axis=0) if len(front) else NO_FLOATS
        losses = np.append(self.ranking.losses(champion), further)
        return _Standing(float(champion[0, VIOLATION]), losses.tolist())

    @property
    def stalled(self) -> bool:
        if len(self.standings) != self.standings.maxlen or not (then := self.standings[0]):
            return False
        since = self.standings if self.may_worsen else [self.standings[-1]]
        return not any(standing and standing.beats(then, self.epsilon) for standing in since)
