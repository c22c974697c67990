"""Where a brood grows, one recorded operation at a time: live, on resume and in replay alike."""

from collections.abc import Callable, Mapping

import numpy as np

from evodb.arrays import NO_INTS, Array, Flags, Ints, first_true, is_among
from evodb.errors import DamageError
from evodb.events import EXPRESSED, PARTNER, ROW, SITE_COLUMNS, Brood, Effect, Operations, Step
from evodb.genomes.base import Genome
from evodb.genomes.effects import MisfitError
from evodb.genomes.tracer import Inheritance
from evodb.jit import kernel
from evodb.state import State

GenomesOf = Callable[[Ints], Array]

NO_PAIRS = np.empty((0, 2), np.int64)


class BroodBuilder:
    """Starts from `founders`, or from copies of `parent_ids`, of which `size` are children.

    The parents are members, unless `genomes_of` is given to look them up.
    """

    def __init__(
        self,
        genome: Genome,
        state: State,
        parent_ids: Ints,
        size: int,
        founders: Array | None = None,
        genomes_of: GenomesOf | None = None,
    ) -> None:
        self.state, self.size, self.founded = state, size, founders is not None
        if founders is None and genomes_of:
            self.parent_rows, self.genomes = NO_INTS, genomes_of(parent_ids)
        elif founders is None:
            self.parent_rows = state.population.ids.searchsorted(parent_ids)
            self.genomes = state.population.genomes.take(self.parent_rows, axis=0, mode="clip")
        else:
            self.genomes = founders
        self.tracer = genome.tracer(self.genomes)
        self.declared = NO_PAIRS  # rows of (child, parent) that labels cannot show
        self.brood = Brood(
            generation=state.generation + 1,
            first_id=state.next_id,
            parent_ids=parent_ids,
            genomes=self.genomes[:size],
            operations=[],
            second_parent_ids=NO_INTS,
            further_parents=NO_PAIRS,
        )

    def apply(self, operations: Operations, step: Step) -> None:
        if len(self.genomes) > self.size:  # nothing happens to a donor
            operations = operations[: operations.sites[:, ROW].searchsorted(self.size)]
        if not len(operations.sites):
            return
        operations.step = step.number
        self.brood.operations.append(operations)
        if not self.founded:
            self.tracer.follow(operations, step)
        self.tracer.carry_out(operations)

    def set(self, rows: Ints, genomes: Array, step: Step) -> None:
        """Give these children whole new genomes. The loci that differ are what is recorded."""
        sites = np.zeros((len(rows), SITE_COLUMNS), np.int64)
        sites[:, ROW], sites[:, PARTNER] = rows, -1
        self.apply(Operations(Effect.SET, sites, *_differences(self.genomes, rows, genomes)), step)

    def finish(self) -> Brood:
        """The brood, once every operation has been applied."""
        brood = self.brood
        if self.founded:
            brood.second_parent_ids = np.zeros(self.size, np.int64)
            return brood
        parents = self.tracer.other_parents(self.size, brood.parent_ids, brood.first_id)
        brood.second_parent_ids, brood.further_parents = parents
        if len(self.declared):
            _add_parents(brood, self.declared)
        return brood

    def inheritance(self) -> Inheritance:
        if self.founded:
            return self.tracer.founding(self.size)
        tags = self.state.population.tags
        return self.tracer.inheritance(self.size, tags, self.parent_rows, self.brood.first_id)


@kernel
def _differences(old: Array, rows: Ints, new: Array) -> tuple[Ints, Ints, Array]:
    """Offsets, loci and values, wherever `new` differs from these rows of `old`."""
    offsets, used = np.zeros(len(rows) + 1, np.int64), 0
    loci, values = np.empty(new.size, np.int64), np.empty(new.size, new.dtype)
    for k in range(len(rows)):
        for locus in range(new.shape[1]):
            loci[used], values[used] = locus, new[k, locus]
            used += new[k, locus] != old[rows[k], locus]
        offsets[k + 1] = used
    return offsets, loci[:used], values[:used]


def _other_parents(brood: Brood) -> Ints:
    """Rows of (child, parent) for every parent but the first."""
    second = np.column_stack((brood.ids, brood.second_parent_ids))
    return np.concatenate((second[brood.second_parent_ids != 0], brood.further_parents))


def _add_parents(brood: Brood, pairs: Ints) -> None:
    if np.count_nonzero(brood.second_parent_ids):
        pairs = np.concatenate((_other_parents(brood), pairs))
    keys = (pairs[:, 0] - brood.first_id) * brood.first_id + pairs[:, 1]
    keys.sort()  # by child, then by parent
    brood.further_parents = _deal(keys, brood.first_id, brood.parent_ids, brood.second_parent_ids)


@kernel
def _deal(keys: Ints, first_id: int, parent_ids: Ints, second_parent_ids: Ints) -> Ints:
    """Set each child's lowest other parent, and return rows of (child, parent) for the rest."""
    further, count, last_row = np.empty((len(keys), 2), np.int64), 0, -1
    for place in range(len(keys)):
        row, parent = divmod(keys[place], first_id)
        if parent == parent_ids[row] or (place > 0 and keys[place] == keys[place - 1]):
            continue
        if row == last_row:
            further[count, 0], further[count, 1] = first_id + row, parent
            count += 1
        else:
            second_parent_ids[row], last_row = parent, row
    return further[:count]


def regrown(
    genome: Genome,
    state: State,
    stored: Brood,
    steps: Mapping[int, Step],
    genomes_of: GenomesOf | None = None,
) -> BroodBuilder:
    """Breed a recorded brood again, and check that it comes out as it was stored."""
    generation, parent_ids, size = stored.generation, stored.parent_ids, len(stored.genomes)

    def damage(row: int, problem: str) -> DamageError:
        return DamageError(generation, stored.first_id + min(int(row), size - 1), problem)

    if (generation, stored.first_id) != (state.generation + 1, state.next_id):
        raise DamageError(state.generation + 1, None, "its record is missing")
    founders = stored.genomes.copy() if size and parent_ids[0] <= 0 else None
    builder = BroodBuilder(genome, state, parent_ids, size, founders, genomes_of)
    builder.brood.annotations = stored.annotations
    stated = _expressed_marks(stored)  # growing marks the operations afresh
    if builder.founded:  # founders are stored as repair left them
        builder.finish().operations = stored.operations
    else:
        if (row := first_true(_strangers(state, parent_ids, genomes_of))) is not None:
            raise damage(row, f"its parent {parent_ids[row]} was not in the population")
        try:
            _apply_stored(builder, stored, steps)
        except MisfitError as error:
            raise damage(error.row, "one of its operations does not fit its genome") from None
        _, declared = builder.declared.T
        if _strangers(state, declared, genomes_of).any():
            raise DamageError(generation, None, "a parent was not in the population")
    grown = builder.brood
    if not np.array_equal(grown.genomes, stored.genomes):
        row = int((grown.genomes != stored.genomes).any(axis=1).argmax())
        raise damage(row, "its parents and operations do not give its stored genome")
    if stated != _expressed_marks(stored):
        raise DamageError(generation, None, "an operation is wrongly marked as expressed")
    if (row := first_true(grown.second_parent_ids != stored.second_parent_ids)) is not None:
        raise damage(row, "its parents are not those of its operations")
    if not np.array_equal(grown.further_parents, stored.further_parents):
        raise DamageError(generation, None, "its further parents are not those of its operations")
    return builder


def _apply_stored(builder: BroodBuilder, stored: Brood, steps: Mapping[int, Step]) -> None:
    for operations in stored.operations:
        builder.apply(operations, steps[operations.step])
    if stored.has_declared_parents:
        builder.declared = _other_parents(stored)
    builder.finish()


def _strangers(state: State, parents: Ints, genomes_of: GenomesOf | None) -> Flags:
    """Which of these could not have been a parent."""
    if genomes_of or not len(parents):
        return parents >= state.next_id
    return ~is_among(parents, state.population.ids)


def _expressed_marks(brood: Brood) -> list[bytes]:
    return [operations.sites[:, EXPRESSED].tobytes() for operations in brood.operations]
