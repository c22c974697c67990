"""Fitness functions for a table. Each scores a matrix with a row of predictions an individual."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from msgspec import Struct

from evodb.arrays import Array, Floats
from evodb.errors import EvodbError
from evodb.floats import as_floats
from evodb.settings import Amount, Direction

METRICS: dict[str, type["TableMetric"]] = {}


def class_shares(target: Floats) -> Floats:
    """A weight for each row, such that each class has half of the whole."""
    return np.asarray(0.5 / np.where(target, target.sum(), len(target) - target.sum()))


class TableMetric(Struct):
    name: ClassVar[str]
    direction: ClassVar[Direction] = "maximize"
    classes: ClassVar[bool] = False  # whether it needs a target of two classes
    balanced: ClassVar[bool] = False  # whether each class counts equally in fitted weights

    def __init_subclass__(cls) -> None:
        if "name" in cls.__dict__:
            METRICS[cls.name] = cls

    @property
    def labels(self) -> bool:
        """Whether, under `classify`, it is given predicted classes in place of raw outputs."""
        return self.classes

    def score(self, predictions: Floats, target: Floats) -> Floats:
        raise NotImplementedError

    def check(self, target: Floats) -> None:
        """Refuse a target for which the metric is undefined."""

    def perfection(self, target: Floats) -> tuple[float | None, float]:
        """The perfect score, and how far from it rounding may leave a perfect formula."""
        error = 0.0 if self.classes else np.sqrt(1e-20 * target.var() + 1e-30 * np.mean(target**2))
        near = target + error * (-1) ** np.arange(len(target))
        ideal, blurred = self.score(np.array([target, near]), target).tolist()
        return ideal, max(abs(blurred - ideal), abs(ideal) * 1e-14)


class SquaredError(TableMetric):
    """A function of the mean squared error, which the interpreter sums as it goes."""

    direction: ClassVar[Direction] = "minimize"

    def of_mse(self, mse: Floats, variance: float) -> Floats:
        return mse

    def score(self, predictions: Floats, target: Floats) -> Floats:
        weights = class_shares(target) if self.balanced else None
        mse = np.average((predictions - target) ** 2, axis=1, weights=weights)
        return self.of_mse(mse, float(target.var()))


class MeanSquaredError(SquaredError):
    name = "mse"


class RootMeanSquaredError(SquaredError):
    name = "rmse"

    def of_mse(self, mse: Floats, variance: float) -> Floats:
        return np.sqrt(mse)


class BalancedSquaredError(SquaredError):
    """The mean of the two classes' mean squared errors against 0 and 1."""

    name = "balanced_mse"
    classes = balanced = True

    @property
    def labels(self) -> bool:
        return False


class BalancedLogLoss(TableMetric):
    """The mean of the two classes' log losses, the output being the log odds of the positive."""

    name = "balanced_log_loss"
    direction = "minimize"
    classes = balanced = True

    @property
    def labels(self) -> bool:
        return False

    def perfection(self, target: Floats) -> tuple[float, float]:
        return 0.0, 1e-9

    def score(self, predictions: Floats, target: Floats) -> Floats:
        wrongness = predictions * (1 - 2 * target)
        losses = np.maximum(wrongness, 0) + np.log1p(np.exp(-np.abs(wrongness)))
        return np.asarray((losses * class_shares(target)).sum(axis=1))


class Determination(SquaredError):
    """The coefficient of determination, 1 - MSE / variance."""

    name = "r2"
    direction = "maximize"

    def check(self, target: Floats) -> None:
        if not np.ptp(target):
            raise EvodbError(f"{self.name} is undefined for a target that never changes")

    def of_mse(self, mse: Floats, variance: float) -> Floats:
        return 1 - mse / variance


class SquaredCorrelation(TableMetric):
    """Pearson's r squared; 0 for a constant prediction."""

    name = "squared_correlation"
    check = Determination.check

    def score(self, predictions: Floats, target: Floats) -> Floats:
        shifted = predictions - predictions[:, :1]
        centred, deviations = shifted - shifted.mean(axis=1, keepdims=True), target - target.mean()
        # Fourth powers of the target could overflow. Dividing by a power of two rounds nothing.
        _, exponent = np.frexp(np.abs(deviations).max())
        deviations = np.ldexp(deviations, -exponent)
        spread = (centred**2).sum(axis=1) * (deviations**2).sum()
        return np.minimum(_ratio((centred * deviations).sum(axis=1) ** 2, spread), 1)


class ByError(TableMetric):
    """A metric of e = |P - T| or, if `relative`, of e / |T|."""

    relative: bool = False

    def check(self, target: Floats) -> None:
        if self.relative and not target.all():
            raise EvodbError("a relative error is undefined where the target is 0")

    def errors(self, predictions: Floats, target: Floats) -> Floats:
        errors = np.abs(predictions - target)
        return errors / np.abs(target) if self.relative else errors


class MeanAbsoluteError(ByError):
    name = "mae"
    direction = "minimize"

    def score(self, predictions: Floats, target: Floats) -> Floats:
        return np.asarray(self.errors(predictions, target).mean(axis=1))


class RelativeSquaredError(ByError):
    relative: bool = True

    name = "relative_mse"
    direction = "minimize"

    def score(self, predictions: Floats, target: Floats) -> Floats:
        return np.asarray((self.errors(predictions, target) ** 2).mean(axis=1))


class Hits(ByError):
    """The number of cases within `precision`, or classified rightly."""

    precision: Amount = 0.01

    name = "hits"

    @property
    def labels(self) -> bool:
        return True

    def perfection(self, target: Floats) -> tuple[float, float]:
        return len(target), 0.0

    def score(self, predictions: Floats, target: Floats) -> Floats:
        return np.asarray((self.errors(predictions, target) <= self.precision).sum(axis=1), float)


class SelectionRange(ByError):
    """The sum of `range` - e, with e in percent if `relative`, and 0 within `precision`."""

    range: Amount = 100.0
    precision: Amount = 0.01

    name = "selection_range"

    def score(self, predictions: Floats, target: Floats) -> Floats:
        errors = self.errors(predictions, target) * (100 if self.relative else 1)
        errors[errors <= self.precision] = 0
        return np.asarray(np.maximum(self.range - errors, 0).sum(axis=1))


def _ratio(part: Array, whole: Array) -> Floats:
    return np.divide(part, whole, out=np.zeros(len(part)), where=whole != 0)


class Confusion(TableMetric):
    """A metric of the counts of true and false positives and negatives: tp, fp, tn and fn."""

    classes = balanced = True

    def of_counts(self, tp: Array, fp: Array, tn: Array, fn: Array) -> Array:
        raise NotImplementedError

    def score(self, predictions: Floats, target: Floats) -> Floats:
        tp = np.einsum("ij,j->i", predictions, target)
        fp, fn = predictions.sum(axis=1) - tp, target.sum() - tp
        return np.asarray(self.of_counts(tp, fp, len(target) - tp - fp - fn, fn), float)


class HitsWithPenalty(Confusion):
    name = "hits_with_penalty"

    def of_counts(self, tp: Array, fp: Array, tn: Array, fn: Array) -> Array:
        return np.where((tp == 0) | (tn == 0), 0, tp + tn)


class SensitivitySpecificity(Confusion):
    name = "sensitivity_specificity"

    def of_counts(self, tp: Array, fp: Array, tn: Array, fn: Array) -> Array:
        return _ratio(tp, tp + fn) * _ratio(tn, tn + fp)


class PredictiveValues(Confusion):
    name = "ppv_npv"

    def of_counts(self, tp: Array, fp: Array, tn: Array, fn: Array) -> Array:
        return _ratio(tp, tp + fp) * _ratio(tn, tn + fn)


class BalancedAccuracy(Confusion):
    name = "balanced_accuracy"

    def of_counts(self, tp: Array, fp: Array, tn: Array, fn: Array) -> Array:
        return (_ratio(tp, tp + fn) + _ratio(tn, tn + fp)) / 2


@dataclass(frozen=True)
class Metric:
    """A metric of your own: `function(predictions, target)` scores one individual's outputs."""

    function: Callable[[Floats, Floats], float]
    direction: Direction


class OwnMetric(TableMetric):
    metric: Metric

    def perfection(self, target: Floats) -> tuple[None, float]:
        return None, 0.0

    def score(self, predictions: Floats, target: Floats) -> Floats:
        returned = [self.metric.function(row, target.copy()) for row in predictions]
        scores = as_floats(returned, "a metric's scores")
        if scores.ndim != 1:
            raise EvodbError(f"a metric returns one number, not an array of {scores.shape[1:]}")
        return scores
