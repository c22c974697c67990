"""Where each locus came from, found by walking each recorded operation backwards."""

import heapq
from collections import defaultdict
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from evodb.arrays import NO_INTS, Ints
from evodb.audit.answers import Rows
from evodb.audit.birth import Births, regrow, source_loci
from evodb.audit.individuals import founding_writer, load
from evodb.events import Founding
from evodb.store import lookups
from evodb.store.reader import Reader


@dataclass(frozen=True)
class Carrier:
    """An operation that moved a value to another locus, or into another individual."""

    individual_id: int
    generation: int
    operator: str


@dataclass
class Blame:
    """One locus. `writer` is "founder", "seeded", "imported" or an operator, which wrote the value
    that individual `written_id` was born with at `written_locus`.

    For GEP, `born_silent` marks a mutation that did not code there, and the `woke_` fields name
    the first individual on this line of descent in which it did. A locus is `effective` if it
    codes in a gene that counts in the formula, which one whose fitted weight is 0 does not; the
    `counted_` fields say when such a mutation first was.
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
    effective: bool = True
    counted_id: int | None = None
    counted_generation: int | None = None


def blame(reader: Reader, individual: int) -> Rows[Blame]:
    genome, row = reader.genome, reader.genomes([individual])
    rows = Rows(Blame(locus, value) for locus, value in enumerate(genome.locus_values(row[0])))
    walk = _Backtrace(reader, rows)
    walk.run(individual)
    for each in rows:
        each.carriers.reverse()
    (itself,) = load(reader, [individual])
    for each, coding, counting in zip(rows, genome.coding(row)[0], itself.counting, strict=True):
        each.coding, each.effective = bool(coding), bool(counting)
    if genome.derived_loci:
        _blame_derived(reader, rows, individual, walk.births)
    if genome.has_silent_loci:
        _wakings(reader, rows, walk)
        _countings(reader, rows, walk)
    return rows


# The rows of a trail, which has a column for each locus that is being followed: the locus asked
# about, its place in the finished individual, and its place before the operations undone so far.
_ASKED, _AT_BIRTH, _NOW = range(3)


class _Visit(NamedTuple):
    """Some of the loci asked about lay at these places of an ancestor."""

    individual: int
    generation: int
    loci: Ints
    places: Ints


class _Backtrace:
    """Follows all loci at once, from the youngest ancestor to the oldest."""

    def __init__(self, reader: Reader, rows: Rows[Blame]) -> None:
        self.reader, self.rows, self.length = reader, rows, len(rows)
        self.births = Births(reader)
        self.waiting: dict[int, list[Ints]] = defaultdict(list)
        self.queue: list[int] = []
        self.visits: list[_Visit] = []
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
            if child not in self.births.known:
                self.births.read(self.waiting)
            trail = np.concatenate(self.waiting.pop(child), axis=1)
            generation = self.births[child].generation
            visit = _Visit(child, generation, trail[_ASKED].copy(), trail[_AT_BIRTH].copy())
            self.visits.append(visit)
            self._undo(visit, child, np.inf, trail)

    def _undo(self, visit: _Visit, copy: int, before: float, trail: Ints) -> None:
        """Undo the operations on `copy`, the visited child or a sibling, ahead of a step."""
        birth = self.births[copy]
        for stored in reversed([each for each in birth.operations if each.step < before]):
            partner, step = stored.partner_id, self.reader.steps[stored.step]
            source = source_loci(self.reader, stored)[trail[_NOW]]
            if not (moved := source != trail[_NOW]).any():
                continue
            written, theirs = source < 0, source >= self.length
            self._settle(trail[:, written], step.operator, visit)
            if step.mutates:
                self.mutated.update(trail[_ASKED, written].tolist())
            carrier = Carrier(copy, visit.generation, step.operator)
            for locus in trail[_ASKED, moved & ~written].tolist():
                self.rows[locus].carriers.append(carrier)
            trail[_NOW] = source % self.length
            if theirs.any():
                if self.births[partner].generation < visit.generation:  # a donor
                    self._enqueue(partner, trail[_ASKED, theirs], trail[_NOW, theirs])
                else:
                    self._undo(visit, partner, step.number, trail[:, theirs])
            trail = trail[:, ~(written | theirs)]
            if not trail.size:
                return
        if birth.parent_id > 0:
            self._enqueue(birth.parent_id, trail[_ASKED], trail[_NOW])
        else:
            self._settle(trail, founding_writer(Founding(birth.parent_id).name.lower()), visit)

    def _settle(self, trail: Ints, writer: str, visit: _Visit) -> None:
        for locus, place in zip(trail[_ASKED].tolist(), trail[_AT_BIRTH].tolist(), strict=True):
            row = self.rows[locus]
            row.writer, row.written_locus = writer, place
            row.written_id, row.written_generation = visit.individual, visit.generation


def _blame_derived(reader: Reader, rows: Rows[Blame], individual: int, births: Births) -> None:
    """An item's place in a permutation can change though its own key does not, and the reverse.
    So it is followed by its value, up to a child that has it from no parent."""
    genome, waiting = reader.genome, {individual: np.array(reader.genome.derived_loci)}
    while waiting:
        (child,) = load(reader, [max(waiting)])
        loci = waiting.pop(child.id)
        own, *inherited = reader.genomes([child.id, *child.parents])
        for parent, theirs in zip(child.parents, inherited, strict=True):
            differs = genome.differing(own, theirs)[loci]
            if not differs.all():
                waiting[parent] = np.append(waiting.get(parent, NO_INTS), loci[~differs])
            loci = loci[differs]
        writers = dict.fromkeys(loci.tolist(), founding_writer(child.origin))
        if writers and child.parents:
            birth = regrow(births, child.id)
            for each, (old, new) in zip(birth.operations, pairwise(birth.genomes), strict=True):
                changed = loci[genome.differing(old, new)[loci]]
                writers |= dict.fromkeys(changed.tolist(), each.operator)
        for locus, writer in writers.items():
            row = rows[locus]
            row.writer, row.written_locus, row.carriers = writer, locus, []
            row.written_id, row.written_generation = child.id, child.generation


def _wakings(reader: Reader, rows: Rows[Blame], walk: _Backtrace) -> None:
    """Go down each line again, oldest first, until its mutation codes."""
    asleep = np.zeros(len(rows), bool)
    asleep[list(walk.mutated)] = True
    for each in walk.mutated:
        rows[each].born_silent = True
    visits = walk.visits[::-1]
    for start in range(0, len(visits), 1000):
        some = [visit for visit in visits[start : start + 1000] if asleep[visit.loci].any()]
        codings = reader.genome.coding(reader.genomes([visit.individual for visit in some]))
        for (individual, generation, loci, places), coding in zip(some, codings, strict=True):
            waking = asleep[loci] & coding[places]
            asleep[loci[waking]] = False
            for locus, place in zip(loci[waking].tolist(), places[waking].tolist(), strict=True):
                row = rows[locus]
                row.born_silent = individual != row.written_id
                if row.born_silent:
                    row.woke_id, row.woke_generation = individual, generation
                    row.woke_operator = regrow(walk.births, individual).waker(place)


def _countings(reader: Reader, rows: Rows[Blame], walk: _Backtrace) -> None:
    """Go on down each line from where its mutation woke, until it counts."""
    woke = np.array([each.woke_id or 0 for each in rows])
    if not reader.settings.problem.scaling and len(reader.all_rules) == 1:
        for each in rows:
            each.counted_id, each.counted_generation = each.woke_id, each.woke_generation
        return
    visits = walk.visits[::-1]
    for start in range(0, len(visits), 200):
        waiting = (
            (visit, (woke[visit.loci] > 0) & (woke[visit.loci] <= visit.individual))
            for visit in visits[start : start + 200]
        )
        some = [(visit, flags) for visit, flags in waiting if flags.any()]
        ids = [visit.individual for visit, _ in some]
        weights = lookups.first_weights(reader, ids)
        for (visit, flags), genome in zip(some, reader.genomes(ids), strict=True):
            counting = reader.genome.counting(genome, weights.get(visit.individual, ()))
            for locus in visit.loci[
                flags & counting[visit.places] & (woke[visit.loci] > 0)
            ].tolist():
                rows[locus].counted_id, rows[locus].counted_generation = visit[:2]
                woke[locus] = 0
