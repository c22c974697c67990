"""Where each node of a tree goes."""

from typing import Any, NamedTuple

from evodb.gep.expression import Call, Expression, Variable
from evodb.gep.formula import Formula
from evodb.pages.blocks import Block, Text, Tree
from evodb.text import brief

_MOST_NODES = 400
_LEVEL, _LETTER, _GAP = 42, 7.4, 6  # pixels
_SIGNS = {"*": "×", "/": "÷", "-": "−"}


class Node(NamedTuple):
    kind: str  # "call", "input" or "constant"
    text: str
    children: list[Node]
    address: str = ""
    is_picked: bool = False


def _arguments(call: Call) -> list[Expression]:
    """A chain of sums or of products is drawn as one node."""
    found: list[Expression] = []
    for each in call.arguments:
        if isinstance(each, Call) and each.primitive.name == call.primitive.name in ("+", "*"):
            found += _arguments(each)
        else:
            found.append(each)
    return found


def _node(expression: Expression) -> Node:
    if isinstance(expression, Call):
        return Node("call", expression.primitive.name, list(map(_node, _arguments(expression))))
    if isinstance(expression, Variable):
        return Node("input", expression.name, [])
    return Node("constant", brief(float(expression.value), 4), [])


def formula_tree(formula: Formula) -> list[Block]:
    if formula.size > _MOST_NODES:
        return [Text(f"Its {formula.size:,} nodes are too many to draw.")]
    return [drawn("The formula as a tree", [_node(formula.expression)])]


def drawn(title: str, roots: list[Node]) -> Tree:
    """Leaves stand side by side, each function above the middle of its arguments."""
    placed: list[dict[str, Any]] = []

    def place(node: Node, left: float, y: float) -> tuple[float, float]:
        """The node's middle, and the right edge of all that hangs from it."""
        text = brief(_SIGNS.get(node.text, node.text) if node.children else node.text, width=24)
        width, right, below = max(24, _LETTER * len(text) + 12), left, []
        for child in node.children:
            middle, right = place(child, right, y + _LEVEL)
            below.append(round(middle, 1))
        x = max((below[0] + below[-1]) / 2 if below else 0, left + (width + _GAP) / 2)
        shape = {"x": round(x, 1), "y": y, "width": round(width), "below": below, "level": _LEVEL}
        placed.append(node._asdict() | shape | {"text": text, "children": len(below)})
        return x, max(right, x + (width + _GAP) / 2)

    right = -3.0 * _GAP
    for root in roots:
        _, right = place(root, right + 3 * _GAP, 14)
    return Tree(title, placed, round(right), max(each["y"] for each in placed) + 14)
