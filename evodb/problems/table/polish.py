"""The best formula is rid of what the data does not support, and its constants are refitted."""

from itertools import compress, product
from typing import ClassVar, NamedTuple

import numpy as np
from numpy.random import Generator

from evodb.arrays import NO_FLOATS, Array, Floats, Ints
from evodb.events import FITNESS, PARTNER, SITE_COLUMNS, Effect, Operations
from evodb.genomes.base import Genome
from evodb.gep.editing import entries, read_gene, write_gene
from evodb.gep.simple_numbers import SIMPLE, nearest_simple
from evodb.operators.base import Parents
from evodb.problems.table import rewrites
from evodb.problems.table.rewrites import Genes
from evodb.problems.table.variation import Refitting

_MOST_PRUNED = 40  # that are tried at a time
_ITERATIONS = 4
_EXPONENTS = (1.0, -1.0, 0.5, -0.5)
_LEAST_GAIN = 1e-4  # of the loss


class _Plan(NamedTuple):
    genes: Genes
    held: Floats  # the weights while its constants are refitted; NaN for those that are free


class Polish(Refitting):
    """It scores some rewrites of one chromosome, and makes the best of them if that is better."""

    name = "polish"
    effect = Effect.MAP
    mutates: ClassVar[bool] = False
    is_for_best: ClassVar[bool] = True

    def vary(
        self, rng: Generator, genome: Genome, genomes: Array, parents: Parents
    ) -> Operations | None:
        gep, scorer, original = self.gep, self.scorer, genomes[0]
        scores = parents.scores(np.zeros(1, np.int64))
        counting = self.counting(scores)[0].nonzero()[0].tolist()
        genes = {gene: read_gene(gep, original, gene) for gene in counting}
        if not genes or np.isnan(scores[0, FITNESS]):
            return None
        plans, edited, sources = self._written(original, genes, self._plans(rng, genes, scores[0]))
        if not plans:
            return None
        if gep.constants and scorer.classes <= 2:
            self._refit(rng, edited, plans, scores[0])

        candidates = np.vstack((scores, scorer.score(edited)))
        best, losses = scorer.ranking.best(candidates), scorer.ranking.losses(candidates)
        if not best or losses[0] - losses[best] < _LEAST_GAIN * abs(losses[0]):
            return None
        loci, values, origins = entries(original, edited[best - 1], sources[best - 1])
        site = np.zeros((1, SITE_COLUMNS), np.int64)
        site[:, PARTNER] = -1
        return Operations(self.effect, site, np.array([0, len(loci)]), loci, values, origins)

    def _plans(self, rng: Generator, genes: Genes, scores: Floats) -> list[_Plan]:
        gep, is_product = self.gep, self.scorer.form_of(scores).is_product
        alike, others = [genes, *rewrites.snapped(gep, genes)], list(rewrites.pruned(gep, genes))
        others = [others[each] for each in rng.permutation(len(others))[:_MOST_PRUNED]]
        if not self.scorer.additive:
            return [_Plan(each, NO_FLOATS) for each in alike + others]
        others += [*rewrites.split(gep, genes), *rewrites.lessened(genes)]
        plans = [_Plan(each, _free_weights(each, gep.genes)) for each in alike + others]
        simple = _simple_weights(scores[FITNESS + 1 : FITNESS + 2 + gep.genes], is_product)
        plans += [_Plan(each, simple) for each in alike]
        # A power of a small correction, (1 + a*x)**b, can have any exponent if `a` is refitted.
        for gene in genes if is_product else ():
            if np.isnan(simple[gene + 1]) and rewrites.has_constant(gep, genes[gene]):
                for exponent, kept in product(_EXPONENTS, (genes, rewrites.bare(gep, genes, gene))):
                    held = np.where(_free_weights(kept, gep.genes) == 0, 0, simple)
                    held[0], held[gene + 1] = np.nan, exponent
                    plans.append(_Plan(kept, held))
        return plans

    def _written(
        self, original: Floats, old: Genes, plans: list[_Plan]
    ) -> tuple[list[_Plan], Floats, Ints]:
        """The plans that fit the chromosome, and for each its genome and its loci's sources."""
        genomes = np.tile(original, (len(plans), 1))
        sources, fits = np.tile(np.arange(len(original)), (len(plans), 1)), []
        for (new, _), *rows in zip(plans, genomes, sources, strict=True):
            changed = {gene: tree for gene, tree in new.items() if tree is not old.get(gene)}
            if dropped := old.keys() - new.keys():  # as copies of another gene, they get no weight
                smallest = min(new.values(), key=lambda tree: sum(1 for _ in tree.paths()))
                changed |= dict.fromkeys(dropped, smallest)
            fits.append(all(write_gene(self.gep, it, gene, *rows) for gene, it in changed.items()))
        return list(compress(plans, fits)), genomes[fits], sources[fits]

    def _refit(self, rng: Generator, genomes: Floats, plans: list[_Plan], scores: Floats) -> None:
        gep, loci = self.gep, self.gep.loci["constants"]
        used = np.array([[gene in plan.genes for gene in range(gep.genes)] for plan in plans])
        free = gep.coding(genomes)[:, loci] & used.repeat(gep.constants, axis=1)
        free &= ~np.isin(genomes[:, loci], SIMPLE)
        held = np.array([plan.held for plan in plans]) if self.scorer.additive else None
        self.descents[self.scorer.form_of(scores)].tune(rng, genomes, free, _ITERATIONS, held)


def _free_weights(genes: Genes, count: int) -> Floats:
    return np.array([np.nan, *(np.nan if gene in genes else 0.0 for gene in range(count))])


def _simple_weights(weights: Floats, is_product: bool) -> Floats:
    """As the regression has them; NaN for those that are not simple, nor exponents near to it."""
    simple = np.array([nearest_simple(each) for each in weights])
    held = np.where(
        abs(simple - weights) <= (0.1 * abs(simple) if is_product else 0), simple, np.nan
    )
    if is_product:
        held[0] = np.log(abs(weights[0])) if simple[0] == weights[0] else np.nan
    return held
