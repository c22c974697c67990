"""What every encoding provides."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from functools import cached_property
from typing import Any, ClassVar, Literal

import numpy as np
from msgspec import Struct
from numpy.random import Generator

from evodb.arrays import NO_FLOATS, Array, Flags, Floats, Ints, first_true
from evodb.errors import EvodbError
from evodb.floats import as_floats
from evodb.settings import Tree, plain
lazy from evodb.genomes.hashing import row_hashes
lazy from evodb.genomes.tracer import Tracer

MAX_LENGTH = 100_000

# The parts of a GEP gene to which an operator may keep. Any other genome is all one region.
Region = Literal["head", "symbols", "dc", "constants"]


class Genome(Struct, tag_field="kind", dict=True, forbid_unknown_fields=True):
    """An encoding. Its methods work on matrices with one row for each genome."""

    dtype: ClassVar[type] = np.int64
    has_silent_loci: ClassVar[bool] = False  # whether some loci may have no part in the phenotype
    zero_is_unviable: ClassVar[bool] = False  # when maximising, as GEP's textbook has it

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
        fits = (genomes >= low) & (genomes <= high)
        if np.count_nonzero(self.spans) < self.length:  # some loci hold whole numbers
            whole = genomes == np.floor(genomes)
            fits &= whole | (self.spans > 0) if len(self.spans) else whole
        return np.asarray(fits.all(axis=1))

    def decode(self, genomes: Array) -> Sequence[Any] | Array:
        """The phenotypes that a fitness function gets. They share no memory with the genomes."""
        return genomes.copy()

    def phenotype(self, genome: Array, weights: Sequence[float] = ()) -> Any:
        """What one genome was scored as, given any weights that were fitted to it."""
        return self.decode(genome[None])[0]

    def formula(self, genome: Array, weights: Sequence[float] = ()) -> Any:
        """The phenotype if it is a `Formula`, or else None."""
        return None

    def identity(self, genome: Array, weights: Sequence[float] = ()) -> Hashable:
        """A value that is equal for the same phenotype."""
        return genome.tobytes()

    def coding(self, genomes: Array) -> Array:
        """Whether each locus has a part in the phenotype."""
        return np.ones(genomes.shape, bool)

    def trees(self, genome: Array) -> list[Any]:
        """Each gene's expression, if the genome is a formula."""
        return []

    def is_weighted(self, weights: Sequence[float]) -> bool:
        """Whether these fitted weights have one for each gene."""
        return False

    def genes_that_count(self, weights: Sequence[float]) -> list[bool]:
        """Whether each gene has a part in what was scored. NaN stands for a fit that failed."""
        return [True]

    def counting(self, genome: Array, weights: Sequence[float]) -> Flags:
        """Whether each locus codes, and does so in a gene that counts."""
        counts = self.genes_that_count(weights)
        return np.asarray(
            self.coding(genome[None])[0] & np.repeat(counts, self.length // len(counts))
        )

    def structure(self, genome: Array, weights: Sequence[float] = ()) -> Hashable:
        """Equal for phenotypes that differ only in numbers to tune; None if it has nothing else."""
        return None

    @property
    def derived_loci(self) -> list[int]:
        """Those whose `locus_values` follow from several stored numbers."""
        return []

    def differing(self, one: Array, other: Array) -> Flags:
        """Whether two genomes have different `locus_values`, at each locus."""
        return np.asarray(one != other)

    @cached_property
    def tracer(self) -> Callable[[Array], Tracer]:
        """Given copies, makes what carries out operations on them and follows each locus."""
        return Tracer

    @property
    def is_named(self) -> bool:
        """Whether users know it only by names, and never by the numbers that are stored."""
        return False

    @property
    def gene_names(self) -> list[str] | None:
        """What the user calls each of the values in `listed`, if they have names."""
        return None

    @cached_property
    def parameter_names(self) -> list[str]:
        """What a table calls each of the values in `described`."""
        example = self.described(self.random(np.random.default_rng(0), 1)[0])
        return self.gene_names or [f"x{place}" for place in range(len(example))]

    @property
    def locus_labels(self) -> list[str] | None:
        """What answers call each locus, if it is a parameter: a gene's name, or x0 and so on."""
        return self.locus_names or (
            self.parameter_names if self.kind in ("reals", "integers") else None
        )

    @property
    def parameter_loci(self) -> dict[str, slice]:
        width = self.length // len(names := self.parameter_names)
        return {name: slice(k * width, (k + 1) * width) for k, name in enumerate(names)}

    @property
    def varying_names(self) -> list[str]:
        """The parameters that are not pinned."""
        return self.parameter_names

    @property
    def unconditional_names(self) -> list[str]:
        """The parameters that every individual has."""
        return self.parameter_names

    def parameters(self, genome: Array) -> dict[str, Any]:
        """One genome's decoded values by name."""
        return dict(zip(self.parameter_names, self.described(genome), strict=True))

    def from_parameters(self, values: Mapping[str, Any], rng: Generator) -> Array:
        """The inverse of `parameters`, or the reason why the values do not fit."""
        if missing := [name for name in self.parameter_names if name not in values]:
            raise EvodbError(f"{missing[0]} is missing")
        return self.parse([values[name] for name in self.parameter_names])

    @property
    def locus_names(self) -> list[str] | None:
        """What the user calls each locus, if loci have names."""
        return None

    def locus_values(self, genome: Array) -> list[Any]:
        """What each locus of one genome holds, as a JSON value."""
        return list(self.listed(genome))

    @property
    def coded_values(self) -> list[Any]:
        """What each of `value_codes` stands for."""
        return []

    def value_codes(self, loci: Ints, values: Array) -> Ints:
        """A code for each value at a locus, or -1 where it is a plain number."""
        return np.full(len(loci), -1)

    @property
    def own_primitives(self) -> list[Any]:
        """The user's own functions that a phenotype may call."""
        return []

    def stored_form(self) -> Tree:
        """The encoding as its table in the settings."""
        return dict(plain(self))

    def gene_layout(self) -> tuple[int, set[int]]:
        """The length of a gene, and the places in it at which a new region begins."""
        return self.length, set()

    def gene_texts(self, genome: Array) -> list[str]:
        """Each gene written out, if the genome is made of genes that have a structure."""
        return []

    def presented(self, genome: Array) -> Any:
        """One genome as Python users get it."""
        return genome.astype(np.result_type(genome.dtype, np.int64))

    def all_listed(self, genomes: Array) -> list[Any]:
        return list(map(self.listed, genomes))

    def listed(self, genome: Array) -> Any:
        """One genome as JSON values."""
        return genome.tolist()

    def described(self, genome: Array) -> Any:
        """One genome as JSON for an outside program or a lab: what there is to score."""
        return self.listed(genome)

    def unlisted(self, listed: Any) -> Array:
        """The inverse of `listed`, unchecked."""
        return as_floats(listed, "its values")

    def parse(self, listed: Any) -> Array:
        """One genome from outside, or the reason why it does not fit."""
        try:
            genome = self.unlisted(listed)
        except (TypeError, ValueError) as error:
            raise EvodbError(f"not a genome of kind {self.kind}: {error}") from None
        if genome.shape != (self.length,):
            raise EvodbError(f"it has {genome.size} values, and the genome has {self.length}")
        if not self.valid(genome[None])[0]:
            raise EvodbError(self.misfit(genome))
        return genome.astype(self.dtype)

    def parse_outside(self, phenotype: Any) -> Array:
        """What an outside optimiser wants scored."""
        return self.parse(phenotype)

    def revised(self, genome: Array, listed: Any) -> Array:
        """`genome`, changed to have the values that a user's repair returned for it."""
        return self.parse(listed)

    def parse_seed(self, given: Any, rng: Generator, scaled: bool) -> Array:
        """A starting solution. `scaled`: least squares will fit weights to it."""
        return self.parse(given)

    def seed_from(
        self, source: Genome, genome: Array, weights: Sequence[float], scaled: bool
    ) -> Any:
        """What `parse_seed` takes for a solution of another encoding, with its meaning kept."""
        values = source.described(genome)
        if isinstance(values, dict):
            raise EvodbError(f"a genome of kind {source.kind} cannot start one of kind {self.kind}")
        return values

    def misfit(self, genome: Array) -> str:
        """Why a row is not valid."""
        low, high = self.bounds
        if (locus := first_true(~((genome >= low) & (genome <= high)))) is not None:
            return f"{genome[locus]:g} at locus {locus} is outside {low[locus]} to {high[locus]}"
        return f"its values do not make a genome of kind {self.kind}"

    def fingerprints(self, genomes: Array) -> Array:
        """A 64-bit key for each row, which is the same for the same phenotype."""
        return row_hashes(genomes)

    def pack(self, genomes: Array) -> Array:
        """The stored bytes, one row for each genome."""
        return np.ascontiguousarray(genomes, self.stored_type).view(np.uint8)

    @property
    def packed_width(self) -> int:
        return int(self.pack(np.zeros((1, self.length), self.dtype)).shape[1])

    @property
    def packed_constant_bytes(self) -> int:
        """How many of those, at the end, are a chromosome's constants."""
        return 0

    def unpack(self, packed: Array) -> Array:
        """The inverse of `pack`."""
        return np.ascontiguousarray(packed).view(self.stored_type).astype(self.dtype)
