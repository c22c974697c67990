"""Dimensional analysis of formulas, for columns that have units."""

import math
import re
from collections.abc import Mapping

import numpy as np

from evodb.arrays import Flags, Floats, Ints
from evodb.errors import EvodbError, require, unknown
from evodb.gep import opcodes as op
from evodb.jit import kernel
from evodb.tables.dataset import Columns, Indicator

_TOLERANCE = 1e-6
_LONGEST = 100  # characters of a unit


class Units:
    """A dimension is a row of the powers of base units, and last the logarithm of the unit's size,
    so that metres are not added to miles. NaN stands for any dimension.

    A constant may have any, unless constants are to be `plain`.
    """

    def __init__(self, given: Mapping[str, str], columns: Columns, plain: bool) -> None:
        known = [*dict.fromkeys(each.column for each in columns.inputs), columns.target]
        spelt = {name.casefold(): name for name in columns.header}
        powers = {}
        for name, text in given.items():
            column = name if name in columns.header else spelt.get(name.casefold())
            if column is None:
                raise unknown("column", name, known)
            powers[column] = _powers(name, text)
        bases = sorted({base for each in powers.values() for base in each})

        def row(column: str, default: float) -> list[float]:
            if column not in powers:
                return [default] * len(bases)
            return [powers[column].get(base, 0.0) for base in bases]

        rows = [
            row(each.column, 0.0 if isinstance(each, Indicator) else np.nan)
            for each in columns.inputs
        ]
        self.inputs, self.plain = np.array(rows), plain
        self.target = np.array(row(columns.target, np.nan))
        if plain and np.isfinite(self.inputs).all() and np.isfinite(self.target).all():
            made, wanted = self.inputs[:, :-1].T, self.target[:-1]
            is_reached = np.allclose(
                made @ np.linalg.lstsq(made, wanted)[0], wanted, atol=_TOLERANCE
            )
            problem = f"no product of the inputs has the dimension of {columns.target!r}"
            require(is_reached, f"{problem}, so some constant must have a unit")

    def of_nodes(self, nodes: Ints) -> tuple[Floats, Flags]:
        """Each node's dimension, and whether its tree is inconsistent."""
        return _dimensions(nodes, self.inputs, self.plain)

    def suit_target(self, dimensions: Floats) -> Flags:
        """Whether each could be the target's, given a plain factor, which may change its size."""
        return np.asarray(~(abs(dimensions - self.target)[..., :-1] > _TOLERANCE).any(axis=-1))


def _powers(column: str, text: str) -> dict[str, float]:
    try:
        import pint  # which is slow to import
    except ImportError:
        raise EvodbError("units need evodb's `units` extra (Pint)") from None

    trouble = f"the unit of {column!r}, {text[:_LONGEST]!r}, is not one such as kg*m/s^2"
    # Pint would work out a tower of powers, however long that took.
    is_tower = re.search(r"(\*\*|\^)[-+\s(]*[\d.]+[\s)]*(\*\*|\^)", text)
    require(len(text) <= _LONGEST and not is_tower, trouble)
    try:
        registry = pint.get_application_registry()  # type: ignore[no-untyped-call]
        unit = registry.parse_units(text)
        size, _ = registry.get_base_units(unit, check_nonmult=False)
    except Exception:  # Pint's parser raises many kinds
        raise EvodbError(trouble) from None
    return {**dict(unit.dimensionality), "size": math.log(size)}  # "[mass]" sorts before "size"


@kernel
def _dimensions(nodes: Ints, inputs: Floats, plain: bool) -> tuple[Floats, Flags]:
    found, wrong = np.zeros((len(nodes), inputs.shape[1])), np.zeros(len(nodes), np.bool_)
    for k in range(len(nodes)):
        opcode, first, second, third = nodes[k, : op.LITERAL]
        for operand in (first, second, third):
            wrong[k] |= operand >= 0 and wrong[operand]
        if opcode == op.IF:  # only the sign of its condition matters
            first, second = second, third
        for base in range(inputs.shape[1]):
            a = found[first, base] if first >= 0 else 0.0
            b = found[second, base] if second >= 0 else 0.0
            if opcode == op.LOAD:
                power = inputs[nodes[k, op.LITERAL], base]
            elif opcode == op.CONSTANT:
                power = 0.0 if plain and base < inputs.shape[1] - 1 else np.nan
            elif opcode in (op.ADD, op.SUBTRACT, op.MINIMUM, op.MAXIMUM, op.IF):
                power = b if np.isnan(a) else a
                wrong[k] |= abs(a - b) > _TOLERANCE
            elif opcode in (op.MULTIPLY, op.DIVIDE, op.PROTECTED_DIVIDE):
                power = a + b if opcode == op.MULTIPLY else a - b
            elif opcode in (op.SQUARE, op.SQRT, op.PROTECTED_SQRT):
                power = 2 * a if opcode == op.SQUARE else a / 2
            elif opcode in (op.ABS, op.NEGATE):
                power = a
            elif opcode == op.POWER and nodes[second, op.OPCODE] == op.CONSTANT:
                power = a * nodes.view(np.float64)[second, op.LITERAL]
            else:
                power = 0.0
                is_logic = op.AND <= opcode <= op.NOT
                wrong[k] |= not is_logic and (abs(a) > _TOLERANCE or abs(b) > _TOLERANCE)
            found[k, base] = power
    return found, wrong
