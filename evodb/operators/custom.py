"""Users' own operators and repair steps, turned into operations that replay without them."""

from collections.abc import Callable
from typing import Any, ClassVar

import numpy as np
from numpy.random import Generator

from evodb.arrays import Array, Ints
from evodb.errors import EvodbError
from evodb.events import PARTNER, ROW, Effect, Operations
from evodb.genomes.base import Genome
from evodb.genomes.mixed import Mixed
from evodb.gep.chromosome import GEP
from evodb.operators.base import Variation, listed, mapped, written
from evodb.operators.protocol import Operator

# Labels lie far apart and far from zero, so that arithmetic seldom turns one into another.
_FIRST_LABEL, _LABEL_GAP = 2**40, 1009


def _widened(genomes: Array) -> Array:
    """A copy for users' code, in whose arithmetic bytes would wrap around."""
    return genomes.astype(np.result_type(genomes.dtype, np.int64))


def _checked(genome: Genome, result: Any, like: Array, who: str) -> Array:
    try:
        new = np.asarray(result, float)
    except (TypeError, ValueError):
        new = np.empty(0)
    if new.shape != like.shape:
        raise EvodbError(f"{who} must return all that it is given, with {genome.length} loci each")
    for row in new[~genome.valid(new)]:
        raise EvodbError(f"{who} made a genome that is not valid: {genome.misfit(row)}")
    return new.astype(genome.dtype)


class Custom(Variation):
    """Runs a user's `apply` on the genomes, then on labels to see where each value came from."""

    operator: Operator
    title: str

    effect = Effect.MAP

    def misfit(self, genome: Genome) -> str | None:
        return None

    def draw(self, rng: Generator, genome: Genome, genomes: Array) -> Operations | None:
        operator, paired = self.operator, self.operator.parents == 2
        rows = np.concatenate(self.pairs(rng, genomes)) if paired else self.chosen(rng, genomes)
        if not len(rows):
            return None
        old = _widened(genomes[rows])
        drawn = operator.draw(rng, *np.split(old.copy(), operator.parents))

        def applied(matrix: Array) -> Any:
            result = operator.apply(*np.split(matrix.copy(), operator.parents), drawn)
            return np.vstack(result) if paired and result is not None else result

        new = _checked(genome, applied(old), old, f"the operator {self.title!r}")
        partners = np.roll(rows, len(rows) // 2) if paired else np.full(len(rows), -1)
        return self.recorded(rows, partners, old, new, applied)

    def recorded(
        self, rows: Ints, partners: Ints, old: Array, new: Array, applied: Callable[[Array], Any]
    ) -> Operations:
        length, order = old.shape[1], rows.argsort()
        cells = _traced(applied, old)
        source_rows, loci = rows[cells // length], cells % length
        foreign = source_rows != rows[:, None]
        moved = (cells >= 0) & (old.take(cells) == new)
        moved &= ~foreign | (source_rows == partners[:, None])
        unmoved = np.where(new == old, np.arange(length), -1)
        sources = np.where(moved, loci + length * foreign, unmoved)
        return mapped(rows[order], partners[order], sources[order], new[order])


def _traced(applied: Callable[[Array], Any], old: Array) -> Ints:
    """The cell of `old` that each cell is a copy of, or -1."""
    labels = _FIRST_LABEL + np.arange(old.size).reshape(old.shape) * _LABEL_GAP
    with np.errstate(all="ignore"):
        try:
            traced = np.reshape(applied(labels.astype(old.dtype)), old.shape).astype(float)
        except Exception:  # it needs real values, so whatever it changes counts as written
            return np.full(old.shape, -1)
        cells = (traced - _FIRST_LABEL) / _LABEL_GAP
        known = (cells == np.floor(cells)) & (cells >= 0) & (cells < old.size)
    return np.where(known, cells, -1).astype(np.int64)


class CustomBlend(Custom):
    """A user's operator whose every new value is made from both parents."""

    effect = Effect.BLEND

    def misfit(self, genome: Genome) -> str | None:
        suits = self.operator.parents == 2 and not isinstance(genome, GEP)
        return None if suits else "a blend needs two parents, of numbers"

    def recorded(
        self, rows: Ints, partners: Ints, old: Array, new: Array, applied: Callable[[Array], Any]
    ) -> Operations:
        order = rows.argsort()
        places, loci = np.divmod(np.flatnonzero((new != old)[order]), old.shape[1])
        operations = listed(self.effect, places, loci, new[order[places], loci])
        touched = order[operations.sites[:, ROW]]
        operations.sites[:, ROW], operations.sites[:, PARTNER] = rows[touched], partners[touched]
        return operations


class Repair(Variation):
    """The user's repair of each newborn genome (or with `batch`, of all of them at once)."""

    function: Callable[[Any], Any]
    batch: bool

    effect = Effect.WRITE
    mutates: ClassVar[bool] = False

    def draw(self, rng: Generator, genome: Genome, genomes: Array) -> Operations:
        copies = genome.decode(genomes) if isinstance(genome, Mixed) else _widened(genomes)
        result = self.function(copies) if self.batch else list(map(self.function, copies))
        if isinstance(genome, Mixed) and result is not None:
            try:
                result = list(map(genome.parse, result))
            except EvodbError as error:
                raise EvodbError(f"repair made a genome that is not valid: {error}") from None
        new = _checked(genome, result, genomes, "repair")
        rows, loci = np.divmod(np.flatnonzero(new != genomes), genome.length)
        return written(rows, loci, genomes[rows, loci], new[rows, loci])
