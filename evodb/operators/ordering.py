"""Recombination of permutations."""

from typing import ClassVar

import numpy as np
from numpy.random import Generator

from evodb.arrays import Array, Ints
from evodb.events import PARTNER, ROW, Effect, Operations
from evodb.genomes.base import Genome
from evodb.jit import helper, kernel
from evodb.operators import draws
from evodb.operators.base import Variation, distinct


class Ordering(Variation):
    """Each copy keeps one span, and takes the other values from its partner."""

    effect = Effect.MAP
    kinds = ("permutation",)
    keeps_places: ClassVar[bool]

    def draw(self, rng: Generator, genome: Genome, genomes: Array) -> Operations:
        sites, pair = self.paired(rng, genomes)
        start, stop = distinct(rng, genome.length + 1, len(sites) // 2)
        offsets, loci, sources = _fill(genomes, sites, pair, start, stop, self.keeps_places)
        values = np.zeros(len(loci), np.int64)
        return Operations(self.effect, *draws.without_empty(sites, offsets), loci, values, sources)


class OrderCrossover(Ordering):
    """Davis's OX: the rest come in the partner's order, both read on from the span's end."""

    name = "order"
    keeps_places = False


class PartiallyMapped(Ordering):
    """PMX: the rest keep the partner's places, or follow the span's mapping out of a clash."""

    name = "pmx"
    keeps_places = True


@helper
def _next(locus: int, length: int) -> int:
    """The locus after this one, in a ring."""
    return locus + 1 if locus + 1 < length else 0


@kernel
def _fill(
    genomes: Ints, sites: Ints, pair: Ints, starts: Ints, stops: Ints, keeps_places: bool
) -> tuple[Ints, Ints, Ints]:
    """Offsets, loci and sources for all that lies outside each pair's span."""
    length = genomes.shape[1]
    offsets, place = np.empty(len(sites) + 1, np.int64), np.empty(length, np.int64)
    loci, sources = np.empty((2, len(sites) * length), np.int64)
    offsets[0] = used = 0
    for k in range(len(sites)):
        own, other = genomes[sites[k, ROW]], genomes[sites[k, PARTNER]]
        start, stop = starts[pair[k]], stops[pair[k]]
        for locus in range(length):
            place[own[locus]] = locus
        cursor = stop - 1
        for index in range(stop, length + start):
            locus = index if index < length else index - length
            cursor = locus if keeps_places else _next(cursor, length)
            while start <= place[other[cursor]] < stop:  # the child has this value already
                cursor = place[other[cursor]] if keeps_places else _next(cursor, length)
            loci[used], sources[used] = locus, length + cursor
            used += 1
        offsets[k + 1] = used
    return offsets, loci[:used], sources[:used]
