"""Bits, integers, reals and permutations."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
from numpy.random import Generator

from evodb.arrays import Array, Floats, Ints, first_true, narrowest
from evodb.errors import EvodbError, require
from evodb.floats import as_floats
from evodb.genomes.base import Genome
from evodb.genomes.options import Option, as_python, checked_items, positions
from evodb.settings import Tree

LARGEST_INTEGER = 2**52  # whole numbers pass through floats, which are exact up to here


class Vector(Genome):
    """A genome of `n` loci."""

    n: int

    @property
    def length(self) -> int:
        return self.n


def _limits(low: Any, high: Any, count: int, largest: float) -> tuple[Floats, Floats]:
    """One pair of bounds, or one for each of `count` values, checked and spelled out."""
    if any(np.shape(limit) not in ((), (count,)) for limit in (low, high)):
        raise EvodbError(f"low and high are each one number, or {count} numbers")
    lows, highs = (np.full(count, limit, float) for limit in (low, high))
    if not ((-largest <= lows) & (lows <= highs) & (highs <= largest)).all():
        raise EvodbError(f"bounds need low <= high, both within ±{largest:g}")
    return lows, highs


class Bits(Vector, tag="bits"):
    """`n` bits. With `numbers`, they decode to that many equally long, bounded numbers."""

    numbers: int = 0
    low: float | list[float] = 0.0
    high: float | list[float] = 1.0
    gray: bool = False

    dtype: ClassVar[type] = np.uint8

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.numbers:
            if self.numbers < 0 or self.n % self.numbers or self.n // self.numbers > 52:
                raise EvodbError("numbers must divide n into parts of at most 52 bits")
            _limits(self.low, self.high, self.numbers, 1e300)

    @cached_property
    def bounds(self) -> tuple[Array, Array]:
        return np.zeros(self.n), np.ones(self.n)

    @property
    def stored_type(self) -> str:
        return "u1"

    def default_operators(self) -> dict[str, Any]:
        return {"uniform": 0.7, "mutation": min(0.5, 1 / self.n)}

    def mutate(self, rng: Generator, loci: Ints, values: Array) -> Array:
        return values ^ 1

    def random(self, rng: Generator, count: int) -> Array:
        return rng.integers(0, 2, (count, self.n), np.uint8)

    def decode(self, genomes: Array) -> Array:
        if not self.numbers:
            return genomes.astype(np.int64)  # bytes would wrap around in users' arithmetic
        digits = genomes.reshape(len(genomes), self.numbers, -1)
        if self.gray:
            digits = np.bitwise_xor.accumulate(digits, axis=2)
        width = digits.shape[2]
        unit = digits @ 2 ** np.arange(width - 1, -1, -1) / (2**width - 1)
        low, high = _limits(self.low, self.high, self.numbers, 1e300)
        return np.asarray(np.minimum(low + unit * (high - low), high))

    def described(self, genome: Array) -> Any:
        return self.decode(genome[None])[0].tolist()

    def parse_outside(self, phenotype: Any) -> Array:
        require(not self.numbers, "record numbers as Reals, or their bits as plain Bits")
        return self.parse(phenotype)

    def from_parameters(self, values: Mapping[str, Any], rng: Generator) -> Array:
        if not self.numbers:
            return super().from_parameters(values, rng)
        numbers = Reals(self.numbers, self.low, self.high).from_parameters(values, rng)
        bits = self.parse(self._nearest_bits(numbers))
        exact = np.allclose(self.decode(bits[None])[0], numbers, rtol=1e-12, atol=0)
        require(exact, "its values lie between those that the bits can stand for")
        return bits

    def seed_from(
        self, source: Genome, genome: Array, weights: Sequence[float], scaled: bool
    ) -> Any:
        if source.stored_form() == self.stored_form():
            return self.listed(genome)
        values = super().seed_from(source, genome, weights, scaled)
        if not self.numbers:
            return values
        return self._nearest_bits(as_floats(values, "its values")).tolist()

    def _nearest_bits(self, values: Floats) -> Array:
        """The inverse of `decode`, to the nearest step."""
        if len(values) != self.numbers:
            raise EvodbError(f"it has {len(values)} values, and the genome has {self.numbers}")
        low, high = _limits(self.low, self.high, self.numbers, 1e300)
        if (place := first_true((values < low) | (values > high))) is not None:
            raise EvodbError(f"{values[place]:g} is outside {low[place]:g} to {high[place]:g}")
        width = self.n // self.numbers
        unit = (values - low) / np.where(high > low, high - low, 1)
        steps = np.round(unit * (2**width - 1)).astype(np.int64)
        if self.gray:
            steps ^= steps >> 1
        return np.ravel((steps[:, None] >> np.arange(width - 1, -1, -1)) & 1)

    def pack(self, genomes: Array) -> Array:
        return np.packbits(genomes, axis=1)

    def unpack(self, packed: Array) -> Array:
        return np.unpackbits(packed, axis=1, count=self.n)


class Integers(Vector, tag="integers"):
    """`n` whole numbers from `low` to `high`, both included."""

    low: int | list[int]
    high: int | list[int]

    def __post_init__(self) -> None:
        super().__post_init__()
        if (np.array(self.bounds) % 1).any():
            raise EvodbError("the bounds of integers are whole numbers")

    @cached_property
    def bounds(self) -> tuple[Array, Array]:
        return _limits(self.low, self.high, self.n, LARGEST_INTEGER)

    @property
    def stored_type(self) -> str:
        largest = int(np.abs(self.bounds).max())
        return np.min_scalar_type(-largest - 1).newbyteorder("<").str

    def default_operators(self) -> dict[str, Any]:
        rate = min(0.5, 1 / self.n)
        return {"uniform": 0.7, "mutation": rate / 2, "polynomial": rate / 2}


class Reals(Vector, tag="reals"):
    """`n` floats from `low` to `high`."""

    low: float | list[float]
    high: float | list[float]

    dtype: ClassVar[type] = np.float64

    def __post_init__(self) -> None:
        super().__post_init__()
        _limits(self.low, self.high, self.n, 1e300)

    @cached_property
    def bounds(self) -> tuple[Array, Array]:
        return _limits(self.low, self.high, self.n, 1e300)

    @cached_property
    def spans(self) -> Floats:
        low, high = self.bounds
        return np.asarray(np.maximum(high - low, np.finfo(float).tiny))

    @property
    def stored_type(self) -> str:
        return "<f8"

    def default_operators(self) -> dict[str, Any]:
        return {"sbx": 0.9, "polynomial": min(0.5, 0.7 / self.n)}

    def parse_outside(self, phenotype: Any) -> Array:
        """Many optimisers step outside the bounds, and what they paid for there is kept too."""
        genome = np.array(self.unlisted(phenotype), ndmin=1)
        if genome.shape == (self.length,) and np.isfinite(genome).all():
            return genome
        return self.parse(genome)  # to say what is wrong


class Permutation(Vector, tag="permutation", omit_defaults=True):
    """An order of 0 to `n` - 1, or of some items, as in `Permutation(["wash", "dry", "fold"])`.

    It is a genome, or a gene of a `Mixed` one. Only there may it have `when`.
    """

    n: Any = None  # a number, once the items have been moved to their own field
    items: list[Option] | None = None
    when: dict[str, Any] | None = None

    def __post_init__(self) -> None:
        self.n = as_python(self.n)
        if self.items is None and not isinstance(self.n, int | None):
            self.n, self.items = None, self.n
        if self.items is not None:
            self.items = checked_items(self.items)
            require(self.n in (None, len(self.items)), "a permutation has either n or items")
            self.n = len(self.items)
        require(self.n is not None, "a permutation has either n or items")
        super().__post_init__()

    def __reduce__(self) -> str | tuple[Any, ...]:
        # Stored runs hold digests of this, if their fitness function refers to the genome.
        return super().__reduce__() if self.items or self.when else (type(self), (self.n,))

    def stored_form(self) -> Tree:
        require(not self.when, "when is for the genes of a mixed genome")
        form = super().stored_form()
        return {"kind": self.kind, "items": form["items"]} if self.items else form

    @cached_property
    def bounds(self) -> tuple[Array, Array]:
        return np.zeros(self.n), np.full(self.n, self.n - 1.0)

    @property
    def stored_type(self) -> str:
        return narrowest(self.n - 1)

    def default_operators(self) -> dict[str, Any]:
        return {"order": 0.1, "inversion": 0.3, "insertion": 0.2}

    def random(self, rng: Generator, count: int) -> Array:
        return rng.permuted(np.tile(np.arange(self.n), (count, 1)), axis=1)

    def valid(self, genomes: Array) -> Array:
        return np.asarray((np.sort(genomes, axis=1) == np.arange(self.n)).all(axis=1))

    @property
    def is_named(self) -> bool:
        return self.items is not None

    def decode(self, genomes: Array) -> Sequence[Any] | Array:
        return self.all_listed(genomes) if self.items else genomes.copy()

    def presented(self, genome: Array) -> Any:
        return self.listed(genome) if self.items else super().presented(genome)

    def listed(self, genome: Array) -> Any:
        return [self.items[index] for index in genome.tolist()] if self.items else genome.tolist()

    def unlisted(self, listed: Any) -> Array:
        return np.array(positions(self.items, listed)) if self.items else super().unlisted(listed)
