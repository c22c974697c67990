"""What stands in for the strategy of a run whose search is an outside optimiser's."""

import numpy as np

from evodb.arrays import Flags, Floats
from evodb.operators.ranking import Ranking
from evodb.strategies.base import Strategy

_LARGEST_FRONT = 1000  # of earlier individuals


class Recorded(Strategy):
    """It proposes nothing; `engine.outside` makes the births."""

    @staticmethod
    def staying(scores: Floats, members: int, ranking: Ranking) -> Flags:
        """The latest calls are the population, along with earlier ones that are on the front."""
        stay = np.arange(len(scores)) >= members
        if len(ranking.signs) > 1:
            front = ranking.front(scores)
            if len(front) > _LARGEST_FRONT:
                front = front[ranking.costs(scores[front]).argsort()[:_LARGEST_FRONT]]
            stay[front] = True
        return stay if stay.any() else ~stay
