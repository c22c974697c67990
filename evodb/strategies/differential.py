"""Differential evolution that adapts F and CR to their record of success.

This is SHADE (Tanabe and Fukunaga, 2013) without its archive of replaced members, so that every
parent is a member of the generation before its child's.
"""

from typing import Annotated

import numpy as np
from msgspec import Meta, Struct
from numpy.random import Generator

from evodb.arrays import Flags, Floats, Ints
from evodb.errors import require
from evodb.randomness import below
from evodb.recording.brood import BroodBuilder
from evodb.settings import Share, parse
from evodb.state import Memory
from evodb.strategies.base import BuiltIn, Ingredients
from evodb.strategies.generation import Children, Generation
from evodb.strategies.survival import after_duels

_SPREAD = 0.1  # of F and CR around the remembered means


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
        self.low, self.high = genome.bounds
        _, _, continuous, logarithmic = genome.scales.T
        self.whole, self.logarithmic = np.flatnonzero(continuous == 0), np.flatnonzero(logarithmic)
        self.lowest, self.highest = self._points(self.low), self._points(self.high)

    def propose(self, generation: Generation, rng: Generator) -> BroodBuilder:
        count, members = generation.size, len(generation.ids)
        ranked = generation.costs.argsort(kind="stable")
        # A fork may have inherited more members than it wants, or fewer.
        best = np.arange(count) if members == count else np.resize(np.sort(ranked[:count]), count)
        targets = generation.turns(best)
        top = min(max(2, round(self.parameters.leaders * members)), members)
        leaders = ranked[below(rng, top, count)]
        plus, minus = _two_others(rng, targets, members)
        scale, crossover_rate = self._draw_rates(generation.memory, rng, count)

        points = self._points(generation.genomes)
        parents = np.array((targets, leaders, plus, minus))
        old, leading, added, subtracted = points.take(parents, axis=0)
        step = (leading - old) + (added - subtracted)
        mutants = self._genomes(old + scale[:, None] * step, old, rng)
        crossed = rng.random(old.shape) < crossover_rate[:, None]
        crossed[np.arange(count), below(rng, old.shape[1], count)] = True
        return generation.children(
            np.where(crossed, mutants, generation.genomes.take(targets, axis=0)),
            parents=generation.ids.take(parents.T),
            step="differential",
            annotations={"F": scale, "CR": crossover_rate},
        )

    def survivors(self, generation: Generation, children: Children) -> Flags:
        return after_duels(
            children.member_costs, children.costs, children.parent_rows, generation.size
        )

    def observe(self, generation: Generation, children: Children) -> Memory:
        """The oldest means make way for those of the children that beat their targets."""
        before, annotations = children.member_costs[children.parent_rows], children.annotations
        better = (children.costs < before) & np.isfinite(before)
        if not better.any():
            return generation.memory
        gains = before[better] / 2 - children.costs[better] / 2  # a whole gain could overflow
        weights = gains / gains.max() if gains.max() else np.ones(len(gains))
        scale, crossover_rate = (annotations[name][better] for name in ("F", "CR"))
        newest = {
            "F": (weights * scale**2).sum() / (weights * scale).sum(),
            "CR": (weights * crossover_rate).sum() / weights.sum(),
        }
        means = self._means(generation.memory)
        return {name: np.concatenate((means[name][1:], [newest[name]])) for name in means}

    def _means(self, memory: Memory) -> Memory:
        return memory or {name: np.full(self.parameters.memory, 0.5) for name in ("F", "CR")}

    def _draw_rates(self, memory: Memory, rng: Generator, count: int) -> tuple[Floats, Floats]:
        """F from a Cauchy distribution, cut to (0, 1], and CR from a normal one, cut to [0, 1]."""
        means, slots = self._means(memory), below(rng, self.parameters.memory, count)
        centres, scale = means["F"][slots], np.zeros(count)
        while (again := scale <= 0).any():
            scale[again] = centres[again] + _SPREAD * rng.standard_cauchy(np.count_nonzero(again))
        return np.minimum(scale, 1), rng.normal(means["CR"][slots], _SPREAD).clip(0, 1)

    def _points(self, genomes: Floats) -> Floats:
        """Genomes on the scale on which differences are taken."""
        points = np.array(genomes, float)
        if len(self.logarithmic):
            points[..., self.logarithmic] = np.log(points[..., self.logarithmic])
        return points

    def _genomes(self, points: Floats, old: Floats, rng: Generator) -> Floats:
        """The inverse of `_points`. A value past a bound lands halfway to it from the old one."""
        bounded = np.minimum(np.maximum(points, self.lowest), self.highest)
        values = np.where(bounded == points, points, (bounded + old) / 2)
        if len(self.logarithmic):
            values[:, self.logarithmic] = np.exp(values[:, self.logarithmic])
        if len(self.whole):
            # Rounding at random lets a step of less than a half move a whole number now and then.
            whole = values[:, self.whole]
            values[:, self.whole] = np.floor(whole + rng.random(whole.shape))
        return np.asarray(np.minimum(np.maximum(values, self.low), self.high))


def _two_others(rng: Generator, rows: Ints, members: int) -> tuple[Ints, Ints]:
    """For each of `rows`, two further members, all three different if there are that many."""
    first = 1 + below(rng, max(members - 1, 1), len(rows))
    second = 1 + below(rng, max(members - 2, 1), len(rows))
    second = np.where(second >= first, second + 1, second)
    return (rows + first) % members, (rows + second) % members
