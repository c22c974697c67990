"""Operators that write new values, each locus having its own chance."""

from typing import ClassVar

import numpy as np
from numpy.random import Generator

from evodb.arrays import Array, Floats, Ints
from evodb.events import Effect, Operations
from evodb.genomes.base import Genome, Region
from evodb.jit import kernel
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
