"""A formula as users meet it: something to call, print and take away."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from evodb.arrays import Floats
from evodb.errors import EvodbError
from evodb.floats import as_floats
from evodb.gep import notation
from evodb.gep.expression import Expression, evaluate, nodes
from evodb.gep.simplify import simplify
from evodb.gep.source import python_source
lazy from evodb.gep.symbolic import latex, to_sympy


class Formula:
    """A function of the inputs in `names`: `formula(a, b)` or `formula(a=1, b=[2, 3])`."""

    # For a formula of a table: the fewest significant digits with which it scores as it did.
    least_digits: Callable[[], int] | int = 0

    def __init__(self, expression: Expression, names: Sequence[str]) -> None:
        self.expression = expression
        self.names = list(names)

    def __call__(self, /, *inputs: Any, **named: Any) -> Any:
        values = [*inputs, *(named[name] for name in self.names[len(inputs) :] if name in named)]
        if len(values) != len(self.names):
            raise EvodbError(f"the formula takes one value or array for each of {self.names}")
        arrays = np.broadcast_arrays(*map(_as_input, values))
        return evaluate(self.expression, arrays)[()]

    @cached_property
    def simplified(self) -> Formula:
        """The same function with fewer nodes: undefined just where this one is."""
        return Formula(simplify(self.expression), self.names)

    @property
    def size(self) -> int:
        """The number of nodes."""
        return sum(1 for _ in nodes(self.expression))

    def __getstate__(self) -> dict[str, Any]:
        """A pickle holds the number of digits, and not the rows that it is worked out from."""
        return vars(self) | {"least_digits": self.digits(0)}

    def digits(self, wanted: int) -> int:
        """So many, or as many more as the fit needs."""
        if callable(self.least_digits):
            self.least_digits = self.least_digits()
        return max(wanted, self.least_digits)

    def text(self, digits: int | None = None) -> str:
        """Infix text. Constants are exact, or have `digits` and as many more as the fit needs."""
        return notation.text(self.expression, None if digits is None else self.digits(digits))

    def sympy(self) -> Any:
        return to_sympy(self.expression)

    def latex(self, digits: int = 6) -> str:
        return latex(self.expression, self.digits(digits))

    def python(
        self,
        labels: Sequence[Any] | None = None,
        threshold: float = 0.5,
        fills: Sequence[float] | None = None,
    ) -> str:
        """The source of a module that needs only NumPy and defines `predict`."""
        return python_source(self.expression, self.names, labels, threshold, fills)

    def __str__(self) -> str:
        return self.text()

    def __repr__(self) -> str:
        return f"<Formula {self.text(6)}>"


def _as_input(value: Any) -> Floats:
    # A fitness function may call a formula very often, so the usual types go the short way.
    if type(value) in (float, int) or (type(value) is np.ndarray and value.dtype.kind == "f"):
        return np.asarray(value, float)
    return as_floats(value, "a formula's inputs")
