"""Where each locus came from, found by walking each recorded operation backwards."""

import heapq
from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from evodb.arrays import Ints
from evodb.audit.answers import Rows
from evodb.audit.birth import as_operations, birth_of, edits, regrow
from evodb.gep.chromosome import GEP
from evodb.operators.effects import apply
from evodb.store.reader import Reader


@dataclass(frozen=True)
class Carrier:
    """An operation that moved a value to another locus, or into another individual."""

    individual_id: int
    generation: int
    operator: str


@dataclass
class Blame:
    """One locus. `writer` is "founder", "seeded" or an operator, which wrote the value that
    individual `written_id` was born with at `written_locus`.

    For GEP, `born_silent` marks a mutation that did not code there, and the `woke_` fields name
    the first individual on this line of descent in which it did.
    """

    locus: int
    value: Any
    coding: bool = True
    writer: str = ""
    written_id: int = 0
    written_generation: int = 0
    written_locus: int = 0
    born_silent: bool = False
    woke_id: int | None = None
    woke_generation: int | None = None
    woke_operator: str | None = None
    carriers: list[Carrier] = field(default_factory=list)  # oldest first


def blame(reader: Reader, individual: int) -> Rows[Blame]:
    genome, row = reader.genome, reader.genomes([individual])
    rows = Rows(Blame(locus, value) for locus, value in enumerate(genome.listed(row[0])))
    walk = _Walk(reader, rows)
    walk.run(individual)
    for each in rows:
        each.carriers.reverse()
    if isinstance(genome, GEP):
        for each, coding in zip(rows, genome.coding(row)[0].tolist(), strict=True):
            each.coding = coding
        _wakings(reader, genome, rows, walk)
    return rows


class _Walk:
    """Follows all loci at once. A trail is a matrix whose rows are: the loci asked about, their
    places in the finished individual, and their places before the operations undone so far."""

    def __init__(self, reader: Reader, rows: Rows[Blame]) -> None:
        self.reader, self.rows, self.length = reader, rows, len(rows)
        self.waiting: dict[int, list[Ints]] = defaultdict(list)
        self.queue: list[int] = []
        self.visits: list[tuple[int, int, Ints]] = []  # individual, generation, trail
        self.mutated: set[int] = set()

    def _enqueue(self, individual: int, loci: Ints, places: Ints) -> None:
        if individual not in self.waiting:
            heapq.heappush(self.queue, -individual)
        self.waiting[individual].append(np.array((loci, places, places)))

    def run(self, individual: int) -> None:
        self._enqueue(individual, np.arange(self.length), np.arange(self.length))
        while self.queue:
            child = -heapq.heappop(self.queue)
            self.reader.progress(1 - child / individual)
            trail = np.concatenate(self.waiting.pop(child), axis=1)
            generation, parent = birth_of(self.reader, child)
            self.visits.append((child, generation, trail[:2].copy()))
            self._undo(child, generation, child, parent, np.inf, trail)

    def _undo(
        self, child: int, generation: int, copy: int, parent: int, before: float, trail: Ints
    ) -> None:
        """Undo the operations on `copy`, a sibling of `child` or itself, ahead of a step."""
        for edit in reversed([each for each in edits(self.reader, copy) if each[7] < before]):
            partner, step = edit[1], self.reader.steps[edit[7]]
            operations = as_operations(self.reader, [edit], {partner: 1, copy: 0})
            sources = np.arange(2 * self.length).reshape(2, -1)
            apply(operations, sources, np.full(len(operations.values), -1))
            source = sources[0][trail[2]]
            if not (moved := source != trail[2]).any():
                continue
            written, theirs = source < 0, source >= self.length
            self._settle(trail[:, written], step.operator, child, generation)
            if step.mutates:
                self.mutated.update(trail[0, written].tolist())
            carrier = Carrier(copy, generation, step.operator)
            for locus in trail[0, moved & ~written].tolist():
                self.rows[locus].carriers.append(carrier)
            trail[2] = source % self.length
            if theirs.any():
                born, its_parent = birth_of(self.reader, partner)
                if born < generation:  # a donor
                    self._enqueue(partner, trail[0, theirs], trail[2, theirs])
                else:
                    self._undo(
                        child, generation, partner, its_parent, step.number, trail[:, theirs]
                    )
            trail = trail[:, ~(written | theirs)]
            if not trail.size:
                return
        if parent > 0:
            self._enqueue(parent, trail[0], trail[2])
        else:
            self._settle(trail, "seeded" if parent else "founder", child, generation)

    def _settle(self, trail: Ints, writer: str, child: int, generation: int) -> None:
        for locus, place in zip(*trail[:2].tolist(), strict=True):
            row = self.rows[locus]
            row.writer, row.written_id, row.written_generation = writer, child, generation
            row.written_locus = place


def _wakings(reader: Reader, gep: GEP, rows: Rows[Blame], walk: _Walk) -> None:
    """Go down each line again, oldest first, until its mutation codes."""
    asleep = np.zeros(len(rows), bool)
    asleep[list(walk.mutated)] = True
    for each in walk.mutated:
        rows[each].born_silent = True
    visits = walk.visits[::-1]
    for start in range(0, len(visits), 1000):
        some = [visit for visit in visits[start : start + 1000] if asleep[visit[2][0]].any()]
        codings = gep.coding(reader.genomes([visit[0] for visit in some]))
        for (individual, generation, (loci, places)), coding in zip(some, codings, strict=True):
            waking = asleep[loci] & coding[places]
            asleep[loci[waking]] = False
            for locus, place in zip(loci[waking].tolist(), places[waking].tolist(), strict=True):
                row = rows[locus]
                row.born_silent = individual != row.written_id
                if row.born_silent:
                    row.woke_id, row.woke_generation = individual, generation
                    row.woke_operator = regrow(reader, individual).waker(place)
