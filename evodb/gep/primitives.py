"""The functions that a gene can call.

Each NumPy function here is the definition: predictions call it, exported code quotes it, and
the compiled interpreter is tested against it.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from evodb.arrays import Array


@dataclass(frozen=True)
class Primitive:
    """A function for GEP genes. It takes `arity` float arrays and works element by element."""

    name: str
    arity: int
    function: Callable[..., Array] | None = None  # None: a user's, known from a stored run alone


def protected_div(a: Array, b: Array) -> Array:
    return np.where(b == 0, 1.0, a / b)


def protected_log(a: Array) -> Array:
    return np.where(a == 0, 0.0, np.log(np.abs(a)))


def protected_sqrt(a: Array) -> Array:
    return np.asarray(np.sqrt(np.abs(a)))


def logical_and(a: Array, b: Array) -> Array:
    return np.where((a > 0) & (b > 0), 1.0, 0.0)


def logical_or(a: Array, b: Array) -> Array:
    return np.where((a > 0) | (b > 0), 1.0, 0.0)


def logical_xor(a: Array, b: Array) -> Array:
    return np.where((a > 0) != (b > 0), 1.0, 0.0)


def logical_not(a: Array) -> Array:
    return np.where(a > 0, 0.0, 1.0)


def if_then_else(a: Array, b: Array, c: Array) -> Array:
    return np.where(a > 0, b, c)


PRIMITIVES = {
    primitive.name: primitive
    for primitive in (
        Primitive("+", 2, np.add),
        Primitive("-", 2, np.subtract),
        Primitive("*", 2, np.multiply),
        Primitive("/", 2, np.divide),
        Primitive("sin", 1, np.sin),
        Primitive("cos", 1, np.cos),
        Primitive("exp", 1, np.exp),
        Primitive("log", 1, np.log),
        Primitive("sqrt", 1, np.sqrt),
        Primitive("square", 1, np.square),
        Primitive("tanh", 1, np.tanh),
        Primitive("abs", 1, np.abs),
        Primitive("neg", 1, np.negative),
        Primitive("pow", 2, np.power),
        Primitive("min", 2, np.minimum),
        Primitive("max", 2, np.maximum),
        Primitive("protected_div", 2, protected_div),
        Primitive("protected_log", 1, protected_log),
        Primitive("protected_sqrt", 1, protected_sqrt),
        Primitive("and", 2, logical_and),
        Primitive("or", 2, logical_or),
        Primitive("xor", 2, logical_xor),
        Primitive("not", 1, logical_not),
        Primitive("if", 3, if_then_else),
    )
}

PROTECTED = {"/": "protected_div", "log": "protected_log", "sqrt": "protected_sqrt"}

COMMUTATIVE = ("+", "*", "min", "max", "and", "or", "xor")  # and associative
