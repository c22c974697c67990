"""How CMA-ES weighs a violation against the loss.

If the feasible always came first, a search would stop wherever it first met a thin feasible set,
such as that of an equality. So the weight is kept near the least that holds the search there.
"""

import math
from dataclasses import dataclass

import numpy as np

from evodb.arrays import Floats
from evodb.strategies.continuous.phase import Remembered, Sample

_FAR = 2.0


@dataclass
class Penalty(Remembered):
    weight: float = 0.0  # until a violation is met
    outside: float = 0.0  # how far the last children were from the feasible set, in their spreads

    @property
    def is_far_outside(self) -> bool:
        return self.outside > _FAR

    def losses(self, sample: Sample) -> Floats:
        if not self.weight:
            return sample.losses
        return np.asarray(sample.losses + self.weight * sample.violations)

    def adapt(self, children: Sample) -> None:
        """Learn from children that have a score."""
        violations = children.violations
        if not violations.any():
            return
        count, dimensions = children.points.shape
        losses = _spread(children.losses) or 1.0
        self.weight = self.weight or 3 * losses / (_spread(violations) or violations.max())
        better = violations[self.losses(children).argsort()[: max(2, count // 2)]]
        # This is below 1 while the children straddle the edge of the feasible set. Its second
        # form sees a constraint of small scale beside a large one that the better children meet.
        self.outside = max(
            better.mean() / (_spread(violations) + 1e-150),
            np.median(better) / (2 * _spread(better) + 1e-150),
        )
        pace = min(1.0, 0.2 * math.sqrt(count / dimensions))
        weight = self.weight * math.exp(pace * min(max(self.outside / 1.1 - 1, -0.3), 1))
        if self.is_far_outside and _spread(better):
            weight = max(weight, min(losses / _spread(better), 30 * weight))
        self.weight = min(max(weight, 1e-100), 1e100)


def _spread(values: Floats) -> float:
    """The mean distance from the median."""
    return float(abs(values - np.median(values)).mean())
