"""From a formula, in plain text or as the genes of another chromosome, to a chromosome."""

from contextlib import suppress
from typing import TYPE_CHECKING

from numpy.random import Generator, default_rng

from evodb.arrays import Array
from evodb.errors import EvodbError, unknown
from evodb.gep.expression import Call, Constant, Expression, Variable, nodes
from evodb.gep.parsing import parse
from evodb.gep.primitives import Primitive

if TYPE_CHECKING:
    from evodb.gep.chromosome import GEP


def encode(text: str, gep: GEP, rng: Generator, scaled: bool = False) -> Array:
    """A chromosome that expresses the formula. What does not code is random.

    If `scaled`, the intercept and the weight of each added gene are left to least squares.
    """
    known = {primitive.name: primitive for primitive in gep.primitives}
    linked = known | ({gep.link.name: gep.link} if gep.genes > 1 else {})
    expression, blank = parse(text, gep.terminals, linked), gep.random(rng, 1)[0]
    if gep.link.name != "+":
        return _chromosome(_terms(expression, gep), blank, gep)
    if scaled and 0 < len(terms := _summands(expression)) <= gep.genes:
        # Spare genes repeat the last term, and least squares gives a repeat no weight.
        with suppress(EvodbError):
            return _chromosome(terms + terms[-1:] * (gep.genes - len(terms)), blank, gep)
    with suppress(EvodbError):
        return _chromosome(_terms(expression, gep), blank, gep)
    return _chromosome(_terms(_as_sum(expression, gep), gep), blank, gep)


def encode_genes(trees: list[Expression], gep: GEP) -> Array:
    """A chromosome whose first genes are these. Any further ones do not change its value."""
    if spare := gep.genes - len(trees):
        trees = trees + [_neutral(trees[-1], gep)] * spare
    # The result is stored in the settings, so what does not code must be the same each time.
    return _chromosome(trees, gep.random(default_rng(0), 1)[0], gep)


def _chromosome(terms: list[Expression], blank: Array, gep: GEP) -> Array:
    genome = blank.copy()
    for gene, term in zip(genome.reshape(gep.genes, -1), terms, strict=True):
        _write(term, gene, gep)
    return genome


def _summands(expression: Expression) -> list[Expression]:
    """What is added or subtracted, less the constants and the leading weights."""
    match expression:
        case Call(Primitive("+" | "-" | "neg"), arguments):
            return [term for argument in arguments for term in _summands(argument)]
        case Constant():
            return []
    return [_unweighted(expression)]


def _unweighted(term: Expression) -> Expression:
    match term:
        case Call(Primitive("*"), (Constant(), rest)):
            return rest
        case Call(Primitive("*" | "/") as product, (left, right)):
            return Call(product, (_unweighted(left), right))
    return term


def _as_sum(expression: Expression, gep: GEP) -> Expression:
    """`x - y` as `x + (0 - y)`, so that `y` can have a gene of its own."""
    match expression:
        case Call(Primitive("+"), (left, right)):
            return Call(gep.link, (_as_sum(left, gep), right))
        case Call(Primitive("-") as minus, (left, right)) if gep.genes > 1:
            return Call(gep.link, (_as_sum(left, gep), Call(minus, (_neutral(left, gep), right))))
    return expression


def _terms(expression: Expression, gep: GEP) -> list[Expression]:
    """One expression for each gene, which the linker joins into `expression`."""
    terms = [expression]
    while len(terms) < gep.genes:
        places = range(len(terms) if gep.commutes else 1)
        joined = {
            place: term
            for place in places
            if isinstance(term := terms[place], Call) and term.primitive == gep.link
        }
        if not joined:
            return terms + [_neutral(terms[-1], gep)] * (gep.genes - len(terms))
        place = max(joined, key=lambda place: sum(1 for _ in nodes(terms[place])))
        terms[place : place + 1] = joined[place].arguments
    return terms


def _neutral(last: Expression, gep: GEP) -> Expression:
    """A gene that changes nothing when it is linked on."""
    if gep.link.name in ("min", "max", "and", "or"):
        return last
    identity = {"+": 0.0, "-": 0.0, "*": 1.0, "/": 1.0, "protected_div": 1.0}.get(gep.link.name)
    if gep.constants and identity is not None:
        return Constant(identity)
    if identity is not None and (made := _without_constants(identity, gep)):
        return made
    remedy = "" if identity is None else "; with genome.constants it would"
    raise EvodbError(f"it does not split into {gep.genes} genes linked by {gep.linker}{remedy}")


def _without_constants(number: float, gep: GEP) -> Expression | None:
    """0 or 1, whatever the inputs are. `x / x` will not do, since it is undefined at 0."""
    known = {primitive.name: primitive for primitive in gep.primitives}
    twice = (Variable(0, gep.terminals[0]),) * 2
    if number == 1 and "protected_div" in known:
        return Call(known["protected_div"], twice)
    if "-" not in known:
        return None
    zero = Call(known["-"], twice)
    if number == 0:
        return zero
    ones = (Call(known[name], (zero,)) for name in ("cos", "exp", "not") if name in known)
    return next(ones, None)


def _write(term: Expression, gene: Array, gep: GEP) -> None:
    """Functions and inputs go by name, since the term may come from another encoding."""
    layout, functions = gep.layout, [(each.name, each.arity) for each in gep.primitives]
    queue, values, constants_read = [term], [], 0
    for position, node in enumerate(queue):
        if isinstance(node, Call):
            function = node.primitive.name, node.primitive.arity
            if function not in functions:
                raise EvodbError(f"it needs {node.primitive.name!r} among the functions")
            if position >= layout.head:
                raise EvodbError(f"one of its terms needs a head longer than {layout.head}")
            gene[position] = functions.index(function)
            queue.extend(node.arguments)
        elif isinstance(node, Variable):
            if node.name not in gep.terminals:
                raise unknown("input", node.name, gep.terminals)
            gene[position] = len(functions) + gep.terminals.index(node.name)
        else:
            if node.value not in values:
                values.append(node.value)
            if len(values) > gep.constants:
                raise EvodbError(f"the number {node.value:g} needs more genome.constants")
            gene[position] = layout.constant_code
            gene[layout.dc_start + constants_read] = values.index(node.value)
            constants_read += 1
    gene[layout.constants_start : layout.constants_start + len(values)] = values
