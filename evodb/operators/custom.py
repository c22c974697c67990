"""Users' own operators and repair steps, turned into operations that replay without them."""

from collections.abc import Callable
from typing import Any, ClassVar

import numpy as np
from numpy.random import Generator

from evodb.arrays import Array
from evodb.errors import EvodbError
from evodb.events import Effect, Operations
from evodb.genomes.base import Genome
from evodb.operators.base import Variation, mapped, written
from evodb.operators.protocol import Operator

# Labels lie far apart and far from zero, so that arithmetic seldom turns one into another.
_FIRST_LABEL, _LABEL_GAP = 2**40, 1009


def _checked(genome: Genome, result: Any, like: Array, who: str) -> Array:
    new = np.asarray(result, float)
    if new.shape != like.shape:
        raise EvodbError(f"{who} returned the shape {new.shape}, not {like.shape}")
    for row in new[~genome.valid(new)]:
        try:
            genome.parse(row)
        except EvodbError as error:
            raise EvodbError(f"{who} made a genome that is not valid: {error}") from None
    return new.astype(genome.dtype)


class Custom(Variation):
    """Runs a user's `apply` on the genomes, then on labels to see where each value came from."""

    operator: Operator
    title: str

    effect = Effect.MAP

    def misfit(self, genome: Genome) -> None:
        return None

    def draw(self, rng: Generator, genome: Genome, genomes: Array) -> Operations | None:
        paired = self.operator.parents == 2
        rows = np.concatenate(self.pairs(rng, genomes)) if paired else self.chosen(rng, genomes)
        if not len(rows):
            return None
        wide = np.result_type(genomes.dtype, np.int64)
        old = genomes[rows].astype(wide)
        drawn = self.operator.draw(rng, *np.split(old.copy(), self.operator.parents))

        def applied(matrix: Array) -> Any:
            result = self.operator.apply(*np.split(matrix.copy(), self.operator.parents), drawn)
            return np.concatenate(result) if paired else result

        new = _checked(genome, applied(old), old, f"the operator {self.title!r}")
        own = np.arange(old.size).reshape(old.shape)
        with np.errstate(all="ignore"):
            traced = np.asarray(applied((_FIRST_LABEL + own * _LABEL_GAP).astype(wide)), float)
            place = (traced - _FIRST_LABEL) / _LABEL_GAP
            moved = (place == np.floor(place)) & (place >= 0) & (place < old.size)
        cell = np.where(moved, place, 0).astype(np.int64)
        index, locus = np.divmod(cell, genome.length)
        mine = np.arange(len(rows))
        theirs = np.roll(mine, len(rows) // 2) if paired else mine
        moved &= (old.take(cell) == new) & ((index == mine[:, None]) | (index == theirs[:, None]))
        unmoved = np.where(new == old, np.arange(genome.length), -1)
        sources = np.where(moved, locus + genome.length * (index != mine[:, None]), unmoved)
        order = rows.argsort()
        partners = rows[theirs] if paired else np.full(len(rows), -1)
        return mapped(rows[order], partners[order], sources[order], new[order])


class Repair(Variation):
    """The user's repair of each newborn genome (or with `batch`, of a matrix of them)."""

    function: Callable[[Array], Any]
    batch: bool

    effect = Effect.WRITE
    mutates: ClassVar[bool] = False

    def draw(self, rng: Generator, genome: Genome, genomes: Array) -> Operations:
        copies = genomes.astype(np.result_type(genomes.dtype, np.int64))
        result = self.function(copies) if self.batch else list(map(self.function, copies))
        new = _checked(genome, result, genomes, "repair")
        rows, loci = np.divmod(np.flatnonzero(new != genomes), genome.length)
        return written(rows, loci, genomes[rows, loci], new[rows, loci])
