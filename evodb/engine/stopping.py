"""Stop rules. They are checked between generations, and decide nothing about the search."""

import os
import time
from contextlib import suppress
from typing import Any

import psutil

from evodb.engine.calls import CallBudget
from evodb.engine.stall import StallWatch
from evodb.events import FITNESS, VIOLATION, Closing, Round
from evodb.settings import Stop
from evodb.state import State
from evodb.store.reader import Reader

_SHRINKING = 25  # generations that size pressure gets to shorten a perfect formula
_POLL_SECONDS = 0.1  # between looks at the workers' CPU time


class Stopper:
    def __init__(self, reader: Reader, stop: Stop, calls: CallBudget | None) -> None:
        self.stop, self.calls, self.ranking = stop, calls, reader.rules().ranking
        self._cpu_offset, self._workers_cpu, self._polled_at = 0.0, 0.0, time.monotonic()
        self._cpu_offset = reader.record.cpu_seconds - self.cpu_seconds()
        self._stall = StallWatch(reader, stop.stall, stop.epsilon) if stop.stall else None
        self.latest: Round | None = None  # of those that were scored by the present fitness
        if (last := reader.record.generation) >= reader.scored_from():
            self.latest = reader.rounds(last, last)[-1]

    def add(self, state: State, closing: Closing) -> None:
        self.latest = closing.round
        if self.calls:
            self.calls.close_generation(state.generation)
        if self._stall:
            self._stall.add(state, closing)

    def cpu_seconds(self) -> float:
        """Of this process and its workers, over all the times that the run was resumed."""
        if self.stop.cpu_seconds and time.monotonic() - self._polled_at > _POLL_SECONDS:
            self._polled_at, total = time.monotonic(), 0.0
            for child in psutil.Process().children(recursive=True):
                with suppress(psutil.Error):
                    total += _with_children(child.cpu_times())
            self._workers_cpu = total  # in one step, since the bar's thread asks too
        return self._cpu_offset + _with_children(os.times()) + self._workers_cpu

    def spent(self, state: State, seconds: float) -> dict[str, float]:
        """The share of each budget that is used up."""
        stop, shares = self.stop, {}
        if stop.generations is not None:
            shares["generations"] = state.generation / stop.generations if stop.generations else 1.0
        if stop.evaluations:
            made = self.calls.made if self.calls else state.evaluations
            shares["evaluations"] = made / stop.evaluations
        if stop.max_seconds:
            shares["max_seconds"] = seconds / stop.max_seconds
        if stop.cpu_seconds:
            shares["cpu_seconds"] = self.cpu_seconds() / stop.cpu_seconds
        return shares

    def reached(self, state: State, seconds: float) -> str | None:
        """The rule that ends the run here, if one does."""
        if not self.latest:
            return None
        if rule := self._goal(state):
            return rule
        if self._stall and self._stall.stalled:
            return "stall"
        if self.stop.diversity is not None and (self.latest.diversity or 0.0) < self.stop.diversity:
            return "diversity"
        for rule, share in self.spent(state, seconds).items():
            if share >= 1:
                return rule
        is_idle = self.calls and self.calls.exhausted(state.generation)
        return "exhausted" if is_idle and not len(state.pending) else None

    def _goal(self, state: State) -> str | None:
        stop, ranking, champions = self.stop, self.ranking, state.archive
        has_goal = stop.target_fitness is not None or ranking.ideal is not None
        if not has_goal or not len(champions) or champions.scores[0, VIOLATION]:
            return None
        sign = ranking.signs[0]
        best = champions.scores[0, FITNESS] * sign
        if stop.target_fitness is not None and best <= stop.target_fitness * sign:
            return "target_fitness"
        if not stop.perfect or ranking.ideal is None:
            return None
        shrinking = state.generation < champions.entered[0] + _SHRINKING
        if shrinking and ranking.settings.evolution.size_pressure:
            return None
        return "perfect" if best <= ranking.ideal * sign + ranking.tolerance else None


def _with_children(times: Any) -> float:
    return float(times.user + times.system + times.children_user + times.children_system)
