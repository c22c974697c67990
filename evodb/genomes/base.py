"""What every encoding provides."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any, ClassVar, Literal

import numpy as np
from msgspec import Struct
from numpy.random import Generator
from xxhash import xxh3_64_intdigest

from evodb.arrays import NO_FLOATS, Array, Floats, Ints
from evodb.errors import EvodbError

MAX_LENGTH = 100_000

# The parts of a GEP gene to which an operator may keep. Any other genome is all one region.
Region = Literal["head", "symbols", "dc", "constants"]


class Genome(Struct, tag_field="kind", dict=True, forbid_unknown_fields=True):
    """An encoding. Its methods work on matrices with one row for each genome."""

    dtype: ClassVar[type] = np.int64

    def __post_init__(self) -> None:
        if not 1 <= self.length <= MAX_LENGTH:
            raise EvodbError(f"a genome has 1 to {MAX_LENGTH:,} loci, not {self.length:,}")

    @property
    def kind(self) -> str:
        return str(self.__struct_config__.tag)

    @property
    def length(self) -> int:
        raise NotImplementedError

    @cached_property
    def bounds(self) -> tuple[Array, Array]:
        """The lowest and highest value of each locus."""
        raise NotImplementedError

    @cached_property
    def spans(self) -> Floats:
        """For diversity: the range of each continuous locus, or 0. Empty if all are discrete."""
        return NO_FLOATS

    @cached_property
    def scales(self) -> Floats:
        """A row for each locus: its bounds, whether it is continuous, and whether logarithmic."""
        continuous = self.spans > 0 if len(self.spans) else np.zeros(self.length)
        return np.column_stack((*self.bounds, continuous, np.zeros(self.length)))

    @cached_property
    def mutable(self) -> Ints:
        """The loci that point mutation may change."""
        return np.arange(self.length)

    @cached_property
    def ordered(self) -> Ints:
        """The loci on which arithmetic makes sense."""
        return np.arange(self.length)

    @cached_property
    def cuts(self) -> Ints:
        """Where recombination may cut."""
        return np.arange(1, self.length)

    def region_loci(self, region: Region) -> Ints:
        """The loci of a region that point mutation may change."""
        return self.mutable

    def draw_regions(self, rng: Generator, region: Region, count: int) -> tuple[int | Ints, int]:
        """Where the region starts, in a random gene for each of `count`, and its width."""
        return 0, self.length

    @property
    def rearrangeable(self) -> bool:
        """Whether a value stays valid wherever in its region it is moved."""
        return not np.ptp(self.bounds, axis=1).any()

    @property
    def stored_type(self) -> str:
        """The NumPy type in which a value is stored."""
        raise NotImplementedError

    def default_operators(self) -> dict[str, Any]:
        raise NotImplementedError

    def redraw(self, rng: Generator, loci: Ints) -> Array:
        """A random value for each of `loci`."""
        low, high = self.bounds[0][loci], self.bounds[1][loci]
        unit = rng.random(len(loci))
        values = low + np.floor(unit * (high - low + 1))
        if len(self.spans):
            values = np.where(self.spans[loci] > 0, low + unit * (high - low), values)
        return np.asarray(np.minimum(values, high), self.dtype)

    def mutate(self, rng: Generator, loci: Ints, values: Array) -> Array:
        """What point mutation writes over `values`."""
        return self.redraw(rng, loci)

    def random(self, rng: Generator, count: int) -> Array:
        return self.redraw(rng, np.tile(np.arange(self.length), count)).reshape(count, self.length)

    def valid(self, genomes: Array) -> Array:
        """Whether each row, of any numeric type, is a genome of this kind."""
        low, high = self.bounds
        whole = genomes == np.floor(genomes)
        if len(self.spans):
            whole |= self.spans > 0
        return np.asarray((whole & (genomes >= low) & (genomes <= high)).all(axis=1))

    def decode(self, genomes: Array) -> Sequence[Any] | Array:
        """The phenotypes that a fitness function gets. They share no memory with the genomes."""
        return genomes.copy()

    def listed(self, genome: Array) -> Any:
        """One genome as JSON values."""
        return genome.tolist()

    def described(self, genome: Array) -> Any:
        """One genome as JSON for an outside program or a lab: what there is to score."""
        return self.listed(genome)

    def unlisted(self, listed: Any) -> Array:
        """The inverse of `listed`, unchecked."""
        return np.asarray(listed, float)

    def parse(self, listed: Any) -> Array:
        """One genome from outside, or the reason why it does not fit."""
        try:
            genome = self.unlisted(listed)
        except (TypeError, ValueError) as error:
            raise EvodbError(f"not a {self.kind} genome: {error}") from None
        if genome.shape != (self.length,):
            raise EvodbError(f"it has {genome.size} values, and the genome has {self.length}")
        if not self.valid(genome[None])[0]:
            raise EvodbError(self.misfit(genome))
        return genome.astype(self.dtype)

    def misfit(self, genome: Array) -> str:
        """Why a row is not valid."""
        low, high = self.bounds
        for locus in np.flatnonzero(~((genome >= low) & (genome <= high))):
            return f"{genome[locus]:g} at locus {locus} is outside {low[locus]} to {high[locus]}"
        return f"its values do not make a {self.kind} genome"

    def fingerprints(self, genomes: Array) -> Array:
        """A 64-bit key for each row, which is the same for the same phenotype."""
        return np.array([xxh3_64_intdigest(row.data) for row in genomes], np.uint64)

    def pack(self, genomes: Array) -> Array:
        """The stored bytes, one row for each genome."""
        return np.ascontiguousarray(genomes, self.stored_type).view(np.uint8)

    def unpack(self, packed: Array) -> Array:
        """The inverse of `pack`."""
        return np.ascontiguousarray(packed).view(self.stored_type).astype(self.dtype)
