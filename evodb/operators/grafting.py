"""GEP operators that edit the expression tree and write it back in Karva.

A point change to a Karva gene shifts every later argument. These keep the rest of the tree.
"""

from typing import ClassVar

import numpy as np
from numpy.random import Generator

from evodb.arrays import Array, Floats, Ints
from evodb.events import PARTNER, ROW, Effect, Operations
from evodb.gep.chromosome import GEP
from evodb.gep.karva import constant_locus
from evodb.gep.layout import Layout
from evodb.jit import helper, kernel
from evodb.operators import draws
from evodb.operators.base import GepVariation
from evodb.randomness import below

FRESH = -1  # in place of a donor's first locus: its symbols are new
_HOST, _DONOR = range(2)  # the two sides of a graft; each has its own links and uniform number


class Graft(GepVariation):
    """Replace a random subtree of a random gene with a subtree of a donor gene."""

    effect = Effect.MAP
    wraps: ClassVar[bool] = False  # whether the old subtree takes the place of a donor's leaf

    def donors(
        self, rng: Generator, gep: GEP, genomes: Array, rows: Ints, partners: Ints, genes: Ints
    ) -> tuple[Floats, Ints]:
        """The donor genes, and the source of the first locus of each."""
        raise NotImplementedError

    def sites(self, rng: Generator, genomes: Array) -> Ints:
        return self.chosen(rng, genomes)

    def draw_for_gep(self, rng: Generator, gep: GEP, genomes: Array) -> Operations:
        sites = self.sites(rng, genomes)
        rows, partners = sites[:, ROW], sites[:, PARTNER]
        genes = below(rng, gep.genes, len(rows))
        donors, origins = self.donors(rng, gep, genomes, rows, partners, genes)
        unit = rng.random((len(rows), 2))
        return grafted(gep, genomes, sites, genes, donors, origins, unit, self.wraps)


def grafted(
    gep: GEP,
    genomes: Array,
    sites: Ints,
    genes: Ints,
    donors: Floats,
    origins: Ints,
    unit: Floats,
    wraps: bool,
) -> Operations:
    """For each site, `unit` has two numbers from 0 to 1, which pick a node of host and donor."""
    hosts = genomes.reshape(len(genomes), gep.genes, -1)[sites[:, ROW], genes]
    starts = genes * gep.layout.gene_length
    offsets, loci, sources, values = _graft(
        hosts, starts, donors, origins, unit, wraps, gep.layout, gep.arities
    )
    return Operations(Effect.MAP, *draws.without_empty(sites, offsets), loci, values, sources)


def draw_constants(rng: Generator, gep: GEP, donors: Floats) -> None:
    """Give fresh donors random constants, and a Dc that reads them in turn."""
    if gep.constants:
        array_start = gep.layout.constants_start
        donors[:, array_start:] = rng.uniform(*gep.constant_range, (len(donors), gep.constants))
        dc = donors[:, gep.layout.dc_start : array_start]
        dc[:] = np.arange(dc.shape[1]) % gep.constants


class SubtreeRecombination(Graft):
    """The donor is any gene of a partner."""

    name = "subtree_recombination"

    def sites(self, rng: Generator, genomes: Array) -> Ints:
        sites, _ = self.paired(rng, genomes)
        return sites

    def donors(
        self, rng: Generator, gep: GEP, genomes: Array, rows: Ints, partners: Ints, genes: Ints
    ) -> tuple[Floats, Ints]:
        genes = below(rng, gep.genes, len(rows))
        donors = genomes.reshape(len(genomes), gep.genes, -1)[partners, genes]
        return donors, gep.length + genes * gep.layout.gene_length


class SubtreeTransposition(Graft):
    """The donor is the gene itself, so this often prunes it."""

    name = "subtree_transposition"

    def donors(
        self, rng: Generator, gep: GEP, genomes: Array, rows: Ints, partners: Ints, genes: Ints
    ) -> tuple[Floats, Ints]:
        donors = genomes.reshape(len(genomes), gep.genes, -1)[rows, genes]
        return donors, genes * gep.layout.gene_length


class SubtreeMutation(Graft):
    """The donor is a new tree of up to two functions."""

    name = "subtree_mutation"

    def donors(
        self, rng: Generator, gep: GEP, genomes: Array, rows: Ints, partners: Ints, genes: Ints
    ) -> tuple[Floats, Ints]:
        count, functions = len(rows), len(gep.primitives)
        donors = np.zeros((count, gep.layout.gene_length))
        width = min(2 * int(gep.arities.max()) + 1, gep.layout.dc_start)
        donors[:, :width] = gep.draw_symbols(
            rng.random((count, width)), functions, len(gep.symbols)
        )
        function_count = below(rng, 2, count) + 1 if self.wraps else below(rng, 3, count)
        for position in range(min(2, gep.head)):
            codes = gep.draw_symbols(rng.random(count), 0, functions)
            donors[:, position] = np.where(function_count > position, codes, donors[:, position])
        draw_constants(rng, gep, donors)
        return donors, np.full(count, FRESH)


class SubtreeInsertion(SubtreeMutation):
    """Put one or two new functions above a subtree."""

    name = "subtree_insertion"
    wraps = True


@helper
def link(gene: Floats, layout: Layout, arities: Ints, links: Ints) -> int:
    """The ORF's length. `links` gets each function's first child and each `?`'s constant."""
    position, end, constants = 0, 1, 0
    while position < end:
        code = int(gene[position])
        links[position] = end
        if code == layout.constant_code:
            links[position] = constant_locus(gene, 0, layout, constants)
            constants += 1
        end += arities[code]
        position += 1
    return end


@kernel
def _graft(
    hosts: Floats,
    starts: Ints,
    donors: Floats,
    origins: Ints,
    unit: Floats,
    wraps: bool,
    layout: Layout,
    arities: Ints,
) -> tuple[Ints, Ints, Ints, Floats]:
    """The entries that each graft writes; none where the new tree would not fit its gene."""
    count, width = hosts.shape
    offsets = np.zeros(count + 1, np.int64)
    loci, sources = np.empty(count * width, np.int64), np.empty(count * width, np.int64)
    values = np.empty(count * width)
    links = np.empty((2, width), np.int64)
    queue = np.empty(width + 3, np.int64)  # nodes of the host, and of the donor plus `width`
    used = 0
    for k in range(count):
        host, donor, start = hosts[k], donors[k], starts[k]
        cut = int(unit[k, _HOST] * link(host, layout, arities, links[_HOST]))
        length = link(donor, layout, arities, links[_DONOR])
        donor_root = width + (0 if origins[k] == FRESH else int(unit[k, _DONOR] * length))
        leaf = -1
        if wraps:  # The old subtree replaces a leaf of the donor, whose last node is always one.
            leaf = int(unit[k, _DONOR] * (length - 1)) + 1
            leaf = width + (leaf if arities[int(donor[leaf])] == 0 else length - 1)
        queue[0] = 0
        position, end, constants = 0, 1, 0
        while position < end:
            node = queue[position]
            node = donor_root if node == cut else cut if node == leaf else node
            side = node // width
            if side == _DONOR:
                gene, origin, node = donor, origins[k], node - width
            else:
                gene, origin = host, start
            code, linked = int(gene[node]), links[side, node]
            is_constant = code == layout.constant_code
            slot = layout.constants_start + constants
            if (arities[code] and position >= layout.head) or (is_constant and slot >= width):
                used = offsets[k]
                break
            # Write the symbol and, for a `?`, its constant, at the array's next place.
            for entry in range(1 + is_constant):
                locus, old = (slot, linked) if entry else (position, node)
                if origin + old != start + locus or origin == FRESH:
                    loci[used] = start + locus
                    sources[used] = -1 if origin == FRESH else origin + old
                    values[used] = gene[old] if origin == FRESH else 0.0
                    used += origin != FRESH or gene[old] != host[locus]
            if is_constant and host[layout.dc_start + constants] != constants:
                loci[used], sources[used] = start + layout.dc_start + constants, -1
                values[used] = constants
                used += 1
            constants += is_constant
            for child in range(arities[code]):
                queue[end] = side * width + linked + child
                end += 1
            position += 1
        offsets[k + 1] = used
    return offsets, loci[:used], sources[:used], values[:used]
