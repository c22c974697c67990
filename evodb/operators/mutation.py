"""Operators that write new values, each locus having its own chance."""

from typing import ClassVar

import numpy as np
from numpy.random import Generator

from evodb.arrays import Array, Floats, Ints
from evodb.events import ROW, Effect, Operations
from evodb.genomes.base import Genome, Region
from evodb.jit import kernel
from evodb.operators import draws
from evodb.operators.base import Variation, written
from evodb.operators.regions import Regional
from evodb.operators.scale import NUMERIC, shifted, to_unit
from evodb.settings import Amount


class PointMutation(Regional):
    """Flip a bit, or redraw a gene or symbol from all that its position allows."""

    name = "mutation"
    effect = Effect.WRITE
    kinds: ClassVar[tuple[str, ...]] = ("bits", *NUMERIC, "gep")
    region: ClassVar[Region] = "symbols"

    def draw(self, rng: Generator, genome: Genome, genomes: Array) -> Operations:
        rows, loci = self.scattered(rng, genomes, genome.region_loci(self.region))
        old = genomes[rows, loci]
        return written(rows, loci, old, genome.mutate(rng, loci, old))


class DcMutation(PointMutation):
    name = "dc_mutation"
    kinds = ("gep",)
    region = "dc"


class ConstantMutation(PointMutation):
    name = "constant_mutation"
    kinds = ("gep",)
    region = "constants"


class NumericMutation(Variation):
    """Move a number within its bounds. An integer moves by one at least."""

    effect = Effect.WRITE
    kinds = NUMERIC

    def shifts(self, rng: Generator, genome: Genome, loci: Ints, values: Array) -> Floats:
        """How far to move these values, as shares of their range."""
        raise NotImplementedError

    def draw(self, rng: Generator, genome: Genome, genomes: Array) -> Operations:
        rows, loci = self.scattered(rng, genomes, genome.ordered)
        old = genomes[rows, loci]
        shifts = self.shifts(rng, genome, loci, old)
        return written(rows, loci, old, shifted(genome.scales, loci, old, shifts, 1))


class Polynomial(NumericMutation):
    """Deb's bounded polynomial mutation. A larger `eta` keeps nearer."""

    eta: Amount = 20.0

    name = "polynomial"

    def shifts(self, rng: Generator, genome: Genome, loci: Ints, values: Array) -> Floats:
        return _polynomial(rng.random(len(loci)), genome.scales, loci, values, self.eta + 1.0)


@kernel
def _polynomial(draws: Floats, scales: Floats, loci: Ints, values: Array, power: float) -> Floats:
    """Turn uniform `draws` into shifts, in place."""
    for k in range(len(draws)):
        draw, unit = 2 * draws[k] - 1, to_unit(scales, loci[k], values[k])
        behind = 1 - unit if draw < 0 else unit
        draws[k] = np.copysign(1 - (1 - abs(draw) * (1 - behind**power)) ** (1 / power), draw)
    return draws


class Gaussian(NumericMutation):
    """Add normal noise; `sigma` is a share of the gene's range."""

    sigma: Amount = 0.1

    name = "gaussian"

    def shifts(self, rng: Generator, genome: Genome, loci: Ints, values: Array) -> Floats:
        return rng.normal(0, self.sigma, len(loci))


class BitExchange(Variation):
    """Clear a one and set a zero, which keeps the number of ones. The rate is that of a copy."""

    name = "bit_exchange"
    effect = Effect.WRITE
    kinds = ("bits",)

    def draw(self, rng: Generator, genome: Genome, genomes: Array) -> Operations:
        rows, loci = _one_and_zero(draws.seed(rng), genomes, self.chosen(rng, genomes))
        old = genomes[rows, loci]
        return written(rows, loci, old, old ^ 1)


@kernel
def _one_and_zero(seed: int, genomes: Array, sites: Ints) -> tuple[Ints, Ints]:
    """Rows and loci of a random one and a random zero, in each copy that has both."""
    rows, loci = np.empty(2 * len(sites), np.int64), np.empty(2 * len(sites), np.int64)
    length, used = genomes.shape[1], 0
    ones, zeros = np.empty(length, np.int64), np.empty(length, np.int64)
    for k in range(len(sites)):
        row, count = sites[k, ROW], 0
        for locus in range(length):
            ones[np.uint64(count)] = zeros[np.uint64(locus - count)] = locus
            count += genomes[row, locus]
        if 0 < count < length:
            one = ones[int(draws.uniform(seed, 2 * k) * count)]
            zero = zeros[int(draws.uniform(seed, 2 * k + 1) * (length - count))]
            rows[used] = rows[used + 1] = row
            loci[used], loci[used + 1] = min(one, zero), max(one, zero)
            used += 2
    return rows[:used], loci[:used]
