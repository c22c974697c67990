"""Whether a search is still getting anywhere."""

import math
from dataclasses import dataclass

import numpy as np

from evodb.events import VIOLATION
from evodb.strategies.continuous.phase import Remembered
from evodb.strategies.generation import Children, Generation

# A gain is notable if it is either of these. The first alone would overlook all that follows a
# start with huge losses, and the second all gains of a loss that has a large offset.
_OF_WHOLE_GAIN, _OF_LOSS = 1e-4, 1e-3


@dataclass
class Headway(Remembered):
    first: float = math.inf  # the median loss, when something was first feasible
    loss: float = math.inf  # of the best, at the last notable gain
    idle: int = 0  # evaluations since then

    @classmethod
    def of(cls, generation: Generation) -> Headway:
        memory = generation.state.memory
        return cls.recalled(memory, "headway") if "headway_idle" in memory else cls()

    @classmethod
    def after(cls, generation: Generation, children: Children) -> Headway:
        before, scores = cls.of(generation), children.all_scores
        losses = generation.ranking.losses(scores)
        feasible = np.sort(losses[(scores[:, VIOLATION] == 0) & (losses < math.inf)]).tolist()
        if not feasible:
            return cls()
        if before.first == math.inf:
            return cls(first=feasible[len(feasible) // 2], loss=feasible[0])
        best = feasible[0]
        if before.loss - best > min(_OF_WHOLE_GAIN * (before.first - best), _OF_LOSS * abs(best)):
            return cls(before.first, best)
        return cls(before.first, before.loss, before.idle + len(children.ids))
