"""Interval arithmetic over a graph: where a formula might blow up between the training rows."""

import numpy as np

from evodb.arrays import Floats, Ints
from evodb.gep import opcodes as op
from evodb.jit import helper, kernel

# Columns of a survey. A node is unsafe if it, or any node under it, may be erratic.
LOW, HIGH, NODES, UNSAFE, _COLUMNS = range(5)

_WIDEST_ANGLE = 100  # radians; a sine of a wider range can pick out single rows, as a pole can


@helper
def _magnitude(low: float, high: float) -> tuple[float, float]:
    return max(low, -high, 0.0), max(-low, high)


@helper
def _product(a: float, b: float, c: float, d: float) -> tuple[float, float]:
    return min(a * c, a * d, b * c, b * d), max(a * c, a * d, b * c, b * d)


@helper
def _sine_range(low: float, high: float) -> tuple[float, float]:
    """The range of sin."""
    first_turn, last_turn = low / (2 * np.pi), high / (2 * np.pi)
    peak = np.floor(last_turn - 0.25) >= first_turn - 0.25
    trough = np.floor(last_turn - 0.75) >= first_turn - 0.75
    if peak and trough:
        return -1.0, 1.0
    ends = (np.sin(low), np.sin(high))
    return -1.0 if trough else min(ends), 1.0 if peak else max(ends)


@helper
def function_range(opcode: int, a: float, b: float, c: float, d: float) -> tuple[float, float]:
    """The range of a function on [a, b] and [c, d]; NaN where it may be undefined or erratic."""
    if opcode == op.ADD:
        return a + c, b + d
    if opcode == op.SUBTRACT:
        return a - d, b - c
    if opcode in (op.DIVIDE, op.PROTECTED_DIVIDE):
        return (np.nan, np.nan) if c <= 0 <= d else _product(a, b, 1 / d, 1 / c)
    if opcode in (op.SIN, op.COS):
        turn = np.pi / 2 if opcode == op.COS else 0.0
        return _sine_range(a + turn, b + turn) if b - a < _WIDEST_ANGLE else (np.nan, np.nan)
    if opcode in (op.ABS, op.SQUARE, op.PROTECTED_LOG, op.PROTECTED_SQRT):
        a, b = _magnitude(a, b)
    if opcode in (op.MULTIPLY, op.SQUARE):
        return _product(a, b, a, b) if opcode == op.SQUARE else _product(a, b, c, d)
    if opcode in (op.SQRT, op.PROTECTED_SQRT):
        return np.sqrt(a), np.sqrt(b)
    if opcode in (op.LOG, op.PROTECTED_LOG, op.POWER):
        a, b = np.log(a), np.log(b)
    if opcode == op.POWER:
        a, b = _product(a, b, c, d)
    if opcode in (op.EXP, op.POWER):
        return np.exp(a), np.exp(b)
    if opcode == op.TANH:
        return np.tanh(a), np.tanh(b)
    if opcode == op.NEGATE:
        return -b, -a
    if opcode == op.MINIMUM:
        return min(a, c), min(b, d)
    if opcode == op.MAXIMUM:
        return max(a, c), max(b, d)
    return (0.0, 1.0) if op.AND <= opcode <= op.NOT else (a, b)


@kernel
def survey(nodes: Ints, lows: Floats, highs: Floats) -> Floats:
    """For each node: its range while the columns keep to theirs, its tree's size, its safety.

    Nothing is known of a user's primitive; it is taken to keep its first argument's range.
    """
    found = np.empty((len(nodes), _COLUMNS))
    for k in range(len(nodes)):
        opcode = nodes[k, op.OPCODE]
        first, second, third = nodes[k, op.FIRST], nodes[k, op.SECOND], nodes[k, op.THIRD]
        size, unsafe = 1.0, 0.0
        if opcode == op.LOAD:
            low, high = lows[nodes[k, op.LITERAL]], highs[nodes[k, op.LITERAL]]
        elif opcode == op.CONSTANT:
            low = high = np.int64(nodes[k, op.LITERAL]).view(np.float64)
        else:
            for operand in (first, second, third):
                if operand >= 0:
                    size, unsafe = size + found[operand, NODES], max(unsafe, found[operand, UNSAFE])
            if opcode == op.IF:
                low = min(found[second, LOW], found[third, LOW])
                high = max(found[second, HIGH], found[third, HIGH])
            else:
                opcode = op.SQUARE if opcode == op.MULTIPLY and first == second else opcode
                second = first if second < 0 else second
                a, b = found[first, LOW], found[first, HIGH]
                low, high = function_range(opcode, a, b, found[second, LOW], found[second, HIGH])
        if not -np.inf < low <= high < np.inf:
            low, high, unsafe = 0.0, 0.0, 1.0
        found[k, LOW], found[k, HIGH], found[k, NODES], found[k, UNSAFE] = low, high, size, unsafe
    return found
