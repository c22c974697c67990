"""Compiled reading of Karva genes: which loci code, and what identifies a phenotype."""

import numpy as np

from evodb.arrays import Array, Flags, Floats, Ints
from evodb.gep.chromosome import Layout
from evodb.jit import helper, kernel


@helper
def read_frame(row: Floats, start: int, layout: Layout, arities: Ints) -> tuple[int, int]:
    """The length of the ORF of the gene at `start`, and how many constants it reads."""
    position, end, constants = 0, 1, 0
    while position < end:
        code = np.uint32(row[np.uint32(start + position)])
        end += arities[code]
        constants += code == layout.constant_code
        position += 1
    return end, constants


@helper
def constant_locus(row: Floats, start: int, layout: Layout, index: int) -> int:
    """Where the value of a gene's `index`th `?` lies."""
    return start + layout.constants_start + int(row[start + layout.dc_start + index])


@helper
def mark_coding(row: Floats, layout: Layout, arities: Ints, flags: Flags) -> None:
    for locus in range(len(flags)):
        flags[locus] = False
    for start in range(0, len(row), layout.gene_length):
        end, constants = read_frame(row, start, layout, arities)
        for position in range(end):
            flags[start + position] = True
        for index in range(constants):
            flags[start + layout.dc_start + index] = True
            flags[constant_locus(row, start, layout, index)] = True


@kernel
def coding(genomes: Floats, layout: Layout, arities: Ints) -> Flags:
    flags = np.empty(genomes.shape, np.bool_)
    for row in range(len(genomes)):
        mark_coding(genomes[row], layout, arities, flags[row])
    return flags


@helper
def mixed(state: np.uint64, word: np.uint64) -> np.uint64:
    """Fold a word into a hash. The shift brings the well-mixed high bits down."""
    state = (state ^ word) * np.uint64(0x9E3779B97F4A7C15)
    state = (state ^ (state >> np.uint64(32))) * np.uint64(0xD6E8FEB86659FD93)
    return state ^ (state >> np.uint64(32))


@helper
def gene_key(row: Floats, start: int, layout: Layout, arities: Ints) -> np.uint64:
    """A hash of one gene's ORF and of the constants that it reads."""
    end, constants = read_frame(row, start, layout, arities)
    key = np.uint64(1)
    for position in range(end):
        key = mixed(key, np.float64(row[np.uint32(start + position)]).view(np.uint64))
    for index in range(constants):
        key = mixed(key, np.float64(row[constant_locus(row, start, layout, index)]).view(np.uint64))
    return key


@kernel
def fingerprints(genomes: Floats, layout: Layout, arities: Ints, ordered: bool) -> Array:
    """A hash of each chromosome's genes: in their order, or else as a multiset."""
    keys = np.empty(len(genomes), np.uint64)
    for row in range(len(genomes)):
        keys[row] = chromosome_key(genomes[row], layout, arities, ordered)
    return keys


@helper
def chromosome_key(row: Floats, layout: Layout, arities: Ints, ordered: bool) -> np.uint64:
    key = np.uint64(0)
    for start in range(0, len(row), layout.gene_length):
        gene = gene_key(row, start, layout, arities)
        key = mixed(key, gene) if ordered else key + gene
    return key
