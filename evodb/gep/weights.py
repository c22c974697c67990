"""What the weights that were fitted to a chromosome's genes make of them.

They begin with one number, and then one for each gene that is 0 if the gene is left out:

- a sum has an intercept, and the genes' weights;
- a product has a coefficient, the genes' exponents, and then a 1 (where a sum may have a 0);
- three classes or more have a 0, how many classes use each gene, and then a sum for each class.
"""

from collections.abc import Sequence
from functools import reduce

import numpy as np

from evodb.arrays import Array
from evodb.gep.expression import Call, Constant, Expression
from evodb.gep.primitives import PRIMITIVES, Primitive


def argmax(*scores: Array) -> Array:
    """The place of the highest score, from 0. An undefined score is the lowest."""
    stacked = np.array(np.broadcast_arrays(*scores))
    return np.asarray(np.where(np.isnan(stacked), -np.inf, stacked).argmax(axis=0), float)


def class_scores(expression: Expression) -> tuple[Expression, ...]:
    """The score of each class, if the formula chooses among several."""
    is_choice = isinstance(expression, Call) and expression.primitive.function is argmax
    return expression.arguments if isinstance(expression, Call) and is_choice else ()


def choice_of(scores: Sequence[Expression]) -> Expression:
    return Call(Primitive("argmax", len(scores), argmax), tuple(scores))


def is_product(weights: Sequence[float], genes: int) -> bool:
    return len(weights) == genes + 2 and weights[-1] == 1


def weighted(terms: Sequence[Expression], weights: Sequence[float]) -> Expression:
    width = len(terms) + 1
    if is_product(weights, len(terms)):
        return _product(terms, weights[0], weights[1:width])
    if len(weights) > width + 1:
        starts = range(width, len(weights), width)
        return choice_of([weighted(terms, weights[start : start + width]) for start in starts])
    total: Expression = Constant(float(weights[0]))
    for weight, term in zip(weights[1:width], terms, strict=True):
        if weight:
            total = _call("+", total, _call("*", Constant(float(weight)), term))
    return total


def _product(
    terms: Sequence[Expression], coefficient: float, exponents: Sequence[float]
) -> Expression:
    pairs = list(zip(terms, exponents, strict=True))
    above = [_power(term, exponent) for term, exponent in pairs if exponent > 0]
    below = [_power(term, -exponent) for term, exponent in pairs if exponent < 0]
    total: Expression = Constant(float(coefficient))
    total = reduce(lambda left, right: _call("*", left, right), above, total)
    return reduce(lambda left, right: _call("/", left, right), below, total)


def _power(base: Expression, exponent: float) -> Expression:
    if exponent == 1:
        return base
    if exponent in (0.5, 2):
        return _call("sqrt" if exponent == 0.5 else "square", base)
    return _call("pow", base, Constant(float(exponent)))


def _call(name: str, *arguments: Expression) -> Expression:
    return Call(PRIMITIVES[name], arguments)
