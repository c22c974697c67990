"""How far a formula can be trusted: its constants' standard errors, and its error on new rows.

Both take the formula to be linear in its constants, near their fitted values.
"""

from dataclasses import dataclass
from itertools import count

import numpy as np

from evodb.arrays import Floats
from evodb.audit.models import Model
from evodb.gep.expression import Call, Constant, Expression, evaluate, nodes
from evodb.gep.simple_numbers import SIMPLE
from evodb.gep.weights import class_scores
from evodb.problems.table.metrics import class_shares
from evodb.tables.dataset import Dataset

_ROWS, _INPUTS = 5000, 500  # that are looked at; a wider table gets no linear baseline
_STEP = 1e-6
_FREEDOM = 0.6  # how many constants the choice of one node of the formula is worth
_RIDGE = 1.0  # of the logistic baseline, on standardised inputs


@dataclass(frozen=True)
class FittedConstant:
    """`standard_error` is None where other constants can make up for any change in this one."""

    value: float
    standard_error: float | None


def constants(model: Model, table: Dataset) -> list[FittedConstant]:
    """Those of a regression formula that are not simple numbers, in the order of its text."""
    sample, expression = _sample(table), model.formula.expression
    values, slopes = _slopes(expression, sample.inputs)
    if not values:
        return []
    outputs = model.outputs(sample.inputs)
    scales = _scales(model, sample, outputs)
    design, spare_rows = _finite(slopes * scales[:, None]), len(outputs) - len(values)
    variance = np.sum(_finite((outputs - sample.target) * scales) ** 2) / max(spare_rows, 1)
    sizes = np.linalg.norm(design, axis=0) + 1e-300
    curvatures, directions = np.linalg.eigh((design / sizes).T @ (design / sizes))
    inflations = directions**2 @ (1 / np.maximum(curvatures, 1e-20))
    errors = np.sqrt(variance * inflations * len(outputs) / len(table.target)) / sizes
    known = (inflations < 1e13) & (spare_rows > 0)
    return [
        FittedConstant(value, float(error) if is_known else None)
        for value, error, is_known in zip(values, errors, known, strict=True)
    ]


def expected_scores(model: Model, table: Dataset) -> dict[str, float]:
    """What the formula is likely to score on new rows.

    Each row is predicted as if the constants had been fitted without it. Those errors are then
    raised for the freedom that the search had in choosing the formula's shape.
    """
    sample, expression = _sample(table), model.formula.expression
    parts = class_scores(expression) or (expression,)
    outputs = np.array([evaluate(part, list(sample.inputs.T)) for part in parts])
    for place, part in enumerate(parts):
        chosen = _FREEDOM * sum(not isinstance(node, Constant) for node in nodes(part))
        design, freedom = _slopes(part, sample.inputs)[1], chosen / len(table.target)
        if table.columns.labels:
            is_member = sample.target == (place if len(parts) > 1 else 1)
            centred = outputs[place] - (model.problem.threshold if len(parts) == 1 else 0)
            shares = class_shares(is_member * 1.0, sample.shares) * len(is_member)
            outputs[place] += _logistic_shifts(design, centred, is_member, shares, freedom, 0.0)
        else:
            scales = _scales(model, sample, outputs[place])
            leverages = _leverages(design * scales[:, None], len(table.target)) + freedom
            misses = (outputs[place] - sample.target) / np.maximum(1 - leverages, 0.05)
            outputs[place] = sample.target + misses
    return model.scores_of(outputs, sample)


def linear_scores(model: Model, table: Dataset) -> tuple[str, dict[str, float]] | None:
    """The name of the linear model that suits the table, and its scores on rows left out."""
    sample = _sample(table)
    inputs, target, roots = sample.inputs, sample.target, np.sqrt(sample.shares)
    if inputs.shape[1] > _INPUTS:
        return None
    if labels := table.columns.labels:
        design = _standardised(inputs)
        members = [target == number for number in range(len(labels))][int(len(labels) == 2) :]
        outputs = np.array([_logistic(design, each, sample.shares) for each in members])
        shifted = outputs + (model.problem.threshold if len(labels) == 2 else 0)
        return "logistic regression", model.scores_of(shifted, sample)
    name, is_power = "linear regression", model.is_relative and bool((target > 0).all())
    if is_power:
        name, target = "linear regression of logarithms", np.log(target)
        inputs = np.where((inputs > 0).all(axis=0), np.log(np.abs(inputs) + 1e-300), inputs)
    design = _standardised(inputs)
    fitted = design @ np.linalg.lstsq(design * roots[:, None], target * roots)[0]
    leverages = _leverages(design * roots[:, None], len(table.target))
    outputs = target + (fitted - target) / np.maximum(1 - leverages, 0.05)
    with np.errstate(over="ignore"):
        return name, model.scores_of((np.exp(outputs) if is_power else outputs)[None], sample)


def _sample(table: Dataset) -> Dataset:
    rows = len(table.target)
    return table.only(np.random.default_rng(0).permutation(rows)[:_ROWS]) if rows > _ROWS else table


def _finite(values: Floats) -> Floats:
    return np.nan_to_num(values, posinf=0, neginf=0)


def _scales(model: Model, sample: Dataset, outputs: Floats) -> Floats:
    """What makes the noise alike in all rows."""
    sizes = np.maximum(abs(outputs), abs(sample.target)) if model.is_relative else 1.0
    return _finite(np.sqrt(sample.shares) / sizes)


def _standardised(inputs: Floats) -> Floats:
    """With a first column of ones."""
    inputs = inputs[:, np.ptp(inputs, axis=0) > 0]
    scaled = (inputs - inputs.mean(axis=0)) / inputs.std(axis=0)
    return np.column_stack((np.ones(len(inputs)), scaled))


def _slopes(expression: Expression, inputs: Floats) -> tuple[list[float], Floats]:
    """The constants that were fitted, and a column for each of the outputs' slopes in it."""
    values = [node.value for node in nodes(expression) if isinstance(node, Constant)]
    fitted = [(place, value) for place, value in enumerate(values) if value not in SIMPLE]
    slopes, columns = np.empty((len(inputs), len(fitted))), list(inputs.T)
    for column, (place, value) in enumerate(fitted):
        ends = (_with_constant(expression, place, value * (1 + it)) for it in (_STEP, -_STEP))
        with np.errstate(all="ignore"):
            rise = evaluate(next(ends), columns) - evaluate(next(ends), columns)
            slopes[:, column] = rise / (2 * _STEP * value)
    return [value for _, value in fitted], _finite(slopes)


def _with_constant(expression: Expression, place: int, value: float) -> Expression:
    places = count()

    def changed(node: Expression) -> Expression:
        if isinstance(node, Call):
            return Call(node.primitive, tuple(map(changed, node.arguments)))
        return Constant(value) if isinstance(node, Constant) and next(places) == place else node

    return changed(expression)


def _leverages(design: Floats, rows: int) -> Floats:
    """The share of each row's fitted value that is its own, in a table of so many rows."""
    design = _finite(design / (np.abs(design).max(axis=0, initial=0) + 1e-300))
    directions, sizes, _ = np.linalg.svd(design, full_matrices=False)
    return np.asarray((directions[:, sizes > 1e-9] ** 2).sum(axis=1) * len(design) / rows)


def _chances(log_odds: Floats) -> Floats:
    return np.asarray((1 + np.tanh(np.nan_to_num(log_odds) / 2)) / 2)


def _logistic_shifts(
    design: Floats,
    log_odds: Floats,
    is_member: Floats,
    shares: Floats,
    freedom: float,
    ridge: float,
) -> Floats:
    """How each row's log odds would change without that row (Rad and Maleki, 2020)."""
    chances = _chances(log_odds)
    curvatures = shares * chances * (1 - chances)
    normal = (design.T * curvatures) @ design
    normal[np.diag_indices(len(normal))] += ridge
    scaled = design / (sizes := np.sqrt(normal.diagonal()) + 1e-300)
    reaches = (scaled @ np.linalg.pinv(normal / sizes / sizes[:, None]) * scaled).sum(axis=1)
    reaches += freedom / max(float(curvatures.mean()), 1e-3)
    return np.asarray(
        shares * (chances - is_member) * reaches / np.maximum(1 - curvatures * reaches, 0.05)
    )


def _logistic(design: Floats, is_member: Floats, weights: Floats) -> Floats:
    """The log odds of each row, from balanced logistic regression on the other rows."""
    shares = class_shares(is_member * 1.0, weights) * len(is_member)
    solution, penalty = np.zeros(design.shape[1]), _RIDGE * np.eye(design.shape[1])
    for _ in range(15):
        chances = _chances(design @ solution)
        normal = (design.T * shares * chances * (1 - chances)) @ design + penalty
        gradient = design.T @ (shares * (is_member - chances)) - penalty @ solution
        solution += np.linalg.solve(normal, gradient)
    log_odds = design @ solution
    return log_odds + _logistic_shifts(design, log_odds, is_member, shares, 0.0, _RIDGE)
