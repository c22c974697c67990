"""What is known of each term of many formulas before any row is looked at."""

from dataclasses import dataclass, fields

import numpy as np

from evodb.arrays import Array, Flags, Floats, Ints
from evodb.gep import opcodes as op
from evodb.gep.chromosome import GEP
from evodb.gep.graph import Graph
from evodb.gep.intervals import HIGH, LOW, NODES, UNSAFE, survey
from evodb.gep.simple_numbers import SIMPLE
from evodb.jit import kernel
from evodb.problems.table.cases import Cases
from evodb.problems.table.units import Units
from evodb.settings import Settings


@dataclass
class Terms:
    """Each array has a row for each formula, and a column for each of its terms."""

    roots: Ints  # in the graph
    inside: Floats  # their survey over the box that the inputs span
    outside: Floats  # and over a wider one
    measured: Floats  # how many of their constants count as more than a node, not being simple
    barred: Flags  # whether they break a rule on nesting or units
    dimensions: Floats  # as `Units.of_nodes` gives them

    def __len__(self) -> int:
        return len(self.roots)

    def __getitem__(self, rows: Array) -> Terms:
        return Terms(*(getattr(self, each.name)[rows] for each in fields(self)))

    @property
    def nodes(self) -> Floats:
        return self.inside[:, :, NODES]

    @property
    def unsafe(self) -> Flags:
        return self.inside[:, :, UNSAFE] > 0

    @property
    def unsafe_nearby(self) -> Flags:
        """Within the inputs' box, or just outside it."""
        return self.unsafe | (self.outside[:, :, UNSAFE] > 0)


def ranges(surveyed: Floats) -> tuple[Floats, Floats]:
    return surveyed[:, :, LOW], surveyed[:, :, HIGH]


class Surveyor:
    """Describes terms under one run's rules."""

    def __init__(self, gep: GEP, cases: Cases, settings: Settings, units: Units | None) -> None:
        problem, evolution = settings.problem, settings.evolution
        self.box, self.units, self.counts_digits = (cases.lows, cases.highs), units, problem.snap
        widens = problem.scaling and evolution.pole_margin and evolution.pole_penalty
        self.wide_box = cases.widened(evolution.pole_margin) if widens else None
        # Each group of functions has a bit, which is set for the opcodes of its members.
        self.groups = np.zeros(op.CALL + len(gep.primitives), np.int64)
        for bit, names in enumerate(problem.never_nested):
            for primitive, opcode in zip(gep.primitives, Graph(gep).opcodes, strict=False):
                if {primitive.name, primitive.name.removeprefix("protected_")} & set(names):
                    self.groups[opcode] |= 1 << bit

    def terms(self, graph: Graph, roots: Ints) -> Terms:
        nodes = graph.nodes[: graph.count]
        inside = survey(nodes, *self.box)[roots]
        outside = survey(nodes, *self.wide_box)[roots] if self.wide_box else inside
        measured, barred = np.zeros(roots.shape), np.zeros(roots.shape, bool)
        dimensions = np.empty((*roots.shape, 0))
        if self.counts_digits or self.groups.any():
            counts, nested = _inspect(nodes, self.groups)
            measured, barred = counts[roots] * self.counts_digits, nested[roots]
        if self.units:
            of_nodes, inconsistent = self.units.of_nodes(nodes)
            dimensions, barred = of_nodes[roots], barred | inconsistent[roots]
        return Terms(roots, inside, outside, measured, barred, dimensions)


@kernel
def _inspect(nodes: Ints, groups: Ints) -> tuple[Floats, Flags]:
    """For each node's tree: how many constants are not simple, and whether it nests a group."""
    measured, nested = np.empty(len(nodes)), np.empty(len(nodes), np.bool_)
    within = np.empty(len(nodes), np.int64)
    for k in range(len(nodes)):
        opcode = nodes[k, op.OPCODE]
        measured[k], nested[k], within[k] = 0.0, False, 0
        if opcode == op.CONSTANT:
            measured[k] = 1
            for place in range(len(SIMPLE)):
                if SIMPLE[place] == np.int64(nodes[k, op.LITERAL]).view(np.float64):
                    measured[k] = 0
        for place in range(op.FIRST, op.LITERAL):
            operand = nodes[k, place]
            if operand >= 0:
                measured[k] += measured[operand]
                nested[k] |= nested[operand]
                within[k] |= within[operand]
        if opcode >= 0:
            nested[k] |= (within[k] & groups[opcode]) != 0
            within[k] |= groups[opcode]
    return measured, nested
