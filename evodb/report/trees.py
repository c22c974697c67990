"""Where each node of a formula's tree goes."""

from dataclasses import dataclass
from typing import Any

from evodb.gep.expression import Call, Expression, Variable
from evodb.gep.formula import Formula
from evodb.text import brief

MAX_NODES = 400

_LEVEL, _LETTER, _GAP = 46, 7.4, 6  # pixels
_SIGNS = {"*": "×", "/": "÷", "-": "−"}


@dataclass
class Node:
    kind: str
    text: str
    width: float
    x: float
    y: float
    children: list["Node"]


def _arguments(call: Call) -> list[Expression]:
    """A chain of sums or of products is drawn as one node."""
    found: list[Expression] = []
    for each in call.arguments:
        if isinstance(each, Call) and each.primitive.name == call.primitive.name in ("+", "*"):
            found += _arguments(each)
        else:
            found.append(each)
    return found


def tree(formula: Formula) -> dict[str, Any] | None:
    """Leaves stand side by side, each function above the middle of its arguments."""
    if formula.size > MAX_NODES:
        return None
    nodes: list[Node] = []

    def place(expression: Expression, left: float, y: float) -> tuple[Node, float]:
        """The node, and the right edge of all that hangs from it."""
        arguments = _arguments(expression) if isinstance(expression, Call) else []
        if isinstance(expression, Call):
            kind, text = "call", _SIGNS.get(expression.primitive.name, expression.primitive.name)
        elif isinstance(expression, Variable):
            kind, text = "input", brief(expression.name, width=20)
        else:
            kind, text = "constant", brief(float(expression.value), 3)
        width, right, children = max(24, _LETTER * len(text) + 12), left, []
        for argument in arguments:
            child, right = place(argument, right, y + _LEVEL)
            children.append(child)
        x = max((children[0].x + children[-1].x) / 2 if children else 0, left + (width + _GAP) / 2)
        nodes.append(Node(kind, text, width, x, y, children))
        return nodes[-1], max(right, x + (width + _GAP) / 2)

    _, width = place(formula.expression, 0, 14)
    return {"nodes": nodes, "width": round(width), "height": max(each.y for each in nodes) + 14}
