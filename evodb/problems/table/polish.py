"""The best formula is rid of what the data does not support, and its constants are refitted."""

from itertools import compress, product
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from evodb.arrays import NO_FLOATS, Floats
from evodb.events import FITNESS
from evodb.gep.simple_numbers import nearest_simple
from evodb.problems.table import rewrites
from evodb.problems.table.refining import Draft, Refining, free_weights
from evodb.problems.table.rewrites import Genes

_MOST_PRUNED = 40  # that are tried at a time
_ITERATIONS = 4
_EXPONENTS = (1.0, -1.0, 0.5, -0.5)
_MOST_ROUNDS = 8


class _Plan(NamedTuple):
    genes: Genes
    held: Floats  # the weights while its constants are refitted; NaN for those that are free


class Polish(Refining):
    """It scores some rewrites of a chromosome and makes the best, for as long as that is better."""

    name = "polish"

    def improved(self, rng: Generator, draft: Draft) -> Draft:
        for _ in range(_MOST_ROUNDS):
            before, draft = draft, self._rewritten(rng, draft)
            if draft is before:
                break
        return draft

    def _rewritten(self, rng: Generator, draft: Draft) -> Draft:
        scorer, genes = self.scorer, self.genes_of(draft)
        plans = self._plans(rng, genes, draft.scores) if genes else []
        fits, genomes, sources = self.written(draft, genes, [plan.genes for plan in plans])
        if not (plans := list(compress(plans, fits))):
            return draft
        if self.gep.constants and scorer.classes <= 2:
            free = self.measured(genomes, [plan.genes for plan in plans])
            held = np.array([plan.held for plan in plans]) if scorer.additive else None
            self.descents[scorer.form_of(draft.scores)].tune(rng, genomes, free, _ITERATIONS, held)
        return self.best_of(draft, genomes, sources)

    def _plans(self, rng: Generator, genes: Genes, scores: Floats) -> list[_Plan]:
        gep, is_product = self.gep, self.scorer.form_of(scores).is_product
        alike, others = [genes, *rewrites.snapped(gep, genes)], list(rewrites.pruned(gep, genes))
        others = [others[each] for each in rng.permutation(len(others))[:_MOST_PRUNED]]
        if not self.scorer.additive:
            return [_Plan(each, NO_FLOATS) for each in alike + others]
        others += [*rewrites.split(gep, genes), *rewrites.lessened(genes)]
        plans = [_Plan(each, free_weights(each, gep.genes)) for each in alike + others]
        simple = _simple_weights(scores[FITNESS + 1 : FITNESS + 2 + gep.genes], is_product)
        plans += [_Plan(each, simple) for each in alike]
        # A power of a small correction, (1 + a*x)**b, can have any exponent if `a` is refitted.
        for gene in genes if is_product else ():
            if np.isnan(simple[gene + 1]) and rewrites.has_constant(gep, genes[gene]):
                for exponent, kept in product(_EXPONENTS, (genes, rewrites.bare(gep, genes, gene))):
                    held = np.where(free_weights(kept, gep.genes) == 0, 0, simple)
                    held[0], held[gene + 1] = np.nan, exponent
                    plans.append(_Plan(kept, held))
        return plans


def _simple_weights(weights: Floats, is_product: bool) -> Floats:
    """As the regression has them; NaN for those that are not simple, nor exponents near to it."""
    simple = np.array([nearest_simple(each) for each in weights])
    held = np.where(
        abs(simple - weights) <= (0.1 * abs(simple) if is_product else 0), simple, np.nan
    )
    if is_product:
        held[0] = np.log(abs(weights[0])) if simple[0] == weights[0] else np.nan
    return held
