"""How far a formula can be trusted: its constants' standard errors, and its error on new rows.

Both take the formula to be linear in its constants, near their fitted values.
"""

from dataclasses import dataclass
from itertools import count

import numpy as np

from evodb.arrays import Floats, standardised
from evodb.audit.chances import left_out_scores, softmax
from evodb.audit.models import Model
from evodb.gep.expression import Call, Constant, Expression, evaluate, nodes
from evodb.gep.simple_numbers import SIMPLE
from evodb.gep.weights import class_scores
from evodb.problems.table.metrics import class_shares
from evodb.tables.dataset import Dataset

_ROWS, _INPUTS = 5000, 200  # that are looked at; a wider table gets no linear baseline
_STEP = 1e-6
_FREEDOM = 0.6  # how many constants the choice of one node of the formula is worth
_SPENT = 0.9  # the share of the rows past which that freedom leaves nothing to judge by
_RIDGE, _CLASSIFIED_ROWS = 5.0, 2000


@dataclass(frozen=True)
class FittedConstant:
    """`standard_error` is None where other constants can make up for any change in this one, or
    where the rows are too few."""

    value: float
    standard_error: float | None


@np.errstate(over="ignore", invalid="ignore")  # an error that overflows is unknown
def constants(model: Model, table: Dataset) -> list[FittedConstant]:
    """Those of a regression formula that are not simple numbers, in the order of its text."""
    sample, expression = _sample(table), model.formula.expression
    values, slopes = _slopes(expression, sample.inputs, _fitted(expression))
    if not values:
        return []
    outputs = model.outputs(sample.inputs)
    scales = _scales(model, sample, outputs)
    design = _finite(slopes * scales[:, None])
    # A simple factor or summand was chosen to suit the data too, and so adds to the others' doubt.
    for column in _slopes(expression, sample.inputs, _simple(expression))[1].T:
        wider = np.column_stack((design, _finite(column * scales)))
        if _rank(wider) > _rank(design):
            design = wider
    spare_rows = len(outputs) - design.shape[1]
    variance = np.sum(_finite((outputs - sample.target) * scales) ** 2) / max(spare_rows, 1)
    sizes = np.linalg.norm(design, axis=0) + 1e-300
    curvatures, directions = np.linalg.eigh((design / sizes).T @ (design / sizes))
    inflations = directions**2 @ (1 / np.maximum(curvatures, 1e-20))
    errors = np.sqrt(variance * inflations * len(outputs) / len(table.target)) / sizes
    known = (inflations < 1e13) & (spare_rows > 1) & np.isfinite(errors)
    return [
        FittedConstant(value, float(error) if is_known else None)
        for value, error, is_known in zip(values, errors, known, strict=False)
    ]


def expected_scores(model: Model, table: Dataset) -> dict[str, float]:
    """What the formula is likely to score on new rows; NaN if there are too few to tell.

    Each row is predicted as if the constants had been fitted without it. Those errors are then
    raised for the freedom that the search had in choosing the formula's shape.
    """
    sample, expression, rows = _sample(table), model.formula.expression, len(table.target)
    parts, outputs = class_scores(expression) or (expression,), model.parts(sample.inputs)
    if table.columns.labels:
        chances = softmax(model.class_scores(sample.inputs))[:, -len(parts) :].T
        shares = class_shares(sample.target, sample.shares) * len(sample.target)
    for place, part in enumerate(parts):
        chosen = _FREEDOM * sum(not isinstance(node, Constant) for node in nodes(part))
        chosen /= len(parts)  # the classes share their genes
        design = _slopes(part, sample.inputs, _fitted(part))[1]
        if design.shape[1] + chosen > _SPENT * rows - 1:
            return dict.fromkeys(model.scores_of(outputs, sample), np.nan)
        if table.columns.labels:
            errors = chances[place] - (sample.target == (place if len(parts) > 1 else 1))
            curvatures = shares * chances[place] * (1 - chances[place])
            outputs[place] += shares * errors * _reaches(design, curvatures, chosen, rows)
        else:
            scales = _scales(model, sample, outputs[place])
            leverages = _leverages(design * scales[:, None], rows) + chosen / rows
            misses = (outputs[place] - sample.target) / np.maximum(1 - leverages, 0.05)
            outputs[place] = sample.target + misses
    return model.scores_of(outputs, sample)


def linear_scores(model: Model, table: Dataset) -> tuple[str, dict[str, float]] | None:
    """The name of the linear model that suits the table, and its scores on rows left out."""
    sample = _sample(table)
    inputs, target, roots = sample.inputs, sample.target, np.sqrt(sample.shares)
    if inputs.shape[1] > min(_INPUTS, _SPENT * len(target) - 2):
        return None
    if labels := table.columns.labels:
        sample = sample.only(slice(_CLASSIFIED_ROWS))
        scores = left_out_scores(_linear_design(sample.inputs), sample, len(labels)).T
        outputs = scores if len(labels) > 2 else scores[1:] - scores[:1] + model.problem.threshold
        return "logistic regression", model.scores_of(outputs, sample)
    name, is_power = "linear regression", model.is_relative and bool((target > 0).all())
    if is_power:
        name, target = "linear regression of logarithms", np.log(target)
        inputs = np.where((inputs > 0).all(axis=0), np.log(np.abs(inputs) + 1e-300), inputs)
    design = _linear_design(inputs)
    fitted = design @ np.linalg.lstsq(design * roots[:, None], target * roots)[0]
    leverages = _leverages(design * roots[:, None], len(table.target))
    outputs = target + (fitted - target) / np.maximum(1 - leverages, 0.05)
    with np.errstate(over="ignore"):
        return name, model.scores_of((np.exp(outputs) if is_power else outputs)[None], sample)


def worst_row(model: Model, table: Dataset) -> tuple[float, float]:
    """The target of the row that a formula for numbers misses most, and its share of the error."""
    outputs = model.outputs(table.inputs)
    with np.errstate(all="ignore"):
        misses = (
            np.log(abs(outputs / table.target)) if model.is_relative else outputs - table.target
        )
    errors = _finite(misses) ** 2 * table.shares
    return float(table.target[errors.argmax()]), float(errors.max() / (errors.sum() or 1))


def _sample(table: Dataset) -> Dataset:
    rows = len(table.target)
    return table.only(np.random.default_rng(0).permutation(rows)[:_ROWS]) if rows > _ROWS else table


def _finite(values: Floats) -> Floats:
    return np.nan_to_num(values, posinf=0, neginf=0)


def _scales(model: Model, sample: Dataset, outputs: Floats) -> Floats:
    """What makes the noise alike in all rows."""
    sizes = np.maximum(abs(outputs), abs(sample.target)) if model.is_relative else 1.0
    return _finite(np.sqrt(sample.shares) / sizes)


def _linear_design(inputs: Floats) -> Floats:
    return np.column_stack((np.ones(len(inputs)), standardised(inputs)))


def _fitted(expression: Expression) -> list[tuple[int, float]]:
    """The place among the constants, and the value, of each that is not simple."""
    values = [node.value for node in nodes(expression) if isinstance(node, Constant)]
    return [(place, value) for place, value in enumerate(values) if value not in SIMPLE]


def _simple(expression: Expression) -> list[tuple[int, float]]:
    """The same of the others, but for exponents, which are part of the shape."""
    calls = (node for node in nodes(expression) if isinstance(node, Call))
    exponents = {id(node.arguments[1]) for node in calls if node.primitive.name == "pow"}
    found = enumerate(node for node in nodes(expression) if isinstance(node, Constant))
    return [
        (k, it.value)
        for k, it in found
        if it.value in SIMPLE and it.value and id(it) not in exponents
    ]


def _rank(design: Floats) -> int:
    return int(np.linalg.matrix_rank(design / (np.linalg.norm(design, axis=0) + 1e-300), 1e-6))


def _slopes(
    expression: Expression, inputs: Floats, fitted: list[tuple[int, float]]
) -> tuple[list[float], Floats]:
    """The values of some constants, and a column for each of the outputs' slopes in it."""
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


def _reaches(design: Floats, curvatures: Floats, chosen: float, rows: int) -> Floats:
    """How far each row's own error has moved its log odds (Rad and Maleki, 2020)."""
    # The weights were fitted with a ridge, without which a class that is set apart has no bounds.
    ridged = curvatures + _RIDGE / len(design)
    share = _leverages(design * np.sqrt(ridged)[:, None], rows) / ridged
    share += chosen / max(float(ridged.sum()) * rows / len(design), 1.0)
    return np.asarray(share / np.maximum(1 - curvatures * share, 0.5))
