"""Expressions as infix text."""

from collections.abc import Sequence
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from evodb.gep.expression import Call, Constant, Expression, Variable, nodes
from evodb.gep.primitives import PRIMITIVES, Primitive


class Binding(IntEnum):
    """How tightly a piece of text holds together."""

    SUM = 1
    PRODUCT = 2
    SIGN = 3
    POWER = 4
    ATOM = 5


class Piece(NamedTuple):
    text: str
    binding: Binding = Binding.ATOM


def text(expression: Expression, digits: int | None = None) -> str:
    """The formula, with exact constants or with `digits` significant digits.

    `a + (b + c)` keeps its brackets, so that the text rounds exactly as the tree does.
    """
    called = {node.primitive.name for node in nodes(expression) if isinstance(node, Call)}
    return Notation(digits, frozenset(called.union(PRIMITIVES))).write(expression).text


def marked(expression: Expression, part: Expression | None, digits: int | None = None) -> str:
    """As `text`, with that very node of it in ⟦brackets⟧."""

    class Marking(Notation):
        def write(self, node: Expression) -> Piece:
            piece = super().write(node)
            return Piece(f"⟦{piece.text}⟧") if node is part else piece

    return Marking(digits, frozenset(PRIMITIVES)).write(expression).text


def built_in(primitive: Primitive) -> str | None:
    """The name of one of evodb's primitives; None for a user's, whatever that is called."""
    return primitive.name if PRIMITIVES.get(primitive.name) == primitive else None


class Notation:
    """Plain text. LaTeX and Python change the spelling and inherit the brackets."""

    brackets = "({})"
    times = "*"

    def __init__(self, digits: int | None = None, functions: frozenset[str] = frozenset()) -> None:
        self.digits = digits
        self.functions = functions

    def write(self, node: Expression) -> Piece:
        if isinstance(node, Variable):
            return Piece(self.variable(node))
        if isinstance(node, Constant):
            return self.constant(float(node.value))
        return self.call(node, list(map(self.write, node.arguments)))

    def variable(self, node: Variable) -> str:
        plain = node.name.isidentifier() and node.name not in self.functions
        return node.name if plain else _quoted(node.name)

    def constant(self, value: float) -> Piece:
        if self.digits is not None:
            value = float(f"{value:.{self.digits}g}")
        written = repr(value).removesuffix(".0")
        if written.endswith("000000") and "e" not in written:  # too many zeros to count
            written = np.format_float_scientific(value, trim="-")
        return Piece(written, Binding.SIGN if written.startswith("-") else Binding.ATOM)

    def call(self, node: Call, arguments: Sequence[Piece]) -> Piece:
        match built_in(node.primitive), arguments:
            case "+" | "-" as sign, [left, right]:
                term = self.held(right, Binding.PRODUCT)
                if term.startswith("-"):
                    sign, term = "-" if sign == "+" else "+", term[1:]
                return Piece(f"{left.text} {sign} {term}", Binding.SUM)
            case "*" | "/" as sign, [left, right]:
                first, second = self.held(left, Binding.PRODUCT), self.held(right, Binding.SIGN)
                return Piece(first + (self.times if sign == "*" else "/") + second, Binding.PRODUCT)
            case "neg", [operand]:
                if operand.binding == Binding.SUM or operand.text.startswith("-"):
                    operand = Piece(self.brackets.format(operand.text))
                return Piece(f"-{operand.text}", min(operand.binding, Binding.SIGN))
            case "square", [base]:
                return self.power(base, Piece("2"))
            case "pow", [base, exponent]:
                return self.power(base, exponent)
        name = node.primitive.name
        return self.function(name if name.isidentifier() else _quoted(name), arguments)

    def power(self, base: Piece, exponent: Piece) -> Piece:
        written = f"{self.held(base, Binding.ATOM)}**{self.held(exponent, Binding.SIGN)}"
        return Piece(written, Binding.POWER)

    def function(self, name: str, arguments: Sequence[Piece]) -> Piece:
        return Piece(name + self.brackets.format(", ".join(piece.text for piece in arguments)))

    def held(self, piece: Piece, binding: Binding) -> str:
        """The text, in brackets unless it binds at least this tightly."""
        return piece.text if piece.binding >= binding else self.brackets.format(piece.text)


def _quoted(name: str) -> str:
    return "`" + name.replace("`", "``") + "`"
