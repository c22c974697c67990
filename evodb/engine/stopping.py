"""Stop rules. They are checked between generations, and decide nothing about the search."""

import os
import time
from collections import deque
from contextlib import suppress

import psutil

from evodb.events import FITNESS, VIOLATION, Round
from evodb.operators.ranking import Ranking
from evodb.state import State
from evodb.store.reader import Reader

_SHRINKING = 25  # generations that size pressure gets to shorten a perfect formula


class Stopper:
    def __init__(self, reader: Reader, ranking: Ranking) -> None:
        self.stop, self.ranking = ranking.settings.stop, ranking
        self._cpu_offset, self._workers_cpu, self._polled = 0.0, 0.0, time.monotonic()
        self._cpu_offset = reader.record.cpu_seconds - self.cpu_seconds()
        last = reader.record.generation
        first = max(last - (self.stop.stall or 0), reader.scored_from())
        self.recent: deque[Round] = deque(maxlen=(self.stop.stall or 0) + 1)
        self.recent.extend(closed for closed in reader.rounds(first, last) if closed.kept)

    def cpu_seconds(self) -> float:
        """Of this process and its workers, over all the times that the run was resumed."""
        if self.stop.cpu_seconds and time.monotonic() - self._polled > 0.1:
            self._polled, self._workers_cpu = time.monotonic(), 0.0
            for child in psutil.Process().children(recursive=True):
                with suppress(psutil.Error):
                    self._workers_cpu += sum(child.cpu_times()[:4])
        return self._cpu_offset + sum(os.times()[:4]) + self._workers_cpu

    def spent(self, state: State, seconds: float) -> dict[str, float]:
        """The share of each budget that is used up."""
        stop, shares = self.stop, {}
        if stop.generations is not None:
            shares["generations"] = state.generation / stop.generations if stop.generations else 1.0
        if stop.evaluations:
            shares["evaluations"] = state.evaluations / stop.evaluations
        if stop.max_seconds:
            shares["max_seconds"] = seconds / stop.max_seconds
        if stop.cpu_seconds:
            shares["cpu_seconds"] = self.cpu_seconds() / stop.cpu_seconds
        return shares

    def reached(self, state: State, seconds: float) -> str | None:
        """The rule that ends the run here, if one does."""
        if not self.recent:
            return None
        stop, ranking, latest = self.stop, self.ranking, self.recent[-1]
        sign = ranking.signs[0]
        if len(state.archive) and not state.archive.scores[0, VIOLATION]:
            best = state.archive.scores[0, FITNESS] * sign
            if stop.target_fitness is not None and best <= stop.target_fitness * sign:
                return "target_fitness"
            if (
                stop.perfect
                and ranking.ideal is not None
                and best <= ranking.ideal * sign + ranking.tolerance
            ):
                shrinking = state.generation < state.archive.entered[0] + _SHRINKING
                if not (shrinking and ranking.settings.evolution.size_pressure):
                    return "perfect"
        if stop.stall and len(self.recent) > stop.stall:
            then, now = self.recent[0].champion_fitness, latest.champion_fitness
            # A champion's fitness moves the wrong way only when it is better in some other way.
            if then is not None and now is not None and self._gain(then, now) <= stop.epsilon:
                return "stall"
        if stop.diversity is not None and (latest.diversity or 0.0) < stop.diversity:
            return "diversity"
        return next(
            (rule for rule, share in self.spent(state, seconds).items() if share >= 1), None
        )

    def _gain(self, then: float, now: float) -> float:
        if not self.ranking.settings.evolution.rescore:
            return abs(now - then)
        sign = float(self.ranking.signs[0])  # noisy scores rise and fall, so take the best since
        return max(sign * (then - (closed.champion_fitness or now)) for closed in self.recent)
