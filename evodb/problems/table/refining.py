"""What the operators share that rewrite a new best formula before it is born."""

from collections.abc import Sequence
from typing import ClassVar, NamedTuple

import numpy as np
from numpy.random import Generator

from evodb.arrays import Array, Flags, Floats, Ints, starts
from evodb.events import FITNESS, PARTNER, ROW, SITE_COLUMNS, Effect, Operations
from evodb.gep.editing import entries, read_gene, write_gene
from evodb.gep.simple_numbers import SIMPLE
from evodb.problems.table.rewrites import Genes
from evodb.problems.table.variation import Refitting

_LEAST_GAIN = 1e-4  # of the loss


class Draft(NamedTuple):
    """A chromosome that is being rewritten."""

    genome: Floats
    sources: Ints  # for each locus, where its value lay before the first rewrite, or -1
    scores: Floats


class Refining(Refitting):
    """It looks ahead at the brood's scores, so that even a run's last winner is refined."""

    effect = Effect.MAP
    mutates: ClassVar[bool] = False
    is_for_best: ClassVar[bool] = True

    def improved(self, rng: Generator, draft: Draft) -> Draft:
        """A better chromosome, or else `draft` itself."""
        raise NotImplementedError

    def refine(
        self, rng: Generator, genomes: Array, champion: Floats, copies: Sequence[int]
    ) -> Operations | None:
        scores = self.scorer.score_ahead(genomes)
        best = self.scorer.ranking.best(np.vstack((champion, scores))) - len(champion)
        rows = [row for row in sorted({best, *copies}) if row >= 0 and rng.random() < self.rate]
        maps = {}
        for row in rows:
            draft = Draft(genomes[row], np.arange(genomes.shape[1]), scores[row])
            if self.genes_of(draft) and (better := self.improved(rng, draft)) is not draft:
                maps[row] = entries(draft.genome, better.genome, better.sources)
        if not maps:
            return None
        sites = np.zeros((len(maps), SITE_COLUMNS), np.int64)
        sites[:, ROW], sites[:, PARTNER] = list(maps), -1
        offsets = starts(np.array([len(loci) for loci, _, _ in maps.values()]))
        loci, values, sources = map(np.concatenate, zip(*maps.values(), strict=True))
        return Operations(self.effect, sites, offsets, loci, values, sources)

    def genes_of(self, draft: Draft) -> Genes:
        """Those that count in its formula."""
        if np.isnan(draft.scores[FITNESS]):
            return {}
        counting = self.counting(draft.scores[None])[0].nonzero()[0].tolist()
        return {gene: read_gene(self.gep, draft.genome, gene) for gene in counting}

    def written(
        self, draft: Draft, old: Genes, rewrites: Sequence[Genes]
    ) -> tuple[Flags, Floats, Ints]:
        """Which rewrites fit the chromosome, and for those the genomes and their loci's sources."""
        genomes = np.tile(draft.genome, (len(rewrites), 1))
        sources, fits = np.tile(np.arange(len(draft.genome)), (len(rewrites), 1)), []
        for new, *rows in zip(rewrites, genomes, sources, strict=True):
            changed = {gene: tree for gene, tree in new.items() if tree is not old.get(gene)}
            if dropped := old.keys() - new.keys():  # as copies of another gene, they get no weight
                smallest = min(new.values(), key=lambda tree: sum(1 for _ in tree.paths()))
                changed |= dict.fromkeys(dropped, smallest)
            fits.append(all(write_gene(self.gep, it, gene, *rows) for gene, it in changed.items()))
        sources = np.where(sources < 0, -1, draft.sources[sources])
        return np.array(fits, bool), genomes[fits], sources[fits]

    def measured(self, genomes: Floats, rewrites: Sequence[Genes]) -> Flags:
        """Which constants are read by the rewrites' genes, and are not simple."""
        gep, loci = self.gep, self.gep.loci["constants"]
        used = np.array([[gene in genes for gene in range(gep.genes)] for genes in rewrites])
        read = gep.coding(genomes)[:, loci] & used.repeat(gep.constants, axis=1)
        return np.asarray(read & ~np.isin(genomes[:, loci], SIMPLE))

    def best_of(self, draft: Draft, genomes: Floats, sources: Ints) -> Draft:
        """The best of these rewrites if it is clearly better, or else `draft`."""
        scores, ranking = np.vstack((draft.scores, self.scorer.score(genomes))), self.scorer.ranking
        best, losses = ranking.best(scores), ranking.losses(scores)
        if not best or losses[0] - losses[best] < _LEAST_GAIN * abs(losses[0]):
            return draft
        return Draft(genomes[best - 1], sources[best - 1], scores[best])


def free_weights(genes: Genes, count: int) -> Floats:
    """As a descent holds them: the intercept's and these genes' are fitted, and the rest are 0."""
    return np.array([np.nan, *(np.nan if gene in genes else 0.0 for gene in range(count))])
