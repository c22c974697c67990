"""Operators that look at the table, or at how a child's parent was fitted to it."""

from typing import ClassVar

import numpy as np
from numpy.random import Generator

from evodb.arrays import Array, Flags, Floats
from evodb.events import FITNESS, Operations
from evodb.genomes.base import Genome
from evodb.operators.base import GepVariation, Parents
from evodb.problems.table.descent import ConstantDescent
from evodb.problems.table.scoring import TableScorer


class TableVariation(GepVariation, dict=True):
    needs_table: ClassVar[bool] = True

    def bind(self, scorer: TableScorer) -> None:
        self.scorer, self.gep = scorer, scorer.gep

    def vary(
        self, rng: Generator, genome: Genome, genomes: Array, parents: Parents
    ) -> Operations | None:
        raise NotImplementedError

    def counting(self, scores: Floats) -> Flags:
        """For each row of scores, whether each gene had a weight."""
        if not self.scorer.additive:
            return np.ones((len(scores), self.gep.genes), bool)
        return np.asarray(scores[:, FITNESS + 2 : FITNESS + 2 + self.gep.genes] != 0)


class Refitting(TableVariation):
    """One that refits constants, in whichever form a chromosome has."""

    def bind(self, scorer: TableScorer) -> None:
        super().bind(scorer)
        self.descents = {form: ConstantDescent(scorer, form) for form in scorer.forms}
