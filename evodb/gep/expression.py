"""Expression trees, and their literal evaluation."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from evodb.arrays import Array
from evodb.errors import EvodbError
from evodb.floats import real_or_nan
from evodb.gep.primitives import PRIMITIVES, Primitive


@dataclass(frozen=True, slots=True)
class Variable:
    """An input, by its position and name."""

    index: int
    name: str


@dataclass(frozen=True, slots=True)
class Constant:
    value: float


@dataclass(frozen=True, slots=True)
class Call:
    primitive: Primitive
    arguments: tuple[Expression, ...]


Expression = Variable | Constant | Call


def nodes(expression: Expression) -> Iterator[Expression]:
    """Every node, parents first."""
    yield expression
    if isinstance(expression, Call):
        for argument in expression.arguments:
            yield from nodes(argument)


def evaluate(expression: Expression, inputs: Sequence[Array]) -> Array:
    """The value for one array of each input, in IEEE arithmetic: 1/0 is inf, sqrt(-1) is NaN."""

    def value(node: Expression) -> Array:
        if isinstance(node, Variable):
            return inputs[node.index]
        if isinstance(node, Constant):
            return np.asarray(node.value)
        if node.primitive.function is None:
            raise EvodbError(
                f"the formula calls {node.primitive.name!r}, which is your own code and is not "
                "in the database; give it in Python with primitives=[...]"
            )
        result = node.primitive.function(*map(value, node.arguments))
        return (
            result if node.primitive is PRIMITIVES.get(node.primitive.name) else real_or_nan(result)
        )

    with np.errstate(all="ignore"):
        return value(expression) + np.zeros(np.shape(inputs[0]))
