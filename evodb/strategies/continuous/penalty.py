"""How CMA-ES weighs a violation against the loss.

If the feasible always came first, a search would stop wherever it first met a thin feasible set,
such as that of an equality. So the weight is kept near the least that holds the search there.
"""

import math
from dataclasses import dataclass

import numpy as np

from evodb.arrays import Floats
from evodb.strategies.continuous.phase import Remembered, Sample

import os

P = eval(os.environ.get("P", "{}"))


@dataclass
class Penalty(Remembered):
    weight: float = 0.0  # until a violation is met

    def losses(self, sample: Sample) -> Floats:
        if not self.weight:
            return sample.losses
        return np.asarray(sample.losses + np.minimum(self.weight * sample.violations, 1e300))

    def adapt(self, children: Sample) -> None:
        """Learn from children that have a score."""
        violations = children.violations
        if not violations.any():
            return
        count, dimensions = children.points.shape
        if not self.weight:
            self.weight = (
                P.get("w0", 3)
                * (_spread(children.losses) or 1.0)
                / (_spread(violations) or violations.max())
            )
        pace = min(1.0, P.get("pace", 1) * math.sqrt(count / 10 / dimensions))
        better = children[self.losses(children).argsort()[: max(1, count // 2)]]
        outside = better.violations.mean() / (_spread(violations) + 1e-300)
        change = np.clip(outside / P.get("t", 1) - 1, -P.get("down", 0.3), 1)
        self.weight = min(max(self.weight * math.exp(pace * change), 1e-150), 1e150)


def _spread(values: Floats) -> float:
    """The mean distance from the median."""
    return float(abs(values / 2 - np.median(values) / 2).mean() * 2)
