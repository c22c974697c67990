"""When a generation ends: once all of it is scored, or as soon as a worker would be idle."""

import numpy as np

from evodb.engine.calls import CallBudget
from evodb.engine.generation import OpenGeneration, OverlappingGeneration
from evodb.evaluation.executors import Executor
from evodb.settings import Settings
from evodb.strategies.decisions import Decisions


class Pace:
    """That of a synchronous run. Without an executor, scores come from `tell`."""

    generation_type = OpenGeneration

    def __init__(
        self, settings: Settings, executor: Executor | None, calls: CallBudget | None
    ) -> None:
        self.settings, self.executor, self.calls = settings, executor, calls

    def fit(self, decisions: Decisions) -> bool:
        """Suit a generation to the workers and the budget, unless there is no room for one."""
        return not self.calls or decisions.fit_within(self.calls.left)

    def may_leave(self, opened: OpenGeneration) -> int:
        """How many may still be without a score when it is closed."""
        return 0


class AsynchronousPace(Pace):
    generation_type = OverlappingGeneration

    @property
    def _capacity(self) -> int:
        """How many are kept under way."""
        if self.executor:
            return self.executor.capacity
        workers = self.settings.evaluation.workers
        return workers if workers > 1 else self.settings.evolution.population

    def fit(self, decisions: Decisions) -> bool:
        free = self._capacity - len(decisions.state.pending)
        decisions.fewest_founders = free
        if self.executor:  # so that a whole population has arrived when a worker is next free
            decisions.fewest_founders += decisions.generation.size - 1
        elif not decisions.founding:
            decisions.generation.room = max(1, free)
        return super().fit(decisions)

    def may_leave(self, opened: OpenGeneration) -> int:
        assert isinstance(opened, OverlappingGeneration)
        decisions, owed = opened.decisions, int(np.count_nonzero(~opened.has_arrived))
        is_last = opened.task.generation == self.settings.stop.generations
        is_last = is_last or bool(self.calls and self.calls.left <= owed)
        if is_last or decisions.is_interlude or not opened.builder.size:
            return 0
        if decisions.founding:
            founders = opened.has_arrived & (opened.task.ids >= decisions.state.next_id)
            if not decisions.are_viable(opened.scores[founders]):  # nobody to breed from yet
                return max(0, min(self._capacity, owed) - 1)
        return self._capacity - 1
