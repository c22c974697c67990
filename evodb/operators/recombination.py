"""Operators that exchange material between two copies. A rate is the chance of each pair."""

from typing import ClassVar

import numpy as np
from numpy.random import Generator

from evodb.arrays import Array, Floats, Ints
from evodb.events import PARTNER, ROW, Effect, Operations
from evodb.genomes.base import Genome
from evodb.genomes.mixed import Mixed
from evodb.gep.chromosome import GEP
from evodb.operators.base import Variation, distinct, listed, mutual, sites
from evodb.operators.scale import NUMERIC, from_unit, to_unit
from evodb.randomness import below
from evodb.settings import Amount, Share


class Exchange(Variation):
    """Both copies are cut at the same places and exchange a span."""

    effect = Effect.EXCHANGE
    kinds: ClassVar[tuple[str, ...]] = ("bits", *NUMERIC, "gep")

    def spans(self, rng: Generator, genome: Genome, count: int) -> tuple[Ints, Ints] | None:
        raise NotImplementedError

    def draw(self, rng: Generator, genome: Genome, genomes: Array) -> Operations | None:
        rows, partners, pair = mutual(*self.pairs(rng, genomes))
        spans = self.spans(rng, genome, len(rows) // 2)
        if spans is None:
            return None
        return Operations(self.effect, sites(rows, partners, spans[0][pair], spans[1][pair]))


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


class GeneRecombination(Exchange):
    name = "gene_recombination"
    kinds = ("gep",)

    def spans(self, rng: Generator, genome: Genome, count: int) -> tuple[Ints, Ints]:
        assert isinstance(genome, GEP)
        start = below(rng, genome.genes, count) * genome.layout.gene_length
        return start, start + genome.layout.gene_length


class Uniform(Variation):
    """Exchange each gene with the chance `swap`."""

    swap: Share = 0.5

    name = "uniform"
    effect = Effect.MASK
    kinds = Exchange.kinds

    def draw(self, rng: Generator, genome: Genome, genomes: Array) -> Operations:
        rows, partners, pair = mutual(*self.pairs(rng, genomes))
        count, width = len(rows) // 2, -(-genome.length // 8)
        if self.swap == 0.5:  # random bytes are masks already
            words = rng.bit_generator.random_raw((count, -(-width // 8)))
            masks = words.astype("<u8", copy=False).view(np.uint8)[:, :width]
        else:
            taken = rng.random((count, genome.length)) < self.swap
            masks = np.packbits(taken, axis=1, bitorder="little")
        return Operations(self.effect, sites(rows, partners), masks=masks[pair])


class Arithmetic(Variation):
    """Give both copies new values, made from the two that they hold, at a share of the loci."""

    share: Share = 0.5

    effect = Effect.BLEND
    kinds = NUMERIC

    def positions(self, rng: Generator, count: int) -> tuple[Floats, Floats]:
        """How far each side moves towards the other: 0 is not at all, 1 is all the way."""
        raise NotImplementedError

    def draw(self, rng: Generator, genome: Genome, genomes: Array) -> Operations:
        first, second = self.pairs(rng, genomes)
        taken = rng.random((len(first), genome.length), np.float32) < self.share
        taken &= genomes[first] != genomes[second]
        if isinstance(genome, Mixed):
            taken &= np.isin(np.arange(genome.length), genome.ordered)
        found = taken.ravel().nonzero()[0]
        pair = found // genome.length
        loci = found - pair * genome.length
        rows = np.concatenate((first[pair], second[pair]))
        loci = np.concatenate((loci, loci))
        old = genomes.take(rows * genome.length + loci)
        unit = to_unit(genome, loci, old)
        gaps = unit[len(pair) :] - unit[: len(pair)]
        forth, back = self.positions(rng, len(pair))
        new = from_unit(genome, loci, old, np.concatenate((forth * gaps, -back * gaps)))
        order = rows.argsort(kind="stable")
        operations = listed(self.effect, rows[order], loci[order], new[order])
        partners = np.empty(len(genomes), np.int64)
        partners[first], partners[second] = second, first
        operations.sites[:, PARTNER] = partners[operations.sites[:, ROW]]
        return operations


class SimulatedBinary(Arithmetic):
    """Deb's SBX, with the two results dealt at random. A larger `eta` keeps nearer the parents."""

    eta: Amount = 15.0

    name = "sbx"

    def positions(self, rng: Generator, count: int) -> tuple[Floats, Floats]:
        draw = rng.random(count) * 2 - 1
        half = np.abs(draw)
        spread = np.where(half < 0.5, 2 * half, 1 / (2.000000000000001 - 2 * half))
        moves = 0.5 - np.copysign(spread ** (1 / (self.eta + 1)), draw) / 2
        return moves, moves


class Blend(Arithmetic):
    """BLX-alpha: uniform between the parents, and `alpha` times their distance beyond each."""

    share: Share = 1.0
    alpha: Amount = 0.5

    name = "blend"

    def positions(self, rng: Generator, count: int) -> tuple[Floats, Floats]:
        forth, back = rng.uniform(-self.alpha, 1 + self.alpha, (2, count))
        return forth, back
