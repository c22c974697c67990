"""Named genes of several types."""

import math
from collections.abc import Callable, Hashable, Mapping, Sequence
from functools import cached_property, partial
from itertools import accumulate, compress, pairwise
from typing import Any, ClassVar

import numpy as np
from numpy.random import Generator

from evodb.arrays import Array, Flags, Floats, Ints
from evodb.errors import EvodbError, require
from evodb.genomes.base import Genome
from evodb.genomes.conditions import Condition, active, conditions
from evodb.genomes.genes import Choice, Gene, Integer, Order, Pinned, Real
from evodb.genomes.options import Option, as_python, is_collection
from evodb.genomes.vectors import Permutation
from evodb.settings import Tree, parse, plain
lazy from evodb.genomes.tracer import CanonicalTracer, Tracer

_TYPES = {str(kind.__struct_config__.tag): kind for kind in (Real, Integer, Choice, Order)}


class Mixed(Genome, tag="mixed"):
    """Named genes, as in `Mixed({"rate": Real(1e-4, 1, log=True), "depth": Integer(1, 9)})`.

    A gene is a `Real`, `Integer`, `Choice` or `Permutation`, or a plain value that is pinned.
    The fitness function gets a dict of the genes that are active: those whose `when` holds.
    """

    genes: Mapping[str, Any]

    dtype: ClassVar[type] = np.float64

    def __post_init__(self) -> None:
        require(isinstance(self.genes, Mapping), "a mixed genome is a dict of names and genes")
        self.genes = {name: _gene(name, given) for name, given in self.genes.items()}
        super().__post_init__()
        _ = self.conditions  # working them out refuses those that are wrong

    @property
    def length(self) -> int:
        return len(self._owners)

    @cached_property
    def _owners(self) -> list[Gene]:
        """The gene of each locus."""
        return [gene for gene in self.genes.values() for _ in range(gene.width)]

    @cached_property
    def _loci(self) -> dict[str, slice]:
        edges = accumulate((gene.width for gene in self.genes.values()), initial=0)
        spans = (slice(start, stop) for start, stop in pairwise(edges))
        return dict(zip(self.genes, spans, strict=True))

    @cached_property
    def conditions(self) -> list[Condition]:
        return conditions(self.genes, self._loci)

    @cached_property
    def _orders(self) -> dict[str, slice]:
        """The loci of each permutation."""
        return {name: at for name, at in self._loci.items() if isinstance(self.genes[name], Order)}

    @cached_property
    def bounds(self) -> tuple[Array, Array]:
        low, high = np.array([gene.bounds for gene in self._owners], float).T.copy()
        return low, high

    @cached_property
    def spans(self) -> Floats:
        low, high = self.bounds
        return np.where([gene.is_continuous for gene in self._owners], high - low, 0.0)

    @cached_property
    def logarithmic(self) -> Flags:
        return np.array([gene.is_logarithmic for gene in self._owners], bool)

    @cached_property
    def scales(self) -> Floats:
        return np.column_stack((*self.bounds, self.spans > 0, self.logarithmic))

    @cached_property
    def mutable(self) -> Ints:
        free = np.flatnonzero([not gene.is_pinned for gene in self._owners])
        return free if len(free) else np.arange(self.length)  # operators need a locus to pick

    @cached_property
    def ordered(self) -> Ints:
        return np.flatnonzero([gene.is_ordered and not gene.is_pinned for gene in self._owners])

    @property
    def stored_type(self) -> str:
        return "<f8"

    def stored_form(self) -> Tree:
        genes = {name: gene.stored_form() for name, gene in self.genes.items()}
        return dict(plain({"kind": self.kind, "genes": genes}))

    def default_operators(self) -> dict[str, Any]:
        rate = 1 / max(2, len(self.mutable))
        nudge = {"polynomial": rate} if len(self.ordered) else {}
        return {"uniform": 0.7, "mutation": rate / 2, **nudge}

    def redraw(self, rng: Generator, loci: Ints) -> Array:
        values = super().redraw(rng, loci)
        scaled = self.logarithmic[loci]
        low, high = (limit[loci[scaled]] for limit in self.bounds)
        whole = self.spans[loci[scaled]] == 0
        margin = np.where(whole, 0.5, 0.0)  # a whole number stands for all that round to it
        drawn = np.exp(rng.uniform(np.log(low - margin), np.log(high + margin)))
        values[scaled] = np.where(whole, np.rint(drawn), drawn).clip(low, high)
        return values

    def coding(self, genomes: Array) -> Flags:
        return active(self.conditions, genomes)

    def _placed(self, genomes: Array) -> Floats:
        """The rows with each key of a permutation replaced by its item's place."""
        rows = np.add(genomes, 0.0, order="C")  # a copy, in which -0.0 is 0.0
        for loci in self._orders.values():
            rows[:, loci] = Order.places(rows[:, loci])
        return rows

    @property
    def derived_loci(self) -> list[int]:
        return [locus for at in self._orders.values() for locus in range(at.start, at.stop)]

    def differing(self, one: Array, other: Array) -> Flags:
        return np.asarray(self._placed(one[None])[0] != self._placed(other[None])[0])

    def _canonical(self, genomes: Array) -> Floats:
        """Rows that have the same bytes just where the phenotypes are the same."""
        rows = self._placed(genomes)
        if self.conditions:
            rows[~self.coding(genomes)] = 0
        return rows

    def fingerprints(self, genomes: Array) -> Array:
        return super().fingerprints(self._canonical(genomes))

    def identity(self, genome: Array, weights: Sequence[float] = ()) -> Hashable:
        return self._canonical(genome[None]).tobytes()

    @cached_property
    def tracer(self) -> Callable[[Array], Tracer]:
        if self.conditions or self._orders:
            return partial(CanonicalTracer, canonical=self._canonical)
        return Tracer

    @cached_property
    def _readers(self) -> list[tuple[str, Callable[[Any], Any], int | slice]]:
        """Each gene's name, what gives its value, and the part of a row that this takes."""
        return [
            (name, gene.value, self._orders.get(name, self._loci[name].start))
            for name, gene in self.genes.items()
        ]

    def decode(self, genomes: Array) -> list[dict[str, Any]]:
        readers, rows = self._readers, genomes.tolist()
        if not self.conditions:
            return [{name: value(row[at]) for name, value, at in readers} for row in rows]
        firsts = [loci.start for loci in self._loci.values()]
        return [
            {name: value(row[at]) for name, value, at in compress(readers, flags)}
            for row, flags in zip(rows, self.coding(genomes)[:, firsts].tolist(), strict=True)
        ]

    def described(self, genome: Array) -> dict[str, Any]:
        return self.decode(genome[None])[0]

    def presented(self, genome: Array) -> dict[str, Any]:
        return self.described(genome)

    def all_listed(self, genomes: Array) -> list[Any]:
        return [list(map(values.get, self.genes)) for values in self.decode(genomes)]

    def listed(self, genome: Array) -> Any:
        """The value of each gene, or None for one that is inactive."""
        return self.all_listed(genome[None])[0]

    @property
    def is_named(self) -> bool:
        return True

    @property
    def gene_names(self) -> list[str]:
        return list(self.genes)

    @property
    def parameter_loci(self) -> dict[str, slice]:
        return self._loci

    def structure(self, genome: Array, weights: Sequence[float] = ()) -> Hashable:
        """The choices and the orders."""
        unordered = np.setdiff1d(self.mutable, self.ordered)
        loci = np.union1d(unordered, np.array(self.derived_loci, np.int64))
        return self._canonical(genome[None])[0, loci].tobytes() if len(loci) else None

    @property
    def varying_names(self) -> list[str]:
        return [name for name, gene in self.genes.items() if not gene.is_pinned]

    @property
    def unconditional_names(self) -> list[str]:
        return [name for name, gene in self.genes.items() if not gene.when]

    def parameters(self, genome: Array) -> dict[str, Any]:
        return self.described(genome)

    def from_parameters(self, values: Mapping[str, Any], rng: Generator) -> Array:
        return self.parse_seed(values, rng, scaled=False)

    @property
    def locus_names(self) -> list[str]:
        names: list[str] = []
        for name, gene in self.genes.items():
            is_order = isinstance(gene, Order)
            names += [f"place of {item} in {name}" for item in gene.members] if is_order else [name]
        return names

    def locus_values(self, genome: Array) -> list[Any]:
        """An item of a permutation has its place, from 0. An inactive gene keeps its value."""
        values: list[Any] = []
        for name, gene in self.genes.items():
            numbers = genome[self._loci[name]]
            is_order = isinstance(gene, Order)
            values += Order.places(numbers).tolist() if is_order else [gene.value(numbers.item())]
        return values

    def seed_from(
        self, source: Genome, genome: Array, weights: Sequence[float], scaled: bool
    ) -> Any:
        if not isinstance(source, Mixed):
            raise EvodbError(f"a genome of kind {source.kind} has no names to go by")
        values = source.described(genome)
        for name, value in values.items():
            gene = self.genes.get(name)
            if type(gene) is not Choice or type(source.genes[name]) is not Choice:
                continue
            if repr(value) not in map(repr, gene.options):  # the option 1 is not the option 1.0
                raise EvodbError(f"{name} has no option {value!r}")
        return values

    def parse(self, listed: Any) -> Array:
        return self._written(listed, self.bounds[0], keepable=np.zeros(self.length, bool))

    def parse_seed(self, given: Any, rng: Generator, scaled: bool) -> Array:
        """Inactive genes that are left out get random values, as in any other founder."""
        return self._written(given, self.random(rng, 1)[0], keepable=np.zeros(self.length, bool))

    def revised(self, genome: Array, listed: Any) -> Array:
        """A gene that the revision makes active, and gives no value, has the one that it held."""
        return self._written(listed, genome, keepable=~self.coding(genome[None])[0])

    def _written(self, listed: Any, old: Array, keepable: Flags) -> Array:
        """`old` with the user's values written over it. These may leave out a gene that is
        pinned, inactive or at `keepable` loci."""
        values, genome = self._by_name(listed), old.copy()
        unset = []
        for name, gene in self.genes.items():
            loci = self._loci[name]
            if name in values:
                try:
                    genome[loci] = gene.stored(values[name], old[loci])
                except EvodbError as error:
                    if values[name] is not None or not gene.when:  # None may mean "inactive"
                        raise EvodbError(f"{name} is {error}") from None
                    unset.append(name)
            elif not (gene.is_pinned or keepable[loci.start]):
                if not gene.when:
                    raise EvodbError(f"{name} is missing; its genes are {', '.join(self.genes)}")
                unset.append(name)
        is_active = self.coding(genome[None])[0]
        if missing := [name for name in unset if is_active[self._loci[name].start]]:
            when, held = self.genes[missing[0]].when, self.described(genome)
            reason = " and ".join(f"{name} is {held[name]!r}" for name in when)
            raise EvodbError(f"{missing[0]} needs a value when {reason}")
        return genome

    def _by_name(self, listed: Any) -> Mapping[str, Any]:
        if isinstance(listed, Mapping):
            if strangers := [name for name in listed if name not in self.genes]:
                names = ", ".join(self.genes)
                raise EvodbError(f"there is no gene {strangers[0]!r}; its genes are {names}")
            return listed
        require(is_collection(listed), f"a mixed genome is a dict of values, not {listed!r}")
        values, count = list(listed), len(self.genes)
        require(len(values) == count, f"it has {len(values)} values, and the genome has {count}")
        return dict(zip(self.genes, values, strict=True))


def _gene(name: str, given: Any) -> Gene:
    """From what Python or an experiment file gives."""
    given = as_python(given)
    if isinstance(given, Gene):
        return given
    if isinstance(given, Permutation):
        return Order(given.n, given.items, when=given.when)
    if isinstance(given, Option):
        require(not (isinstance(given, float) and math.isnan(given)), f"the gene {name} is NaN")
        return Pinned([given])
    if isinstance(given, dict):
        fields = dict(given)
        kind = str(fields.pop("type", None))
        require(kind in _TYPES, f"genes.{name}.type is one of {', '.join(_TYPES)}")
        return parse(fields, _TYPES[kind], f"genes.{name}.")
    raise EvodbError(
        f"the gene {name} is a Real, Integer, Choice or Permutation, or one value to pin, "
        f"not {given!r}"
    )
