"""Local optimisation of constants, as an operator: what it finds is recorded as writes."""

from typing import Annotated, ClassVar, cast

from msgspec import Meta
from numpy.random import Generator

from evodb.arrays import Array
from evodb.events import ROW, Effect, Operations
from evodb.genomes.base import Genome
from evodb.gep.chromosome import GEP
from evodb.operators.base import Parents, written
from evodb.problems.table.variation import Refitting


class TuneConstants(Refitting):
    iterations: Annotated[int, Meta(ge=1, le=100)] = 3

    name = "tune_constants"
    effect = Effect.WRITE
    mutates: ClassVar[bool] = False

    def misfit(self, genome: Genome) -> str | None:
        if reason := super().misfit(genome):
            return reason
        return None if cast(GEP, genome).constants else "it needs genome.constants"

    def vary(
        self, rng: Generator, genome: Genome, genomes: Array, parents: Parents
    ) -> Operations | None:
        rows, loci = self.chosen(rng, genomes)[:, ROW], self.gep.loci["constants"]
        if not len(rows):
            return None
        tuned = genomes[rows]
        form = self.scorer.form_of(parents.scores(rows[:1])[0])  # one for all, so as to batch them
        self.descents[form].tune(rng, tuned, genome.coding(tuned)[:, loci], self.iterations)
        old, new = genomes[rows[:, None], loci].ravel(), tuned[:, loci].ravel()
        return written(rows.repeat(len(loci)), loci[None].repeat(len(rows), 0).ravel(), old, new)
