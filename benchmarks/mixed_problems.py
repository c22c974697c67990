"""Problems over named genes, all to be minimised: three tuning jobs, and ten synthetic ones."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
from sklearn import datasets
from sklearn.ensemble import GradientBoostingRegressor
from sklearn.model_selection import cross_val_score
from sklearn.preprocessing import scale
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier

from evodb import Choice, Integer, Real
from evodb.arrays import Floats

Values = dict[str, Any]


@dataclass(frozen=True)
class Problem:
    genes: dict[str, Any]
    loss: Callable[[Values], float]  # NaN is a failed evaluation
    constraints: Callable[[Values], list[float]] | None = None  # each is met at or below 0
    noise: float = 0.0  # the standard deviation of what is added to the loss that a search sees


def _several(prefix: str, count: int, gene: Any) -> dict[str, Any]:
    return {f"{prefix}{place}": gene for place in range(count)}


def _vector(values: Values, prefix: str) -> Floats:
    return np.array([value for name, value in values.items() if name.startswith(prefix)])


def _options(count: int) -> Choice:
    return Choice(list(range(count)))


def _prices(seed: int, choices: int, options: int) -> Floats:
    """For each choice, a price from 0 to 1 for each option, in no order."""
    rows = np.tile(np.linspace(0, 1, options), (choices, 1))
    return np.random.default_rng(seed).permuted(rows, axis=1)


def _paid(prices: Floats, values: Values) -> float:
    return float(prices[np.arange(len(prices)), _vector(values, "c")].sum())


@cache
def _digits() -> tuple[Any, Any]:
    inputs, labels = datasets.load_digits(return_X_y=True)
    return inputs[:360] / 16, labels[:360]


@cache
def _diabetes() -> tuple[Any, Any]:
    inputs, target = datasets.load_diabetes(return_X_y=True)
    return inputs, scale(target)


@cache
def _cancer() -> tuple[Any, Any]:
    return datasets.load_breast_cancer(return_X_y=True)


def svc(values: Values) -> float:
    return float(1 - cross_val_score(SVC(max_iter=2000, **values), *_digits(), cv=3).mean())


def boosting(values: Values) -> float:
    model = GradientBoostingRegressor(random_state=0, **values)
    return float(1 - cross_val_score(model, *_diabetes(), cv=2).mean())


def tree(values: Values) -> float:
    model = DecisionTreeClassifier(random_state=0, **values)
    return float(-cross_val_score(model, *_cancer(), cv=3, scoring="neg_brier_score").mean())


def training(values: Values) -> float:
    """A narrow valley on log scales, beside a cliff past which the loss explodes."""
    speed = math.log10(values["rate"] / math.sqrt(values["batch"]) / (1 - values["momentum"]))
    speed += {"sgd": 0.0, "adam": 1.5, "rmsprop": 1.0}[values["method"]]
    loss = {"sgd": 0.15, "adam": 0.0, "rmsprop": 0.05}[values["method"]]
    loss += 0.3 * (speed + 1.5) ** 2 + 0.05 * (math.log10(values["decay"]) + 4.5) ** 2
    loss += 0.04 * math.log2(values["batch"] / 48) ** 2 + 0.02 * abs(values["layers"] - 5)
    return float(loss * 1e6 if speed > -1 else loss)


def branches(values: Values) -> float:
    """Branin's function, which each option mirrors and lifts in its own way."""
    mirror_x, mirror_y, lift = {
        "a": (False, False, 2.0),
        "b": (True, False, 1.0),
        "c": (False, True, 0.0),
        "d": (True, True, 4.0),
    }[values["branch"]]
    x = 5 - values["x"] if mirror_x else values["x"]
    y = 15 - values["y"] if mirror_y else values["y"]
    valley = y - 5.1 * x**2 / (4 * math.pi**2) + 5 * x / math.pi - 6
    return float(valley**2 + 10 * (1 - 1 / (8 * math.pi)) * (math.cos(x) + 1) + lift)


_WELLS = np.random.default_rng(1).uniform(0.1, 0.9, (4, 4))


def wells(values: Values) -> float:
    """Four wells of unequal depth in 4 genes. The other 16 do nothing."""
    distances = ((_vector(values, "x") - _WELLS) ** 2).sum(axis=1)
    return float(1 - (np.array([1.0, 0.8, 0.7, 0.6]) * np.exp(-8 * distances)).max())


_ACKLEY_PRICES = _prices(2, 3, 4)


def ackley(values: Values) -> float:
    shifted = np.append(_vector(values, "x") - 3.3, _vector(values, "n") + 4)
    funnel = 20 - 20 * np.exp(-0.2 * np.sqrt((shifted**2).mean()))
    ripples = np.e - np.exp(np.cos(2 * np.pi * shifted).mean())
    return float(funnel + ripples + _paid(_ACKLEY_PRICES, values))


_CATALOGUE_PRICES = _prices(3, 4, 15)


def catalogue(values: Values) -> float:
    """Four choices of 15 options, the first of which moves the best value of two reals."""
    best = _CATALOGUE_PRICES[0, values["c0"]] - 0.4
    return _paid(_CATALOGUE_PRICES, values) + float(((_vector(values, "x") - best) ** 2).sum())


def terraces(values: Values) -> float:
    """Flat steps, which sink into a plain that covers most of the space."""
    steps = np.floor(np.abs(_vector(values, "x") - 1.7) * 2).sum()
    steps += (np.abs(_vector(values, "n") - 30) // 8).sum()
    return float(min(steps + {"on": 0, "off": 3}[values["switch"]], 22))


_NOISY_PRICES = _prices(4, 2, 4)


def noisy(values: Values) -> float:
    bowl = (np.array([4, 2, 1, 0.5]) * (_vector(values, "x") - 0.35) ** 2).sum()
    return float(bowl + abs(values["n"] - 7) / 10 + _paid(_NOISY_PRICES, values) / 2)


def failing(values: Values) -> float:
    """About 60% of the space fails, and the best is on the edge of it."""
    if values["width"] * values["depth"] > 1200 or values["backend"] == "broken":
        return math.nan
    if values["rate"] > 0.05:
        return math.nan
    loss = math.log(1200 / (values["width"] * values["depth"])) + abs(values["depth"] - 6) / 10
    loss += math.log10(values["rate"] / 0.02) ** 2 / 2 + 3 * (values["dropout"] - 0.2) ** 2
    return float(loss + {"plain": 0.3, "fused": 0.0, "sparse": 0.6}[values["backend"]])


def vessel(values: Values) -> float:
    """The cost of a pressure vessel, above the least that is known."""
    shell, head = values["shell"] / 16, values["head"] / 16
    radius, length = values["radius"], values["length"]
    cost = 0.6224 * shell * radius * length + 1.7781 * head * radius**2
    return float(cost + 3.1661 * shell**2 * length + 19.84 * shell**2 * radius - 6059.7)


def vessel_limits(values: Values) -> list[float]:
    radius = values["radius"]
    volume = math.pi * radius**2 * (values["length"] + 4 / 3 * radius)
    shell, head = values["shell"] / 16, values["head"] / 16
    return [0.0193 * radius - shell, 0.00954 * radius - head, 1 - volume / 1_296_000]


_WIDE_PRICES = _prices(5, 10, 3)
_WIDE_BEST = np.random.default_rng(6).uniform(0.1, 0.9, 40)
_WIDE_WEIGHTS = np.random.default_rng(7).permutation(np.geomspace(0.1, 10, 40))


def wide(values: Values) -> float:
    """Fifty genes, all of which matter, and some a hundred times as much as others."""
    offsets = np.append(_vector(values, "x"), _vector(values, "n") / 20) - _WIDE_BEST
    return float(_WIDE_WEIGHTS @ offsets**2 + _paid(_WIDE_PRICES, values) / 2)


TUNING_JOBS = {
    "SVC, digits": Problem(
        {
            "C": Real(1e-3, 1e3, log=True),
            "gamma": Real(1e-5, 10, log=True),
            "kernel": Choice(["rbf", "poly", "sigmoid"]),
            "degree": Integer(2, 5),
            "coef0": Real(-1, 1),
        },
        svc,
    ),
    "boosting, diabetes": Problem(
        {
            "learning_rate": Real(1e-3, 1, log=True),
            "n_estimators": Integer(5, 30),
            "max_depth": Integer(1, 8),
            "min_samples_leaf": Integer(1, 60),
            "subsample": Real(0.3, 1),
            "max_features": Real(0.1, 1),
            "loss": Choice(["squared_error", "absolute_error"]),
        },
        boosting,
    ),
    "tree, breast cancer": Problem(
        {
            "criterion": Choice(["gini", "entropy"]),
            "splitter": Choice(["best", "random"]),
            "max_depth": Integer(1, 12),
            "min_samples_leaf": Integer(1, 50),
            "max_features": Real(0.05, 1),
            "ccp_alpha": Real(1e-5, 0.3, log=True),
            "class_weight": Choice([None, "balanced"]),
        },
        tree,
    ),
}
SYNTHETIC = {
    "log scales, outliers": Problem(
        {
            "rate": Real(1e-6, 1, log=True),
            "decay": Real(1e-8, 0.1, log=True),
            "momentum": Real(0, 0.99),
            "batch": Integer(8, 512),
            "layers": Integer(1, 12),
            "method": Choice(["sgd", "adam", "rmsprop"]),
        },
        training,
    ),
    "a choice moves the optimum": Problem(
        {"x": Real(-5, 10), "y": Real(0, 15), "branch": Choice(["a", "b", "c", "d"])}, branches
    ),
    "irrelevant genes": Problem(
        _several("x", 4, Real(0, 1))
        | _several("r", 8, Real(0, 1))
        | _several("n", 4, Integer(0, 9))
        | _several("c", 4, _options(4)),
        wells,
    ),
    "Ackley": Problem(
        _several("x", 4, Real(-15, 15))
        | _several("n", 4, Integer(-15, 15))
        | _several("c", 3, _options(4)),
        ackley,
    ),
    "many options": Problem(
        _several("c", 4, _options(15)) | _several("x", 2, Real(-1, 1)), catalogue
    ),
    "plateaus": Problem(
        _several("x", 4, Real(-5, 5))
        | _several("n", 2, Integer(0, 100))
        | {"switch": Choice(["on", "off"])},
        terraces,
    ),
    "noise": Problem(
        _several("x", 4, Real(-1, 1)) | {"n": Integer(0, 20)} | _several("c", 2, _options(4)),
        noisy,
        noise=0.2,
    ),
    "failures": Problem(
        {
            "width": Integer(16, 512),
            "depth": Integer(1, 10),
            "rate": Real(1e-5, 1, log=True),
            "dropout": Real(0, 0.8),
            "backend": Choice(["plain", "broken", "fused", "sparse"]),
        },
        failing,
    ),
    "constraints": Problem(
        {
            "shell": Integer(1, 99),
            "head": Integer(1, 99),
            "radius": Real(10, 200),
            "length": Real(10, 200),
        },
        vessel,
        vessel_limits,
    ),
    "50 genes": Problem(
        _several("x", 25, Real(0, 1))
        | _several("n", 15, Integer(0, 20))
        | _several("c", 10, _options(3)),
        wide,
    ),
}
