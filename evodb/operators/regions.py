"""Operators that keep to one region of a GEP gene, or take any other genome whole."""

from typing import ClassVar

from evodb.genomes.base import Genome, Region
from evodb.operators.base import Variation


class Regional(Variation):
    region: ClassVar[Region] = "head"

    def misfit(self, genome: Genome) -> str | None:
        if reason := super().misfit(genome):
            return reason
        if self.region in ("dc", "constants") and not len(genome.region_loci(self.region)):
            return "it needs genome.constants"
        return None
