"""Who stays for the next generation."""

import numpy as np

from evodb.arrays import NO_INTS, Flags, Floats, Ints
from evodb.events import FITNESS, VIOLATION
from evodb.operators.ranking import Ranking


def elites(costs: Floats, count: int) -> Ints:
    """The rows of the best `count` that have a score; among equals, the oldest."""
    if not count:
        return NO_INTS
    rows = np.array([costs.argmin()]) if count == 1 else costs.argsort(kind="stable")[:count]
    return np.asarray(rows[costs[rows] < np.inf])


def not_culled(scores: Floats, ranking: Ranking) -> Flags:
    """Who is not culled."""
    evolution, sign = ranking.settings.evolution, ranking.signs[0]
    kept = np.ones(len(scores), bool)
    if evolution.cull_past is not None:
        kept &= scores[:, FITNESS] * sign <= evolution.cull_past * sign
    if evolution.cull_illegal:
        kept &= ~np.isnan(scores[:, FITNESS]) & (scores[:, VIOLATION] == 0)
    return kept


def survivors(scores: Floats, elders: int, protected: Ints, ranking: Ranking) -> Flags:
    """Who stays, of a population of `elders` followed by its children."""
    evolution = ranking.settings.evolution
    kept = not_culled(scores, ranking)
    if evolution.survivors == "generational":
        stay = kept.copy()
        stay[:elders] = False
        stay[protected] = kept[protected]
        return stay if np.count_nonzero(stay) else kept
    costs = ranking.costs(scores)
    if evolution.survivors == "steady_state":
        kept[elders:] &= costs[elders:] < np.inf
        costs[elders:] = -np.inf  # a child that has a score enters, however poor
    costs[protected] = -np.inf
    # Among equals the youngest stay, so that neutral changes can drift.
    rows = kept.nonzero()[0][::-1]
    kept[rows[costs[rows].argsort(kind="stable")[evolution.population :]]] = False
    return kept
