"""Least-squares weights for the terms of many formulas at once, from sums over the table."""

import math
from functools import cache

import numpy as np

from evodb.arrays import Floats, Ints
from evodb.gep import opcodes as op
from evodb.gep.graph import Graph
from evodb.jit import helper, kernel
from evodb.problems.table.cases import Cases

_COLLINEAR = 1e-9  # a term is left out when others explain all but this share of it
_FLAT = 1e-20  # or when its variance is this share of its squared mean, which is rounding noise
_LEAST_VARIANCE, _MOST_VARIANCE = 1e-290, 1e290  # or when its sums may have under- or overflowed
_OUT, _WAITING, _IN = range(3)  # a term's place in the regression


@cache
def _pairs(count: int) -> tuple[Ints, Ints, Ints]:
    """The unordered pairs of `count` terms, and the symmetric matrix of their numbers."""
    left, right = np.triu_indices(count)
    numbers = np.empty((count, count), np.int64)
    numbers[left, right] = numbers[right, left] = np.arange(len(left))
    return left, right, numbers


def products(cases: Cases, graph: Graph, terms: Ints) -> tuple[Floats, Floats]:
    """For each row of nodes, the mean product of each two; and the interpreter's shifts."""
    left, right, numbers = _pairs(terms.shape[1])
    terms = cases.weighted(graph, terms)
    sums, shifts = cases.interpreter.sums(graph, graph.add(op.DOT, terms[:, left], terms[:, right]))
    return sums.take(numbers, axis=1), shifts


def covariances(cases: Cases, graph: Graph, terms: Ints) -> tuple[Floats, Floats]:
    """For each row of nodes, their covariance matrix and their means."""
    shifted = graph.add(op.SHIFT, terms)
    ones = graph.constants(np.ones(1)).repeat(len(terms))
    moments, shifts = products(cases, graph, np.column_stack((shifted, ones)))
    offsets = moments[:, -1, :-1]
    centred = moments[:, :-1, :-1] - offsets[:, :, None] * offsets[:, None, :]
    return centred, offsets + shifts[shifted]


@helper
def sweep(matrix: Floats, size: int, pivot: int, sign: float) -> None:
    """Take a term into the regression (sign 1), or out of it again (sign -1). Only the first
    `size` rows and columns count."""
    inverse = 1 / matrix[pivot, pivot]
    for i in range(size):
        for j in range(size):
            if pivot not in (i, j):
                matrix[i, j] -= matrix[i, pivot] * matrix[pivot, j] * inverse
    for i in range(size):
        matrix[i, pivot] = matrix[pivot, i] = matrix[i, pivot] * inverse * sign
    matrix[pivot, pivot] = -inverse


@helper
def _select(
    covariance: Floats, prices: Floats, nodes: Floats, budget: float, state: Ints, matrix: Floats
) -> bool:
    """Sweep in the terms that `state` allows, then out those that do not pay for themselves or
    pass the budget. Returns whether any was swept out."""
    terms, dropped = len(prices), False
    for i in range(terms + 1):
        state[i] = min(state[i], _WAITING)
        for j in range(terms + 1):
            matrix[i, j] = covariance[i, j] if state[i] != _OUT and state[j] != _OUT else 0.0
    for _ in range(terms):  # cheapest first, so that of two alike the smaller stays
        best = -1
        for i in range(terms):
            if state[i] == _WAITING and (best < 0 or prices[i] < prices[best]):
                best = i
        if best >= 0:
            state[best] = _IN if matrix[best, best] > _COLLINEAR * covariance[best, best] else _OUT
            if state[best] == _IN:
                sweep(matrix, terms + 1, best, 1.0)
    while True:
        error = max(matrix[terms, terms], 0.0) + 1e-12 * covariance[terms, terms]
        worst, least, spent = -1, np.inf, 0.0
        for i in range(terms):
            if state[i] == _IN:
                spent += nodes[i]
                worth = -(matrix[i, terms] ** 2) / matrix[i, i] / (prices[i] * error)
                if worth < least:
                    worst, least = i, worth
        if worst < 0 or (least >= 1 and spent <= budget):
            return dropped
        sweep(matrix, terms + 1, worst, -1.0)
        state[worst], dropped = _OUT, True


@kernel
def regress(
    covariance: Floats, means: Floats, prices: Floats, nodes: Floats, budget: float
) -> tuple[Floats, Floats]:
    """Regress the last column on the others: the intercept and weights, and the squared error.

    A term gets the weight 0 if it is not finite, adds nothing, or lowers the error by a smaller
    share than its price. The `nodes` of those that stay add up to at most the `budget`.
    """
    count, terms = prices.shape
    weights, errors = np.empty((count, terms + 1)), np.empty(count)
    matrix, state = np.empty((terms + 1, terms + 1)), np.empty(terms + 1, np.int64)
    scaled, scales = np.empty((terms + 1, terms + 1)), np.empty(terms + 1)
    target = terms
    for k in range(count):
        for i in range(terms + 1):
            floor = max(_FLAT * means[k, i] ** 2, _LEAST_VARIANCE)
            usable = floor < covariance[k, i, i] < _MOST_VARIANCE
            state[i] = _WAITING if i == target or (usable and prices[k, i] < np.inf) else _OUT
            # Sweeping multiplies covariances, which could overflow, so each variance is brought
            # near 1. Scaling by a power of two rounds nothing.
            _, exponent = math.frexp(covariance[k, i, i])
            scales[i] = math.ldexp(1.0, -exponent // 2) if usable else 1.0
        for i in range(terms + 1):
            for j in range(terms + 1):
                scaled[i, j] = covariance[k, i, j] * scales[i] * scales[j]
        # Sweeping a nearly collinear term out again loses digits, so the rest start afresh.
        while _select(scaled, prices[k], nodes[k], budget, state, matrix):
            pass
        # The error is that of the weights as they came out, whatever rounding did to them.
        intercept, error = means[k, target], scaled[target, target]
        for i in range(terms):
            weight = matrix[i, target] if state[i] == _IN else 0.0
            weights[k, i + 1] = weight * (scales[i] / scales[target])
            if weight != 0:
                intercept -= weights[k, i + 1] * means[k, i]
                error += weight * (weight * scaled[i, i] - 2 * scaled[i, target])
                for j in range(i):
                    if state[j] == _IN:
                        error += 2 * weight * matrix[j, target] * scaled[i, j]
        weights[k, 0], errors[k] = intercept, error / scales[target] ** 2
    return weights, errors
