"""Fitted weights become simple numbers, where the error rises by less than that saves in size."""

from typing import NamedTuple

import numpy as np

from evodb.arrays import Flags, Floats
from evodb.gep.simple_numbers import SIMPLE
from evodb.jit import helper, kernel
from evodb.problems.table.least_squares import sweep

_EXACT = 1e-22  # of the target's variance: an error that is all rounding
# A weight whose relative standard error is larger would be near 1, or any simple number, by chance.
_VAGUE_FOR_ONE, _VAGUE = 0.1, 0.03


class Snapping(NamedTuple):
    is_product: bool
    pressure: float
    rows: int


@helper
def nodes_of(weight: float, is_first: bool, is_product: bool) -> int:
    """How many nodes a weight or an exponent adds. The first is the intercept or coefficient."""
    if is_first:
        return 0 if weight == (1 if is_product else 0) else 2
    if abs(weight) == 1:
        return 0
    return 1 if is_product and abs(weight) in (0.5, 2.0) else 2


@helper
def _nearest(value: float) -> float:
    best = 0.0
    for simple in SIMPLE:
        if simple != 0 and (best == 0 or abs(simple - value) < abs(best - value)):
            best = simple
    return best


@helper
def _hold(spread: Floats, found: Floats, size: int, place: int, value: float) -> float:
    """Hold one of the `found` weights at a value, and refit the rest. Returns the error's rise."""
    pull = (found[place] - value) / spread[place, place]
    rise = pull * (found[place] - value)
    for i in range(size):
        found[i] -= spread[i, place] * pull
    sweep(spread, size, place, 1.0)
    for i in range(size):
        spread[i, place] = spread[place, i] = 0.0
    found[place] = value
    return float(rise)


@kernel
def snap(
    covariance: Floats,
    means: Floats,
    whole: Flags,
    digits: Floats,
    rule: Snapping,
    weights: Floats,
    errors: Floats,
) -> tuple[Floats, Floats]:
    """Change the results of `regress` in place. A term that is `whole` must get a whole number.

    `digits` is what a weight adds to each formula's size if it is not simple.
    For a product the results are of logarithms, and the intercept becomes the coefficient.
    Returns the nodes that each formula's weights add, and how many of them are not simple.
    """
    count, terms = whole.shape
    is_product = rule.is_product
    nodes, measured = np.empty(count), np.empty(count)
    # `spread` is the inverse of the normal matrix, for terms that are scaled to a variance of 1.
    spread, found = np.empty((terms + 1, terms + 1)), np.empty(terms + 1)
    used, units = np.empty(terms + 1, np.int64), np.empty(terms + 1)
    values, is_free = np.empty(terms + 1), np.empty(terms + 1, np.bool_)
    used[0], units[0] = 0, 1.0
    for k in range(count):
        size, nodes[k], measured[k] = 1, 0.0, 0.0
        for term in range(terms):
            if weights[k, term + 1] != 0:
                used[size], units[size] = term, np.sqrt(covariance[k, term, term])
                size += 1
        for i in range(size):
            found[i], is_free[i] = weights[k, used[i] + 1 if i else 0] * units[i], True
            spread[0, i] = spread[i, 0] = -means[k, used[i]] / units[i]
            for j in range(1, size if i else 0):
                spread[i, j] = -covariance[k, used[i], used[j]] / units[i] / units[j]
        # This is the negated normal matrix with the intercept swept, so the rest completes it.
        spread[0, 0] = 1.0
        for i in range(1, size):
            sweep(spread, size, i, -1.0)
        error, floor = max(errors[k], 0.0), _EXACT * covariance[k, terms, terms]
        while True:
            best, best_value, best_gain, has_measured = -1, 0.0, 0.0, False
            for i in range(1, size):
                has_measured |= is_free[i]
            for i in range(size):
                # Beside a measured exponent, a coefficient is simple only by the choice of units.
                if not is_free[i] or (is_product and i == 0 and has_measured):
                    continue
                weight, is_logarithm = found[i] / units[i], is_product and i == 0
                nearest = _nearest(np.exp(weight) if is_logarithm else weight)
                is_forced = i > 0 and whole[k, used[i]]
                vagueness = np.sqrt(spread[i, i] * error / rule.rows)
                if not is_logarithm:
                    vagueness = 0.0 if is_product else vagueness / abs(found[i])
                for option in range(2):
                    plainest = np.sign(weight) if i else (1.0 if is_product else 0.0)
                    value = np.rint(weight) if is_forced else (plainest if option else nearest)
                    miss = found[i] - (np.log(value) if is_logarithm else value * units[i])
                    saved = digits[k] + 2 - nodes_of(value, i == 0, is_product)
                    gain = rule.pressure * saved - np.log1p(
                        miss**2 / spread[i, i] / (error + floor)
                    )
                    if value != 0 and vagueness > (_VAGUE_FOR_ONE if option else _VAGUE):
                        gain = 0.0
                    if is_forced:  # these go first, and of them the nearest
                        gain = 1e9 - abs(weight - value)
                    if gain > best_gain:
                        best, best_value, best_gain = i, value, gain
            if best < 0:
                break
            held = np.log(best_value) if is_product and best == 0 else best_value * units[best]
            error += _hold(spread, found, size, best, held)
            values[best], is_free[best] = best_value, False
        for i in range(size):
            if is_free[i]:
                values[i] = np.exp(found[i]) if is_product and i == 0 else found[i] / units[i]
            weights[k, used[i] + 1 if i else 0] = values[i] + 0.0  # SQL knows only one zero
            if i == 0 or values[i] != 0:
                nodes[k] += nodes_of(values[i], i == 0, is_product)
                measured[k] += is_free[i]
        # With nothing else to lead it, a formula begins with "-" or with "1/".
        is_led = nodes_of(values[0], True, is_product) > 0
        for i in range(1, size):
            is_led |= values[i] > 0 or (not is_product and values[i] != -1)
        nodes[k] += 0 if is_led else 1 + is_product
        errors[k] = error
    return nodes, measured
