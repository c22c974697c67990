"""Reading a formula from plain text. Nothing in the text is ever run."""

import ast
import math
import re
from collections.abc import Mapping, Sequence
from itertools import repeat

from evodb.errors import EvodbError, unknown
from evodb.gep.expression import Call, Constant, Expression, Variable
from evodb.gep.primitives import PRIMITIVES, PROTECTED, Primitive
from evodb.gep.simplify import simplify

MAX_CHARACTERS = 100_000
MAX_NODES = 20_000
MAX_DEPTH = 400
MAX_BRACKETS = 200  # the limit of Python's parser

_TOKEN = re.compile(
    r"(?P<operator>\*\*|[-+*/^(),])"
    r"|(?P<number>(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?)"
    r"|`(?P<quoted>(?:[^`]|``)*)`"
    r"|(?P<name>[^-+*/^(),`\s]+|`)"
)
_OPERATORS = {ast.Add: "+", ast.Sub: "-", ast.Mult: "*", ast.Div: "/", ast.Pow: "pow"}
_TOO_DEEP = f"a formula may nest at most {MAX_DEPTH} operations and {MAX_BRACKETS} brackets"
_UNREADABLE = "cannot read the formula; write it like 2*x + sin(`flow rate`)^2"


def parse(text: str, names: Sequence[str], primitives: Mapping[str, Primitive]) -> Expression:
    """The formula as a tree over the inputs in `names` that calls only `primitives`."""
    if len(text) > MAX_CHARACTERS:
        raise EvodbError(f"a formula may have at most {MAX_CHARACTERS:,} characters")
    # Python sees placeholders, as it would refuse `lambda` and respell `µ`.
    tokens = {f"_{token.start()}": token for token in _TOKEN.finditer(text)}
    source = " ".join((token["operator"] or key) for key, token in tokens.items())
    try:
        tree = ast.parse(source.replace("^", "**"), mode="eval")
    except SyntaxError as error:
        raise EvodbError(_TOO_DEEP if "too many" in error.msg else _UNREADABLE) from None
    except MemoryError, RecursionError:
        raise EvodbError(_TOO_DEEP) from None
    return _Reader(tokens, names, primitives).read(tree.body, 0)


class _Reader:
    def __init__(
        self,
        tokens: Mapping[str, re.Match[str]],
        names: Sequence[str],
        primitives: Mapping[str, Primitive],
    ) -> None:
        self.tokens = tokens
        self.positions = {name: position for position, name in enumerate(names)}
        self.primitives = primitives
        self.measures: dict[int, tuple[int, int]] = {}  # the size and depth of each call, by id

    def read(self, node: ast.expr, depth: int) -> Expression:
        if depth > MAX_DEPTH:
            raise EvodbError(_TOO_DEEP)
        match node:
            case ast.Name(key):
                return self.terminal(key)
            case ast.UnaryOp(ast.UAdd(), operand):
                return self.read(operand, depth + 1)
            case ast.UnaryOp(ast.USub(), operand):
                name, operands = "neg", [operand]
            case ast.BinOp(left, operator, right):
                name, operands = _OPERATORS[type(operator)], [left, right]
            case ast.Call(ast.Name(key), operands, []):
                name = self.spelling(key)
            case _:
                raise EvodbError(_UNREADABLE)
        primitive = self.primitives.get(name) or PRIMITIVES.get(name)
        if primitive is None:
            raise unknown("function", name, {**PRIMITIVES, **self.primitives})
        if len(operands) != primitive.arity:
            raise EvodbError(f"{name!r} takes {primitive.arity} argument(s), not {len(operands)}")
        return self.apply(name, *map(self.read, operands, repeat(depth + 1)))

    def spelling(self, key: str) -> str:
        token = self.tokens[key]
        return token[0] if token["quoted"] is None else token["quoted"].replace("``", "`")

    def terminal(self, key: str) -> Expression:
        name = self.spelling(key)
        if self.tokens[key]["number"]:
            if math.isinf(float(name)):
                raise EvodbError(f"the number {name[:30]} is too large")
            return Constant(float(name))
        if name in self.positions:
            return Variable(self.positions[name], name)
        if name == "pi":
            return Constant(math.pi)
        raise unknown("input", name[:100], self.positions)

    def apply(self, name: str, *arguments: Expression) -> Expression:
        """The operation, in terms of the primitives that there are."""
        has = self.primitives.__contains__
        match name, arguments:
            case "neg", [Constant(value)]:
                return Constant(-value)
            case "pow", [base, Constant(2)] if has("square"):
                return self.call("square", base)
            case _ if has(name):
                return self.call(name, *arguments)
            case _ if name in PROTECTED and has(PROTECTED[name]):
                return self.call(PROTECTED[name], *arguments)
            case _ if all(isinstance(argument, Constant) for argument in arguments):
                if isinstance(folded := simplify(Call(PRIMITIVES[name], arguments)), Constant):
                    return folded
            case "neg", [Call(primitive, [Constant(value), factor])] if primitive.name == "*":
                return self.call("*", Constant(-value), factor)
            case "neg", [operand] if has("-"):
                return self.call("-", Constant(0.0), operand)
            case "neg", [operand] if has("*"):
                return self.call("*", Constant(-1.0), operand)
            case "+" | "-", [left, right] if has(opposite := "-" if name == "+" else "+"):
                if has("neg") or has("*") or has("-") or isinstance(right, Constant):
                    return self.call(opposite, left, self.apply("neg", right))
            case "square", [base] if has("*") or has("pow"):
                return self.apply("pow", base, Constant(2.0))
            case "sqrt", [base] if has("pow"):
                return self.call("pow", base, Constant(0.5))
            case "pow", [base, exponent]:
                constant = simplify(exponent)
                if isinstance(constant, Constant) and (2 * constant.value).is_integer():
                    return self.power(base, constant.value)
        raise EvodbError(f"the formula needs {name!r} among the functions")

    def power(self, base: Expression, exponent: float) -> Expression:
        """A whole or half power without `pow`, by repeated squaring."""
        if abs(exponent) > MAX_NODES:
            raise EvodbError("the formula needs 'pow' among the functions")
        if exponent < 0:
            return self.apply("/", Constant(1.0), self.power(base, -exponent))
        if exponent in (0, 1):
            return base if exponent else Constant(1.0)
        if exponent == 0.5:
            return self.apply("sqrt", base)
        if rest := exponent % 1 or exponent % 2:
            return self.apply("*", self.power(base, exponent - rest), self.power(base, rest))
        half = self.power(base, exponent / 2)
        if "square" in self.primitives:
            return self.call("square", half)
        return self.apply("*", half, half)

    def call(self, name: str, *arguments: Expression) -> Call:
        """A node, measured as it is made: powers of powers grow a short text exponentially."""
        below = [
            self.measures[id(node)] if isinstance(node, Call) else (1, 0) for node in arguments
        ]
        size = 1 + sum(size for size, _ in below)
        depth = 1 + max((depth for _, depth in below), default=0)
        if size > MAX_NODES:
            raise EvodbError(f"a formula may have at most {MAX_NODES:,} nodes")
        if depth > MAX_DEPTH:
            raise EvodbError(_TOO_DEEP)
        node = Call(self.primitives[name], arguments)
        self.measures[id(node)] = size, depth
        return node
