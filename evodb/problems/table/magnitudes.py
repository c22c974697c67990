"""Constants get the size at which they matter, whatever the columns' units."""

from typing import ClassVar

import numpy as np
from numpy.random import Generator

from evodb.arrays import Array, Floats, Ints
from evodb.events import ROW, Effect, Operations
from evodb.genomes.base import Genome
from evodb.gep import opcodes as op
from evodb.gep.intervals import function_range
from evodb.gep.layout import Layout
from evodb.jit import helper, kernel
from evodb.operators.base import Parents, written
from evodb.operators.grafting import link
from evodb.problems.table.variation import TableVariation

_FAR = 300.0  # an old constant is moved only if it is out of scale by this factor
_NARROW = 0.1
_NEAR = 10.0  # within this factor of 1, a new one is sometimes just 1


class ScaleConstants(TableVariation):
    """In a gene that has changed, each new constant is scaled so that, in a random row, its part
    is about as large as what that is added to; or, as an exponent or angle, varies by about 1."""

    name = "scale_constants"
    effect = Effect.WRITE
    mutates: ClassVar[bool] = False

    def vary(
        self, rng: Generator, genome: Genome, genomes: Array, parents: Parents
    ) -> Operations | None:
        gep, layout, inputs = self.gep, self.gep.layout, self.scorer.cases.inputs
        children = self.chosen(rng, genomes)[:, ROW]
        shape = (len(children), gep.genes, layout.gene_length)
        new, old = genomes[children].reshape(shape), parents.genomes(children).reshape(shape)
        places, genes = (new != old).any(axis=2).nonzero()
        if not (len(places) and gep.constants):
            return None
        changed, array = new[places, genes], slice(layout.constants_start, None)
        before = changed[:, array].copy()
        points = inputs.T[rng.integers(inputs.shape[1], size=(len(places), 2))]
        unit, opcodes = rng.random(before.shape), self.scorer.graph.opcodes
        _scale(changed, old[places, genes], points, unit, layout, gep.arities, opcodes)
        loci = genes[:, None] * layout.gene_length + np.arange(layout.gene_length)[array]
        rows = children[places].repeat(gep.constants)
        return written(rows, loci.ravel(), before.ravel(), changed[:, array].ravel())


@helper
def _evaluate(
    gene: Floats,
    length: int,
    links: Ints,
    points: Floats,
    opcodes: Ints,
    arities: Ints,
    out: Floats,
) -> None:
    """The value of each node, in each of two rows."""
    first_input = len(opcodes) - 1 - points.shape[1]
    for position in range(length - 1, -1, -1):
        code, first = int(gene[position]), links[position]
        for row in range(2):
            if opcodes[code] == op.CONSTANT:
                out[row, position] = gene[first]
            elif opcodes[code] == op.LOAD:
                out[row, position] = points[row, code - first_input]
            else:
                a, b = out[row, first], out[row, first + arities[code] - 1]
                out[row, position] = function_range(opcodes[code], a, a, b, b)[0]


@kernel
def _scale(
    genes: Floats,
    originals: Floats,
    points: Floats,
    unit: Floats,
    layout: Layout,
    arities: Ints,
    opcodes: Ints,
) -> None:
    links, above = np.empty(layout.dc_start, np.int64), np.zeros(layout.dc_start, np.int64)
    values = np.empty((2, layout.dc_start))
    for k in range(len(genes)):
        gene = genes[k]
        length = link(gene, layout, arities, links)
        for position in range(length):
            for argument in range(arities[int(gene[position])]):
                above[links[position] + argument] = position
        for position in range(length - 1, 0, -1):
            if int(gene[position]) != layout.constant_code:
                continue
            _evaluate(gene, length, links, points[k], opcodes, arities, values)
            # Climb to the top of the product of which the constant is a factor, to some power.
            node, power, ratio = position, 1.0, np.nan
            while node > 0:
                parent = above[node]
                opcode, is_first = opcodes[int(gene[parent])], node == links[parent]
                if opcode in (op.DIVIDE, op.PROTECTED_DIVIDE):
                    power *= 1 if is_first else -1
                elif opcode in (op.SQUARE, op.SQRT, op.PROTECTED_SQRT):
                    power *= 2 if opcode == op.SQUARE else 0.5
                elif opcode != op.MULTIPLY:
                    if opcode in (op.ADD, op.SUBTRACT, op.MINIMUM, op.MAXIMUM):
                        ratio = abs(values[0, node + (1 if is_first else -1)] / values[0, node])
                    elif opcode in (op.EXP, op.SIN, op.COS, op.TANH):
                        ratio = 1 / abs(values[0, node] - values[1, node])
                    break
                node = parent
            slot, is_new = links[position], True
            for old in range(layout.constants_start, layout.gene_length):
                is_new &= originals[k, old] != gene[slot]
            if not (is_new or not 1 / _FAR < ratio < _FAR):
                continue
            scaled, chance = (
                gene[slot] * ratio ** (1 / power),
                unit[k, slot - layout.constants_start],
            )
            other = node + (1 if node == links[above[node]] else -1)
            joins = opcodes[int(gene[above[node]])]
            is_offset = node == position and joins in (op.ADD, op.SUBTRACT)
            if is_offset and abs(values[0, other] - values[1, other]) < _NARROW * abs(
                values[0, other]
            ):
                # What varies little for its size, such as a year, is counted from a row's value.
                scaled = values[0, other] * (-1 if joins == op.ADD else 1)
                scaled *= 1 if chance < 0.8 else gene[slot]
            elif chance < 0.3 and 1 / _NEAR < abs(scaled) < _NEAR:
                scaled = np.sign(scaled)
            elif chance > 0.5:  # it may also be a small correction, or the part that needs one
                scaled *= np.exp(16 * (chance - 0.75))
            if 1e-250 < abs(scaled) < 1e250:
                gene[slot] = scaled
