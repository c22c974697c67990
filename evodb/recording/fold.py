"""The one fold from events to state. Live runs, resume, replay, fork and `tell` all use it."""

import math
from dataclasses import replace
from typing import Any

import numpy as np
from xxhash import xxh3_64_digest

from evodb.arrays import NO_INTS, Array, Flags, Floats, Ints
from evodb.events import (
    FITNESS,
    MUTATED_ID,
    MUTATED_LOCUS,
    SIZE,
    VIOLATION,
    Brood,
    Closing,
    Round,
    Settlement,
)
from evodb.genomes.base import Genome
from evodb.gep import labels
from evodb.jit import kernel, reduction
from evodb.operators.ranking import Ranking
from evodb.recording.brood import BroodBuilder
from evodb.state import Cohort, State, nobody
from evodb.store.reader import Rules

CHECKED = ("births", "operations", "evaluations", "exits")  # four bytes of a checksum each
_DIVERSITY_PAIRS = 128


def all_scores(state: State, ids: Ints, scores: Floats) -> Floats:
    """The latest scores of the population, then the arrivals', given this round's."""
    population = state.population
    if not len(population):
        return scores
    if len(state.pending):
        is_member = np.isin(ids, population.ids)
        latest = np.concatenate((population.scores, scores[~is_member]))
        latest[population.ids.searchsorted(ids[is_member])] = scores[is_member]
        return latest
    rescored = int(ids.searchsorted(state.next_id))
    if rescored == len(population.ids):
        return scores
    latest = np.concatenate((population.scores, scores[rescored:]))
    if rescored:
        latest[population.ids.searchsorted(ids[:rescored])] = scores[:rescored]
    return latest


def fold(
    genome: Genome, rules: Rules, builder: BroodBuilder, settlement: Settlement
) -> tuple[State, Closing]:
    """Close a round. If nobody stays, it is an unviable start, and is drawn again."""
    state, brood, ranking = builder.state, builder.brood, rules.ranking
    ids, scores, stay = settlement.ids, settlement.scores, settlement.stay
    latest, returns = settlement.latest, settlement.returns
    generation, old, count = brood.generation, state.population, len(state.population.ids)
    if rules.rescore and rules.generation == generation:
        state = replace(state, archive=nobody(), front=State().front, epoch_loss=np.inf)
    inheritance = builder.inheritance()
    elders = Cohort(old.ids, old.entered, latest[:count], old.tags, old.genomes)
    born = np.array(generation).repeat(builder.size)
    children = Cohort(brood.ids, born, latest[count:], inheritance.tags, brood.genomes)
    pending = state.pending
    if out_of_order := rules.is_asynchronous or len(pending) > 0:
        children, pending = _arrived(pending, children, ids, generation)
    population = _next_population(elders, children, stay)
    if out_of_order:
        population = population.in_order()
    if len(returns):
        population = _with_returned(population, state.archive, returns, generation)

    new = state.copy()
    new.next_id, new.pending = new.next_id + builder.size, pending
    new.evaluations += len(ids)
    best, front = None, NO_INTS
    if len(population):
        best = ranking.best(population.scores)
        new.generation, new.population = generation, population
        # One that arrives after a restart, or that the user's strategy rejects, may be the best.
        if out_of_order or rules.has_own_strategy:
            rivals = (elders + children).in_order()
            new.archive = _archived(state.archive, rivals, ranking.best(rivals.scores), 0, ranking)
        else:
            new.archive = _archived(state.archive, population, best, brood.first_id, ranking)
        unscored = np.count_nonzero(np.isnan(scores[:, FITNESS])) == len(ids)
        new.failure_streak = state.failure_streak + len(ids) if unscored else 0
        if rules.recipe:
            losses = scores[:, FITNESS] * ranking.signs[0]
            new.front = _front(state.front, ids, scores[:, SIZE], losses)
        if restarted := brood.is_fresh_start:
            new.epoch_start = generation
        if ranking.settings.evolution.restart_after:
            _note_progress(new, ranking, best, restarted)
        if len(ranking.signs) > 1:
            front = population.ids[ranking.front(population.scores)]
    else:
        new.draws += 1
    activations = inheritance.activations
    if len(activations):
        activations = _wake(new, activations, genome.length)

    left = ~stay
    exits = np.concatenate((old.ids, children.ids))[left]
    entered = np.concatenate((old.entered, children.entered))[left]
    if out_of_order:
        exits, entered = np.sort(exits), entered[exits.argsort()]
    closed = Round(
        generation=generation,
        draw=state.draws if generation == 0 else 0,
        kept=int(best is not None),
        first_id=brood.first_id,
        births=builder.size,
        size=len(population),
        evaluations=new.evaluations,
        checksum=_checksum(brood, ids, scores, exits, returns),
        **({} if best is None else _summary(new, genome, best)),
    )
    return new, Closing(
        round=closed,
        exits=exits,
        entered=entered,
        returns=returns,
        arrivals=children.ids if rules.is_asynchronous else NO_INTS,
        front=front,
        mutations=inheritance.mutations,
        activations=activations,
    )


def _arrived(pending: Cohort, brood: Cohort, ids: Ints, generation: int) -> tuple[Cohort, Cohort]:
    """Those who arrive, with the scores that came with `brood`, and those who are still pending."""
    everyone = pending + replace(brood, scores=np.empty((len(brood), 0)))
    arrives = np.isin(everyone.ids, ids)
    arrivals = everyone[arrives]
    arrivals.scores, arrivals.entered = brood.scores, np.full(len(arrivals), generation)
    return arrivals, nobody() if arrives.all() else everyone[~arrives]


def _next_population(elders: Cohort, children: Cohort, stay: Flags) -> Cohort:
    elders_staying, children_staying = stay[: len(elders.ids)], stay[len(elders.ids) :]
    if np.count_nonzero(children_staying) < len(children):
        children = children[children_staying]
    return elders.take(elders_staying.nonzero()[0]) + children


def _with_returned(population: Cohort, archive: Cohort, returns: Ints, generation: int) -> Cohort:
    back = archive[np.isin(archive.ids, returns)]
    back.entered[:] = generation
    return (population + back).in_order()


def _archived(
    archive: Cohort, population: Cohort, best: int, first_id: int, ranking: Ranking
) -> Cohort:
    """The best so far. A noisy fitness trusts only the latest scores."""
    evolution = ranking.settings.evolution
    size = max(1, evolution.elites) if evolution.elite_interval > 1 else 1
    archive = nobody() if evolution.rescore else archive
    if size == 1:
        if len(archive):
            if population.ids[best] < first_id:  # the archive has seen it before
                return archive
            holder_and_rival = np.concatenate((archive.scores, population.scores[best : best + 1]))
            if ranking.best(holder_and_rival) == 0:
                return archive
        rivals = population[np.array([best])]
    else:
        newcomers = population[population.ids >= first_id] if len(archive) else population
        rivals = archive + newcomers
        rivals = rivals[ranking.order(rivals.scores)[:size]]
    unscored = np.isnan(rivals.scores[:, FITNESS])
    return rivals[~unscored] if np.count_nonzero(unscored) else rivals


def _front(front: Floats, ids: Ints, sizes: Floats, losses: Floats) -> Floats:
    """For each size of formula, the best loss yet and the first individual to reach it."""
    places = sizes.astype(np.int64)
    if (missing := int(places.max()) + 1 - len(front)) > 0:
        front = np.concatenate((front, np.tile((np.inf, 0), (missing, 1))))
    best_losses, _ = front.T
    better = (losses < best_losses[places]).nonzero()[0]
    if len(better):
        front = front.copy()
        for row in better[losses[better].argsort(kind="stable")[::-1]]:
            front[places[row]] = losses[row], ids[row]
    return front


def _note_progress(state: State, ranking: Ranking, best: int, restarted: bool) -> None:
    score = state.population.scores[best : best + 1]
    if score[0, VIOLATION]:  # on the way to feasibility, fitness may well fall
        state.epoch_loss, state.epoch_generation = np.inf, state.generation
        return
    loss, last = float(ranking.losses(score)[0]), state.epoch_loss
    gain = ranking.settings.evolution.restart_gain
    if restarted or (loss < last - gain * abs(last) if math.isfinite(last) else loss < last):
        state.epoch_loss, state.epoch_generation = loss, state.generation


def _wake(state: State, woken: Ints, length: int) -> Ints:
    """Keep the first expression of each mutation, and stop following its other copies."""
    all_tags = woken[:, MUTATED_ID] * length + woken[:, MUTATED_LOCUS]
    tags, first = np.unique(all_tags, return_index=True)
    sieve = np.zeros(1 << 16, bool)
    sieve[tags & 0xFFFF] = True
    state.archive = replace(state.archive, tags=state.archive.tags.copy())
    for cohort in (state.population, state.archive, state.pending):
        labels.erase(cohort.tags, sieve, tags)
    first.sort()
    return woken[first]


def _summary(state: State, genome: Genome, best: int) -> dict[str, Any]:
    """The figures of a round that was kept."""
    population, archive = state.population, state.archive
    mean, diversity = _statistics(population.scores, population.genomes, genome.spans)
    summary: dict[str, Any] = {"diversity": diversity}
    if not math.isnan(mean):
        summary["best_id"] = int(population.ids[best])
        summary["best_fitness"] = float(population.scores[best, FITNESS])
        summary["mean_fitness"] = mean
    if len(archive):
        summary["champion_id"] = int(archive.ids[0])
        summary["champion_fitness"] = float(archive.scores[0, FITNESS])
    return summary


@reduction
def _distance(one: Array, other: Array, spans: Floats) -> float:
    total = 0.0
    for locus in range(len(spans)):
        gap = min(abs(float(one[locus]) - float(other[locus])) / spans[locus], 1.0)
        total += gap if one[locus] != other[locus] else 0.0
    for locus in range(0 if len(spans) else len(one)):
        total += 1.0 if one[locus] != other[locus] else 0.0
    return total / len(one)


@kernel
def _statistics(scores: Floats, genomes: Array, spans: Floats) -> tuple[float, float]:
    """The mean fitness of those that have one, and the mean distance over a sample of pairs."""
    mean, scored = 0.0, 0
    for row in range(len(scores)):
        if not np.isnan(scores[row, FITNESS]):
            mean += scores[row, FITNESS] / 2**20  # exact, and the sum cannot overflow
            scored += 1
    half = len(genomes) // 2
    pairs, distance = min(half, _DIVERSITY_PAIRS), 0.0
    for pair in range(pairs):
        row = pair * half // pairs
        distance += _distance(genomes[row], genomes[row + half], spans) / pairs
    return mean / scored * 2**20, distance


def _checksum(brood: Brood, ids: Ints, scores: Floats, exits: Ints, returns: Ints) -> bytes:
    """So that replay also finds a changed event that nothing else depends on."""
    births = [brood.parent_ids[: len(brood.genomes)]]
    if brood.has_declared_parents:
        births += (brood.second_parent_ids, brood.further_parents.ravel())
    operations: list[Array] = [np.array([each.step for each in brood.operations])]
    for each in brood.operations:
        operations += (each.sites, each.offsets, each.loci, each.values, each.sources, each.masks)
    parts: list[Any] = [births, operations, (ids, scores), (exits, returns)]
    return b"".join([xxh3_64_digest(b"".join(arrays))[:4] for arrays in parts])
