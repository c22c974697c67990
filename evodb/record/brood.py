"""Where a brood grows, one recorded operation at a time: live, on resume and in replay alike."""

from collections.abc import Mapping

import numpy as np

from evodb.arrays import NO_INTS, Array, Floats, Ints
from evodb.events import EXPRESSED, ROW, Brood, Effect, Operations, Step
from evodb.genomes.base import Genome
from evodb.gep.chromosome import GEP
from evodb.operators.effects import MisfitError, apply
from evodb.record import labels
from evodb.state import State
from evodb.store.reader import DamageError

_NO_PAIRS, _NO_WRITES = np.empty((0, 2), np.int64), np.empty((0, 3))
_NO_MUTATIONS, _NO_ACTIVATIONS = np.empty((0, 6)), np.empty((0, 5), np.int64)


class BroodBuilder:
    """Starts from copies of `parent_ids`, of which `size` are children, or from `founders`."""

    def __init__(
        self,
        genome: Genome,
        state: State,
        parent_ids: Ints,
        size: int,
        founders: Array | None = None,
    ) -> None:
        self.state, self.size, self.founded = state, size, founders is not None
        self.gep = genome if isinstance(genome, GEP) else None
        if founders is None:
            self.parent_rows = state.population.ids.searchsorted(parent_ids)
            self.genomes = state.population.genomes.take(self.parent_rows, axis=0, mode="clip")
        else:
            self.genomes = founders
        self.labels = labels.fresh(len(self.genomes), genome.length, whole=self.gep is not None)
        if gep := self.gep:
            self.keys = gep.fingerprints(self.genomes, ordered=not gep.commutes)
        self.writes, self.written = [_NO_WRITES], 0
        self.brood = Brood(
            state.generation + 1,
            state.next_id,
            parent_ids,
            self.genomes[:size],
            [],
            NO_INTS,
            _NO_PAIRS,
        )

    @classmethod
    def regrown(
        cls, genome: Genome, state: State, stored: Brood, steps: Mapping[int, Step]
    ) -> "BroodBuilder":
        """Breed a recorded brood again, and check that it comes out as it was stored."""
        parent_ids, size = stored.parent_ids, len(stored.genomes)

        def damage(row: int, problem: str) -> DamageError:
            return DamageError(
                stored.generation, stored.first_id + min(int(row), size - 1), problem
            )

        if (stored.generation, stored.first_id) != (state.generation + 1, state.next_id):
            raise DamageError(state.generation + 1, None, "its record is missing")
        founders = stored.genomes.copy() if size and parent_ids[0] <= 0 else None
        builder = cls(genome, state, parent_ids, size, founders)
        if founders is not None:  # they are stored as repair left them
            builder.finish().operations = stored.operations
            return builder
        strangers = state.population.ids.take(builder.parent_rows, mode="clip") != parent_ids
        for row in strangers.nonzero()[0]:
            raise damage(row, f"its parent {parent_ids[row]} was not in the population")
        stated = [operations.sites[:, EXPRESSED].tobytes() for operations in stored.operations]
        try:
            for operations in stored.operations:
                builder.apply(operations, steps[operations.step])
        except MisfitError as error:
            raise damage(error.row, "one of its operations does not fit its genome") from None
        if not np.array_equal(builder.finish().genomes, stored.genomes):
            row = (builder.brood.genomes != stored.genomes).any(axis=1).argmax()
            raise damage(int(row), "its parents and operations do not give its stored genome")
        if stated != [operations.sites[:, EXPRESSED].tobytes() for operations in stored.operations]:
            raise DamageError(
                stored.generation, None, "an operation is wrongly marked as expressed"
            )
        return builder

    def apply(self, operations: Operations, step: Step) -> None:
        if len(self.genomes) > self.size:  # nothing happens to a donor
            operations = operations[: operations.sites[:, ROW].searchsorted(self.size)]
        if not len(operations.sites):
            return
        operations.step = step.number
        self.brood.operations.append(operations)
        if not self.founded:
            self._trace(operations, step)
        apply(operations, self.genomes, operations.values, compare=not self.gep)
        if gep := self.gep:
            where = (
                self.labels,
                self.genomes,
                self.keys,
                operations.sites,
                len(self.brood.operations),
            )
            labels.mark_expression(*where, gep.layout, gep.arities, not gep.commutes)

    def _trace(self, operations: Operations, step: Step) -> None:
        entries, count = (
            (operations.sites, operations.offsets, operations.loci),
            len(operations.values),
        )
        if operations.effect == Effect.BLEND:
            written = labels.blended(self.labels, *entries)
        elif self.gep:
            first = self.genomes.shape[1] + self.written
            written = np.arange(first, first + count)
        else:
            written = np.zeros(count, self.labels.dtype)
        apply(operations, self.labels, written)
        if self.gep and count:
            mutating = step.number * step.mutates
            self.writes.append(labels.writes(*entries, operations.values, self.genomes, mutating))
            self.written += count

    def finish(self) -> Brood:
        """The brood, once every operation has been applied."""
        brood = self.brood
        if self.founded:
            brood.second_parent_ids = np.zeros(self.size, np.int64)
        else:
            parents = labels.other_parents(
                self.labels[: self.size], brood.parent_ids, brood.first_id
            )
            brood.second_parent_ids, brood.further_parents = parents
        return brood

    def inheritance(self) -> tuple[Ints, Floats, Ints]:
        """The children's tags, their mutations, and the dormant mutations that they express."""
        if self.founded or not self.gep:
            tags = np.zeros((self.size, self.gep.length if self.gep else 0), np.int64)
            return tags, _NO_MUTATIONS, _NO_ACTIVATIONS
        steps = np.array([operations.step for operations in self.brood.operations], np.int64)
        known = (self.labels[: self.size], self.state.population.tags, self.parent_rows)
        log, room, needed = np.concatenate(self.writes), 0, self.written + self.size + 64
        while needed > room:
            room = needed
            tags, mutations, woken, needed = labels.inherit(
                *known, log, steps, self.brood.first_id, room
            )
        return tags, mutations, woken
