"""Recombinations of permutations that take one small thing from the partner: a pair of
neighbours, a path, or a cycle of places. A copy that has all of these already is left alone."""

import numpy as np
from numpy.random import Generator

from evodb.arrays import Array, Ints
from evodb.events import PARTNER, ROW, Effect, Operations
from evodb.genomes.base import Genome
from evodb.jit import helper, kernel
from evodb.operators import draws
from evodb.operators.base import Variation

# The columns of the uniform numbers that are drawn for each copy.
_WHERE, _DIRECTION, _SIDE, _LENGTH, _DRAWS = range(5)


class Borrowing(Variation):
    effect = Effect.MAP
    kinds = ("permutation",)

    def borrow(self, genomes: Ints, sites: Ints, unit: Array, sources: Ints) -> None:
        """Change each site's row of `sources`, in which every locus starts as its own source."""
        raise NotImplementedError

    def draw(self, rng: Generator, genome: Genome, genomes: Array) -> Operations:
        sites, _ = self.paired(rng, genomes)
        sources = np.empty((len(sites), genome.length), np.int64)
        sources[:] = np.arange(genome.length)
        self.borrow(genomes, sites, rng.random((len(sites), _DRAWS)), sources)
        offsets, loci, sources = _moved(sources)
        values = np.zeros(len(loci), np.int64)
        return Operations(self.effect, *draws.without_empty(sites, offsets), loci, values, sources)


class InverOver(Borrowing):
    """Reverse the span that brings two values together which are neighbours in the partner.
    This is one step of Tao and Michalewicz's inver-over (1998)."""

    name = "inver_over"

    def borrow(self, genomes: Ints, sites: Ints, unit: Array, sources: Ints) -> None:
        _join_neighbours(genomes, sites, unit, sources)


class PathCrossover(Borrowing):
    """Gather the values that follow some value in the partner, and put them beside it."""

    name = "path"

    def borrow(self, genomes: Ints, sites: Ints, unit: Array, sources: Ints) -> None:
        _gather_path(genomes, sites, unit, sources)


class CycleCrossover(Borrowing):
    """Give a locus the partner's value, and so on round the cycle of those that this displaces."""

    name = "cycle"

    def borrow(self, genomes: Ints, sites: Ints, unit: Array, sources: Ints) -> None:
        _copy_cycle(genomes, sites, unit, sources)


@helper
def _locate(order: Ints, place: Ints) -> None:
    for locus in range(len(order)):
        place[np.uint64(order[locus])] = locus


@helper
def _beside(locus: int, direction: int, length: int) -> int:
    """The next locus in a direction, in a ring."""
    locus += direction
    return 0 if locus == length else length - 1 if locus < 0 else locus


@helper
def _missing_link(place: Ints, other: Ints, unit: Array) -> tuple[int, int]:
    """A locus of the partner and a direction, such that the copy lacks that pair of neighbours.
    The direction is 0 if it lacks none."""
    length = len(other)
    locus, direction = int(unit[_WHERE] * length), 1 if unit[_DIRECTION] < 0.5 else -1
    for _ in range(length):
        beside = _beside(locus, direction, length)
        if 1 < abs(place[other[locus]] - place[other[beside]]) < length - 1:
            return locus, direction
        locus = beside
    return locus, 0


@kernel
def _join_neighbours(genomes: Ints, sites: Ints, unit: Array, sources: Ints) -> None:
    length = genomes.shape[1]
    place = np.empty(length, np.int64)
    for k in range(len(sites)):
        other = genomes[sites[k, PARTNER]]
        _locate(genomes[sites[k, ROW]], place)
        locus, direction = _missing_link(place, other, unit[k])
        if not direction:
            continue
        # One of the two values stays. The span from its side up to the other value is reversed.
        beside = _beside(locus, direction, length)
        anchor, end = place[other[locus]], place[other[beside]]
        start = anchor + 1 if end > anchor else anchor - 1
        for index in range(min(start, end), max(start, end) + 1):
            sources[k, index] = start + end - index
        sources[k, start] = length + beside


@kernel
def _gather_path(genomes: Ints, sites: Ints, unit: Array, sources: Ints) -> None:
    length = genomes.shape[1]
    place, path = np.empty(length, np.int64), np.empty(length, np.int64)
    for k in range(len(sites)):
        other = genomes[sites[k, PARTNER]]
        _locate(genomes[sites[k, ROW]], place)
        locus, direction = _missing_link(place, other, unit[k])
        if not direction:
            continue
        # The path goes after its first value, unless that would part a pair that both parents have.
        anchor = place[other[locus]]
        behind = place[other[_beside(locus, -direction, length)]]
        after = behind < anchor if abs(behind - anchor) == 1 else unit[k, _SIDE] < 0.5
        count = int((length / 2) ** unit[k, _LENGTH])  # short paths are the likeliest
        for index in range(count):
            locus = _beside(locus, direction, length)
            path[index if after else count - 1 - index] = length + locus
            sources[k, place[other[locus]]] = -1
        # What is not on the path closes up, and then makes room at the anchor.
        kept = gap = 0
        for source in sources[k]:
            if source == anchor:
                gap = kept + 1 if after else kept
            sources[k, kept] = source
            kept += source >= 0
            if kept == length - count:
                break
        for index in range(kept - 1, gap - 1, -1):
            sources[k, index + count] = sources[k, index]
        for index in range(count):
            sources[k, gap + index] = path[index]


@kernel
def _copy_cycle(genomes: Ints, sites: Ints, unit: Array, sources: Ints) -> None:
    length = genomes.shape[1]
    place = np.empty(length, np.int64)
    for k in range(len(sites)):
        own, other = genomes[sites[k, ROW]], genomes[sites[k, PARTNER]]
        _locate(own, place)
        locus = int(unit[k, _WHERE] * length)
        for _ in range(length):
            if own[locus] != other[locus]:
                break
            locus = _beside(locus, 1, length)
        while own[locus] != other[locus] and sources[k, locus] == locus:
            sources[k, locus] = length + locus
            locus = place[other[locus]]


@kernel
def _moved(sources: Ints) -> tuple[Ints, Ints, Ints]:
    """Offsets, loci and sources for the loci that are not their own source."""
    offsets = np.empty(len(sources) + 1, np.int64)
    loci, moved = np.empty(sources.size, np.int64), np.empty(sources.size, np.int64)
    offsets[0] = used = 0
    for k in range(len(sources)):
        for locus in range(sources.shape[1]):
            loci[np.uint64(used)], moved[np.uint64(used)] = locus, sources[k, locus]
            used += sources[k, locus] != locus
        offsets[k + 1] = used
    return offsets, loci[:used].copy(), moved[:used].copy()
