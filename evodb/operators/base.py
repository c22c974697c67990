"""What a variation operator is, and the draws that operators share."""

from typing import ClassVar

import numpy as np
from msgspec import Struct
from numpy.random import Generator

from evodb.arrays import Array, Ints
from evodb.events import Effect, Operations
from evodb.genomes.base import Genome
from evodb.randomness import below, successes
from evodb.settings import Share

OPERATORS: dict[str, type["Variation"]] = {}


class Variation(Struct):
    """A built-in operator: its parameters, and `draw`. `effects.apply` does the rest."""

    rate: Share

    name: ClassVar[str]
    effect: ClassVar[Effect]
    kinds: ClassVar[tuple[str, ...]]  # the genomes that it keeps valid
    mutates: ClassVar[bool] = True

    def __init_subclass__(cls) -> None:
        if "name" in cls.__dict__:
            OPERATORS[cls.name] = cls

    def misfit(self, genome: Genome) -> str | None:
        """Why the operator cannot work on this genome, if it cannot."""
        return None if genome.kind in self.kinds else f"it is for {', '.join(self.kinds)} genomes"

    def draw(self, rng: Generator, genome: Genome, genomes: Array) -> Operations | None:
        """Pick what happens to a whole brood. The sites come in the order of their rows."""
        raise NotImplementedError

    def chosen(self, rng: Generator, genomes: Array) -> Ints:
        return (rng.random(len(genomes)) < self.rate).nonzero()[0]

    def pairs(self, rng: Generator, genomes: Array) -> tuple[Ints, Ints]:
        """Pair the copies at random, and take each pair with the operator's rate."""
        count = rng.binomial(len(genomes) // 2, self.rate)
        order = rng.permutation(len(genomes))
        return order[:count], order[count : 2 * count]

    def scattered(self, rng: Generator, genomes: Array, loci: Ints | None) -> tuple[Ints, Ints]:
        """Rows and loci, each of `loci` (None: all) being taken with the operator's rate."""
        width = genomes.shape[1] if loci is None else len(loci)
        found = successes(rng, len(genomes) * width, self.rate)
        rows = found // width
        places = found - rows * width
        return rows, places if loci is None else loci[places]


def sites(rows: Ints, partners: int | Ints = -1, *places: int | Ints) -> Ints:
    """The matrix of `Operations.sites`; `places` are start, stop, target and end."""
    matrix = np.zeros((len(rows), 7), np.int64)
    for column, values in enumerate((rows, partners, *places)):
        matrix[:, column] = values
    return matrix


def mutual(first: Ints, second: Ints) -> tuple[Ints, Ints, Ints]:
    """Both sides of some pairs, in the order of their rows: rows, partners, and whose pair."""
    rows = np.concatenate((first, second))
    order = rows.argsort()
    return rows[order], np.concatenate((second, first))[order], order % max(len(first), 1)


def listed(effect: Effect, rows: Ints, loci: Ints, values: Array) -> Operations:
    """Operations from single entries, which come in the order of their rows."""
    edges = np.ones(len(rows) + 1, bool)
    np.not_equal(rows[1:], rows[:-1], out=edges[1:-1])
    offsets = edges.nonzero()[0]
    return Operations(effect, sites(rows[offsets[:-1]]), offsets, loci, values)


def written(rows: Ints, loci: Ints, old: Array, new: Array) -> Operations:
    """Writes, less those that would change nothing."""
    changed = new != old
    if not changed.all():
        rows, loci, new = rows[changed], loci[changed], new[changed]
    return listed(Effect.WRITE, rows, loci, new)


def mapped(rows: Ints, partners: Ints, sources: Ints, values: Array) -> Operations:
    """Operations from the source of every locus of `rows`, less the loci that stay put."""
    moved = sources != np.arange(sources.shape[1])
    indices, loci = np.divmod(moved.ravel().nonzero()[0], sources.shape[1])
    sources = sources[moved]
    operations = listed(Effect.MAP, indices, loci, values[moved] * (sources < 0))
    touched = operations.sites[:, 0]
    operations.sites, operations.sources = sites(rows[touched], partners[touched]), sources
    return operations


def distinct(rng: Generator, high: int, count: int) -> tuple[Ints, Ints]:
    """Pairs of different integers in [0, high), the lower first."""
    one, other = below(rng, high, count), below(rng, high - 1, count)
    other += other >= one
    return np.minimum(one, other), np.maximum(one, other)
