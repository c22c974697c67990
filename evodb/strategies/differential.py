"""Differential evolution that adapts F and CR to their record of success.

This is SHADE (Tanabe and Fukunaga, 2013) without its archive of replaced members, so that every
parent is a member of the generation before its child's.
"""

import math
from typing import Annotated

import numpy as np
from msgspec import Meta, Struct
from numpy.random import Generator

from evodb.arrays import Flags, Floats, Ints
from evodb.errors import require
from evodb.jit import helper, kernel
from evodb.operators import draws
from evodb.operators.draws import uniform
from evodb.operators.scale import CONTINUOUS, HIGH, LOGARITHMIC, LOW
from evodb.recording.brood import BroodBuilder
from evodb.settings import Share, parse
from evodb.state import Memory
from evodb.strategies.base import BuiltIn, Ingredients
from evodb.strategies.generation import Children, Generation
from evodb.strategies.survival import after_duels

_SPREAD = 0.1  # of F and CR around the remembered means
_TARGET, _LEADER, _PLUS, _MINUS = range(4)  # a child's parents


class Parameters(Struct):
    memory: Annotated[int, Meta(ge=1, le=10_000)] = 6  # how many past means of F and CR are kept
    leaders: Share = 0.11  # the share of the population, from the top, towards which a child moves


class Differential(BuiltIn):
    """Each member is the target of one child, which replaces it unless the child is worse."""

    name = "differential"
    steps = ("differential",)

    def __init__(self, ingredients: Ingredients) -> None:
        self.parameters = parse(ingredients.parameters, Parameters, "evolution.strategy.")
        settings, genome = ingredients.settings, ingredients.genome
        needs = "differential evolution needs"
        require(genome.kind in ("reals", "integers", "mixed"), f"{needs} reals, integers or mixed")
        require(len(settings.problem.directions) == 1, f"{needs} a single objective")
        require(settings.evolution.population >= 4, f"{needs} a population of at least 4")
        self.scales = genome.scales

    def propose(self, generation: Generation, rng: Generator) -> BroodBuilder:
        members, count = generation.state.population, generation.size
        ranked = generation.costs.argsort(kind="stable")
        # A fork may have inherited more members than it wants, or fewer.
        is_whole = len(members) == count
        best = np.arange(count) if is_whole else np.resize(np.sort(ranked[:count]), count)
        leaders = ranked[: max(2, round(self.parameters.leaders * len(members)))]
        parents = _parents(draws.seed(rng), generation.turns(best), leaders, len(members))
        means = self._means(generation.state.memory)
        factors, rates = _factors_and_rates(draws.seed(rng), means["F"], means["CR"], count)
        genomes = np.asarray(members.genomes, float)
        return generation.children(
            _trials(draws.seed(rng), genomes, parents, factors, rates, self.scales),
            parents=members.ids.take(parents),
            step="differential",
            annotations={"F": factors, "CR": rates},
        )

    def survivors(self, generation: Generation, children: Children) -> Flags:
        return after_duels(
            children.member_costs, children.costs, children.parent_rows, generation.size
        )

    def observe(self, generation: Generation, children: Children) -> Memory:
        """The oldest means make way for those of the children that beat their targets."""
        before, annotations = children.member_costs[children.parent_rows], children.annotations
        means = self._means(generation.state.memory)
        newest = _successful_means(before, children.costs, annotations["F"], annotations["CR"])
        if math.isnan(newest[0]):
            return generation.state.memory
        return {
            name: [*means[name][1:].tolist(), it] for name, it in zip(means, newest, strict=True)
        }

    def _means(self, memory: Memory) -> Memory:
        return memory or {name: np.full(self.parameters.memory, 0.5) for name in ("F", "CR")}


@kernel
def _parents(seed: int, targets: Ints, leaders: Ints, members: int) -> Ints:
    """Rows of each target, a leader, and two further members that differ from the target and from
    each other if there are enough."""
    parents = np.empty((len(targets), 4), np.int64)
    for k in range(len(targets)):
        plus = 1 + int(uniform(seed, 3 * k) * max(members - 1, 1))
        minus = 1 + int(uniform(seed, 3 * k + 1) * max(members - 2, 1))
        minus += minus >= plus
        parents[k, _TARGET] = targets[k]
        parents[k, _LEADER] = leaders[int(uniform(seed, 3 * k + 2) * len(leaders))]
        parents[k, _PLUS] = (targets[k] + plus) % members
        parents[k, _MINUS] = (targets[k] + minus) % members
    return parents


@kernel
def _factors_and_rates(
    seed: int, mean_factors: Floats, mean_rates: Floats, count: int
) -> tuple[Floats, Floats]:
    """F from a Cauchy distribution, cut to (0, 1], and CR from a normal one, cut to [0, 1]."""
    factors, rates = np.empty(count), np.empty(count)
    for k in range(count):
        slot = int(uniform(seed, 4 * k) * len(mean_factors))
        lowest = -math.atan(mean_factors[slot] / _SPREAD)  # the angle that gives F = 0
        angle = math.pi / 2 - uniform(seed, 4 * k + 1) * (math.pi / 2 - lowest)
        factors[k] = min(max(mean_factors[slot] + _SPREAD * math.tan(angle), 1e-12), 1.0)
        # Box and Muller's normal number.
        radius = math.sqrt(-2 * math.log(1 - uniform(seed, 4 * k + 2)))
        normal = radius * math.cos(2 * math.pi * uniform(seed, 4 * k + 3))
        rates[k] = min(max(mean_rates[slot] + _SPREAD * normal, 0.0), 1.0)
    return factors, rates


@kernel
def _trials(
    seed: int, genomes: Floats, parents: Ints, factors: Floats, rates: Floats, scales: Floats
) -> Floats:
    """Each target, with the loci that its rate picks taken from its mutant; at least one is."""
    length = genomes.shape[1]
    trials, picked = np.empty((len(parents), length)), np.empty(length + 1, np.int64)
    for k in range(len(parents)):
        first, count = k * (2 * length + 1), 0  # its place in the stream
        certain = int(uniform(seed, first + 2 * length) * length)
        for locus in range(length):
            trials[k, locus], picked[count] = genomes[parents[k, _TARGET], locus], locus
            count += (uniform(seed, first + locus) < rates[k]) | (locus == certain)
        for locus in picked[:count]:
            value = _mutant(genomes, parents[k], factors[k], scales, locus)
            if not scales[locus, CONTINUOUS]:
                # Rounding at random lets a step of under a half move a whole number now and then.
                value = np.floor(value + uniform(seed, first + length + locus))
            trials[k, locus] = min(max(value, scales[locus, LOW]), scales[locus, HIGH])
    return trials


@helper
def _mutant(genomes: Floats, parents: Ints, factor: float, scales: Floats, locus: int) -> float:
    """One value of it. If that is past a bound, it lands halfway there from the target's."""
    old, leading = genomes[parents[_TARGET], locus], genomes[parents[_LEADER], locus]
    plus, minus = genomes[parents[_PLUS], locus], genomes[parents[_MINUS], locus]
    low, high = scales[locus, LOW], scales[locus, HIGH]
    if scales[locus, LOGARITHMIC]:
        old, leading, plus, minus = np.log(old), np.log(leading), np.log(plus), np.log(minus)
        low, high = np.log(low), np.log(high)
    value = old + factor * ((leading - old) + (plus - minus))
    if not low <= value <= high:
        value = (min(max(value, low), high) + old) / 2
    return float(np.exp(value) if scales[locus, LOGARITHMIC] else value)


@kernel
def _successful_means(
    before: Floats, after: Floats, factors: Floats, rates: Floats
) -> tuple[float, float]:
    """Lehmer's mean of F and the plain mean of CR, weighted by gain; NaN if nothing was gained."""
    gains, largest = np.empty(len(after)), 0.0
    for k in range(len(after)):
        # A whole gain could overflow.
        gains[k] = before[k] / 2 - after[k] / 2 if after[k] < before[k] < np.inf else 0.0
        largest = max(largest, gains[k])
    weights = factor = square = rate = 0.0
    for k in range(len(after)):
        if gains[k]:
            weight = gains[k] / largest
            weights, rate = weights + weight, rate + weight * rates[k]
            factor, square = factor + weight * factors[k], square + weight * factors[k] ** 2
    return square / factor, rate / weights
