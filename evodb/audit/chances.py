"""From a classifier's scores to probabilities, which are calibrated on its training rows."""

from dataclasses import dataclass
from itertools import product

import numpy as np
lazy from scipy.optimize import minimize

from evodb.arrays import Floats
from evodb.problems.table.metrics import class_shares
from evodb.tables.dataset import Dataset

_FOLDS, _RIDGES = 5, (1.0, 0.003)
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
    ) -> Calibration:
        """`scores` has a column for each class."""
        classes, shares = target.astype(np.int64), weights / weights.sum()
        rates = np.log(np.bincount(classes, shares, scores.shape[1]) + 1e-12)
        rates -= rates.mean()
        scores, truth = finite(scores), np.eye(scores.shape[1])[classes]

        def loss(values: Floats) -> tuple[float, Floats]:
            logarithms = _log_softmax(values[0] * scores + values[1] * rates)
            errors = shares[:, None] * (np.exp(logarithms) - truth)
            gradient = np.array([(errors * scores).sum(), errors.sum(axis=0) @ rates])
            return -float(shares @ (logarithms * truth).sum(axis=1)), gradient

        limits = [(1e-6, steepest), (None, None)]
        slope, shift = minimize(loss, np.ones(2), jac=True, bounds=limits, tol=1e-12).x
        return cls(float(slope), tuple((shift * rates).tolist()))

    def logits(self, scores: Floats) -> Floats:
        return np.asarray(self.slope * finite(scores) + self.shifts)

    def __call__(self, scores: Floats) -> Floats:
        return softmax(self.logits(scores))


def softmax(scores: Floats) -> Floats:
    return np.exp(_log_softmax(finite(scores)))


def left_out_scores(design: Floats, table: Dataset, classes: int) -> Floats:
    """Each row's scores under balanced logistic regression, fitted to the other four fifths of the
    rows with the better of two ridges."""
    truth, shares = (
        np.eye(classes)[table.target.astype(np.int64)],
        class_shares(table.target, table.shares),
    )
    folds = table.target.argsort(kind="stable").argsort() % _FOLDS
    found = np.zeros((len(_RIDGES), *truth.shape))
    for (place, ridge), fold in product(enumerate(_RIDGES), range(_FOLDS)):
        out = folds == fold
        weights = _logistic(design[~out], truth[~out], shares[~out], ridge / len(design))
        found[place, out] = design[out] @ weights
    return np.asarray(max(found, key=lambda it: shares @ (_log_softmax(it) * truth).sum(axis=1)))


def _logistic(design: Floats, truth: Floats, shares: Floats, ridge: float) -> Floats:
    def loss(flat: Floats) -> tuple[float, Floats]:
        logarithms = _log_softmax(design @ flat.reshape(design.shape[1], -1))
        gradient = design.T @ (shares[:, None] * (np.exp(logarithms) - truth))
        value = ridge * flat @ flat / 2 - shares @ (logarithms * truth).sum(axis=1)
        return float(value), gradient.ravel() + ridge * flat

    start = np.zeros(design.shape[1] * truth.shape[1])
    found = minimize(loss, start, jac=True, method="L-BFGS-B", options={"maxiter": 60})
    return np.asarray(found.x.reshape(design.shape[1], -1))


def finite(scores: Floats) -> Floats:
    """An undefined score is the lowest, as it is in a prediction."""
    return np.nan_to_num(scores, nan=-_LARGEST_SCORE).clip(-_LARGEST_SCORE, _LARGEST_SCORE)


def _log_softmax(scores: Floats) -> Floats:
    excess = scores - scores.max(axis=1, keepdims=True)
    return np.asarray(excess - np.log(np.exp(excess).sum(axis=1, keepdims=True)))
