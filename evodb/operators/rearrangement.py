"""Operators that move material within one genome."""

from typing import Annotated, ClassVar

import numpy as np
from msgspec import Meta, field
from numpy.random import Generator

from evodb.arrays import Array, Ints
from evodb.events import Effect, Operations
from evodb.genomes.base import MAX_LENGTH, Genome
from evodb.gep.chromosome import GEP
from evodb.operators.base import Variation, distinct, listed, sites
from evodb.operators.regions import Regional
from evodb.randomness import below

Lengths = Annotated[list[Annotated[int, Meta(ge=1, le=MAX_LENGTH)]], Meta(min_length=1)]


class Rearrangement(Regional):
    kinds: ClassVar[tuple[str, ...]] = ("bits", "integers", "reals", "permutation")

    def misfit(self, genome: Genome) -> str | None:
        shared = isinstance(genome, GEP) or not np.ptp(genome.bounds, axis=1).any()
        return super().misfit(genome) or (None if shared else "its genes have different bounds")


class Inversion(Rearrangement):
    """Reverse a span; in GEP, within one head."""

    name = "inversion"
    effect = Effect.REVERSE
    kinds: ClassVar[tuple[str, ...]] = (*Rearrangement.kinds, "gep")

    def draw(self, rng: Generator, genome: Genome, genomes: Array) -> Operations | None:
        rows = self.chosen(rng, genomes)
        base, width = self.domains(rng, genome, len(rows))
        if width < 2:
            return None
        first, last = distinct(rng, width, len(rows))
        return Operations(self.effect, sites(rows, -1, base + first, base + last + 1))


class DcInversion(Inversion):
    name = "dc_inversion"
    kinds = ("gep",)
    region = "dc"


class Swap(Rearrangement):
    """Exchange two loci."""

    name = "swap"
    effect = Effect.MAP

    def draw(self, rng: Generator, genome: Genome, genomes: Array) -> Operations | None:
        if genome.length < 2:
            return None
        rows = self.chosen(rng, genomes)
        loci = np.column_stack(distinct(rng, genome.length, len(rows)))
        values = np.zeros(loci.size, genomes.dtype)
        operations = listed(self.effect, rows.repeat(2), loci.ravel(), values)
        operations.sources = loci[:, ::-1].flatten()
        return operations


class BlockMove(Rearrangement):
    """An operator on spans whose lengths are drawn from `lengths`."""

    lengths: Lengths = field(default_factory=lambda: [1, 2, 3])

    def spans(self, rng: Generator, count: int) -> Ints:
        return np.array(self.lengths)[below(rng, len(self.lengths), count)]


class Insertion(BlockMove):
    """Take a span out and put it back elsewhere."""

    name = "insertion"
    effect = Effect.MOVE

    def draw(self, rng: Generator, genome: Genome, genomes: Array) -> Operations | None:
        if genome.length < 2:
            return None
        rows = self.chosen(rng, genomes)
        spans = np.minimum(self.spans(rng, len(rows)), genome.length - 1)
        start = below(rng, genome.length - spans + 1, len(rows))
        target = below(rng, genome.length - spans, len(rows))
        target += target >= start
        return Operations(self.effect, sites(rows, -1, start, start + spans, target))


class Transposition(BlockMove):
    """Copy a span in elsewhere; the end drops off."""

    name = "transposition"
    effect = Effect.INSERT
    kinds: ClassVar[tuple[str, ...]] = ("bits", "integers", "reals")

    def draw(self, rng: Generator, genome: Genome, genomes: Array) -> Operations | None:
        rows = self.chosen(rng, genomes)
        base, width = self.domains(rng, genome, len(rows))
        spans = np.minimum(self.spans(rng, len(rows)), width)
        start = base + below(rng, width - spans + 1, len(rows))
        target = base + below(rng, width, len(rows))
        return Operations(self.effect, sites(rows, -1, start, start + spans, target, base + width))


class DcTransposition(Transposition):
    name = "dc_transposition"
    kinds = ("gep",)
    region = "dc"


class IsTransposition(BlockMove):
    """Copy any span of a gene's symbols into any head, not at its root."""

    name = "is_transposition"
    effect = Effect.INSERT
    kinds = ("gep",)

    def draw(self, rng: Generator, genome: Genome, genomes: Array) -> Operations | None:
        assert isinstance(genome, GEP)
        rows = self.chosen(rng, genomes)
        source, head = self.domains(rng, genome, len(rows))
        if head < 2:
            return None
        spans = np.minimum(self.spans(rng, len(rows)), genome.layout.dc_start)
        start = source + below(rng, genome.layout.dc_start - spans + 1, len(rows))
        base, _ = self.domains(rng, genome, len(rows))
        target = base + 1 + below(rng, head - 1, len(rows))
        return Operations(self.effect, sites(rows, -1, start, start + spans, target, base + head))


class RisTransposition(BlockMove):
    """From a point in a head, scan on to a function, and copy a span from there to the root."""

    name = "ris_transposition"
    effect = Effect.INSERT
    kinds = ("gep",)

    def draw(self, rng: Generator, genome: Genome, genomes: Array) -> Operations:
        assert isinstance(genome, GEP)
        rows = self.chosen(rng, genomes)
        base, head = self.domains(rng, genome, len(rows))
        places = np.arange(head)
        functions = genomes[rows[:, None], np.add.outer(base, places)] < len(genome.primitives)
        functions &= places >= below(rng, head, len(rows))[:, None]
        start = base + functions.argmax(axis=1)
        stop = np.minimum(start + self.spans(rng, len(rows)), base + genome.layout.dc_start)
        drawn = sites(rows, -1, start, stop, base, base + head)
        return Operations(self.effect, drawn[functions.any(axis=1)])


class GeneTransposition(Variation):
    """Move a gene to the front."""

    name = "gene_transposition"
    effect = Effect.MOVE
    kinds = ("gep",)

    def draw(self, rng: Generator, genome: Genome, genomes: Array) -> Operations | None:
        assert isinstance(genome, GEP)
        if genome.genes < 2:
            return None
        rows, length = self.chosen(rng, genomes), genome.layout.gene_length
        start = (1 + below(rng, genome.genes - 1, len(rows))) * length
        return Operations(self.effect, sites(rows, -1, start, start + length))


class GeneDuplication(Variation):
    """Copy one gene over another."""

    name = "gene_duplication"
    effect = Effect.INSERT
    kinds = ("gep",)

    def draw(self, rng: Generator, genome: Genome, genomes: Array) -> Operations | None:
        assert isinstance(genome, GEP)
        if genome.genes < 2:
            return None
        rows, length = self.chosen(rng, genomes), genome.layout.gene_length
        source = below(rng, genome.genes, len(rows))
        target = (source + 1 + below(rng, genome.genes - 1, len(rows))) % genome.genes
        spans = (gene * length for gene in (source, source + 1, target, target + 1))
        return Operations(self.effect, sites(rows, -1, *spans))
