"""A law is found wherever its columns' zeros lie, as with degrees Celsius in place of kelvin."""

import numpy as np
from numpy.random import Generator

from evodb.arrays import Flags, Floats
from evodb.gep.editing import Part
from evodb.problems.table import rewrites
from evodb.problems.table.refining import Draft, Refining, free_weights
from evodb.problems.table.rewrites import Genes

_DISTANCES = np.array([0.03, 0.3, 3.0])  # from a column's values to its zero, in its range
_MOST_COLUMNS = 3  # that are tried at a time
_ITERATIONS = 5


class FitOffsets(Refining):
    """In a product, all the factors that read a column give way to one: a power of `x + c`, or
    `exp(k/(x + c))`. The first guesses at `c` go by the column's range, wherever that lies.

    Such a factor is seldom bred, since with a poor `c` it loses to a pile of small corrections.
    """

    name = "fit_offsets"

    def improved(self, rng: Generator, draft: Draft) -> Draft:
        gep, functions = self.gep, len(self.gep.primitives)
        if not (self.scorer.forms[-1].is_product and gep.constants and "+" in gep.symbols):
            return draft
        read = set().union(*map(self._inputs, self.genes_of(draft).values()))
        for code in rng.permutation(sorted(read))[:_MOST_COLUMNS].tolist():
            low, high = (ends[code - functions] for ends in self.scorer.surveyor.box)
            if low < high:
                draft = self._shifted(rng, draft, code, low, high)
        return draft

    def _inputs(self, tree: Part) -> set[int]:
        leaves = {part.code for _, part in tree.paths() if not part.children}
        return leaves - {self.gep.layout.constant_code}

    def _shifted(self, rng: Generator, draft: Draft, code: int, low: float, high: float) -> Draft:
        genes = self.genes_of(draft)
        others = self._factors_without(genes, code)
        if len(others) >= self.gep.genes:
            return draft
        distances = (high - low) * _DISTANCES
        zeros = np.concatenate((low - distances, high + distances)).tolist()
        factors = [each for zero in zeros for each in self._factors(code, zero, low, high)]
        # The new factor comes last, so it has the same place in every rewrite.
        rewritten = [rewrites.placed(self.gep, genes, [*others, each]) for each in factors]
        place = next(gene for gene, tree in rewritten[0].items() if tree is factors[0])
        fits, genomes, sources = self.written(draft, genes, rewritten)
        if not fits.all():
            return draft
        is_exponential = np.array([len(each.children) == 1 for each in factors])
        self._tune(rng, genomes, rewritten[0], place, is_exponential)
        return self.best_of(draft, genomes, sources)

    def _factors_without(self, genes: Genes, code: int) -> list[Part]:
        """Those that do not read the input, and plainly each other input that the rest read."""
        factors = [each for tree in genes.values() for each in rewrites.factors(self.gep, tree)]
        kept = [each for each in factors if (read := self._inputs(each)) and code not in read]
        lost = set().union(*map(self._inputs, factors)).difference(*map(self._inputs, kept), {code})
        return list({each.content: each for each in (*kept, *map(Part, sorted(lost)))}.values())

    def _factors(self, code: int, zero: float, low: float, high: float) -> list[Part]:
        symbols, constant = self.gep.symbols, self.gep.layout.constant_code
        if zero > high and "-" in symbols:
            shifted = Part(symbols.index("-"), (Part(constant, value=zero), Part(code)))
        else:
            shifted = Part(symbols.index("+"), (Part(code), Part(constant, value=-zero)))
        if not ({"exp", "/"} <= set(symbols) and self.gep.constants > 1):
            return [shifted]
        scale = Part(constant, value=abs((low - zero) / (high - low) * (high - zero)))
        return [shifted, Part(symbols.index("exp"), (Part(symbols.index("/"), (scale, shifted)),))]

    def _tune(
        self, rng: Generator, genomes: Floats, genes: Genes, place: int, is_exponential: Flags
    ) -> None:
        """The exponent of `exp(k/(x + c))` is fitted in place of `k`, and is then moved into it."""
        scale, descent = place * self.gep.constants, self.descents[self.scorer.forms[-1]]
        free = self.measured(genomes, [genes] * len(genomes))
        free[is_exponential, scale] = False
        held = np.tile(free_weights(genes, self.gep.genes), (len(genomes), 1))
        exponents = descent.tune(rng, genomes, free, _ITERATIONS, held)[:, place]
        moves = is_exponential & (exponents != 0) & np.isfinite(exponents)
        genomes[moves, self.gep.loci["constants"][scale]] *= exponents[moves]
