"""The whole story of one mutation that was born in a non-coding place."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from evodb.arrays import Ints
from evodb.audit import mutations
from evodb.audit.blame import blame
from evodb.audit.individuals import Individual, load
from evodb.audit.mutations import Mutation
from evodb.errors import EvodbError
from evodb.events import Brood
from evodb.gep.formula import Formula
from evodb.recording.brood import regrown
from evodb.state import State
from evodb.store import history, lookups
from evodb.store.reader import Reader


@dataclass
class FirstCounting:
    """The birth at which a copy first counted in a formula, beside that child's first parent."""

    id: int
    generation: int
    locus: int
    operator: str  # which made it coding there; "" if it coded already, and only got a weight
    formula_before: Formula | None
    formula_after: Formula | None
    fitness_before: Any
    fitness_after: Any


@dataclass
class Story:
    """`carriers` is how many individuals had a copy until it counted, and `line` those through
    which it came there, oldest first; or to where it woke, if it never counted."""

    mutation: Mutation
    writer: str
    carriers: int = 1
    line: list[int] = field(default_factory=list)
    counted: FirstCounting | None = None
    loci_in_best: list[int] = field(default_factory=list)
    counts_in_best: bool = False


def story(reader: Reader, individual: int, locus: int) -> Story:
    found = next(mutations.mutations(reader, {(individual, locus)}), None)
    if found is None:
        others = [each.locus for each in mutations.of_individual(reader, individual)]
        hint = f"it has such at the loci {others}" if others else "it has none"
        raise EvodbError(
            f"individual {individual} has no non-coding mutation at locus {locus}; {hint}"
        )
    step = lookups.mutation_step(reader, individual, locus)
    told, copies = Story(found, reader.steps[step].operator), _Copies(reader, found)
    for child, place, operator in copies.coding():
        if child.counting[place]:
            (parent,) = load(reader, child.parents[:1], child.generation - 1)
            formulas, scores = (parent.formula, child.formula), (parent.fitness, child.fitness)
            told.counted = FirstCounting(
                child.id, child.generation, place, operator, *formulas, *scores
            )
            break
    last = told.counted.id if told.counted else max(copies.given_by)
    told.carriers = sum(id <= last for id in copies.given_by)
    told.line = copies.line(last if told.counted else found.expressed_id or last)
    if (best := reader.record.best_id) and best >= individual:
        loci = [
            it
            for it in blame(reader, best)
            if (it.written_id, it.written_locus) == (individual, locus)
        ]
        told.loci_in_best = [each.locus for each in loci]
        told.counts_in_best = any(each.effective for each in loci)
    return told


class _Copies:
    """Follows a mutation forwards, by breeding again each brood that one of its carriers fed."""

    def __init__(self, reader: Reader, mutation: Mutation) -> None:
        self.reader, self.first_generation = reader, mutation.generation + 1
        self.loci: dict[int, Ints] = {mutation.individual_id: np.array([mutation.locus])}
        self.given_by = {mutation.individual_id: 0}  # the parent from which each carrier has it

    def line(self, carrier: int) -> list[int]:
        line = [carrier]
        while self.given_by[line[-1]]:
            line.append(self.given_by[line[-1]])
        return line[::-1]

    def coding(self) -> Iterator[tuple[Individual, int, str]]:
        """In the order of ids, each child in which a copy codes, with the locus and its waker."""
        reader = self.reader
        for stretch in history.stretches(reader, self.first_generation, reader.record.generation):
            spans = [history.Span(each.generation, each.first_id, each.births) for each in stretch]
            for brood in history.broods(reader, spans):
                if not self.loci.keys().isdisjoint(brood.parent_ids.tolist()):
                    yield from self._bred(brood)
            reader.progress(stretch[-1].generation / reader.record.generation)
            may_return = (
                reader.settings.evolution.elite_interval > 1 or reader.rules().is_asynchronous
            )
            if not may_return and self.loci.keys().isdisjoint(
                reader.members(stretch[-1].generation).tolist()
            ):
                return

    def _bred(self, brood: Brood) -> Iterator[tuple[Individual, int, str]]:
        reader, parents = self.reader, brood.parent_ids.tolist()
        state = State(generation=brood.generation - 1, next_id=brood.first_id)
        builder = regrown(reader.genome, state, brood, reader.steps, reader.genomes)
        tags = np.zeros((len(parents), reader.genome.length), np.int64)
        for row, parent in enumerate(parents):
            if parent in self.loci:  # its tag says which parent a copy is from
                tags[row, self.loci[parent]] = -parent
        inherited = builder.tracer.inheritance(
            builder.size, tags, np.arange(len(tags)), brood.first_id
        ).tags
        rows = np.flatnonzero((inherited < 0).any(axis=1)).tolist()
        for row in rows:
            places = self.loci[brood.first_id + row] = np.flatnonzero(inherited[row] < 0)
            self.given_by[brood.first_id + row] = -int(inherited[row, places[0]])
        coding = reader.genome.coding(brood.genomes) & (inherited < 0)
        awake = [brood.first_id + row for row in rows if coding[row].any()]
        for child in load(
            reader,
            awake,
            None if reader.rules(brood.generation).is_asynchronous else brood.generation,
        ):
            row = child.id - brood.first_id
            for place in np.flatnonzero(coding[row]).tolist():
                giver = self.given_by[child.id] = -int(inherited[row, place])
                coded = reader.genome.coding(reader.genomes([giver]))[0, self.loci[giver]].any()
                yield child, place, "" if coded else builder.tracer.waker(row, place).operator
