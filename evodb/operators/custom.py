"""Users' own operators and repair steps, turned into operations that replay without them."""

from collections.abc import Callable
from typing import Any, ClassVar

import numpy as np
from numpy.random import Generator

from evodb.arrays import Array, Ints, first_true
from evodb.errors import EvodbError, require
from evodb.events import PARTNER, ROW, Effect, Operations
from evodb.floats import as_floats
from evodb.genomes.base import Genome
from evodb.genomes.options import is_collection
from evodb.operators.base import Variation, listed, written
from evodb.operators.protocol import Operator

# Labels lie far apart and far from zero, so that arithmetic seldom turns one into another.
_FIRST_LABEL, _LABEL_GAP = 2**40, 1009


def _widened(genomes: Array) -> Array:
    """A copy for users' code, in whose arithmetic bytes would wrap around."""
    return genomes.astype(np.result_type(genomes.dtype, np.int64))


def _checked(genome: Genome, result: Any, like: Array, who: str) -> Array:
    new = as_floats(result, f"the rows of equal length that {who} must return")
    if new.shape != like.shape:
        raise EvodbError(f"{who} must return all that it is given, with {genome.length} loci each")
    if (row := first_true(~genome.valid(new))) is not None:
        raise EvodbError(f"{who} made a genome that is not valid: {genome.misfit(new[row])}")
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
        sites = self.paired(rng, genomes)[0] if paired else self.chosen(rng, genomes)
        if not len(sites):
            return None
        rows = sites[:, ROW].copy()
        if paired:  # first one side of every pair, then the other
            rows = sites[rows < sites[:, PARTNER]][:, [ROW, PARTNER]].T.ravel()
        old = _widened(genomes[rows])
        drawn = operator.draw(rng, *np.split(old.copy(), operator.parents))

        def applied(matrix: Array) -> Any:
            result = operator.apply(*np.split(matrix.copy(), operator.parents), drawn)
            return np.vstack(result) if paired and result is not None else result

        new = _checked(genome, applied(old), old, f"the operator {self.title!r}")
        return self.recorded(sites, rows, old, new, applied)

    def recorded(
        self, sites: Ints, rows: Ints, old: Array, new: Array, applied: Callable[[Array], Any]
    ) -> Operations:
        length, order = old.shape[1], rows.argsort()
        cells, partners = _traced(applied, old), sites[order.argsort(), PARTNER]
        source_rows, loci = rows[cells // length], cells % length
        foreign = source_rows != rows[:, None]
        moved = (cells >= 0) & (old.take(cells) == new)
        moved &= ~foreign | (source_rows == partners[:, None])
        unmoved = np.where(new == old, np.arange(length), -1)
        sources = np.where(moved, np.where(foreign, loci + length, loci), unmoved)[order]
        taken = sources != np.arange(length)
        operations = listed(self.effect, sites, taken, np.where(sources < 0, new[order], 0))
        operations.sources = sources[taken]
        return operations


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
        suits = self.operator.parents == 2 and not genome.has_silent_loci
        return None if suits else "a blend needs two parents, of numbers"

    def recorded(
        self, sites: Ints, rows: Ints, old: Array, new: Array, applied: Callable[[Array], Any]
    ) -> Operations:
        order = rows.argsort()
        return listed(self.effect, sites, (new != old)[order], new[order])


class Repair(Variation):
    """The user's repair of each newborn genome (or with `batch`, of all of them at once)."""

    function: Callable[[Any], Any]
    batch: bool

    effect = Effect.WRITE
    mutates: ClassVar[bool] = False

    def draw(self, rng: Generator, genome: Genome, genomes: Array) -> Operations:
        copies = genome.decode(genomes) if genome.is_named else _widened(genomes)
        result = self.function(copies) if self.batch else list(map(self.function, copies))
        if genome.is_named and result is not None:
            try:
                result = list(result) if is_collection(result) else []
                require(len(result) == len(genomes), "it must return all that it is given")
                result = list(map(genome.revised, genomes, result, strict=False))
            except EvodbError as error:
                raise EvodbError(f"repair made a genome that is not valid: {error}") from None
        new = _checked(genome, result, genomes, "repair")
        rows, loci = np.divmod(np.flatnonzero(new != genomes), genome.length)
        return written(rows, loci, genomes[rows, loci], new[rows, loci])
