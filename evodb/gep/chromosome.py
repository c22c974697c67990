"""The GEP encoding: multigenic chromosomes in Karva notation."""

from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from contextlib import suppress
from functools import cached_property, partial, reduce
from itertools import compress
from typing import Any, ClassVar

import numpy as np
from msgspec.structs import replace
from numpy.random import Generator

from evodb.arrays import Array, Floats, Ints, narrowest
from evodb.errors import EvodbError, unknown
from evodb.genomes.base import Genome, Region
from evodb.genomes.options import in_fixed_order
from evodb.gep.encoding import encode, encode_genes
from evodb.gep.expression import Call, Constant, Expression, Variable, nodes
from evodb.gep.formula import Formula
from evodb.gep.layout import Layout
from evodb.gep.notation import text
from evodb.gep.primitives import COMMUTATIVE, PRIMITIVES, PROTECTED, Primitive
from evodb.gep.weights import is_product, weighted
from evodb.randomness import below
from evodb.settings import Tree, plain
lazy from evodb.gep import karva
lazy from evodb.gep.tracer import ChromosomeTracer

MAX_HEAD, MAX_GENES, MAX_CONSTANTS, MAX_ARITY = 200, 64, 256, 3


class GEP(Genome, tag="gep"):
    """Chromosomes of `genes` genes over `functions` and the inputs named in `terminals`.

    In memory a chromosome is a row of floats: symbol codes, Dc indices and constants.
    """

    functions: Sequence[Any] = ("+", "-", "*", "/")  # names, or Primitive objects
    terminals: Sequence[str] = ()
    head: int = 8
    genes: int = 3
    linker: str = "+"
    constants: int = 0
    constant_range: tuple[float, float] = (-2.0, 2.0)
    protected: bool = False
    weights: dict[str, float] = {}  # noqa: RUF012 (msgspec copies it)

    dtype: ClassVar[type] = np.float64
    has_silent_loci: ClassVar[bool] = True
    zero_is_unviable: ClassVar[bool] = True

    def __post_init__(self) -> None:
        self.functions = in_fixed_order(self.functions)
        self.terminals = in_fixed_order(self.terminals)
        if not (1 <= self.head <= MAX_HEAD and 1 <= self.genes <= MAX_GENES):
            raise EvodbError(f"head is 1 to {MAX_HEAD}, and genes is 1 to {MAX_GENES}")
        if not 0 <= self.constants <= MAX_CONSTANTS:
            raise EvodbError(f"constants is 0 to {MAX_CONSTANTS}")
        if not 0 < self.constant_range[1] - self.constant_range[0] < np.inf:
            raise EvodbError("constant_range is [low, high], both finite")
        names = [primitive.name for primitive in self.primitives]
        if not names or len(set(names)) < len(names):
            raise EvodbError("functions needs one function or more, each listed once")
        if len(set(self.terminals)) < len(self.terminals):
            raise EvodbError("each terminal needs a name of its own")
        if self.link.arity != 2:
            raise EvodbError(f"the linker {self.linker!r} must take two arguments")
        if not all(0 < weight < np.inf for weight in self.weights.values()):
            raise EvodbError("weights must be positive")
        for name in self.weights:
            if name != "?":
                self._primitive(name)
        super().__post_init__()

    def _primitive(self, function: Any) -> Primitive:
        if isinstance(function, dict):  # a user's, as a run stores it
            function = Primitive(function["name"], function["arity"])
        if isinstance(function, Primitive):
            if function.name in PRIMITIVES or not function.name.isidentifier():
                raise EvodbError(f"a primitive of your own cannot be called {function.name!r}")
            if not 1 <= function.arity <= MAX_ARITY:
                raise EvodbError(f"a primitive takes 1 to {MAX_ARITY} arguments")
            return function
        if not isinstance(function, str):
            raise EvodbError("a function of your own is an evodb.Primitive(name, arity, function)")
        own = (self._primitive(other) for other in self.functions if not isinstance(other, str))
        known = PRIMITIVES | {primitive.name: primitive for primitive in own}
        if function not in known:
            raise unknown("function", function, known)
        return known[PROTECTED.get(function, function) if self.protected else function]

    @cached_property
    def primitives(self) -> list[Primitive]:
        return [self._primitive(function) for function in self.functions]

    @cached_property
    def link(self) -> Primitive:
        return self._primitive(self.linker)

    @property
    def commutes(self) -> bool:
        """Whether the order of the genes makes no difference to the function."""
        return self.link.name in COMMUTATIVE

    @cached_property
    def symbols(self) -> list[str]:
        """The name of each code: the functions, the inputs, then `?` if there are constants."""
        functions = [primitive.name for primitive in self.primitives]
        inputs = [f"`{name}`" if name in (*functions, "?") else name for name in self.terminals]
        return [*functions, *inputs, "?"] if self.constants else functions + inputs

    @cached_property
    def arities(self) -> Ints:
        arities = [primitive.arity for primitive in self.primitives]
        return np.array(arities + [0] * (len(self.terminals) + 1))

    @cached_property
    def layout(self) -> Layout:
        tail = self.head * (int(self.arities.max()) - 1) + 1
        dc_start = self.head + tail
        array = dc_start + tail if self.constants else dc_start
        return Layout(self.head, dc_start, array, array + self.constants, len(self.arities) - 1)

    @property
    def length(self) -> int:
        return self.genes * self.layout.gene_length

    def extent(self, region: Region) -> tuple[int, int]:
        """Where a region starts and stops within each gene."""
        head, dc_start, array, length, _ = self.layout
        extents = {"head": (0, head), "symbols": (0, dc_start), "dc": (dc_start, array)}
        return extents.get(region, (array, length))

    @cached_property
    def loci(self) -> dict[Region, Ints]:
        """The loci of each region, along the whole chromosome."""
        genes = np.arange(self.length).reshape(self.genes, -1)
        regions: tuple[Region, ...] = ("head", "symbols", "dc", "constants")
        return {region: genes[:, slice(*self.extent(region))].ravel() for region in regions}

    def region_loci(self, region: Region) -> Ints:
        return self.loci[region]

    def draw_regions(self, rng: Generator, region: Region, count: int) -> tuple[Ints, int]:
        start, stop = self.extent(region)
        return below(rng, self.genes, count) * self.layout.gene_length + start, stop - start

    @property
    def rearrangeable(self) -> bool:
        return True

    @cached_property
    def cuts(self) -> Ints:
        # Never inside an array of constants, which travels with its Dc domain.
        return np.setdiff1d(np.arange(1, self.length), self.loci["constants"])

    @cached_property
    def bounds(self) -> tuple[Array, Array]:
        low = np.full(self.length, float(len(self.primitives)))
        high = np.full(self.length, len(self.symbols) - 1.0)
        low[self.loci["head"]] = low[self.loci["dc"]] = 0
        high[self.loci["dc"]] = self.constants - 1
        low[self.loci["constants"]], high[self.loci["constants"]] = -1e300, 1e300
        return low, high

    @cached_property
    def spans(self) -> Floats:
        spans = np.zeros(self.length if self.constants else 0)
        spans[self.loci["constants"]] = self.constant_range[1] - self.constant_range[0]
        return spans

    @property
    def stored_type(self) -> str:
        return "<f8" if self.constants else narrowest(len(self.symbols) - 1)

    def default_operators(self) -> dict[str, Any]:
        mutation = min(0.5, 2 / len(self.loci["symbols"]))
        rates = {"mutation": mutation, "inversion": 0.1}
        rates |= {"is_transposition": 0.1, "ris_transposition": 0.1, "gene_transposition": 0.1}
        rates |= {"one_point": 0.3, "two_point": 0.3, "gene_recombination": 0.1}
        if self.constants:
            rates |= {"dc_mutation": mutation, "dc_inversion": 0.1, "dc_transposition": 0.1}
            rates |= {"constant_mutation": 0.01}
        return rates

    @cached_property
    def _chances(self) -> Floats:
        """The running total of the symbols' weights, from 0."""
        given = {
            name if name == "?" else self._primitive(name).name: weight
            for name, weight in self.weights.items()
        }
        return np.cumsum([0.0] + [given.get(name, 1.0) for name in self.symbols])

    def draw_symbols(self, unit: Floats, first: int | Ints, stop: int) -> Ints:
        """Turn uniform numbers into codes in [first, stop), by the symbols' weights."""
        low = self._chances[first]
        codes = self._chances.searchsorted(low + unit * (self._chances[stop] - low), "right") - 1
        return np.asarray(np.minimum(codes, stop - 1))

    def redraw(self, rng: Generator, loci: Ints) -> Array:
        head, dc_start, array, gene_length, _ = self.layout
        place, unit = loci % gene_length, rng.random(len(loci))
        first = np.where(place >= head, len(self.primitives), 0)
        values = self.draw_symbols(unit, first, len(self.symbols)).astype(float)
        if self.constants:
            low, high = self.constant_range
            values = np.where(place >= dc_start, np.floor(unit * self.constants), values)
            values = np.where(place >= array, low + unit * (high - low), values)
        return values

    def random(self, rng: Generator, count: int) -> Array:
        genomes = super().random(rng, count)
        if self.genes == 1:
            genomes[:, 0] = self.draw_symbols(rng.random(count), 0, len(self.primitives))
        return genomes

    def trees(self, genome: Array) -> list[Expression]:
        """Each gene's open reading frame, read breadth first."""
        return [self._tree(gene) for gene in genome.reshape(self.genes, -1).tolist()]

    def _tree(self, gene: list[float]) -> Expression:
        _, dc_start, array, _, constant_code = self.layout
        functions = self.primitives
        built: dict[int, Expression] = {}
        first_child, position, end, read = {}, 0, 1, 0
        while position < end:
            code = int(gene[position])
            if code < len(functions):
                first_child[position] = end
                end += functions[code].arity
            elif code == constant_code:
                built[position] = Constant(gene[array + int(gene[dc_start + read])])
                read += 1
            else:
                index = code - len(functions)
                built[position] = Variable(index, self.terminals[index])
            position += 1
        for position, first in reversed(first_child.items()):
            function = functions[int(gene[position])]
            children = tuple(built[child] for child in range(first, first + function.arity))
            built[position] = Call(function, children)
        return built[0]

    def expression(self, genome: Array, weights: Sequence[float] = ()) -> Expression:
        """The function that is scored. Fitted `weights` are for each gene (linked by +) or for
        the whole, as `gep.weights` lays them out."""
        terms = self.trees(genome)
        if not self.is_weighted(weights):
            terms = [reduce(lambda left, right: Call(self.link, (left, right)), terms)]
        return weighted(terms, weights) if len(weights) else terms[0]

    def decode(self, genomes: Array) -> list[Formula]:
        return list(map(self.formula, genomes))

    def formula(self, genome: Array, weights: Sequence[float] = ()) -> Formula:
        return Formula(self.expression(genome, weights), self.terminals)

    def phenotype(self, genome: Array, weights: Sequence[float] = ()) -> Formula:
        return self.formula(genome, weights)

    def is_weighted(self, weights: Sequence[float]) -> bool:
        return len(weights) > self.genes

    def genes_that_count(self, weights: Sequence[float]) -> list[bool]:
        if not len(weights):
            return [True] * self.genes
        counts = [abs(weight) > 0 for weight in weights[1 : self.genes + 1]]
        return counts if self.is_weighted(weights) else counts * self.genes

    def structure(self, genome: Array, weights: Sequence[float] = ()) -> Hashable:
        """The phenotype with all its constants alike."""
        blank = genome.copy()
        blank[self.loci["constants"]] = 0
        return self.identity(blank, weights)

    def identity(self, genome: Array, weights: Sequence[float] = ()) -> Hashable:
        """Genes that have no weight make no difference, nor does their order if they commute."""
        trees = self.trees(genome)
        if self.is_weighted(weights):
            trees = [tree for tree, weight in zip(trees, weights[1:], strict=False) if weight]
        genes = frozenset(Counter(trees).items()) if self.commutes else tuple(trees)
        return genes, is_product(weights, self.genes)

    @cached_property
    def tracer(self) -> Callable[[Array], ChromosomeTracer]:
        return partial(ChromosomeTracer, self)

    @property
    def coded_values(self) -> list[Any]:
        """The symbols, then the Dc indices."""
        return [*self.symbols, *range(self.constants)]

    def value_codes(self, loci: Ints, values: Array) -> Ints:
        place = loci % self.layout.gene_length
        codes = np.where(place >= self.layout.dc_start, values + len(self.symbols), values)
        return np.where(place >= self.layout.constants_start, -1, codes).astype(np.int64)

    @property
    def own_primitives(self) -> list[Primitive]:
        return [each for each in self.functions if isinstance(each, Primitive)]

    def stored_form(self) -> Tree:
        """Of a user's primitive, this keeps the name and the arity."""
        functions = [
            {"name": each.name, "arity": each.arity} if isinstance(each, Primitive) else each
            for each in self.functions
        ]
        return dict(plain(replace(self, functions=functions)))

    def gene_layout(self) -> tuple[int, set[int]]:
        layout = self.layout
        return layout.gene_length, {layout.head, layout.dc_start, layout.constants_start}

    def gene_texts(self, genome: Array) -> list[str]:
        """Each ORF, the symbols past it in brackets, and the constants that its `?`s read."""
        layout, listed, texts = self.layout, self.listed(genome), []
        for start, tree in zip(self._gene_starts, self.trees(genome), strict=True):
            gene, length = listed[start : start + layout.gene_length], len(list(nodes(tree)))
            parts = gene[:length]
            if length < layout.dc_start:
                parts.append(f"[{' '.join(gene[length : layout.dc_start])}]")
            if read := gene[layout.dc_start :][: gene[:length].count("?")]:
                values = (f"{gene[layout.constants_start + index]:.6g}" for index in read)
                parts.append(f" ? = {', '.join(values)}")
            texts.append(" ".join(parts))
        return texts

    @property
    def _gene_starts(self) -> range:
        return range(0, self.length, self.layout.gene_length)

    def presented(self, genome: Array) -> list[Any]:
        return self.listed(genome)

    def parse_seed(self, given: Any, rng: Generator, scaled: bool) -> Array:
        return encode(given, self, rng, scaled) if isinstance(given, str) else self.parse(given)

    def seed_from(
        self, source: Genome, genome: Array, weights: Sequence[float], scaled: bool
    ) -> Any:
        # Unless they are fitted again, the weights must become part of the formula.
        if isinstance(source, GEP) and (scaled or not len(weights)):
            if source.stored_form() == self.stored_form():
                return self.listed(genome)
            # Text would lose the genes' boundaries, and each gene gets a weight of its own.
            trees = list(compress(source.trees(genome), source.genes_that_count(weights)))
            if source.link.name == self.link.name and 0 < len(trees) <= self.genes:
                with suppress(EvodbError):  # the text may yet fit, in other functions or parts
                    return self.listed(encode_genes(trees, self))
        if (formula := source.formula(genome, () if scaled else weights)) is None:
            raise EvodbError(f"a genome of kind {source.kind} has no formula to start from")
        return text(formula.expression)

    def fingerprints(self, genomes: Array, ordered: bool = True) -> Array:
        return karva.read(genomes, self.layout, self.arities, ordered, False)[0]

    def coding(self, genomes: Array) -> Array:
        """Whether each locus is in an ORF or, past the tail, is read by a `?`."""
        return karva.read(genomes, self.layout, self.arities, True, True)[1]

    def listed(self, genome: Array) -> list[Any]:
        values = genome.tolist()
        for locus in self.loci["symbols"].tolist():
            values[locus] = self.symbols[int(values[locus])]
        for locus in self.loci["dc"].tolist():
            values[locus] = int(values[locus])
        return list(values)

    def all_listed(self, genomes: Array) -> list[Any]:
        """Whole columns at a time are several times quicker than `listed`."""
        cells, loci = np.empty(genomes.shape, object), self.loci
        codes = genomes[:, loci["symbols"]].astype(int)
        cells[:, loci["symbols"]] = np.array(self.symbols, object)[codes]
        cells[:, loci["dc"]] = genomes[:, loci["dc"]].astype(int)
        cells[:, loci["constants"]] = genomes[:, loci["constants"]]
        return list(cells.tolist())

    def described(self, genome: Array) -> Any:
        return {"genome": self.listed(genome), "formula": str(self.decode(genome[None])[0])}

    def unlisted(self, listed: Any) -> Array:
        codes = {name: code for code, name in enumerate(self.symbols)}
        for symbol in listed:
            if isinstance(symbol, str) and symbol not in codes:
                raise unknown("symbol", symbol, codes)
        return np.array([codes.get(symbol, symbol) for symbol in listed], float)

    def pack(self, genomes: Array) -> Array:
        if not self.constants:
            return super().pack(genomes)
        genes, array = genomes.reshape(len(genomes), self.genes, -1), self.layout.constants_start
        codes = genes[:, :, :array].astype(narrowest(len(self.symbols) - 1), order="C")
        constants = genes[:, :, array:].astype("<f8", order="C")
        parts = [part.view(np.uint8).reshape(len(genomes), -1) for part in (codes, constants)]
        return np.hstack(parts)

    @property
    def packed_constant_bytes(self) -> int:
        return 8 * self.genes * self.constants

    def unpack(self, packed: Array) -> Array:
        if not self.constants:
            return super().unpack(packed)
        count, split = len(packed), -self.packed_constant_bytes
        codes = packed[:, :split].copy().view(narrowest(len(self.symbols) - 1))
        constants = packed[:, split:].copy().view("<f8")
        parts = [part.reshape(count, self.genes, -1) for part in (codes, constants)]
        return np.concatenate(parts, axis=2).reshape(count, self.length)
