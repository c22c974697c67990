"""What became of each mutation that was born in a non-coding place."""

import heapq
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from operator import itemgetter
from typing import Any

import numpy as np

from evodb.audit.states import state_as_opened
from evodb.errors import EvodbError, unknown
from evodb.store import mutation_rows
from evodb.store.reader import Reader
from evodb.store.scores import ROUNDING
from evodb.store.weights import listed_weights

FATES = ("expressed", "dormant", "lost")


@dataclass(slots=True)
class Mutation:
    """`fate` is "dormant" while a living individual has a copy that was never expressed.

    The fitness before and after is that of the expressing individual's first parent when it bred,
    and its own at birth. It was `effective` if it woke in a gene that counted in the formula.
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
    effective: bool | None = None


def _require_silent_loci(reader: Reader) -> None:
    if not reader.genome.has_silent_loci:
        raise EvodbError("only a GEP genome has non-coding loci; see `blame` and `origin`")


def _dormant(reader: Reader) -> set[tuple[int, int]]:
    """The individual and locus of each mutation of which a living copy was never expressed."""
    length, state = reader.genome.length, state_as_opened(reader)
    returning = reader.settings.evolution.elite_interval > 1
    living = [state.population, state.pending, *([state.archive] if returning else [])]
    tags = np.unique(np.concatenate([each.tags.ravel() for each in living]))
    return {divmod(tag, length) for tag in tags.tolist() if tag}


def fate_counts(reader: Reader) -> dict[str, int]:
    _require_silent_loci(reader)
    expressed, dormant = mutation_rows.activation_count(reader), len(_dormant(reader))
    lost = mutation_rows.silent_mutation_count(reader) - expressed - dormant
    return {"expressed": expressed, "dormant": dormant, "lost": lost}


def mutations(
    reader: Reader, only: set[tuple[int, int]] | None = None, fate: str | None = None
) -> Iterator[Mutation]:
    """In the order of their births: all, or those at these (individual, locus), or of one fate."""
    if fate not in (None, *FATES):
        raise unknown("fate", str(fate), FATES)
    _require_silent_loci(reader)
    ids = None if only is None else sorted({individual for individual, _ in only})
    found = _expressed(reader, ids)
    if fate != "expressed":
        found = _with_the_rest(reader, ids, found)
    for number, each in enumerate(found):
        if not number % 10_000:
            reader.progress(each.individual_id / reader.record.individuals)
        if fate in (None, each.fate) and (only is None or (each.individual_id, each.locus) in only):
            yield each


def _as_lost(reader: Reader, rows: Iterator[Any]) -> Iterator[tuple[Mutation, list[Any]]]:
    """Mutations as if all were lost, each with the rest of its row."""
    values = reader.genome.coded_values
    for id, locus, old_code, new_code, old, new, generation, *rest in rows:
        if old_code >= 0:
            old, new = values[old_code], values[new_code]
        yield Mutation(id, generation, locus, old, new, "lost"), rest


def of_individual(reader: Reader, individual: int) -> list[Mutation]:
    """Those that one was born with, as if all were lost."""
    return [
        each for each, _ in _as_lost(reader, mutation_rows.silent_mutations(reader, [individual]))
    ]


def _expressed(reader: Reader, ids: list[int] | None) -> Iterator[Mutation]:
    width, _ = reader.genome.gene_layout()
    for each, waking in _as_lost(reader, mutation_rows.woken_mutations(reader, ids)):
        id, generation, locus, step, each.fitness_before, each.fitness_after, weights = waking
        each.effective = True
        if weights:  # the intercept, then one for each gene or one for them all
            fitted = listed_weights(weights)
            each.effective = abs(fitted[1 + locus // width if len(fitted) > 2 else 1]) > 0
        each.fate, each.operator = "expressed", reader.steps[step].operator
        each.expressed_id, each.expressed_generation, each.expressed_locus = id, generation, locus
        each.dormant_generations = generation - each.generation
        yield each


def _with_the_rest(
    reader: Reader, ids: list[int] | None, expressed: Iterator[Mutation]
) -> Iterator[Mutation]:
    """Both come in the same order, so neither has to fit in memory."""
    dormant, woken = _dormant(reader), next(expressed, None)
    for each, _ in _as_lost(reader, mutation_rows.silent_mutations(reader, ids)):
        key = (each.individual_id, each.locus)
        if woken and key == (woken.individual_id, woken.locus):
            each, woken = woken, next(expressed, None)
        elif key in dormant:
            each.fate = "dormant"
        yield each


@dataclass
class Waker:
    """The mutations that one operator woke. `effective` counts those that woke in a gene that
    counted, and `improved` those of them in a child that beat its first parent. Sleep is in
    generations."""

    operator: str
    woken: int = 0
    improved: int = 0
    mean_sleep: float = 0.0
    longest_sleep: int = 0
    effective: int = 0


def wakings(reader: Reader, limit: int) -> tuple[list[Waker], list[Mutation]]:
    """What woke mutations, busiest first, and up to `limit` (0: all) of the effective ones in
    a child that beat its first parent, fittest first."""
    wakers: dict[str, Waker] = {}
    latest = reader.scored_from()
    sign_in = cache(lambda generation: float(reader.rules(generation).ranking.signs[0]))

    def improving() -> Iterator[tuple[tuple[bool, float], Mutation]]:
        for each in mutations(reader, fate="expressed"):
            name, sleep = str(each.operator), each.dormant_generations or 0
            waker = wakers.get(name) or wakers.setdefault(name, Waker(name))
            waker.woken += 1
            waker.mean_sleep += (sleep - waker.mean_sleep) / waker.woken
            waker.longest_sleep = max(waker.longest_sleep, sleep)
            if not each.effective:
                continue
            waker.effective += 1
            before, after, when = each.fitness_before, each.fitness_after, each.generation + sleep
            sign = sign_in(when)
            if after is not None and (
                before is None or sign * (before - after) > ROUNDING * abs(before)
            ):
                waker.improved += 1
                yield (when < latest, sign * after), each  # an earlier fitness ranks last

    fittest = heapq.nsmallest(limit or sys.maxsize, improving(), itemgetter(0))
    return sorted(wakers.values(), key=lambda each: (-each.effective, -each.woken)), [
        each for _, each in fittest
    ]
