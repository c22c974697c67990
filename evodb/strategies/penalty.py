"""A penalty for violating constraints that needs no setting, and knows no scale."""

import numpy as np

from evodb.arrays import Floats
from evodb.events import VIOLATION
from evodb.operators.ranking import Ranking


def penalised_costs(scores: Floats, ranking: Ranking, ahead: int) -> Floats:
    """Costs by which `ahead` infeasible rows come before the best feasible one.

    An optimum often lies on the edge of what is feasible, and is easier to reach from outside. The
    rows that are let ahead are those that gain the most for each unit of their violation.
    """
    losses, violations = ranking.losses(scores), scores[:, VIOLATION]
    if not np.count_nonzero(violations):
        return losses
    best = losses.min(initial=np.inf, where=violations == 0)
    tempting = losses < best
    if best == np.inf or not np.count_nonzero(tempting):
        return ranking.costs(scores)
    with np.errstate(over="ignore"):
        gains = np.sort((best - losses[tempting]) / violations[tempting])
        price = min(gains[max(0, len(gains) - 1 - ahead)], np.finfo(float).max)
        return np.asarray(losses + price * violations)
