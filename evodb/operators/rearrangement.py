"""Operators that move material within one genome."""

from typing import Annotated, ClassVar

import numpy as np
from msgspec import Meta, field
from numpy.random import Generator

from evodb.arrays import Array, Ints
from evodb.events import ROW, START, STOP, TARGET, Effect, Operations
from evodb.genomes.base import MAX_LENGTH, Genome
from evodb.gep.chromosome import GEP
from evodb.jit import kernel
from evodb.operators import draws
from evodb.operators.base import GepVariation, distinct
from evodb.operators.draws import uniform
from evodb.operators.regions import Regional
from evodb.randomness import below

Lengths = Annotated[list[Annotated[int, Meta(ge=1, le=MAX_LENGTH)]], Meta(min_length=1)]


class Rearrangement(Regional):
    kinds: ClassVar[tuple[str, ...]] = ("bits", "integers", "reals", "permutation")

    def misfit(self, genome: Genome) -> str | None:
        if reason := super().misfit(genome):
            return reason
        return None if genome.rearrangeable else "its genes have different bounds"


class Inversion(Rearrangement):
    """Reverse a span; in GEP, within one head."""

    name = "inversion"
    effect = Effect.REVERSE
    kinds: ClassVar[tuple[str, ...]] = (*Rearrangement.kinds, "gep")

    def draw(self, rng: Generator, genome: Genome, genomes: Array) -> Operations | None:
        sites = self.chosen(rng, genomes)
        base, width = genome.draw_regions(rng, self.region, len(sites))
        if width < 2:
            return None
        first, last = distinct(rng, width, len(sites))
        return self.at(sites, base + first, base + last + 1)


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
        sites = self.chosen(rng, genomes)
        loci = np.column_stack(distinct(rng, genome.length, len(sites)))
        offsets, values = np.arange(0, loci.size + 1, 2), np.zeros(loci.size, genomes.dtype)
        return Operations(
            self.effect, sites, offsets, loci.ravel(), values, loci[:, ::-1].flatten()
        )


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
        sites = self.chosen(rng, genomes)
        _relocate(draws.seed(rng), sites, np.array(self.lengths), genome.length)
        return self.at(sites)


@kernel
def _relocate(seed: int, sites: Ints, lengths: Ints, length: int) -> None:
    """Give each site a span, and a target other than where the span already is."""
    for k in range(len(sites)):
        span = min(lengths[int(uniform(seed, 3 * k) * len(lengths))], length - 1)
        start = int(uniform(seed, 3 * k + 1) * (length - span + 1))
        target = int(uniform(seed, 3 * k + 2) * (length - span))
        sites[k, START], sites[k, STOP] = start, start + span
        sites[k, TARGET] = target + (target >= start)


class Transposition(BlockMove):
    """Copy a span in elsewhere; the end drops off."""

    name = "transposition"
    effect = Effect.INSERT
    kinds: ClassVar[tuple[str, ...]] = ("bits", "integers", "reals")

    def draw(self, rng: Generator, genome: Genome, genomes: Array) -> Operations | None:
        sites = self.chosen(rng, genomes)
        base, width = genome.draw_regions(rng, self.region, len(sites))
        spans = np.minimum(self.spans(rng, len(sites)), width)
        start = base + below(rng, width - spans + 1, len(sites))
        target = base + below(rng, width, len(sites))
        return self.at(sites, start, start + spans, target, base + width)


class DcTransposition(Transposition):
    name = "dc_transposition"
    kinds = ("gep",)
    region = "dc"


class IsTransposition(GepVariation, BlockMove):
    """Copy any span of a gene's symbols into any head, not at its root."""

    name = "is_transposition"
    effect = Effect.INSERT

    def draw_for_gep(self, rng: Generator, gep: GEP, genomes: Array) -> Operations | None:
        sites = self.chosen(rng, genomes)
        source, head = gep.draw_regions(rng, self.region, len(sites))
        if head < 2:
            return None
        spans = np.minimum(self.spans(rng, len(sites)), gep.layout.dc_start)
        start = source + below(rng, gep.layout.dc_start - spans + 1, len(sites))
        base, _ = gep.draw_regions(rng, self.region, len(sites))
        target = base + 1 + below(rng, head - 1, len(sites))
        return self.at(sites, start, start + spans, target, base + head)


class RisTransposition(GepVariation, BlockMove):
    """From a point in a head, scan on to a function, and copy a span from there to the root."""

    name = "ris_transposition"
    effect = Effect.INSERT

    def draw_for_gep(self, rng: Generator, gep: GEP, genomes: Array) -> Operations:
        sites = self.chosen(rng, genomes)
        base, head = gep.draw_regions(rng, self.region, len(sites))
        places = np.arange(head)
        symbols = genomes[sites[:, ROW, None], np.add.outer(base, places)]
        functions = symbols < len(gep.primitives)
        functions &= places >= below(rng, head, len(sites))[:, None]
        start = base + functions.argmax(axis=1)
        stop = np.minimum(start + self.spans(rng, len(sites)), base + gep.layout.dc_start)
        drawn = self.at(sites, start, stop, base, base + head)
        return Operations(self.effect, drawn.sites[functions.any(axis=1)])


class GeneTransposition(GepVariation):
    """Move a gene to the front."""

    name = "gene_transposition"
    effect = Effect.MOVE

    def draw_for_gep(self, rng: Generator, gep: GEP, genomes: Array) -> Operations | None:
        if gep.genes < 2:
            return None
        sites, length = self.chosen(rng, genomes), gep.layout.gene_length
        start = (1 + below(rng, gep.genes - 1, len(sites))) * length
        return self.at(sites, start, start + length)


class GeneDuplication(GepVariation):
    """Copy one gene over another."""

    name = "gene_duplication"
    effect = Effect.INSERT

    def draw_for_gep(self, rng: Generator, gep: GEP, genomes: Array) -> Operations | None:
        if gep.genes < 2:
            return None
        sites, length = self.chosen(rng, genomes), gep.layout.gene_length
        source = below(rng, gep.genes, len(sites))
        target = (source + 1 + below(rng, gep.genes - 1, len(sites))) % gep.genes
        start, destination = source * length, target * length
        return self.at(sites, start, start + length, destination, destination + length)
