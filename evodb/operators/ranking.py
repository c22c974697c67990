"""Who is better than whom."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from evodb.arrays import Floats, Ints
from evodb.events import FITNESS, POLE, SIZE, VIOLATION
from evodb.settings import Settings
lazy from evodb.operators import crowding


@dataclass(frozen=True)
class Ranking:
    """Feasible beats infeasible, less violation beats more, and any score beats none.

    `ideal` is the perfect score, where there is one; a score within `tolerance` of it is perfect.
    """

    settings: Settings
    ideal: float | None = None
    tolerance: float = 0.0

    @cached_property
    def signs(self) -> Floats:
        """What turns each objective into one to minimise."""
        directions = self.settings.problem.directions
        return np.array([1.0 if direction == "minimize" else -1.0 for direction in directions])

    @cached_property
    def _maximizing(self) -> bool:
        return bool(self.signs[0] < 0)

    def objectives(self, scores: Floats) -> Floats:
        return scores[:, FITNESS : FITNESS + len(self.signs)] * self.signs

    def losses(self, scores: Floats) -> Floats:
        """The first objective, to minimise, with the penalties of a formula; inf for no score."""
        losses, evolution = scores[:, FITNESS], self.settings.evolution
        if self._maximizing:
            losses = -losses
        if evolution.size_pressure or evolution.pole_penalty:
            losses = losses - self.signs[0] * (self.ideal or 0.0)
            if self.ideal is not None:
                losses = np.maximum(losses, max(self.tolerance, 1e-300))
            factors = np.exp(np.minimum(evolution.size_pressure * scores[:, SIZE], 300))
            factors *= 1 + evolution.pole_penalty * scores[:, POLE]
            with np.errstate(over="ignore"):
                losses = np.where(losses > 0, losses * factors, losses / factors)
        return np.asarray(np.fmin(losses, np.inf))

    def order(self, scores: Floats) -> Ints:
        """Rows from best to worst by the objectives in turn; among equals the first is first."""
        losses = self.losses(scores)
        keys = (*self.objectives(scores).T[:0:-1], losses, scores[:, VIOLATION], losses == np.inf)
        return np.lexsort(keys)

    def best(self, scores: Floats) -> int:
        """The first row of `order`."""
        if len(self.signs) > 1 or np.count_nonzero(scores[:, VIOLATION]):
            return int(self.order(scores)[0])
        return int(self.losses(scores).argmin())

    def front(self, scores: Floats) -> Ints:
        """The feasible rows that no other dominates."""
        rows = (~np.isnan(scores[:, FITNESS]) & (scores[:, VIOLATION] == 0)).nonzero()[0]
        return np.asarray(rows[crowding.non_dominated(self.objectives(scores)[rows])])

    def costs(self, scores: Floats) -> Floats:
        """One number a row for selection and survival: lower is better, inf is no score.

        With several objectives this is NSGA-II's order: by front, then by crowding distance.
        """
        costs = self.losses(scores)
        violations = scores[:, VIOLATION]
        if len(self.signs) == 1 and not np.count_nonzero(violations):
            return costs
        scored = costs < np.inf
        feasible, infeasible = scored & (violations == 0), scored & (violations > 0)
        if len(self.signs) > 1:
            costs[feasible] = crowding.crowded_fronts(self.objectives(scores)[feasible])
        else:
            costs[feasible] = _ranks(costs[feasible])
        if np.count_nonzero(infeasible):
            costs[infeasible] = len(costs) + 1 + _ranks(violations[infeasible])
        return costs


def _ranks(values: Floats) -> Ints:
    """How many values are lower than each."""
    return np.sort(values).searchsorted(values)
