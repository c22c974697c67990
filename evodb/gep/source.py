"""A formula as a stand-alone Python module."""

import ast
import inspect
import keyword
import math
import re
import unicodedata
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from evodb.errors import EvodbError
from evodb.gep.expression import Call, Constant, Expression, Variable, nodes
from evodb.gep.notation import Notation, Piece, built_in
from evodb.gep.primitives import PRIMITIVES
from evodb.gep.weights import class_scores

_LONGEST_PIECE = 70  # longer ones get a line of their own, which also bounds the nesting
_RESERVED = {"np", "float", "as_floats", "argmax", *keyword.kwlist} | {
    primitive.function.__name__
    for primitive in PRIMITIVES.values()
    if inspect.isfunction(primitive.function)
}

_MODULE = '''\
"""A formula found by evodb. It needs only NumPy."""

import numpy as np

COLUMNS = {columns}
INPUTS = {inputs}
FILLS = {fills}  # what predict puts in the missing cells of each of INPUTS
{settings}

def as_floats(values, fill=np.nan):
    """Real numbers, with `fill` in the cells that are masked or NaN."""
    values = np.ma.asarray(values).astype(complex).filled(np.nan)
    missing = np.isnan(values.real)
    if np.any((values.imag != 0) & ~missing):
        raise ValueError("expected real numbers, not complex ones")
    return np.where(missing, fill, values.real)


{definitions}@np.errstate(all="ignore")
def formula({parameters}):
    """The value for a number or an array of each of INPUTS."""
    {body}


def predict(data):
    """One result a row, from columns by name or from a 2-D array in the order of COLUMNS."""
    if hasattr(data, "keys"):
        # Labels are matched as text: exactly, or else without their padding.
        exact = {{str(label): data[label] for label in data.keys()}}
        data = {{" ".join(label.split()): exact[label] for label in exact}} | exact
    else:
        table = np.ma.asarray(data)
        if table.ndim != 2 or table.shape[1] != len(COLUMNS):
            raise ValueError(f"expected a 2-D array with {{len(COLUMNS)}} columns: {{COLUMNS}}")
        data = dict(zip(COLUMNS, table.T))
    {output}
    return {result}
'''
_OUTPUT = "output = formula(*(as_floats(data[name], fill) for name, fill in zip(INPUTS, FILLS)))"
_PLACES = ("np.where(output >= THRESHOLD, 1, 0)", "output.astype(int)")  # for two labels, and more
_CONSTANT_OUTPUT = """\
shapes = [np.shape(data[name]) for name in data.keys()]
    output = formula() + np.zeros(np.broadcast_shapes(*shapes))"""


def python_source(
    expression: Expression,
    names: Sequence[str],
    labels: Sequence[Any] | None = None,
    threshold: float = 0.5,
    fills: Sequence[float] | None = None,
) -> str:
    """A module whose `formula` and `predict` agree bit for bit with `evaluate`.

    With two `labels`, `predict` gives the second where the output reaches `threshold`; with
    more, the output is a label's place. It puts `fills`, one for each name, in missing cells. The
    source is ASCII, and users' text appears in it only as string literals.
    """
    used = sorted({node.index for node in nodes(expression) if isinstance(node, Variable)})
    python = _Python({index: names[index] for index in used})
    result = python.write(expression).text
    parameters = ", ".join(python.parameters.values())
    body = [f"{name} = as_floats({name})" for name in python.parameters.values()]
    body += [*python.steps, f"return {result} + 0.0  # never -0.0"]
    return _MODULE.format(
        columns=_listed(names),
        inputs=_listed([names[index] for index in used]),
        fills=_listed([math.nan if fills is None else fills[index] for index in used]),
        settings="" if labels is None else _settings(labels, threshold),
        definitions="".join(f"{source}\n\n\n" for source in python.definitions.values()),
        parameters=parameters,
        body="\n    ".join(body),
        output=_OUTPUT if used else _CONSTANT_OUTPUT,
        result="output" if labels is None else f"LABELS[{_PLACES[len(labels) > 2]}]",
    )


class _Python(Notation):
    times = " * "

    def __init__(self, inputs: dict[int, str]) -> None:
        super().__init__()
        self.taken = set(_RESERVED)
        self.parameters = {index: self.identifier(name) for index, name in inputs.items()}
        self.definitions: dict[str, str] = {}
        self.steps: list[str] = []

    def identifier(self, name: str) -> str:
        """A new identifier that resembles the name."""
        plain = unicodedata.normalize("NFKD", name).encode("ascii", "ignore").decode()
        stem = re.sub(r"\W+", "_", plain).strip("_")
        stem = stem if stem[:1].isalpha() else f"x{stem}"
        chosen, count = stem, 1
        while chosen in self.taken:
            count += 1
            chosen = f"{stem}_{count}"
        self.taken.add(chosen)
        return chosen

    def variable(self, node: Variable) -> str:
        return self.parameters[node.index]

    def constant(self, value: float) -> Piece:
        return Piece(_literal(value))  # Python's minus binds tighter than any operator used here

    def call(self, node: Call, arguments: Sequence[Piece]) -> Piece:
        operation, function = built_in(node.primitive), node.primitive.function
        operation = "argmax" if class_scores(node) else operation
        if operation is None or function is None:
            raise EvodbError(
                f"cannot export a call to {node.primitive.name!r}, which is your own code"
            )
        if all(isinstance(argument, Constant) for argument in node.arguments):
            # Python's own floats would raise on division by zero.
            arguments = [Piece(f"np.float64({arguments[0].text})"), *arguments[1:]]
        if operation in ("+", "-", "*", "/", "neg"):
            piece = super().call(node, arguments)
        elif isinstance(function, np.ufunc):
            piece = self.function(f"np.{function.__name__}", arguments)
        else:
            if operation not in self.definitions:
                self.definitions[operation] = _definition(function)
            piece = self.function(function.__name__, arguments)
        if len(piece.text) <= _LONGEST_PIECE:
            return piece
        name = self.identifier(f"part_{len(self.steps) + 1}")
        self.steps.append(f"{name} = {piece.text}")
        return Piece(name)


def _definition(function: Callable[..., Any]) -> str:
    """The function's source without its annotations, which name types of evodb's."""
    tree = ast.parse(inspect.getsource(function))
    for node in ast.walk(tree):
        if isinstance(node, ast.FunctionDef):
            node.returns = None
        elif isinstance(node, ast.arg):
            node.annotation = None
    return ast.unparse(tree)


def _settings(labels: Sequence[Any], threshold: float) -> str:
    if len(labels) < 2:
        raise EvodbError(f"a classifier needs two labels or more, not {len(labels)}")
    mixed = ", dtype=object" if len(set(map(type, labels))) > 1 else ""
    listed = f"LABELS = np.array({_listed(labels)}{mixed})\n"
    return listed if len(labels) > 2 else f"{listed}THRESHOLD = {_literal(threshold)}\n"


def _listed(values: Sequence[Any]) -> str:
    return f"[{', '.join(map(_literal, values))}]"


def _literal(value: Any) -> str:
    """Numbers and truth values as themselves, and anything else as text."""
    if isinstance(value, bool | np.bool_):
        return repr(bool(value))
    if isinstance(value, int | np.integer):
        return repr(int(value))
    if isinstance(value, float | np.floating):
        return repr(float(value)) if math.isfinite(value) else f'float("{float(value)}")'
    return ascii(str(value))
