"""Operators that keep to one region of a GEP gene, or take any other genome whole."""

from typing import ClassVar

from numpy.random import Generator

from evodb.arrays import Ints
from evodb.genomes.base import Genome
from evodb.gep.chromosome import GEP, Region
from evodb.operators.base import Variation
from evodb.randomness import below


class Regional(Variation):
    region: ClassVar[Region] = "head"

    def misfit(self, genome: Genome) -> str | None:
        if isinstance(genome, GEP) and not len(genome.loci[self.region]):
            return "it needs genome.constants"
        return super().misfit(genome)

    def domains(self, rng: Generator, genome: Genome, count: int) -> tuple[int | Ints, int]:
        """Where the region starts, in a random gene for each of `count`, and its width."""
        if not isinstance(genome, GEP):
            return 0, genome.length
        start, stop = genome.extent(self.region)
        return below(rng, genome.genes, count) * genome.layout.gene_length + start, stop - start
