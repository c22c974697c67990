"""What a variation operator is."""

from collections.abc import Sequence
from typing import ClassVar, NamedTuple, cast

from msgspec import Struct
from numpy.random import Generator

from evodb.arrays import Array, Flags, Floats, Ints, starts
from evodb.events import START, Effect, Operations
from evodb.genomes.base import Genome
from evodb.gep.chromosome import GEP
from evodb.operators import draws
from evodb.settings import Share
from evodb.state import Cohort

OPERATORS: dict[str, type[Variation]] = {}


class Parents(NamedTuple):
    """Of whom a brood's rows began as copies."""

    members: Cohort
    rows: Ints  # among the members, one for each of the brood's

    def scores(self, children: Ints) -> Floats:
        return self.members.scores[self.rows[children]]

    def genomes(self, children: Ints) -> Array:
        return self.members.genomes[self.rows[children]]


class Variation(Struct):
    """A built-in operator: its parameters, and `draw`. `effects.apply` does the rest."""

    rate: Share

    name: ClassVar[str]
    effect: ClassVar[Effect]
    kinds: ClassVar[tuple[str, ...]]  # the genomes that it keeps valid
    mutates: ClassVar[bool] = True
    needs_table: ClassVar[bool] = False
    is_for_best: ClassVar[bool] = False  # it has `refine`, which follows all other operators

    def __init_subclass__(cls) -> None:
        if "name" in cls.__dict__:
            OPERATORS[cls.name] = cls

    def misfit(self, genome: Genome) -> str | None:
        """Why the operator cannot work on this genome, if it cannot."""
        return None if genome.kind in self.kinds else f"it is for {', '.join(self.kinds)} genomes"

    def draw(self, rng: Generator, genome: Genome, genomes: Array) -> Operations | None:
        """Pick what happens to a whole brood. The sites come in the order of their rows."""
        raise NotImplementedError

    def vary(
        self, rng: Generator, genome: Genome, genomes: Array, parents: Parents
    ) -> Operations | None:
        """`draw`, for an operator that may look at the parents."""
        return self.draw(rng, genome, genomes)

    def refine(
        self, rng: Generator, genomes: Array, champion: Floats, copies: Sequence[int]
    ) -> Operations | None:
        """Improve the best of a brood if it beats the scores of the run's `champion`, and the
        rows that are `copies` of members."""
        raise NotImplementedError

    def chosen(self, rng: Generator, genomes: Array) -> Ints:
        """A site for each copy that the operator's rate picks."""
        return draws.chosen(draws.seed(rng), len(genomes), float(self.rate))

    def paired(self, rng: Generator, genomes: Array) -> tuple[Ints, Ints]:
        """A site for both copies of each pair that the rate picks, and the number of its pair."""
        return draws.paired(draws.seed(rng), len(genomes), float(self.rate))

    def scattered(self, rng: Generator, genomes: Array, loci: Ints) -> tuple[Ints, Ints]:
        """Rows and loci, each of `loci` being picked with the operator's rate."""
        return draws.scattered(draws.seed(rng), len(genomes), loci, float(self.rate))

    def at(self, sites: Ints, *places: int | Ints) -> Operations:
        """Operations at `sites`, whose `places` are start, stop, target and end."""
        for column, values in enumerate(places, START):
            sites[:, column] = values
        return Operations(self.effect, sites)


class GepVariation(Variation):
    """An operator that needs to know the layout of a GEP chromosome."""

    kinds: ClassVar[tuple[str, ...]] = ("gep",)

    def draw_for_gep(self, rng: Generator, gep: GEP, genomes: Array) -> Operations | None:
        raise NotImplementedError

    def draw(self, rng: Generator, genome: Genome, genomes: Array) -> Operations | None:
        return self.draw_for_gep(rng, cast(GEP, genome), genomes)  # `misfit` refused other kinds


def written(rows: Ints, loci: Ints, old: Array, new: Array) -> Operations:
    """Writes from single entries, which come by row, less those that would change nothing."""
    return Operations(Effect.WRITE, *draws.changes(rows, loci, old, new))


def listed(effect: Effect, sites: Ints, taken: Flags, values: Array) -> Operations:
    """Operations that list the `taken` loci. Both matrices have a row for each site."""
    offsets = starts(taken.sum(axis=1))
    return Operations(
        effect, *draws.without_empty(sites, offsets), taken.nonzero()[1].copy(), values[taken]
    )


def distinct(rng: Generator, high: int, count: int) -> tuple[Ints, Ints]:
    """Pairs of different integers in [0, high), the lower first."""
    return draws.distinct(draws.seed(rng), high, count)
