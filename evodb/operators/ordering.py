"""Recombination of permutations."""

import numpy as np
from numpy.random import Generator

from evodb.arrays import Array, Ints
from evodb.events import PARTNER, ROW, START, STOP, Effect, Operations
from evodb.genomes.base import Genome
from evodb.jit import kernel
from evodb.operators.base import Variation, distinct, mapped, mutual, sites


class Ordering(Variation):
    """Each copy keeps one span, and takes the other values from its partner."""

    effect = Effect.MAP
    kinds = ("permutation",)

    def sources(self, genomes: Ints, spans: Ints) -> Ints:
        raise NotImplementedError

    def draw(self, rng: Generator, genome: Genome, genomes: Array) -> Operations:
        rows, partners, pair = mutual(*self.pairs(rng, genomes))
        start, stop = distinct(rng, genome.length + 1, len(rows) // 2)
        sources = self.sources(genomes, sites(rows, partners, start[pair], stop[pair]))
        return mapped(rows, partners, sources, np.zeros_like(sources))


class OrderCrossover(Ordering):
    """Davis's OX: the rest come in the partner's order, both read on from the span's end."""

    name = "order"

    def sources(self, genomes: Ints, spans: Ints) -> Ints:
        return _sources(genomes, spans, False)


class PartiallyMapped(Ordering):
    """PMX: the rest keep the partner's places, or follow the span's mapping out of a clash."""

    name = "pmx"

    def sources(self, genomes: Ints, spans: Ints) -> Ints:
        return _sources(genomes, spans, True)


@kernel
def _sources(genomes: Ints, spans: Ints, keep_places: bool) -> Ints:
    length = genomes.shape[1]
    sources = np.empty((len(spans), length), np.int64)
    place = np.empty(length, np.int64)  # of each value in the child's own copy
    for k in range(len(spans)):
        own, other = genomes[spans[k, ROW]], genomes[spans[k, PARTNER]]
        start, stop = spans[k, START], spans[k, STOP]
        for locus in range(length):
            place[own[locus]] = sources[k, locus] = locus
        cursor = stop - 1
        for index in range(stop, length + start):
            locus = index if index < length else index - length
            while True:
                cursor = cursor + 1 if cursor + 1 < length else 0
                if keep_places:
                    cursor = locus
                    while start <= place[other[cursor]] < stop:
                        cursor = place[other[cursor]]
                if not start <= place[other[cursor]] < stop:
                    break
            sources[k, locus] = length + cursor
    return sources
