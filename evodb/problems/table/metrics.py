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

METRICS: dict[str, type[TableMetric]] = {}


WRONG_SIGN = np.pi**2  # the squared size of log(-1)

RowWeights = Floats | float  # with the mean 1


def class_shares(target: Floats, weights: RowWeights = 1.0) -> Floats:
    """A share for each row, such that every class has an equal part of the whole."""
    classes, weights = target.astype(np.int64), np.broadcast_to(weights, target.shape)
    totals = np.bincount(classes, weights)
    return np.asarray(weights / np.count_nonzero(totals) / totals[classes])


def predicted_classes(outputs: Floats, threshold: float) -> Floats:
    """From a matrix of outputs or, for three classes or more, of scores by class and row."""
    return np.asarray(outputs.argmax(axis=1) if outputs.ndim == 3 else outputs >= threshold, float)


class TableMetric(Struct):
    name: ClassVar[str]
    direction: ClassVar[Direction] = "maximize"
    classes: ClassVar[bool] = False  # whether it needs a target of classes
    many_classes: ClassVar[bool] = False  # whether it can score more than two
    balanced: ClassVar[bool] = False  # whether each class counts equally in fitted weights

    def __init_subclass__(cls) -> None:
        if "name" in cls.__dict__:
            METRICS[cls.name] = cls

    @property
    def labels(self) -> bool:
        """Whether, under `classify`, it is given predicted classes in place of raw outputs."""
        return self.classes

    @property
    def is_relative(self) -> bool:
        """Whether an error counts in proportion to its row's target."""
        return False

    @property
    def is_absolute(self) -> bool:
        """Whether it goes by the errors' sizes, and not by their squares."""
        return False

    def score(self, predictions: Floats, target: Floats, weights: RowWeights = 1.0) -> Floats:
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

    def score(self, predictions: Floats, target: Floats, weights: RowWeights = 1.0) -> Floats:
        shares = class_shares(target, weights) * len(target) if self.balanced else weights
        variance = np.mean(weights * (target - np.mean(weights * target)) ** 2)
        return self.of_mse((shares * (predictions - target) ** 2).mean(axis=1), float(variance))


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
    """The mean of the classes' log losses. For two, the output is the log odds of the positive."""

    name = "balanced_log_loss"
    direction = "minimize"
    classes = many_classes = balanced = True

    @property
    def labels(self) -> bool:
        return False

    def perfection(self, target: Floats) -> tuple[float, float]:
        return 0.0, 1e-9

    def score(self, predictions: Floats, target: Floats, weights: RowWeights = 1.0) -> Floats:
        if predictions.ndim == 3:
            excess = predictions - predictions.max(axis=1, keepdims=True)
            own = excess[:, target.astype(np.int64), np.arange(len(target))]
            losses = np.log(np.exp(excess).sum(axis=1)) - own
        else:
            wrongness = predictions * (1 - 2 * target)
            losses = np.maximum(wrongness, 0) + np.log1p(np.exp(-np.abs(wrongness)))
        return np.asarray((losses * class_shares(target, weights)).sum(axis=1))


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

    def score(self, predictions: Floats, target: Floats, weights: RowWeights = 1.0) -> Floats:
        shifted = predictions - predictions[:, :1]
        centred = (shifted - (weights * shifted).mean(axis=1, keepdims=True)) * np.sqrt(weights)
        deviations = (target - np.mean(weights * target)) * np.sqrt(weights)
        # Fourth powers of the target could overflow. Dividing by a power of two rounds nothing.
        _, exponent = np.frexp(np.abs(deviations).max())
        deviations = np.ldexp(deviations, -exponent)
        spread = (centred**2).sum(axis=1) * (deviations**2).sum()
        return np.minimum(_ratio((centred * deviations).sum(axis=1) ** 2, spread), 1)


class ByError(TableMetric):
    """A metric of e = |P - T| or, if `relative`, of e / |T|."""

    relative: bool = False

    @property
    def is_relative(self) -> bool:
        return self.relative

    @property
    def is_absolute(self) -> bool:
        return True

    def check(self, target: Floats) -> None:
        if self.relative and not target.all():
            raise EvodbError("a relative error is undefined where the target is 0")

    def errors(self, predictions: Floats, target: Floats) -> Floats:
        errors = np.abs(predictions - target)
        return errors / np.abs(target) if self.relative else errors


class MeanAbsoluteError(ByError):
    name = "mae"
    direction = "minimize"

    def score(self, predictions: Floats, target: Floats, weights: RowWeights = 1.0) -> Floats:
        return np.asarray((weights * self.errors(predictions, target)).mean(axis=1))


class RelativeSquaredError(ByError):
    relative: bool = True

    name = "relative_mse"
    direction = "minimize"

    @property
    def is_absolute(self) -> bool:
        return False

    def score(self, predictions: Floats, target: Floats, weights: RowWeights = 1.0) -> Floats:
        return np.asarray((weights * self.errors(predictions, target) ** 2).mean(axis=1))


class LogarithmicError(TableMetric):
    """The mean of |log(P / T)|², which for a wrong sign is complex. For multiplicative noise."""

    name = "log_mse"
    direction = "minimize"

    @property
    def is_relative(self) -> bool:
        return True

    def check(self, target: Floats) -> None:
        if not target.all():
            raise EvodbError("noise cannot be multiplicative where the target is 0")

    def perfection(self, target: Floats) -> tuple[float, float]:
        return 0.0, 1e-20

    def score(self, predictions: Floats, target: Floats, weights: RowWeights = 1.0) -> Floats:
        ratios = predictions / target
        losses = np.log(np.abs(ratios)) ** 2 + WRONG_SIGN * (ratios < 0)
        return np.asarray((weights * losses).mean(axis=1))


class Hits(ByError):
    """The number of cases within `precision`, or classified rightly."""

    precision: Amount = 0.01

    name = "hits"
    many_classes = True

    @property
    def labels(self) -> bool:
        return True

    def perfection(self, target: Floats) -> tuple[float, float]:
        return len(target), len(target) * 1e-12  # weights add up with rounding

    def score(self, predictions: Floats, target: Floats, weights: RowWeights = 1.0) -> Floats:
        return np.asarray(
            (weights * (self.errors(predictions, target) <= self.precision)).sum(axis=1)
        )


class SelectionRange(ByError):
    """The sum of `range` - e, with e in percent if `relative`, and 0 within `precision`."""

    range: Amount = 100.0
    precision: Amount = 0.01

    name = "selection_range"

    def score(self, predictions: Floats, target: Floats, weights: RowWeights = 1.0) -> Floats:
        errors = self.errors(predictions, target) * (100 if self.relative else 1)
        errors[errors <= self.precision] = 0
        return np.asarray((weights * np.maximum(self.range - errors, 0)).sum(axis=1))


def _ratio(part: Array, whole: Array) -> Floats:
    return np.divide(part, whole, out=np.zeros(len(part)), where=whole != 0)


class Confusion(TableMetric):
    """A metric of the counts of true and false positives and negatives: tp, fp, tn and fn."""

    classes = balanced = True

    def of_counts(self, tp: Array, fp: Array, tn: Array, fn: Array) -> Array:
        raise NotImplementedError

    def score(self, predictions: Floats, target: Floats, weights: RowWeights = 1.0) -> Floats:
        positives, negatives = weights * target, weights * (1 - target)
        tp, fp = (np.einsum("ij,j->i", predictions, each) for each in (positives, negatives))
        fn, tn = (np.einsum("ij,j->i", 1 - predictions, each) for each in (positives, negatives))
        return np.asarray(self.of_counts(tp, fp, tn, fn), float)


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
    many_classes = True

    def score(self, predictions: Floats, target: Floats, weights: RowWeights = 1.0) -> Floats:
        if max(target.max(), predictions.max(initial=0)) <= 1:
            return super().score(predictions, target, weights)
        return np.asarray(((predictions == target) * class_shares(target, weights)).sum(axis=1))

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

    def score(self, predictions: Floats, target: Floats, weights: RowWeights = 1.0) -> Floats:
        returned = [self.metric.function(row, target.copy()) for row in predictions]
        scores = as_floats(returned, "a metric's scores")
        if scores.ndim != 1:
            raise EvodbError(f"a metric returns one number, not an array of {scores.shape[1:]}")
        return scores
