"""Weights that lower the absolute error of many formulas, by reweighting their least squares."""

import numpy as np

from evodb.arrays import Floats, Ints
from evodb.jit import kernel
from evodb.problems.table.least_squares import sweep
from evodb.problems.table.logistic import dot

_ITERATIONS = 20
_SETTLED = 1e-4  # the share of the error that a step must remove
_NEAR = 1e-4  # of the mean error; a row that is nearer than this weighs no more


@kernel
def reweigh(
    values: Floats,
    places: Ints,
    means: Floats,
    spreads: Floats,
    target: Floats,
    scales: Floats,
    weights: Floats,
) -> None:
    """Improve `weights` in place. The arguments are as for `logistic.refit`."""
    count, terms = places.shape
    rows = len(target)
    design, used = np.ones((terms + 1, rows)), np.empty(terms + 1, np.int64)
    matrix, errors, pulls = np.empty((terms + 2, terms + 2)), np.empty(rows), np.empty(rows)
    for k in range(count):
        size = 1
        for row in range(rows):
            errors[row] = target[row] - weights[k, 0]
        for term in range(terms):
            if weights[k, term + 1] != 0:
                column, mean, scale = values[places[k, term]], means[k, term], 1 / spreads[k, term]
                for row in range(rows):
                    design[size, row] = (column[row] - mean) * scale
                    errors[row] -= weights[k, term + 1] * column[row]
                used[size] = term
                size += 1
        error = 0.0
        for row in range(rows):
            error += abs(errors[row]) * scales[row]
        for _ in range(_ITERATIONS):
            for row in range(rows):
                pulls[row] = scales[row] ** 2 / max(
                    abs(errors[row]) * scales[row] / error, _NEAR / rows
                )
            for i in range(size):
                for j in range(i + 1):
                    matrix[i, j] = matrix[j, i] = dot(design[i], design[j], pulls)
                matrix[i, size] = matrix[size, i] = dot(design[i], errors, pulls)
            matrix[size, size] = 0.0
            for i in range(size):
                sweep(matrix, size + 1, i, 1.0)
            for i in range(size):
                for row in range(rows):
                    errors[row] -= matrix[i, size] * design[i, row]
            before, error = error, 0.0
            for row in range(rows):
                error += abs(errors[row]) * scales[row]
            if not error < before * (1 - _SETTLED):
                break
            weights[k, 0] += matrix[0, size]
            for i in range(1, size):
                step = matrix[i, size] / spreads[k, used[i]]
                weights[k, used[i] + 1] += step
                weights[k, 0] -= step * means[k, used[i]]
