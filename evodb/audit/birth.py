"""One birth bred again from its record, to see the child after each operation."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from evodb.arrays import Array, Ints
from evodb.audit.individuals import Operation, operation
from evodb.events import PARTNER, ROW, Operations
from evodb.genomes.effects import apply
from evodb.genomes.tracer import Tracer
from evodb.recording.brood import BroodBuilder
from evodb.state import Cohort, State
from evodb.store import lookups
from evodb.store.columns import Blobs
from evodb.store.history import unpacked
from evodb.store.reader import Reader

_LOOK_AHEAD = 8  # first parents that are read along with an individual
_KEPT = 100_000  # births in memory at most


class StoredOperation(NamedTuple):
    """A row of `lookups.operation_rows`."""

    individual_id: int
    step: int
    partner_id: int
    start: int
    stop: int
    target: int
    boundary: int
    expressed: int
    data: bytes


class StoredBirth(NamedTuple):
    generation: int
    parent_id: int  # the first
    operations: list[StoredOperation]


class Births:
    """Births by id. A walk up the pedigree asks for one at a time, so many are read ahead."""

    def __init__(self, reader: Reader, look_ahead: int = _LOOK_AHEAD) -> None:
        self.reader, self.look_ahead = reader, look_ahead
        self.known: dict[int, StoredBirth] = {}

    def __getitem__(self, individual: int) -> StoredBirth:
        if individual not in self.known:
            self.read([individual])
        return self.known[individual]

    def read(self, ids: Iterable[int]) -> None:
        """Read these, their nearest first parents, and the partners of all of them."""
        if len(self.known) > _KEPT:
            self.known.clear()
        partners = self._read(ids, self.look_ahead)
        self._read(partners, depth=0)

    def _read(self, ids: Iterable[int], depth: int) -> set[int]:
        missing = [individual for individual in ids if individual not in self.known]
        new: dict[int, StoredBirth] = {}
        for id, generation, parent_id in lookups.first_parent_lines(self.reader, missing, depth):
            if id not in self.known:
                new[id] = StoredBirth(generation, parent_id, [])
        rows = lookups.operation_rows(self.reader, list(new), with_data=True)
        stored = list(map(StoredOperation._make, rows))
        for each in stored:
            new[each.individual_id].operations.append(each)
        self.known |= new
        return {each.partner_id for each in stored if each.partner_id}


def as_operations(
    reader: Reader, stored: list[StoredOperation], places: dict[int, int]
) -> Operations:
    """Operations of one step, with ids turned into the rows of a matrix by `places`."""
    sites = np.array(
        [
            (0, 0, each.start, each.stop, each.target, each.boundary, each.expressed)
            for each in stored
        ]
    )
    sites[:, ROW] = [places[each.individual_id] for each in stored]
    sites[:, PARTNER] = [places[each.partner_id] if each.partner_id else -1 for each in stored]
    return unpacked(reader, stored[0].step, sites, Blobs.of_list([each.data for each in stored]))


def source_loci(reader: Reader, stored: StoredOperation) -> Ints:
    """Where each locus came from: its own earlier place, the partner's plus the genome's length,
    or -1 if it was written."""
    operations = as_operations(reader, [stored], {stored.partner_id: 1, stored.individual_id: 0})
    sources = np.arange(2 * reader.genome.length).reshape(2, -1)
    apply(operations, sources, np.full(len(operations.values), -1))
    return np.asarray(sources[0])


@dataclass
class Birth:
    """`genomes` has the parent's, then the child's after each of `operations`."""

    operations: list[Operation]
    genomes: list[Array]
    sources: list[Ints]  # for each operation, the child's own locus that each came from, or -1
    _tracer: Tracer

    def waker(self, locus: int) -> str:
        """The operator that made a locus coding."""
        return self._tracer.waker(0, locus).operator


def regrow(births: Births, child: int) -> Birth:
    """Breed a child again, along with the siblings whose material may have reached it."""
    reader, generation = births.reader, births[child].generation
    family, copied = [child], []
    by_step: dict[int, list[StoredOperation]] = defaultdict(list)
    for member in family:  # the list grows as partners come to light
        birth = births[member]
        if birth.generation < generation:  # a donor stands for itself
            copied.append(member)
            continue
        copied.append(birth.parent_id)
        for each in birth.operations:
            by_step[each.step].append(each)
            if each.partner_id and each.partner_id not in family:
                family.append(each.partner_id)
    ids = np.unique(copied)
    parents = Cohort(ids, ids, np.empty((0, 0)), np.empty((0, 0), np.int64), reader.genomes(ids))
    builder = BroodBuilder(reader.genome, State(population=parents), np.array(copied), len(family))
    places = {member: place for place, member in enumerate(family)}
    operations, genomes, sources = [], [builder.genomes[0].copy()], []
    for step, stored in sorted(by_step.items()):
        builder.apply(as_operations(reader, stored, places), reader.steps[step])
        if stored[0].individual_id == child:
            found = source_loci(reader, stored[0])
            sources.append(np.where(found < len(found), found, -1))
            operations.append(operation(reader, stored[0]))
            genomes.append(builder.genomes[0].copy())
    return Birth(operations, genomes, sources, builder.tracer)
