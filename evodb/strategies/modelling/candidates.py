"""Possible children: how they are bred from members, and refined while they are still unborn."""

from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from evodb.arrays import Array, Floats, Ints
from evodb.genomes.base import Genome
from evodb.strategies.cube import UnitCube

STEPS = NUDGE, RECOMBINE, JUMP, PROBE = "nudge", "recombine", "jump", "probe"

_STEP_SHARES = 0.5, 0.2, 0.3, 0
_PROBED, _PROBE_REACH = 5, 0.05  # how many of the best are probed, and how far at least
_PRESSURE = 0.1  # the chance that the best is the parent; failing that, the next; and so on
_SHORT_REACH, _LONG_REACH = 0.01, 0.4  # of a nudge, as shares of a gene's range
_LEADERS = 10  # once so many of the best lie closer together, a nudge may be as short as that


class Space:
    """Genomes as points of a unit cube, which has an axis for each gene that is not pinned."""

    def __init__(self, genome: Genome) -> None:
        self._genome, self._cube = genome, UnitCube(genome)
        low, high = genome.bounds
        self._loci = np.flatnonzero(low < high) if (low < high).any() else np.arange(1)
        values = np.where(self._cube.whole, high - low + 1, np.inf)[self._loci]
        self.choices = ~np.isin(self._loci, genome.ordered) | (values == 2)
        self.least_reach = 0.6 / values  # below which a whole number would hardly ever move

    def points(self, genomes: Array) -> Floats:
        return self._cube.points(genomes)[:, self._loci]

    def features(self, genomes: Array) -> Floats:
        """Points as a model sees them: a gene that is not active has one fixed value."""
        active = self._genome.coding(genomes)[:, self._loci]
        return np.where(active, self.points(genomes), np.where(self.choices, -1, 0.5))

    def moved(self, genomes: Array, points: Floats) -> Array:
        """These genomes, taken to these points. A gene that stays keeps its value to the bit."""
        old = self._cube.points(genomes)
        new = old.copy()
        new[:, self._loci] = points
        return np.where(new == old, genomes, self._cube.genomes(new))


@dataclass(frozen=True)
class Candidates:
    genomes: Array
    parents: Ints  # two rows of the members for each, which are the same unless it was recombined
    steps: Array

    def __getitem__(self, rows: Ints) -> Candidates:
        return Candidates(self.genomes[rows], self.parents[rows], self.steps[rows])

    def __add__(self, other: Candidates) -> Candidates:
        return Candidates(
            np.concatenate((self.genomes, other.genomes)),
            np.concatenate((self.parents, other.parents)),
            np.concatenate((self.steps, other.steps)),
        )


class Breeder:
    """Makes one generation's candidates."""

    def __init__(self, space: Space, members: Array, costs: Floats, rng: Generator) -> None:
        self.space, self.members, self.rng = space, members, rng
        self.ranked = costs.argsort(kind="stable")
        spread = space.points(members[self.ranked[:_LEADERS]]).std(axis=0)[~space.choices]
        spread = spread[spread > 0]
        self.short_reach = spread.min(initial=_SHORT_REACH)

    def bred(self, count: int) -> Candidates:
        rng, ranked = self.rng, self.ranked
        steps = rng.choice(STEPS, count, p=_STEP_SHARES)
        first = ranked[(rng.geometric(_PRESSURE, count) - 1) % len(ranked)]
        partners = ranked[rng.integers(0, len(ranked) // 2 + 1, count)]
        second = np.where(steps == RECOMBINE, partners, first)
        swapped = rng.random((count, self.members.shape[1])) < 0.5
        genomes = np.where(swapped, self.members[second], self.members[first])
        # A partner that gave nothing is no parent.
        second = np.where((genomes != self.members[first]).any(axis=1), second, first)
        points = self.space.points(genomes)
        points[steps == NUDGE] = self._nudged(points[steps == NUDGE])
        points[steps == JUMP] = self._jumped(points[steps == JUMP])
        return Candidates(
            self.space.moved(genomes, points), np.column_stack((first, second)), steps
        )

    def probes(self, count: int) -> Candidates:
        """Each is one of the very best, with just one gene changed, and by a good deal."""
        rng, space = self.rng, self.space
        parents = rng.choice(self.ranked[:_PROBED], count)
        points = space.points(self.members[parents])
        rows, axes = np.arange(count), rng.integers(0, points.shape[1], count)
        reaches = np.maximum(rng.uniform(_PROBE_REACH, _LONG_REACH, count), space.least_reach[axes])
        shifted = points[rows, axes] + rng.choice((-1, 1), count) * reaches
        points[rows, axes] = np.where(space.choices[axes], rng.random(count), shifted)
        genomes = space.moved(self.members[parents], points)
        return Candidates(genomes, np.column_stack((parents, parents)), np.full(count, PROBE))

    def refined(self, candidates: Candidates, directions: Floats) -> Candidates:
        """The first of them go some way in these directions, and the others are nudged."""
        points, guided = self.space.points(candidates.genomes), len(directions)
        longest = np.abs(directions).max(axis=1, keepdims=True)
        points[:guided] += directions / np.where(longest > 0, longest, 1) * self._reaches(guided)
        points[guided:] = self._nudged(points[guided:])
        genomes = self.space.moved(candidates.genomes, points)
        return Candidates(genomes, candidates.parents, candidates.steps)

    def _nudged(self, points: Floats) -> Floats:
        """From one number to all of them move a little, and at most about one choice changes."""
        rng, choices, (count, axes) = self.rng, self.space.choices, points.shape
        rates = np.exp(rng.uniform(np.log(0.5 / axes), 0, (count, 1)))
        draws = rng.random(points.shape)
        picked = draws <= np.maximum(rates, draws.min(axis=1, keepdims=True))
        picked &= ~choices | (rng.random(points.shape) * rates * choices.sum() < 0.75)
        reaches = np.maximum(self._reaches(count), self.space.least_reach)
        shifted = points + reaches * rng.standard_normal(points.shape)
        return np.where(picked, np.where(choices, rng.random(points.shape), shifted), points)

    def _jumped(self, points: Floats) -> Floats:
        """A random share of the genes is drawn afresh."""
        rng, (count, axes) = self.rng, points.shape
        rates = np.maximum(rng.random((count, 1)), 1 / axes)
        return np.where(rng.random(points.shape) < rates, rng.random(points.shape), points)

    def _reaches(self, count: int) -> Floats:
        return np.exp(self.rng.uniform(np.log(self.short_reach), np.log(_LONG_REACH), (count, 1)))
