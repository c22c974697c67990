"""Operators that write the shapes of which laws are made, which blind mutation seldom hits on."""

from itertools import product
from typing import ClassVar

import numpy as np
from numpy.random import Generator

from evodb.arrays import Array, Floats, Ints
from evodb.events import ROW, Effect, Operations
from evodb.genomes.base import Genome
from evodb.operators.base import Parents
from evodb.operators.grafting import FRESH, draw_constants, grafted
from evodb.problems.table.scoring import TableScorer
from evodb.problems.table.variation import TableVariation

# Shapes are in prefix notation, each with its share. `x` is any input, `?` a constant, `M` a
# monomial, and `v` the subtree that is wrapped. Any other letter is one of these functions.
_FAMILIES = {
    "S": ("+", "-"),
    "P": ("*", "/", "protected_div"),
    "Q": ("square", "square", "sqrt", "protected_sqrt"),
    "F": ("exp", "exp", "sin", "cos", "tanh", "log", "protected_log"),
    "*": ("*",),
    "^": ("pow",),
}
_MONOMIALS = {"x": 10, "Pxx": 4, "Qx": 2.5, "PxPxx": 1.5, "PxQx": 1, "QPxx": 0.5, "Sx?": 1.5}
_SHAPES = {
    "PvM": 8,
    "Sv?": 4,
    "SvM": 5,
    "Sv*?M": 4,
    "Fv": 2,
    "F*?v": 4,
    "FP?v": 0.7,
    "F*?Sv?": 0.7,
    "Qv": 2,
    "^v?": 0.3,
    "S*?v?": 1,
    "SFv?": 1,
    "SF*?v?": 1.5,
    "PvFM": 1.5,
    "PvF*?M": 1,
    "PvSM?": 1,
    "PvSMM": 1,
    "SvPMFx": 0.5,
}
_LONE_MONOMIAL = 12  # its share among new genes
_ARITIES = {"S": 2, "P": 2, "*": 2, "^": 2, "Q": 1, "F": 1}
_LEAVES = "x?v"


def _breadth_first(prefix: str) -> str:
    """A letter's place in Karva is by its depth, and then as in the prefix notation."""
    depths, waiting = [], [0]
    for letter in prefix:
        depths.append(depth := waiting.pop())
        waiting += [depth + 1] * _ARITIES.get(letter, 0)
    return "".join(prefix[place] for place in np.argsort(depths, kind="stable"))


def _spelt_out(shapes: dict[str, float]) -> dict[str, float]:
    """In Karva, with each of the monomials in place of every `M`."""
    found: dict[str, float] = {}
    whole = sum(_MONOMIALS.values())
    for shape, share in shapes.items():
        for monomials in product(_MONOMIALS, repeat=shape.count("M")):
            karva = _breadth_first(shape.replace("M", "{}").format(*monomials))
            chance = share * np.prod([_MONOMIALS[each] / whole for each in monomials])
            found[karva] = found.get(karva, 0.0) + float(chance)
    return found


class ShapeInsertion(TableVariation):
    effect = Effect.MAP
    wraps: ClassVar[bool]
    shapes: ClassVar[dict[str, float]]

    def bind(self, scorer: TableScorer) -> None:
        super().bind(scorer)
        gep, names = self.gep, [primitive.name for primitive in self.gep.primitives]
        inputs = list(range(len(names), len(names) + len(gep.terminals)))
        codes = {"x": inputs, "v": inputs, "?": [gep.layout.constant_code] * bool(gep.constants)}
        for letter, family in _FAMILIES.items():
            codes[letter] = [names.index(name) for name in family if name in names]
        shapes = {
            karva: share
            for karva, share in _spelt_out(self.shapes).items()
            if all(map(codes.get, karva)) and len(karva.rstrip(_LEAVES)) <= gep.head
        }
        letters, self.shape_list = list(codes), list(shapes)
        self.totals = np.cumsum(list(shapes.values()))
        width = max(map(len, shapes), default=0)
        self.letters = np.array([[*map(letters.index, it.ljust(width, "x"))] for it in shapes])
        self.counts = np.array([len(each) for each in codes.values()])
        self.firsts = self.counts.cumsum() - self.counts
        self.codes = np.concatenate([*codes.values()])
        # `grafted` picks the leaf that is replaced by a number from 0 to 1.
        self.holes = np.array([(it.find("v") - 0.5) / max(1, len(it) - 1) for it in shapes])

    def vary(
        self, rng: Generator, genome: Genome, genomes: Array, parents: Parents
    ) -> Operations | None:
        sites = self.chosen(rng, genomes)
        if not (len(sites) and self.shape_list):
            return None
        suits = self.counting(parents.scores(sites[:, ROW])) == self.wraps
        genes = (rng.random(suits.shape) + suits).argmax(axis=1)
        shapes = self.totals.searchsorted(rng.random(len(sites)) * self.totals[-1])
        unit = np.column_stack((rng.random(len(sites)) * self.wraps, self.holes[shapes]))
        donors, origins = self._donors(rng, shapes), np.full(len(sites), FRESH)
        return grafted(self.gep, genomes, sites, genes, donors, origins, unit, self.wraps)

    def _donors(self, rng: Generator, shapes: Ints) -> Floats:
        gep, layout, letters = self.gep, self.gep.layout, self.letters[shapes]
        donors = np.zeros((len(shapes), layout.gene_length))
        picks = (rng.random(letters.shape) * self.counts[letters]).astype(np.int64)
        donors[:, : letters.shape[1]] = self.codes[self.firsts[letters] + picks]
        draw_constants(rng, gep, donors)
        return donors


class TermInsertion(ShapeInsertion):
    """Wrap a subtree of a gene that counts."""

    name = "term_insertion"
    wraps = True
    shapes: ClassVar[dict[str, float]] = _SHAPES


class GeneInsertion(ShapeInsertion):
    """Write a short new gene over one that does not count."""

    name = "gene_insertion"
    wraps = False
    shapes: ClassVar[dict[str, float]] = {"M": _LONE_MONOMIAL} | {
        shape.replace("v", "M"): share for shape, share in _SHAPES.items() if shape[:2] != "Pv"
    }
