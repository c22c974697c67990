"""What became of each mutation that was born in a non-coding place."""

import heapq
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from operator import itemgetter
from typing import Any

import numpy as np

from evodb.audit.scores import ROUNDING
from evodb.errors import EvodbError, unknown
from evodb.gep.chromosome import GEP
from evodb.store.reader import Reader

FATES = ("expressed", "dormant", "lost")

_BORN = """m.individual_id, m.locus, m.old_code, m.new_code, m.old_constant, m.new_constant,
    (select generation from births b where b.run_id = m.run_id and b.id = m.individual_id)"""
_FITNESS = """(select fitness from attempts a
    where a.run_id = e.run_id and a.individual_id = {} and a.generation {} e.generation
    order by a.generation desc, a.attempt desc limit 1)"""


@dataclass(slots=True)
class Mutation:
    """`fate` is "dormant" while a living individual has a copy that was never expressed.

    The fitness before and after is that of the expressing individual's first parent when it bred,
    and its own at birth.
    """

    individual_id: int
    generation: int
    locus: int
    old_value: str | float
    new_value: str | float
    fate: str
    expressed_id: int | None = None
    expressed_generation: int | None = None
    expressed_locus: int | None = None
    operator: str | None = None
    dormant_generations: int | None = None
    fitness_before: float | None = None
    fitness_after: float | None = None


def _gep(reader: Reader) -> GEP:
    if not isinstance(reader.genome, GEP):
        raise EvodbError("only a GEP genome has non-coding loci; see `blame` and `origin`")
    return reader.genome


def _dormant(reader: Reader) -> set[tuple[int, int]]:
    length, state = _gep(reader).length, reader.state()
    returning = reader.settings.evolution.elite_interval > 1
    living = state.population + state.archive if returning else state.population
    keys = (divmod(tag, length) for tag in np.unique(living.tags).tolist())
    return {key for key in keys if 0 < key[0] <= reader.record.individuals}


def fate_counts(reader: Reader) -> dict[str, int]:
    dormant, last = len(_dormant(reader)), reader.record.individuals
    sql = "select count(*) from mutated_loci where run_id = ? and individual_id <= ? and coding = 0"
    silent = reader.rows(sql, last)[0][0]
    sql = "select count(*) from woken_loci where run_id = ? and expressed_id <= ?"
    expressed = reader.rows(sql, last)[0][0]
    return dict(zip(FATES, (expressed, dormant, silent - expressed - dormant), strict=True))


def mutations(
    reader: Reader, only: set[tuple[int, int]] | None = None, fate: str | None = None
) -> Iterator[Mutation]:
    """In the order of their births: all, or those at these (individual, locus), or of one fate."""
    if fate not in (None, *FATES):
        raise unknown("fate", str(fate), FATES)
    ids = None if only is None else ", ".join(str(id) for id, _ in [(0, 0), *only])
    among = f"<= {reader.record.individuals}" if ids is None else f"in ({ids})"
    found = _expressed(reader, among)
    if fate != "expressed":
        found = _with_the_rest(reader, among, found)
    for number, each in enumerate(found):
        if not number % 10_000:
            reader.progress(each.individual_id / reader.record.individuals)
        if fate in (None, each.fate) and (only is None or (each.individual_id, each.locus) in only):
            yield each


def _streamed(reader: Reader, columns: str, source: str) -> Iterator[tuple[Mutation, list[Any]]]:
    """Mutations as if all were lost, each with the further `columns`."""
    gep = _gep(reader)
    names: list[Any] = [*gep.symbols, *range(gep.constants)]
    _, rows = reader.database.query(f"select {_BORN}{columns} from {source}")
    for id, locus, old_code, new_code, old, new, generation, *further in rows:
        if old_code >= 0:
            old, new = names[old_code], names[new_code]
        yield Mutation(id, generation, locus, old, new, "lost"), further


def _expressed(reader: Reader, among: str) -> Iterator[Mutation]:
    columns = f""", e.id, e.generation, w.expressed_locus, w.step,
        {_FITNESS.format("e.parent_id", "<")}, {_FITNESS.format("e.id", "=")}"""
    source = f"""woken_loci w cross join births e cross join mutated_loci m
        where w.run_id = {reader.record.id} and w.mutated_id {among}
            and w.expressed_id <= {reader.record.individuals}
            and e.run_id = w.run_id and e.id = w.expressed_id
            and m.run_id = w.run_id and m.individual_id = w.mutated_id and m.locus = w.locus
        order by w.mutated_id, w.locus"""
    for each, (id, generation, locus, step, before, after) in _streamed(reader, columns, source):
        each.fate, each.operator = "expressed", reader.steps[step].operator
        each.expressed_id, each.expressed_generation, each.expressed_locus = id, generation, locus
        each.dormant_generations = generation - each.generation
        each.fitness_before, each.fitness_after = before, after
        yield each


def _with_the_rest(reader: Reader, among: str, expressed: Iterator[Mutation]) -> Iterator[Mutation]:
    """Both come in the same order, so neither has to fit in memory."""
    source = f"""mutated_loci m where run_id = {reader.record.id} and individual_id {among}
        and coding = 0 order by individual_id, locus"""
    dormant, woken = _dormant(reader), next(expressed, None)
    for each, _ in _streamed(reader, "", source):
        key = (each.individual_id, each.locus)
        if woken and key == (woken.individual_id, woken.locus):
            each, woken = woken, next(expressed, None)
        elif key in dormant:
            each.fate = "dormant"
        yield each


@dataclass
class Waker:
    """The mutations that one operator woke. `improved` counts those in a child that beat its first
    parent, and sleep is in generations."""

    operator: str
    woken: int = 0
    improved: int = 0
    mean_sleep: float = 0.0
    longest_sleep: int = 0


def wakings(reader: Reader, limit: int) -> tuple[list[Waker], list[Mutation]]:
    """What woke mutations, busiest first, and up to `limit` (0: all) of those that woke in a child
    that beat its first parent, fittest first."""
    wakers: dict[str, Waker] = {}
    latest = reader.scored_from()

    def improving() -> Iterator[tuple[tuple[bool, float], Mutation]]:
        for each in mutations(reader, fate="expressed"):
            name, sleep = str(each.operator), each.dormant_generations or 0
            waker = wakers.get(name) or wakers.setdefault(name, Waker(name))
            waker.woken += 1
            waker.mean_sleep += (sleep - waker.mean_sleep) / waker.woken
            waker.longest_sleep = max(waker.longest_sleep, sleep)
            before, after, when = each.fitness_before, each.fitness_after, each.generation + sleep
            sign = reader.rules(when).ranking.signs[0]
            if after is not None and (
                before is None or sign * (before - after) > ROUNDING * abs(before)
            ):
                waker.improved += 1
                yield (when < latest, sign * after), each  # an earlier fitness ranks last

    fittest = heapq.nsmallest(limit or sys.maxsize, improving(), itemgetter(0))
    return sorted(wakers.values(), key=lambda each: -each.woken), [each for _, each in fittest]
