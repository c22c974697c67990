"""The step that changes a child which would repeat an earlier individual, as little as it can."""

import math
from functools import cached_property

import numpy as np
from numpy.random import Generator

from evodb.arrays import Array, Flags, Ints
from evodb.events import PARTNER, ROW, SITE_COLUMNS, Effect, Operations
from evodb.genomes.base import Genome
from evodb.genomes.effects import apply
from evodb.operators.base import Variation, distinct, listed
from evodb.randomness import below
from evodb.strategies.seen import Seen

NOVELTY = "novelty"

_TRIES = 8  # for each repeat, each further from it than the last
_MOST_DRAWS = 1 << 16


def novelty_effect(genome: Genome) -> Effect:
    return Effect.MAP if genome.kind == "permutation" else Effect.WRITE


class Novelty:
    """Repeats are judged as `repair` will leave them."""

    def __init__(self, genome: Genome, seen: Seen, repair: Variation | None) -> None:
        self.genome, self.seen, self.repair = genome, seen, repair

    def renewed(self, rng: Generator, genomes: Array) -> tuple[Ints, Array]:
        """The rows of the repeats for which a new genome was found, and those genomes."""
        keys = self._fingerprints(rng, genomes)
        repeats = rows = (~self.seen.is_new(keys)).nonzero()[0]
        if not len(rows) or max(self.seen.count, 1) >= self._size_of_space:
            return rows[:0], genomes[:0]
        renewed = genomes.copy()
        for attempt in range(_TRIES):
            tried = self._changed(rng, genomes[rows], attempt)
            keys, new = self._joined(keys, rng, tried)
            renewed[rows[new]], rows = tried[new], rows[~new]
            if not len(rows):
                return repeats, renewed[repeats]
        # The space is nearly full, so its last free points are sought at random.
        draws = min(10 * (self.seen.count + len(genomes)), _MOST_DRAWS)
        tried = self.genome.random(rng, min(draws, max(len(rows), 10**7 // self.genome.length)))
        found = self._first_new(keys, rng, tried, len(rows))
        renewed[rows[: len(found)]] = found
        repeats = np.setdiff1d(repeats, rows[len(found) :])
        return repeats, renewed[repeats]

    def draw(self, rng: Generator, genomes: Array) -> Operations | None:
        rows, new = self.renewed(rng, genomes)
        if not len(rows):
            return None
        old, sites = genomes[rows], np.zeros((len(rows), SITE_COLUMNS), np.int64)
        sites[:, ROW], sites[:, PARTNER] = rows, -1
        changed = new != old
        if novelty_effect(self.genome) == Effect.WRITE:
            return listed(Effect.WRITE, sites, changed, new)
        operations = listed(Effect.MAP, sites, changed, np.zeros_like(new))
        operations.sources = np.take_along_axis(old.argsort(axis=1), new, axis=1)[changed]
        return operations

    @cached_property
    def _size_of_space(self) -> float:
        """At least the number of different genomes."""
        low, high, continuous, _ = self.genome.scales.T
        if self.genome.kind == "permutation":
            return math.factorial(min(self.genome.length, 20))
        choices = np.where((continuous > 0) & (low < high), np.inf, high - low + 1)
        with np.errstate(over="ignore"):
            return float(choices.prod())

    def _fingerprints(self, rng: Generator, genomes: Array) -> Array:
        if self.repair and (repairs := self.repair.draw(rng, self.genome, genomes)):
            genomes = genomes.copy()
            apply(repairs, genomes, repairs.values)
        return self.genome.fingerprints(genomes)

    def _joined(self, keys: Array, rng: Generator, tried: Array) -> tuple[Array, Flags]:
        """The brood's fingerprints with those of `tried`, and which of these are new."""
        joined = np.concatenate((keys, self._fingerprints(rng, tried)))
        return joined, self.seen.is_new(joined)[len(keys) :]

    def _first_new(self, keys: Array, rng: Generator, tried: Array, count: int) -> Array:
        """They are judged in growing parts, since the first often do, and a repair may be slow."""
        found, size = tried[:0], count
        while len(tried) and len(found) < count:
            part, tried, size = tried[:size], tried[size:], 4 * size
            keys, new = self._joined(keys, rng, part)
            found = np.concatenate((found, part[new]))
        return found[:count]

    def _changed(self, rng: Generator, genomes: Array, attempt: int) -> Array:
        for _ in range(1 + attempt // 2):
            if self.genome.kind == "permutation":
                genomes = _inverted(rng, genomes)
            else:
                self._mutate(rng, genomes, reach=2.0 ** (attempt + 1 - _TRIES))
        return genomes

    def _mutate(self, rng: Generator, genomes: Array, reach: float) -> None:
        """Change a locus of each row. A number goes only `reach` of the way to its new value."""
        genome, rows = self.genome, np.arange(len(genomes))
        loci = genome.mutable[below(rng, len(genome.mutable), len(rows))]
        old = genomes[rows, loci]
        new = genome.mutate(rng, loci, old)
        if genome.kind in ("reals", "integers", "mixed"):
            low, high, continuous, _ = genome.scales[loci].T
            steps = (new - old) * reach
            steps = np.where(continuous, steps, np.sign(steps) * np.ceil(abs(steps)))
            new = np.where(np.isin(loci, genome.ordered), (old + steps).clip(low, high), new)
        genomes[rows, loci] = new


def _inverted(rng: Generator, orders: Array) -> Array:
    """Each row with a random span reversed."""
    first, last = (ends[:, None] for ends in distinct(rng, orders.shape[1], len(orders)))
    loci = np.arange(orders.shape[1])
    inside = (first <= loci) & (loci <= last)
    return np.take_along_axis(orders, np.where(inside, first + last - loci, loci), axis=1)
