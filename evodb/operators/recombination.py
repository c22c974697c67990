"""Operators that exchange material between two copies. A rate is the chance of each pair."""

import math
from typing import ClassVar

import numpy as np
from numpy.random import Generator

from evodb.arrays import Array, Floats, Ints
from evodb.events import PARTNER, ROW, Effect, Operations
from evodb.genomes.base import Genome
from evodb.gep.chromosome import GEP
from evodb.gep.elementary import exp_into, log_into
from evodb.jit import kernel
from evodb.operators import draws
from evodb.operators.base import GepVariation, Variation, distinct
from evodb.operators.draws import uniform
from evodb.operators.scale import NUMERIC, shifted, to_unit
from evodb.randomness import below
from evodb.settings import Amount, Share


class Exchange(Variation):
    """Both copies are cut at the same places and exchange a span."""

    effect = Effect.EXCHANGE
    kinds: ClassVar[tuple[str, ...]] = ("bits", *NUMERIC, "gep")

    def spans(self, rng: Generator, genome: Genome, count: int) -> tuple[Ints, Ints] | None:
        raise NotImplementedError

    def draw(self, rng: Generator, genome: Genome, genomes: Array) -> Operations | None:
        sites, pair = self.paired(rng, genomes)
        spans = self.spans(rng, genome, len(sites) // 2)
        if spans is None:
            return None
        start, stop = spans
        return self.at(sites, start[pair], stop[pair])


class OnePoint(Exchange):
    name = "one_point"

    def spans(self, rng: Generator, genome: Genome, count: int) -> tuple[Ints, Ints] | None:
        if not len(genome.cuts):
            return None
        return genome.cuts[below(rng, len(genome.cuts), count)], np.full(count, genome.length)


class TwoPoint(Exchange):
    name = "two_point"

    def spans(self, rng: Generator, genome: Genome, count: int) -> tuple[Ints, Ints] | None:
        if len(genome.cuts) < 2:
            return None
        first, second = distinct(rng, len(genome.cuts), count)
        return genome.cuts[first], genome.cuts[second]


class GeneRecombination(GepVariation):
    """Both copies exchange the gene at one place."""

    name = "gene_recombination"
    effect = Effect.EXCHANGE

    def draw_for_gep(self, rng: Generator, gep: GEP, genomes: Array) -> Operations:
        sites, pair = self.paired(rng, genomes)
        start = below(rng, gep.genes, len(sites) // 2)[pair] * gep.layout.gene_length
        return self.at(sites, start, start + gep.layout.gene_length)


class Uniform(Variation):
    """Exchange each gene with the chance `swap`."""

    swap: Share = 0.5

    name = "uniform"
    effect = Effect.MASK
    kinds = Exchange.kinds

    def draw(self, rng: Generator, genome: Genome, genomes: Array) -> Operations:
        sites, pair = self.paired(rng, genomes)
        count, width = len(sites) // 2, math.ceil(genome.length / 8)
        if self.swap == 0.5:  # random bytes are masks already
            words = rng.bit_generator.random_raw((count, math.ceil(width / 8)))
            masks = words.astype("<u8", copy=False).view(np.uint8)[:, :width]
        else:
            taken = rng.random((count, genome.length)) < self.swap
            masks = np.packbits(taken, axis=1, bitorder="little")
        return Operations(self.effect, sites, masks=masks.take(pair, axis=0))


class Arithmetic(Variation):
    """Give both copies new values, made from the two that they hold, at a share of the loci."""

    share: Share = 0.5

    effect = Effect.BLEND
    kinds = NUMERIC

    def moves(self, rng: Generator, shared: Floats) -> Floats:
        """How far each value moves towards the partner's: 0 is not at all, 1 is all the way.
        `shared` has a uniform number for each, which is the same on both sides of a pair."""
        raise NotImplementedError

    def draw(self, rng: Generator, genome: Genome, genomes: Array) -> Operations:
        sites, pair = self.paired(rng, genomes)
        offsets, loci, old, gaps, shared = _crossed(
            draws.seed(rng), float(self.share), genomes, sites, pair, genome.ordered, genome.scales
        )
        gaps *= self.moves(rng, shared)
        new = shifted(genome.scales, loci, old, gaps, 0)
        return Operations(self.effect, *draws.without_empty(sites, offsets), loci, new)


@kernel
def _crossed(
    seed: int, share: float, genomes: Array, sites: Ints, pair: Ints, allowed: Ints, scales: Floats
) -> tuple[Ints, Ints, Array, Floats, Floats]:
    """Where pairs differ and are crossed: offsets, loci, values, their distances to the partner's
    as shares of the range, and the shared numbers."""
    room = len(sites) * len(allowed)
    offsets, loci = np.empty(len(sites) + 1, np.int64), np.empty(room, np.int64)
    old, gaps, shared = np.empty(room, genomes.dtype), np.empty(room), np.empty(room)
    offsets[0] = used = 0
    for k in range(len(sites)):
        own, other = genomes[sites[k, ROW]], genomes[sites[k, PARTNER]]
        for locus in allowed:
            draw, at = uniform(seed, pair[k] * len(own) + locus), np.uint64(locus)
            loci[np.uint64(used)], shared[np.uint64(used)] = locus, draw / share
            used += (draw < share) & (own[at] != other[at])
        for entry in range(offsets[k], used):
            locus, old[entry] = loci[entry], own[loci[entry]]
            gaps[entry] = to_unit(scales, locus, other[locus]) - to_unit(scales, locus, own[locus])
        offsets[k + 1] = used
    return offsets, loci[:used].copy(), old[:used], gaps[:used], shared[:used]


class SimulatedBinary(Arithmetic):
    """Deb's SBX, with the two results dealt at random. A larger `eta` keeps nearer the parents."""

    eta: Amount = 15.0

    name = "sbx"

    def moves(self, rng: Generator, shared: Floats) -> Floats:
        return _spread(shared, 1 / (self.eta + 1))


@kernel
def _spread(shared: Floats, power: float) -> Floats:
    """SBX's moves. The powers go through log and exp, whose loops vectorise."""
    count = len(shared)
    moves, logs = np.empty(count), np.empty(count)
    for k in range(count):
        half = abs(2 * shared[k] - 1)
        moves[k] = 2 * half if half < 0.5 else 1 / (2.000000000000001 - 2 * half)
    log_into(logs, moves, count)
    for k in range(count):
        logs[k] *= power
    exp_into(moves, logs, count)
    for k in range(count):
        moves[k] = 0.5 - np.copysign(moves[k], shared[k] - 0.5) / 2
    return moves


class Blend(Arithmetic):
    """BLX-alpha: uniform between the parents, and `alpha` times their distance beyond each."""

    share: Share = 1.0
    alpha: Amount = 0.5

    name = "blend"

    def moves(self, rng: Generator, shared: Floats) -> Floats:
        return rng.uniform(-self.alpha, 1 + self.alpha, len(shared))
