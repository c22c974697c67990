"""From a formula in plain text to a chromosome."""

from numpy.random import Generator

from evodb.arrays import Array
from evodb.errors import EvodbError
from evodb.gep.chromosome import GEP
from evodb.gep.expression import Call, Constant, Expression, Variable, nodes
from evodb.gep.parsing import parse


def encode(text: str, gep: GEP, rng: Generator) -> Array:
    """A chromosome that expresses the formula. What does not code is random."""
    known = {primitive.name: primitive for primitive in gep.primitives}
    linked = known | ({gep.link.name: gep.link} if gep.genes > 1 else {})
    genome = gep.random(rng, 1)[0]
    terms = _terms(parse(text, gep.terminals, linked), gep)
    for gene, term in zip(genome.reshape(gep.genes, -1), terms, strict=True):
        _write(term, gene, gep)
    return genome  # type: ignore[no-any-return]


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
    cancelling = {0.0: ("-",), 1.0: ("protected_div", "/"), None: ()}[identity]
    for primitive in gep.primitives:
        if primitive.name in cancelling:
            return Call(primitive, (Variable(0, gep.terminals[0]),) * 2)
    raise EvodbError(f"it does not split into {gep.genes} genes linked by {gep.linker}")


def _write(term: Expression, gene: Array, gep: GEP) -> None:
    head, dc_start, array, _, constant_code = gep.layout
    queue, values, read = [term], [], 0
    for position, node in enumerate(queue):
        if isinstance(node, Call):
            if node.primitive not in gep.primitives:
                raise EvodbError(f"it needs {node.primitive.name!r} among the functions")
            if position >= head:
                raise EvodbError(f"one of its terms needs a head longer than {head}")
            gene[position] = gep.primitives.index(node.primitive)
            queue.extend(node.arguments)
        elif isinstance(node, Variable):
            gene[position] = len(gep.primitives) + node.index
        else:
            if node.value not in values:
                values.append(node.value)
            if len(values) > gep.constants:
                raise EvodbError(f"it needs more than the {gep.constants} constants of a gene")
            gene[position], gene[dc_start + read] = constant_code, values.index(node.value)
            read += 1
    gene[array : array + len(values)] = values
