"""Who is better than whom."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from evodb.arrays import Floats, Ints
from evodb.events import FITNESS, POLE, SIZE, VIOLATION
from evodb.settings import Settings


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

    def objectives(self, scores: Floats) -> Floats:
        return scores[:, FITNESS : FITNESS + len(self.signs)] * self.signs

    def losses(self, scores: Floats) -> Floats:
        """The first objective, to minimise, with the penalties of a formula; inf for no score."""
        losses = scores[:, FITNESS] * self.signs[0]
        evolution = self.settings.evolution
        if evolution.size_pressure or evolution.pole_penalty:
            losses -= self.signs[0] * (self.ideal or 0.0)
            if self.ideal is not None:
                losses = np.maximum(losses, max(self.tolerance, 1e-300))
            factors = 1 + evolution.size_pressure * scores[:, SIZE]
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
        import moocore  # only runs with several objectives pay for the import

        rows = (~np.isnan(scores[:, FITNESS]) & (scores[:, VIOLATION] == 0)).nonzero()[0]
        if len(rows):
            rows = rows[moocore.is_nondominated(self.objectives(scores[rows]), keep_weakly=True)]
        return np.asarray(rows)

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
            costs[feasible] = _crowded_fronts(self.objectives(scores[feasible]))
        else:
            costs[feasible] = np.unique(costs[feasible], return_inverse=True)[1]
        costs[infeasible] = len(costs) + np.unique(violations[infeasible], return_inverse=True)[1]
        return costs


def _crowded_fronts(points: Floats) -> Floats:
    """The index of each point's front, plus up to a half that grows with its crowding."""
    import moocore

    if not len(points):
        return np.empty(0)
    fronts = moocore.pareto_rank(points)
    fronts = fronts - fronts.min()
    distances = np.zeros(len(points))
    for values in points.T:
        order = np.lexsort((values, fronts))
        ranked, front = values[order], fronts[order]
        edges = np.concatenate(([True], front[1:] != front[:-1], [True]))
        first, last = edges[:-1], edges[1:]
        extent = np.maximum(ranked[last] - ranked[first], np.finfo(float).tiny)[front]
        gaps = np.full(len(points), np.inf)
        inner = (~(first | last)).nonzero()[0]
        gaps[inner] = (ranked[inner + 1] - ranked[inner - 1]) / extent[inner]
        distances[order] += gaps
    return np.asarray(fronts + 0.5 / (1 + distances))
