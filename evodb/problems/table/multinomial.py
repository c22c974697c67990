"""Multinomial logistic weights for many formulas, by Newton steps on one class at a time."""

import numpy as np

from evodb.arrays import Floats, Ints
from evodb.gep.elementary import exp_into
from evodb.jit import kernel
from evodb.problems.table.least_squares import sweep
from evodb.problems.table.logistic import dot

_ROUNDS = 8
_SETTLED = 1e-3  # the gain in log loss that a round must promise
_LONGEST_STEP = 2.0  # of a standardised weight, past which Newton's method overshoots
_LARGEST_SCORE = 300.0


@kernel
def refit_classes(
    values: Floats,
    places: Ints,
    means: Floats,
    spreads: Floats,
    target: Floats,
    shares: Floats,
    ridge: float,
    weights: Floats,
) -> None:
    """Replace the `weights` that are not 0. They are by formula, class and term.

    The other arguments are as for `logistic.refit`.
    """
    count, classes, width = weights.shape
    rows = len(target)
    design, used = np.ones((width, rows)), np.empty(width, np.int64)
    solution, matrix = np.empty((classes, width)), np.empty((width + 1, width + 1))
    odds, totals = np.empty((classes, rows)), np.empty(rows)
    errors, curvature = np.empty(rows), np.empty(rows)
    for k in range(count):
        for term in range(width - 1):
            column, mean, scale = values[places[k, term]], means[k, term], 1 / spreads[k, term]
            for row in range(rows):
                design[term + 1, row] = (column[row] - mean) * scale
        solution.fill(0.0)
        odds.fill(1.0)
        for _ in range(_ROUNDS):
            promise = 0.0
            for own in range(classes):
                size = 0
                for place in range(width):
                    if place == 0 or weights[k, own, place] != 0:
                        used[size] = place
                        size += 1
                totals.fill(0.0)
                for other in range(classes):
                    for row in range(rows):
                        totals[row] += odds[other, row]
                for row in range(rows):
                    chance = odds[own, row] / totals[row]
                    errors[row] = (1.0 if target[row] == own else 0.0) - chance
                    curvature[row] = shares[row] * chance * (1 - chance)
                for i in range(size):
                    for j in range(i + 1):
                        matrix[i, j] = matrix[j, i] = dot(
                            design[used[i]], design[used[j]], curvature
                        )
                    matrix[i, i] += ridge
                    pull = dot(design[used[i]], errors, shares) - ridge * solution[own, used[i]]
                    matrix[i, size] = matrix[size, i] = pull
                matrix[size, size], longest = 0.0, _LONGEST_STEP
                for i in range(size):
                    sweep(matrix, size + 1, i, 1.0)
                for i in range(size):
                    longest = max(longest, abs(matrix[i, size]))
                promise -= matrix[size, size] / 2
                errors.fill(0.0)
                for i in range(size):
                    solution[own, used[i]] += matrix[i, size] * _LONGEST_STEP / longest
                    weight, column = solution[own, used[i]], design[used[i]]
                    for row in range(rows):
                        errors[row] += weight * column[row]
                for row in range(rows):
                    errors[row] = min(max(errors[row], -_LARGEST_SCORE), _LARGEST_SCORE)
                exp_into(odds[own], errors, rows)
            if promise < _SETTLED:
                break
        for own in range(classes):
            weights[k, own, 0] = solution[own, 0]
            for term in range(width - 1):
                if weights[k, own, term + 1] != 0:
                    weights[k, own, term + 1] = solution[own, term + 1] / spreads[k, term]
                    weights[k, own, 0] -= weights[k, own, term + 1] * means[k, term]
