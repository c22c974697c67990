"""Logistic weights for the terms of many formulas, by Newton's method from least squares."""

import numpy as np

from evodb.arrays import Floats, Ints
from evodb.gep.elementary import exp_into
from evodb.jit import kernel, reduction
from evodb.problems.table.least_squares import sweep

_ITERATIONS = 6
_SETTLED = 1e-4  # the gain in log loss that a step must promise


@reduction
def dot(a: Floats, b: Floats, c: Floats) -> float:
    total = 0.0
    for row in range(len(a)):
        total += a[row] * b[row] * c[row]
    return total


@kernel
def refit(
    values: Floats,
    places: Ints,
    means: Floats,
    spreads: Floats,
    target: Floats,
    shares: Floats,
    ridge: float,
    weights: Floats,
) -> None:
    """Turn least-squares `weights` for a target of 0 and 1 into weights for its log odds.

    Term `j` of formula `k` has the row `places[k, j]` of `values`, unless its weight is 0. Rows
    count by their `shares`. The `ridge` on each standardised weight keeps them
    finite where the classes can be separated.
    """
    count, terms = places.shape
    rows = len(target)
    design, used = np.empty((terms + 1, rows)), np.empty(terms + 1, np.int64)
    solution, matrix = np.empty(terms + 1), np.empty((terms + 2, terms + 2))
    odds, errors, curvature = np.empty(rows), np.empty(rows), np.empty(rows)
    for row in range(rows):
        design[0, row] = 1.0
    for k in range(count):
        size, solution[0] = 1, 0.0
        for term in range(terms):
            if weights[k, term + 1] != 0:
                column, mean, scale = values[places[k, term]], means[k, term], 1 / spreads[k, term]
                for row in range(rows):
                    design[size, row] = (column[row] - mean) * scale
                # Near a chance of one half, the log odds rise four times as fast as the chance.
                used[size], solution[size] = term, 4 * weights[k, term + 1] / scale
                size += 1
        for _ in range(_ITERATIONS):
            for row in range(rows):
                errors[row] = 0.0
            for i in range(size):
                for row in range(rows):
                    errors[row] -= solution[i] * design[i, row]
            exp_into(odds, errors, rows)
            for row in range(rows):
                chance = 1 / (1 + odds[row])
                errors[row] = target[row] - chance
                curvature[row] = shares[row] * chance * (1 - chance)
            for i in range(size):
                for j in range(i + 1):
                    matrix[i, j] = matrix[j, i] = dot(design[i], design[j], curvature)
                matrix[i, i] += ridge
                matrix[i, size] = matrix[size, i] = (
                    dot(design[i], errors, shares) - ridge * solution[i]
                )
            matrix[size, size] = 0.0
            for i in range(size):
                sweep(matrix, size + 1, i, 1.0)
            for i in range(size):
                solution[i] += matrix[i, size]
            if -matrix[size, size] < 2 * _SETTLED:
                break
        weights[k, 0] = solution[0]
        for i in range(1, size):
            weights[k, used[i] + 1] = solution[i] / spreads[k, used[i]]
            weights[k, 0] -= weights[k, used[i] + 1] * means[k, used[i]]
