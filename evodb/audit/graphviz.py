"""Drawings in Graphviz's DOT language."""

from collections.abc import Iterable, Iterator
from itertools import pairwise
from textwrap import wrap

from evodb.audit.individuals import load
from evodb.audit.lineage import Descent, lineage
from evodb.errors import EvodbError
from evodb.gep.expression import Call, Expression, Variable
from evodb.store.reader import Reader
from evodb.text import brief, clean

_ESCAPES = str.maketrans({"\\": "\\\\", '"': '\\"', "&": "&amp;"})  # Graphviz reads entities too
_BLUE, _YELLOW, _GREY = '"#dbe9f6"', '"#fdf0c2"', '"#eeeeee"'


def _label(*lines: str) -> str:
    """Lines of users' text, which Graphviz is to show and not to interpret."""
    return 'label="' + "\\n".join(clean(line).translate(_ESCAPES) for line in lines) + '"'


def _graph(statements: Iterable[str]) -> str:
    styles = (
        f'node [shape=box, style="rounded,filled", fillcolor={_BLUE}, fontname=Helvetica]',
        "edge [fontname=Helvetica, fontsize=12]",
    )
    return "digraph {\n" + "".join(f"  {each};\n" for each in (*styles, *statements)) + "}\n"


def _descent(step: Descent) -> str:
    lines = [f"id {step.id}, generation {step.generation}, fitness {brief(step.fitness)}"]
    if step.island is not None:
        lines.append(f"born on island {step.island}")
    if step.formula:
        lines += wrap(step.formula.text(4), 60, max_lines=4, placeholder=" ...")
    if step.copies:
        lines.append(f"(then {len(step.copies)} with the same phenotype, to id {step.copies[-1]})")
    lines += (move.describe() for move in step.migrations)
    return _label(*lines)


def lineage_graph(reader: Reader, individual: int, first_parent: bool) -> str:
    """The main line of descent, a box for each phenotype, with the other parents at its side."""
    steps = lineage(reader, individual)
    statements = [f"{step.id} [{_descent(step)}, group=main]" for step in steps]
    statements.append(f"{steps[-1].id} [fillcolor={_YELLOW}]")
    for before, step in pairwise(steps):
        statements.append(f"{before.id} -> {step.id} [{_label(*step.operators)}]")
        for parent in () if first_parent else step.other_parents:
            name = f'"{parent} in {step.id}"'
            statements.append(f"{name} [{_label(f'id {parent}')}, fillcolor={_GREY}]")
            statements.append(f"{name} -> {step.id} [style=dashed]")
    return _graph(statements)


def _nodes(root: Expression) -> Iterator[str]:
    queue = [root]
    for number, node in enumerate(queue):
        if isinstance(node, Call):
            yield f"{number} [{_label(node.primitive.name)}, shape=ellipse]"
            for argument in node.arguments:
                yield f"{number} -> {len(queue)}"
                queue.append(argument)
        elif isinstance(node, Variable):
            yield f"{number} [{_label(node.name)}, fillcolor={_YELLOW}]"
        else:
            yield f"{number} [{_label(brief(float(node.value)))}, fillcolor={_GREY}]"


def expression_graph(reader: Reader, individual: int) -> str:
    """The expression that was scored, with each function's arguments from left to right."""
    (found,) = load(reader, [individual])
    if found.formula is None:
        raise EvodbError(f"run {reader.record.name!r} has no formulas; its genome is not GEP")
    expression = found.phenotype.expression
    return _graph(["ordering=out", "edge [arrowhead=none]", *_nodes(expression)])
