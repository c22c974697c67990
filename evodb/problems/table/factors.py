"""One input's part in a product is fitted by the curves that laws are commonly made of.

Their constants are first guessed from the column's range, wherever its zero lies. So a law in
kelvin is found from degrees Celsius too.
"""

from collections.abc import Iterator
from itertools import compress

import numpy as np
from numpy.random import Generator

from evodb.arrays import Floats
from evodb.gep.editing import Part
from evodb.problems.table import rewrites
from evodb.problems.table.refining import Draft, Refining, free_weights
from evodb.problems.table.rewrites import Genes

_DISTANCES = (0.03, 0.3, 3.0)  # from a column's values to its zero, as shares of its range
_MOST_INPUTS = 3  # that are tried at a time
_ITERATIONS = 5

# A function's name with its arguments; a constant; or None for the input.
type Curve = tuple[str, *tuple[Curve, ...]] | float | None


def _curves(low: float, high: float) -> Iterator[Curve]:
    """For an input with this range. In one that is an `exp`, the first constant is a factor."""
    span, middle, largest = high - low, (low + high) / 2, max(low, high, key=abs)
    for distance in (span * share for share in _DISTANCES):
        for shifted in (("+", None, distance - low), ("-", high + distance, None)):
            yield shifted
            yield "exp", ("/", distance * (1 + distance / span), shifted)
    yield "exp", ("*", 4 / span / span, ("square", ("-", None, middle)))  # a peak
    for rate in (-6 / span, 6 / span):  # its reciprocal is the logistic curve
        yield "+", 1.0, ("exp", ("*", rate, ("-", None, middle)))
    for scale in (0.1 * largest, 0.5 * largest) if low * high >= 0 else ():  # two that saturate
        yield "-", 1.0, ("exp", ("*", -1 / scale, None))
        yield "/", None, ("+", None, scale)


class FitFactors(Refining):
    """All the factors that read an input give way to a power of one curve.

    Such a factor is seldom bred: with poor constants it loses to a pile of small corrections.
    """

    name = "fit_factors"

    def improved(self, rng: Generator, draft: Draft) -> Draft:
        if not self.scorer.forms[-1].is_product:
            return draft
        read = set().union(*map(self._inputs, self.genes_of(draft).values()))
        for code in rng.permutation(sorted(read))[:_MOST_INPUTS].tolist():
            column = code - len(self.gep.primitives)
            low, high = (float(ends[column]) for ends in self.scorer.surveyor.box)
            if low < high:
                factors = (self._tree(curve, code) for curve in _curves(low, high))
                draft = self._with_one_of(rng, draft, code, list(filter(None, factors)))
        return draft

    def _inputs(self, tree: Part) -> set[int]:
        leaves = {part.code for _, part in tree.paths() if not part.children}
        return leaves - {self.gep.layout.constant_code}

    def _tree(self, curve: Curve, code: int) -> Part | None:
        """None if the run lacks one of its functions."""
        if curve is None:
            return Part(code)
        if not isinstance(curve, tuple):
            return Part(self.gep.layout.constant_code, value=curve) if np.isfinite(curve) else None
        name, children = curve[0], tuple(filter(None, (self._tree(it, code) for it in curve[1:])))
        names = [primitive.name for primitive in self.gep.primitives]
        is_whole = name in names and len(children) == len(curve) - 1
        return Part(names.index(name), children) if is_whole else None

    def _with_one_of(self, rng: Generator, draft: Draft, code: int, factors: list[Part]) -> Draft:
        genes = self.genes_of(draft)
        others = self._factors_without(genes, code)
        if not factors or len(others) >= self.gep.genes:
            return draft
        rewritten = [rewrites.placed(self.gep, genes, [*others, each]) for each in factors]
        fits, genomes, sources = self.written(draft, genes, rewritten)
        if not fits.any():
            return draft
        # The new factor comes last, so it has the same place in every rewrite.
        place = next(gene for gene, tree in rewritten[0].items() if tree is factors[0])
        self._tune(rng, genomes, list(compress(rewritten, fits)), place)
        return self.best_of(draft, genomes, sources)

    def _factors_without(self, genes: Genes, code: int) -> list[Part]:
        """Those that do not read the input, and plainly each other input that the rest read."""
        factors = [each for tree in genes.values() for each in rewrites.factors(self.gep, tree)]
        kept = [each for each in factors if (read := self._inputs(each)) and code not in read]
        lost = set().union(*map(self._inputs, factors)).difference(*map(self._inputs, kept), {code})
        return list({each.content: each for each in (*kept, *map(Part, sorted(lost)))}.values())

    def _tune(self, rng: Generator, genomes: Floats, rewritten: list[Genes], place: int) -> None:
        """The exponent of an `exp` is fitted in place of its factor, and is then moved into it."""
        gep, descent = self.gep, self.descents[self.scorer.forms[-1]]
        is_exp = np.array([gep.symbols[genes[place].code] == "exp" for genes in rewritten])
        free, factor = self.measured(genomes, rewritten), place * gep.constants
        free[is_exp, factor] = False
        held = np.array([free_weights(genes, gep.genes) for genes in rewritten])
        exponents = descent.tune(rng, genomes, free, _ITERATIONS, held)[:, place]
        moves = is_exp & (exponents != 0) & np.isfinite(exponents)
        genomes[moves, gep.loci["constants"][factor]] *= exponents[moves]
