"""Tracing for chromosomes, where a mutation may lie unused for generations before it codes."""

from typing import TYPE_CHECKING

import numpy as np

from evodb.arrays import Array, Ints
from evodb.events import Operations, Step
from evodb.genomes.effects import apply
from evodb.genomes.tracer import Inheritance, Tracer
from evodb.gep import labels

if TYPE_CHECKING:
    from evodb.gep.chromosome import GEP

_NO_WRITES = np.empty((0, labels.WRITE_COLUMNS))


class ChromosomeTracer(Tracer):
    """Follows each locus to its exact place, and notes when it begins to code."""

    def __init__(self, gep: GEP, genomes: Array) -> None:
        self.gep, self.genomes = gep, genomes
        self.labels = labels.fresh(*genomes.shape)
        self._keys = gep.fingerprints(genomes, ordered=not gep.commutes)
        self._writes, self._written = [_NO_WRITES], 0
        self._steps: list[Step] = []

    def follow(self, operations: Operations, step: Step) -> None:
        self._steps.append(step)
        super().follow(operations, step)

    def _written_labels(self, operations: Operations, step: Step) -> Array:
        first, count = self.gep.length + self._written, len(operations.values)
        if count:
            log = labels.writes(
                operations.sites,
                operations.offsets,
                operations.loci,
                operations.values,
                self.genomes,
                step.number if step.mutates else 0,
            )
            self._writes.append(log)
            self._written += count
        return np.arange(first, first + count)

    def carry_out(self, operations: Operations) -> None:
        gep = self.gep
        apply(operations, self.genomes, operations.values)
        labels.mark_expression(
            self.labels,
            self.genomes,
            self._keys,
            operations.sites,
            len(self._steps),
            gep.layout,
            gep.arities,
            not gep.commutes,
        )

    def founding(self, size: int) -> Inheritance:
        return Inheritance(np.zeros((size, self.gep.length), np.int64))

    def inheritance(self, size: int, tags: Ints, parent_rows: Ints, first_id: int) -> Inheritance:
        steps = np.array([step.number for step in self._steps], np.int64)
        writes, room = np.concatenate(self._writes), self._written + size + 64
        while True:
            *found, needed = labels.inherit(
                self.labels[:size], tags, parent_rows, writes, steps, first_id, room
            )
            if needed <= room:
                return Inheritance(*found)  # type: ignore[arg-type]
            room = needed

    def waker(self, row: int, locus: int) -> Step:
        return self._steps[labels.waker(int(self.labels[row, locus])) - 1]
