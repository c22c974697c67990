"""Evenly spaced numbers, worked out in decimals so that three steps of 0.1 make 0.3."""

import math
from fractions import Fraction

from evodb.genomes.vectors import LARGEST_INTEGER

_ROUNDING = 1e-12  # a relative error that arithmetic on floats may have left


class Grid:
    """`low`, `low + step` and so on up to `high`. They are numbered from `first` to `last`."""

    def __init__(self, low: float, high: float, step: float, log: bool, whole: bool) -> None:
        start, end, stride = (Fraction(str(number)) for number in (low, high, step))
        steps = (end - start) / stride
        if not whole and steps and math.isclose(steps, round(steps), rel_tol=_ROUNDING):
            steps = Fraction(round(steps))
            stride = (end - start) / steps  # a step such as 1/3 has no exact decimal
        # On a log scale the numbers keep in proportion to the values, as nearly as they can.
        self.first = min(max(1, round(start / stride)), LARGEST_INTEGER) if log else 0
        self.last = self.first + math.floor(steps)
        self.whole = whole
        # Whole numbers over one denominator are exact, and far quicker than fractions.
        self._denominator = math.lcm(start.denominator, stride.denominator)
        self._stride = int(stride * self._denominator)
        self._origin = int(start * self._denominator) - self.first * self._stride

    def value(self, number: float) -> float:
        numerator = self._origin + int(number) * self._stride
        return numerator if self.whole else numerator / self._denominator

    def number(self, value: float) -> int | None:
        """The inverse of `value`, or None for a value that is not on the grid."""
        if not math.isfinite(value):
            return None
        number = round((Fraction(str(value)) * self._denominator - self._origin) / self._stride)
        if not self.first <= number <= self.last:
            return None
        nearest, step = self.value(number), self._stride / self._denominator
        slack = 0 if self.whole else _ROUNDING * max(abs(nearest), 1000 * step)
        return number if abs(value - nearest) <= slack else None
