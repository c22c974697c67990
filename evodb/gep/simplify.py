"""Smaller formulas that are still the function that was scored.

Algebra that only rounds differently can still turn noise into an exact zero, and beneath a
division, a root or a comparison that is another function. So each node is told what the nodes
above it would notice, and is rewritten only as far as they would not.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from evodb.gep.expression import Call, Constant, Expression, Variable
from evodb.gep.notation import built_in
from evodb.gep.primitives import PRIMITIVES, Primitive
from evodb.gep.weights import choice_of, class_scores

_LARGEST_INPUT = 1e30  # assumed in deciding that a term cannot overflow, and so may cancel
_SUMS, _PRODUCTS = ("+", "-", "neg"), ("*", "/", "neg")
_SCALING = (*_PRODUCTS, "square", "abs", "sqrt", "protected_sqrt")  # keep relative errors small
_SMOOTH = (*_SUMS, *_PRODUCTS, "square", "abs", "sin", "cos", "tanh", "exp")
_ABSORBING = ("exp", "tanh", "pow", "min", "max", "protected_div", "and", "or", "xor", "not", "if")


class _Rounding(IntEnum):
    """How a node's value may change."""

    EXACT = 0
    RELATIVE = 1  # products may be regrouped
    ABSOLUTE = 2  # sums may be regrouped too


class _Noticed(IntEnum):
    """Which special values must stay apart."""

    NOTHING = 0
    INFINITIES = 1  # exp(-inf) is finite, unlike exp(inf) and exp(NaN)
    ZEROS = 2  # exp(1/-0) is finite, unlike exp(1/0)


@dataclass(slots=True, eq=False)
class _Node:
    """An expression, with what the rules ask about it worked out once."""

    expression: Expression
    key: str  # nodes with the same key have the same value
    bound: float  # the largest magnitude of its value; not finite if that may not be
    value: float | None = None
    operation: str | None = None
    arguments: Sequence[_Node] = ()
    size: int = 1
    steep: bool = False  # it overflows at ordinary inputs, so its place in a product matters


class _Factor(NamedTuple):
    sign: str  # "*" or "/"
    node: _Node


class _Term(NamedTuple):
    weight: float
    factors: list[_Factor]


def simplify(expression: Expression) -> Expression:
    """The same function up to rounding, undefined in the same places, and with no more nodes."""
    if scores := class_scores(expression):
        return choice_of([simplify(each) for each in scores])
    return _visit(expression, _Rounding.ABSOLUTE, _Noticed.NOTHING).expression


def _visit(expression: Expression, rounding: _Rounding, noticed: _Noticed) -> _Node:
    if isinstance(expression, Variable):
        return _Node(expression, f"#{expression.index}", _LARGEST_INPUT)
    if isinstance(expression, Constant):
        return _constant(float(expression.value))
    operation, arguments = built_in(expression.primitive), []
    for position, argument in enumerate(expression.arguments):
        arguments.append(_visit(argument, *_beneath(operation, position, rounding, noticed)))
    node = _rewritten(_call(expression.primitive, arguments), noticed < _Noticed.ZEROS)
    if node.operation in _PRODUCTS and rounding >= _Rounding.RELATIVE:
        node = min(_product(_term(node)), node, key=lambda node: node.size)
    if node.operation in ("+", "-", "*", "/", "neg") and rounding == _Rounding.ABSOLUTE:
        sums = [_sum(_terms(node, 1.0, expand), noticed) or node for expand in (False, True)]
        node = min(*sums, node, key=lambda node: node.size)
    return node


def _beneath(
    operation: str | None, position: int, rounding: _Rounding, noticed: _Noticed
) -> tuple[_Rounding, _Noticed]:
    """What an argument must keep, given what the call must."""
    if operation is None:
        return _Rounding.EXACT, _Noticed.ZEROS
    if (operation, position) in (("/", 1), ("pow", 0)):
        rounding = min(rounding, _Rounding.RELATIVE if operation == "/" else _Rounding.EXACT)
        return rounding, _Noticed.ZEROS if noticed else _Noticed.INFINITIES
    if operation in _ABSORBING:
        noticed = max(noticed, _Noticed.INFINITIES)
    if rounding == _Rounding.ABSOLUTE and operation in _SMOOTH:
        return rounding, noticed
    if rounding == _Rounding.ABSOLUTE and operation in ("log", "protected_log"):
        return _Rounding.RELATIVE, noticed
    scaling = operation in _SCALING or operation == "protected_div"
    return min(rounding, _Rounding.RELATIVE if scaling else _Rounding.EXACT), noticed


def _constant(value: float) -> _Node:
    return _Node(Constant(value), repr(value), abs(value), value)


def _make(operation: str, *arguments: _Node) -> _Node:
    return _call(PRIMITIVES[operation], arguments)


def _call(primitive: Primitive, arguments: Sequence[_Node]) -> _Node:
    operation = built_in(primitive)
    keys = [argument.key for argument in arguments]
    listed = ",".join(sorted(keys) if operation in ("+", "*") else keys)
    return _Node(
        Call(primitive, tuple(argument.expression for argument in arguments)),
        key=f"{operation or repr(primitive.name)}({listed})",
        bound=_bound(operation, arguments),
        operation=operation,
        arguments=arguments,
        size=1 + sum(argument.size for argument in arguments),
        steep=operation in ("exp", "pow", None) or any(argument.steep for argument in arguments),
    )


def _bound(operation: str | None, arguments: Sequence[_Node]) -> float:
    bounds = [argument.bound for argument in arguments]
    match operation:
        case "and" | "or" | "xor" | "not":
            return 1.0
        case "sin" | "cos" | "tanh" if math.isfinite(bounds[0]):
            return 1.0
        case "+" | "-" | "neg" | "abs" | "min" | "max" | "if":
            return sum(bounds)
        case "*" | "square":
            return bounds[0] * bounds[-1]
        case "/" if divisor := arguments[1].value:
            return bounds[0] / abs(divisor)
    return math.inf


def _rewritten(node: _Node, any_zero: bool) -> _Node:
    """Rules that change no bit, except for the sign of a zero where `any_zero` will do."""
    if node.operation is None:
        return node
    values = [argument.value for argument in node.arguments]
    if None not in values and (function := PRIMITIVES[node.operation].function):
        with np.errstate(all="ignore"):
            value = float(function(*map(np.asarray, values)))
        return _constant(value) if math.isfinite(value) else node
    first, last = node.arguments[0], node.arguments[-1]
    same, finite = first.key == last.key, math.isfinite(first.bound + last.bound)
    match node.operation, first.value, last.value:
        case ("*" | "/" | "protected_div" | "pow", _, 1):
            return first
        case "*", 1, _:
            return last
        case ("+" | "-", _, 0) if any_zero:
            return first
        case "+" | "-" as sign, _, float(negative) if negative < 0:
            return _make("-" if sign == "+" else "+", first, _constant(-negative))
        case ("+" | "-", 0, _) if any_zero:
            return last if node.operation == "+" else _rewritten(_make("neg", last), any_zero)
        case ("*", 0, _) | ("*", _, 0) if any_zero and finite:
            return _constant(0.0)
        case ("-" | "protected_div", _, _) if same and finite:
            return _constant(0.0 if node.operation == "-" else 1.0)
        case "protected_div", _, float(divisor):
            return _make("/", first, last) if divisor else _constant(1.0)
        case "+", _, _ if same:
            return _make("*", _constant(2.0), first)
        case "pow", _, 2:
            return _make("square", first)
        case "*", _, _ if same:
            return _rewritten(_make("square", first), any_zero)
        case "min" | "max", _, _ if same:
            return first
        case "if", float(condition), _:
            return node.arguments[1 if condition > 0 else 2]
    match node.operation, first.operation, last.operation:
        case "neg", "neg", _:
            return first.arguments[0]
        case "neg", "-", _ if any_zero:
            return _make("-", *reversed(first.arguments))
        case "abs", "abs" | "square" | "exp", _:
            return first
        case "abs" | "square" | "cos" as even, "neg" | "abs", _:
            return _make(even, *first.arguments)
        case "+" | "-" as sign, _, "neg":
            return _rewritten(_make("-" if sign == "+" else "+", first, *last.arguments), any_zero)
        case "+", "neg", _:
            return _rewritten(_make("-", last, *first.arguments), any_zero)
    return node


def _term(node: _Node) -> _Term:
    """A product taken apart. Zeros and infinities give the same result in any grouping."""
    if node.value is not None:
        return _Term(node.value, [])
    if node.operation == "neg":
        weight, factors = _term(node.arguments[0])
        return _Term(-weight, factors)
    whole = _Term(1.0, [_Factor("*", node)])
    if node.operation not in _PRODUCTS:
        return whole
    left, right = map(_term, node.arguments)
    if node.steep and len(right.factors) > 1 and (left.factors or node.operation == "/"):
        right = _Term(right.weight, [_Factor("*", _product(_Term(1.0, right.factors)))])
    if node.operation == "*":
        weight, factors = left.weight * right.weight, right.factors
    else:
        weight = left.weight / right.weight if right.weight else math.inf
        factors = [_Factor("/" if sign == "*" else "*", factor) for sign, factor in right.factors]
    underflowed = abs(weight) < 1e-300 and left.weight and right.weight
    if underflowed or not math.isfinite(weight):
        return whole
    return _Term(weight, left.factors + factors)


def _product(term: _Term) -> _Node:
    weight, factors = term.weight, list[_Factor]()
    unpaired: dict[tuple[str, str], int] = {}
    for sign, factor in term.factors:
        if (sign, factor.key) in unpaired and not factor.steep:
            factors[unpaired.pop((sign, factor.key))] = _Factor(sign, _make("square", factor))
        else:
            unpaired[sign, factor.key] = len(factors)
            factors.append(_Factor(sign, factor))
    node = _constant(weight)
    if factors and factors[0].sign == "*":
        if abs(weight) == 1:
            node = factors.pop(0).node
            node = node if weight > 0 else _make("neg", node)
        elif weight and 2 * len(repr(1 / weight)) < len(repr(weight)) and abs(weight) > 1e-300:
            node = factors.pop(0).node
            factors.append(_Factor("/", _constant(1 / weight)))  # x/3 reads better than 0.333...*x
    for sign, factor in factors:
        node = _make(sign, node, factor)
    return node


def _terms(node: _Node, scale: float, expand: bool) -> list[_Term]:
    """A sum taken apart. Unless told to `expand`, a weighted bracket gives up only its constant."""
    if node.operation in ("+", "-"):
        left, right = node.arguments
        sign = 1 if node.operation == "+" else -1
        return _terms(left, scale, expand) + _terms(right, sign * scale, expand)
    weight, factors = _term(node)
    weight *= scale
    match factors:
        case [("*", _Node(operation="+" | "-") as bracket)]:
            if expand:
                return _terms(bracket, weight, expand)
            inner = _terms(bracket, 1.0, expand)
            varying = [term for term in inner if term.factors]
            if len(varying) < len(inner) and (rest := _sum(varying, _Noticed.INFINITIES)):
                constants = [_Term(weight * term.weight, []) for term in inner if not term.factors]
                return [*_terms(_make("*", _constant(weight), rest), 1.0, expand), *constants]
    return [_Term(weight, factors)]


def _sum(terms: list[_Term], noticed: _Noticed) -> _Node | None:
    """The sum with like terms merged, or None if a weight overflows."""
    merged: dict[object, _Term] = {}
    for position, (weight, factors) in enumerate(terms):
        key: object = tuple(sorted(sign + factor.key for sign, factor in factors))
        if earlier := merged.get(key):
            if noticed and earlier.weight * weight <= 0 and not _is_finite(factors):
                key = position  # 2*inf - inf is NaN, not inf
            else:
                weight += earlier.weight
        merged[key] = _Term(weight, factors)
    kept = [term for term in merged.values() if term.weight or not _is_finite(term.factors)]
    if not all(math.isfinite(term.weight) for term in kept):
        return None
    if not kept:
        return _constant(0.0)
    # Starting with -x would cost a node.
    first = next((index for index, term in enumerate(kept) if term.weight != -1), 0)
    node = _product(kept.pop(first))
    for weight, factors in kept:
        node = _make("-" if weight < 0 else "+", node, _product(_Term(abs(weight), factors)))
    return node


def _is_finite(factors: list[_Factor]) -> bool:
    return math.isfinite(_product(_Term(1.0, factors)).bound)
