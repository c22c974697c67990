"""Operators that write new values, each locus having its own chance."""

from typing import ClassVar

import numpy as np
from numpy.random import Generator

from evodb.arrays import Array, Floats, Ints
from evodb.events import Effect, Operations
from evodb.genomes.base import Genome
from evodb.genomes.mixed import Mixed
from evodb.gep.chromosome import GEP, Region
from evodb.operators.base import Variation, written
from evodb.operators.regions import Regional
from evodb.operators.scale import NUMERIC, from_unit, to_unit
from evodb.settings import Amount


class Mutation(Regional):
    """Flip a bit, or redraw a gene or symbol from all that its position allows."""

    name = "mutation"
    effect = Effect.WRITE
    kinds: ClassVar[tuple[str, ...]] = ("bits", *NUMERIC, "gep")
    region: ClassVar[Region] = "symbols"

    def draw(self, rng: Generator, genome: Genome, genomes: Array) -> Operations:
        allowed = genome.loci[self.region] if isinstance(genome, GEP) else None
        rows, loci = self.scattered(rng, genomes, allowed)
        old = genomes[rows, loci]
        return written(rows, loci, old, genome.mutate(rng, loci, old))


class DcMutation(Mutation):
    name = "dc_mutation"
    kinds = ("gep",)
    region = "dc"


class ConstantMutation(Mutation):
    name = "constant_mutation"
    kinds = ("gep",)
    region = "constants"


class Nudge(Variation):
    """Move a number within its bounds. An integer moves by one at least."""

    effect = Effect.WRITE
    kinds = NUMERIC

    def shifts(self, rng: Generator, unit: Floats) -> Floats:
        """How far to move, as a share of the range, from these shares of it."""
        raise NotImplementedError

    def draw(self, rng: Generator, genome: Genome, genomes: Array) -> Operations:
        allowed: Ints | None = genome.ordered if isinstance(genome, Mixed) else None
        rows, loci = self.scattered(rng, genomes, allowed)
        old = genomes[rows, loci]
        unit = to_unit(genome, loci, old)
        shifts = self.shifts(rng, unit)
        return written(rows, loci, old, from_unit(genome, loci, old, shifts, least=1))


class Polynomial(Nudge):
    """Deb's bounded polynomial mutation. A larger `eta` keeps nearer."""

    eta: Amount = 20.0

    name = "polynomial"

    def shifts(self, rng: Generator, unit: Floats) -> Floats:
        draw = rng.random(len(unit)) * 2 - 1
        depth, power = np.abs(draw), self.eta + 1
        behind = np.where(draw < 0, 1 - unit, unit)
        reach = 1 - (1 - depth + depth * behind**power) ** (1 / power)
        return np.asarray(np.copysign(reach, draw))


class Gaussian(Nudge):
    """Add normal noise; `sigma` is a share of the gene's range."""

    sigma: Amount = 0.1

    name = "gaussian"

    def shifts(self, rng: Generator, unit: Floats) -> Floats:
        return rng.normal(0, self.sigma, len(unit))
