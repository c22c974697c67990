"""Named genes of several types."""

import math
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
from msgspec import Struct
from numpy.random import Generator

from evodb.arrays import Array, Floats, Ints
from evodb.errors import EvodbError
from evodb.genomes.base import Genome
from evodb.genomes.vectors import LARGEST_INTEGER


class Gene(Struct, tag_field="type", forbid_unknown_fields=True):
    """One gene of a `Mixed` genome."""


class Real(Gene, tag="real"):
    """A float. With `log`, it is drawn and varied on a logarithmic scale."""

    low: float
    high: float
    log: bool = False

    def __post_init__(self) -> None:
        if not -1e300 <= self.low < self.high <= 1e300 or (self.log and self.low <= 0):
            raise EvodbError("a real gene needs finite low < high, and low > 0 on a log scale")


class Integer(Gene, tag="integer"):
    """A whole number from `low` to `high`, both included."""

    low: int
    high: int

    def __post_init__(self) -> None:
        whole = self.low % 1 == self.high % 1 == 0
        if not (whole and -LARGEST_INTEGER <= self.low <= self.high <= LARGEST_INTEGER):
            raise EvodbError("an integer gene needs whole numbers with low <= high")


class Choice(Gene, tag="choice"):
    """One of some options: text, numbers, booleans or None."""

    options: list[str | int | float | bool | None]

    def __post_init__(self) -> None:
        self.options = [it.item() if isinstance(it, np.generic) else it for it in self.options]
        simple = all(isinstance(option, str | int | float | None) for option in self.options)
        if not (simple and self.options):
            raise EvodbError("a choice needs options that are text, numbers, booleans or None")

    def position(self, value: Any) -> int | None:
        """Python takes 1, 1.0 and True for equal, but to scikit-learn, say, they differ."""
        value = value.item() if isinstance(value, np.generic) else value
        equal = [place for place, option in enumerate(self.options) if option == value]
        same = [place for place in equal if type(self.options[place]) is type(value)]
        return same[0] if same else equal[0] if len(equal) == 1 else None


class Mixed(Genome, tag="mixed"):
    """Named genes, as in `Mixed({"rate": Real(1e-4, 1, log=True), "depth": Integer(1, 9)})`.

    The fitness function gets a dict. A choice is stored as its position among the options.
    """

    genes: dict[str, Real | Integer | Choice]

    dtype: ClassVar[type] = np.float64

    def __post_init__(self) -> None:
        named = isinstance(self.genes, Mapping)
        if not (named and all(isinstance(gene, Gene) for gene in self.genes.values())):
            raise EvodbError("a mixed genome is a dict of names, each of a Real, Integer or Choice")
        super().__post_init__()

    @property
    def length(self) -> int:
        return len(self.genes)

    @cached_property
    def bounds(self) -> tuple[Array, Array]:
        pairs = [
            (0, len(gene.options) - 1) if isinstance(gene, Choice) else (gene.low, gene.high)
            for gene in self.genes.values()
        ]
        low, high = np.array(pairs, float).T.copy()
        return low, high

    @cached_property
    def spans(self) -> Floats:
        genes = self.genes.values()
        return np.array([gene.high - gene.low if isinstance(gene, Real) else 0.0 for gene in genes])

    @cached_property
    def logarithmic(self) -> Array:
        return np.array([isinstance(gene, Real) and gene.log for gene in self.genes.values()])

    @cached_property
    def scales(self) -> Floats:
        return np.column_stack((*self.bounds, self.spans > 0, self.logarithmic))

    @cached_property
    def ordered(self) -> Ints:
        return np.flatnonzero([not isinstance(gene, Choice) for gene in self.genes.values()])

    @property
    def stored_type(self) -> str:
        return "<f8"

    def default_operators(self) -> dict[str, Any]:
        rate = min(0.5, 1 / self.length)
        nudge = {"polynomial": rate} if len(self.ordered) else {}
        return {"uniform": 0.7, "mutation": rate / 2, **nudge}

    def redraw(self, rng: Generator, loci: Ints) -> Array:
        values = super().redraw(rng, loci)
        scaled = self.logarithmic[loci]
        low, high = (limit[loci[scaled]] for limit in self.bounds)
        values[scaled] = np.exp(rng.uniform(np.log(low), np.log(high))).clip(low, high)
        return values

    def decode(self, genomes: Array) -> list[dict[str, Any]]:
        return [self.described(genome) for genome in genomes]

    def described(self, genome: Array) -> dict[str, Any]:
        return dict(zip(self.genes, self.listed(genome), strict=True))

    def presented(self, genome: Array) -> dict[str, Any]:
        return self.described(genome)

    @property
    def locus_names(self) -> list[str]:
        return list(self.genes)

    def seed_from(self, source: Genome, genome: Array, weights: Sequence[float]) -> Any:
        if not isinstance(source, Mixed):
            raise EvodbError(f"a genome of kind {source.kind} has no names to go by")
        values = source.described(genome)
        for name, value in values.items():
            gene = self.genes.get(name)
            if not (isinstance(gene, Choice) and isinstance(source.genes[name], Choice)):
                continue
            if repr(value) not in map(repr, gene.options):  # the option 1 is not the option 1.0
                raise EvodbError(f"{name} has no option {value!r}")
        return values

    def listed(self, genome: Array) -> list[Any]:
        def listed(gene: Gene, value: float) -> Any:
            if isinstance(gene, Choice):
                return gene.options[int(value)]
            return int(value) if isinstance(gene, Integer) else value

        return list(map(listed, self.genes.values(), genome.tolist()))

    def unlisted(self, listed: Any) -> Array:
        if isinstance(listed, Mapping):
            if set(listed) != set(self.genes):
                raise ValueError(f"its genes are {', '.join(self.genes)}")
            listed = [listed[name] for name in self.genes]
        if len(listed) != self.length:
            return np.full(len(listed), math.nan)
        pairs = zip(self.genes.items(), listed, strict=True)
        return np.array([_stored(name, gene, value) for (name, gene), value in pairs], float)


def _stored(name: str, gene: Real | Integer | Choice, value: Any) -> Any:
    """The number that stands for a gene's value."""
    if isinstance(gene, Choice):
        if (position := gene.position(value)) is None:
            raise ValueError(f"{name} is one of {gene.options}, not {value!r}")
        return position
    whole = isinstance(gene, Integer)
    if not gene.low <= value <= gene.high or (whole and value % 1):
        kind = "a whole number" if whole else "a number"
        raise ValueError(f"{name} is {kind} from {gene.low} to {gene.high}, not {value}")
    return value
