"""Formulas as mathematics: SymPy expressions and LaTeX."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import sympy
from sympy.functions.elementary.piecewise import ExprCondPair

from evodb.errors import EvodbError
from evodb.gep.expression import Call, Constant, Expression, Variable, evaluate
from evodb.gep.notation import Binding, Notation, Piece, built_in

MAX_WRITTEN_NODES = 20_000
_TIDIED_HEIGHT = 30  # SymPy's automatic algebra fails on tall trees, and on some with a Piecewise
_FUNCTIONS = {
    "sin": sympy.sin,
    "cos": sympy.cos,
    "exp": sympy.exp,
    "log": sympy.log,
    "sqrt": sympy.sqrt,
    "tanh": sympy.tanh,
    "abs": sympy.Abs,
    "pow": sympy.Pow,
    "min": sympy.Min,
    "max": sympy.Max,
}
_CONNECTIVES = {"and": sympy.And, "or": sympy.Or, "xor": sympy.Xor}
_GREEK = dict(
    re.findall(
        r"(\S)(\w+)",
        "αalpha βbeta γgamma δdelta εepsilon ζzeta ηeta θtheta ιiota κkappa λlambda μmu µmu νnu "
        "ξxi πpi ρrho σsigma τtau υupsilon φphi χchi ψpsi ωomega ΓGamma ΔDelta ΘTheta ΛLambda "
        "ΞXi ΠPi ΣSigma ΦPhi ΨPsi ΩOmega",
    )
)
_ESCAPES = str.maketrans(
    {character: "\\" + character for character in "#$%&_{}"}
    | {letter: f"$\\{name}$" for letter, name in _GREEK.items()}
    | {character: f"${character}$" for character in "<>|"}
    | {"\\": r"$\backslash$", "^": r"$\hat{\ }$", "~": r"$\sim$"}
    | {"²": "$^2$", "³": "$^3$", "°": r"$^\circ$"}
)


def to_sympy(expression: Expression) -> Any:
    """The formula over real symbols. SymPy's own arithmetic applies, so x/x becomes 1."""
    if _written_size(expression) > MAX_WRITTEN_NODES:
        raise EvodbError(
            f"in SymPy the formula would have over {MAX_WRITTEN_NODES:,} nodes, since a protected "
            "function repeats its argument; ask for its text, LaTeX or Python instead"
        )
    converted, _ = _convert(expression)
    return converted


def latex(expression: Expression, digits: int | None = 6) -> str:
    """The formula for math mode with amsmath, term for term as the text has it."""
    return _Latex(digits).write(expression).text


def _written_size(node: Expression) -> int:
    if not isinstance(node, Call):
        return 1
    sizes = list(map(_written_size, node.arguments))
    if built_in(node.primitive) in ("protected_div", "protected_log"):
        sizes.append(sizes[-1])  # the condition repeats the last argument
    return 1 + sum(sizes)


def _convert(node: Expression) -> tuple[Any, int]:
    """The SymPy expression, and its height."""
    if isinstance(node, Variable):
        return sympy.Symbol(node.name, real=True), 0
    if isinstance(node, Constant):
        return _number(float(node.value)), 0
    converted = list(map(_convert, node.arguments))
    arguments = [argument for argument, _ in converted]
    height = 1 + max((height for _, height in converted), default=0)
    if any(argument.is_Piecewise for argument in arguments):
        height += _TIDIED_HEIGHT
    if not (operation := built_in(node.primitive)):
        return sympy.Function(node.primitive.name)(*arguments), height
    if all(argument.is_Number for argument in arguments):
        # SymPy would give sqrt(-1) a value, and cannot compare every constant with zero.
        constants = tuple(Constant(float(argument)) for argument in arguments)
        return _number(float(evaluate(Call(node.primitive, constants), [np.zeros(())]))), 0
    return _apply(operation, arguments, height <= _TIDIED_HEIGHT), height


def _number(value: float) -> Any:
    if value.is_integer() and abs(value) < 2**53:
        return sympy.Integer(int(value))
    return sympy.Float(value, 17)  # at the default of 15 digits, lambdify loses the last bits


def _apply(operation: str, arguments: Sequence[Any], tidy: bool) -> Any:
    first, last = arguments[0], arguments[-1]
    match operation:
        case "*" | "/" | "neg" if sympy.nan in arguments:
            return sympy.nan  # SymPy cannot print an unevaluated product that holds NaN
        case "+":
            return sympy.Add(first, last, evaluate=tidy)
        case "-":
            return sympy.Add(first, _apply("neg", [last], tidy), evaluate=tidy)
        case "*":
            return sympy.Mul(first, last, evaluate=tidy)
        case "/":
            return sympy.Mul(first, sympy.Pow(last, -1, evaluate=tidy), evaluate=tidy)
        case "neg":
            return sympy.Mul(-1, first, evaluate=tidy)
        case "square":
            return _apply("pow", [first, sympy.Integer(2)], tidy)
        case "pow" if first.is_Piecewise and last.is_Number:
            # SymPy cannot typeset a power of a Piecewise.
            (then, condition), (otherwise, _) = first.args
            powers = (_apply("pow", [base, last], tidy) for base in (then, otherwise))
            return _choice(condition, *powers)
        case "protected_div" if last.is_Number:
            return _apply("/", arguments, tidy) if last != 0 else sympy.Integer(1)
        case "protected_div":
            return _choice(sympy.Eq(last, 0, evaluate=False), 1, _apply("/", arguments, False))
        case "protected_log":
            logarithm = _apply("log", [_apply("abs", arguments, tidy)], tidy)
            return _choice(sympy.Eq(first, 0, evaluate=False), 0, logarithm)
        case "protected_sqrt":
            return _apply("sqrt", [_apply("abs", arguments, tidy)], tidy)
        case "and" | "or" | "xor":
            truths = [_truth(argument) for argument in arguments]
            return _choice(_CONNECTIVES[operation](*truths, evaluate=False), 1, 0)
        case "not":
            return _choice(_truth(first), 0, 1)
        case "if":
            return _choice(_truth(first), arguments[1], last)
    # Evaluated, exp(log(x)) would lose its domain, and sqrt(-1) would turn imaginary.
    return _FUNCTIONS[operation](*arguments, evaluate=False)


def _truth(value: Any) -> Any:
    if value.is_Number:
        return sympy.true if value.is_extended_positive else sympy.false
    if value.is_Piecewise and [branch.expr for branch in value.args] == [1, 0]:
        return value.args[0].cond
    if value.is_Piecewise and [branch.expr for branch in value.args] == [0, 1]:
        return sympy.Not(value.args[0].cond)
    return sympy.Gt(value, 0, evaluate=False)


def _choice(condition: Any, then: Any, otherwise: Any) -> Any:
    if condition in (sympy.true, sympy.false):
        return sympy.S(then if condition else otherwise)
    # The public constructors multiply out nested conditions even with evaluate=False, which
    # doubles the result at each level. `__new__` of their base classes only stores the arguments.
    pairs = ((then, condition), (otherwise, sympy.true))
    branches = [sympy.Tuple.__new__(ExprCondPair, *map(sympy.S, pair)) for pair in pairs]
    return sympy.Basic.__new__(sympy.Piecewise, *branches)


class _Latex(Notation):
    brackets = r"\left({}\right)"
    times = r" \cdot "

    def variable(self, node: Variable) -> str:
        name = _GREEK.get(node.name, node.name)
        if name in _GREEK.values():
            return f"\\{name}"
        if short := re.fullmatch(r"([A-Za-z])(?:_?([0-9]+))?", name):
            letter, subscript = short.groups()
            return f"{letter}_{{{subscript}}}" if subscript else name
        return _escaped(name)

    def constant(self, value: float) -> Piece:
        piece = super().constant(value)
        mantissa, _, exponent = piece.text.partition("e")
        if exponent:
            return Piece(rf"{mantissa} \cdot 10^{{{int(exponent)}}}", Binding.PRODUCT)
        return piece

    def call(self, node: Call, arguments: Sequence[Piece]) -> Piece:
        match built_in(node.primitive), arguments:
            case "+" | "-" | "neg" | "square" | "pow", _:
                return super().call(node, arguments)
            case "*", [left, right]:
                signed = right.text.startswith("-")
                return super().call(
                    node, [left, Piece(right.text, Binding.SUM) if signed else right]
                )
            case "/", [top, bottom]:
                sign = "-" if top.text.startswith("-") and top.binding > Binding.SUM else ""
                fraction = rf"\frac{{{top.text.removeprefix(sign)}}}{{{bottom.text}}}"
                return Piece(sign + fraction, Binding.SIGN)
            case "sqrt", [operand]:
                return Piece(rf"\sqrt{{{operand.text}}}")
            case "abs", [operand]:
                return Piece(rf"\left|{operand.text}\right|")
            case "sin" | "cos" | "exp" | "log" | "tanh" | "min" | "max" as name, _:
                return self.function(f"\\{name}", arguments)
        return self.function(_escaped(node.primitive.name), arguments)

    def power(self, base: Piece, exponent: Piece) -> Piece:
        return Piece(f"{self.held(base, Binding.ATOM)}^{{{exponent.text}}}", Binding.POWER)


def _escaped(name: str) -> str:
    line = "".join(character if character.isprintable() else " " for character in name)
    return r"\text{" + line.translate(_ESCAPES).replace("$$", "${}$") + "}"
