"""From a classifier's scores to probabilities, which are calibrated on its training rows."""

from dataclasses import dataclass

import numpy as np

from evodb.arrays import Floats

_LARGEST_SCORE = 1e6


@dataclass(frozen=True)
class Calibration:
    """The probabilities are the softmax of `slope * scores + shifts`.

    Scores are fitted as if all classes were equally common; the shifts bring back their rates.
    """

    slope: float
    shifts: tuple[float, ...]

    @classmethod
    def fitted(
        cls, scores: Floats, target: Floats, weights: Floats, steepest: float
    ) -> "Calibration":
        """`scores` has a column for each class."""
        from scipy.optimize import minimize  # which is slow to import

        classes, shares = target.astype(np.int64), weights / weights.sum()
        rates = np.log(np.bincount(classes, shares, scores.shape[1]) + 1e-12)
        rates -= rates.mean()
        scores, truth = _finite(scores), np.eye(scores.shape[1])[classes]

        def loss(values: Floats) -> tuple[float, Floats]:
            logarithms = _log_softmax(values[0] * scores + values[1] * rates)
            errors = shares[:, None] * (np.exp(logarithms) - truth)
            gradient = np.array([(errors * scores).sum(), errors.sum(axis=0) @ rates])
            return -float(shares @ (logarithms * truth).sum(axis=1)), gradient

        limits = [(1e-6, steepest), (None, None)]
        slope, shift = minimize(loss, np.ones(2), jac=True, bounds=limits, tol=1e-12).x
        return cls(float(slope), tuple((shift * rates).tolist()))

    def __call__(self, scores: Floats) -> Floats:
        return np.exp(_log_softmax(self.slope * _finite(scores) + self.shifts))


def _finite(scores: Floats) -> Floats:
    """An undefined score is the lowest, as it is in a prediction."""
    return np.nan_to_num(scores, nan=-_LARGEST_SCORE).clip(-_LARGEST_SCORE, _LARGEST_SCORE)


def _log_softmax(scores: Floats) -> Floats:
    excess = scores - scores.max(axis=1, keepdims=True)
    return np.asarray(excess - np.log(np.exp(excess).sum(axis=1, keepdims=True)))
