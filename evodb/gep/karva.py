"""Compiled reading of Karva genes: which loci code, and what identifies a phenotype."""

import numpy as np

from evodb.arrays import Array, Flags, Floats, Ints
from evodb.gep.layout import Layout
from evodb.jit import helper, kernel


@helper
def mix(state: np.uint64, word: np.uint64) -> np.uint64:
    """Fold a word into a hash. The shifts bring the well-mixed high bits down."""
    state = (state ^ word ^ (word >> np.uint64(32))) * np.uint64(0x9E3779B97F4A7C15)
    return state ^ (state >> np.uint64(29))


@helper
def read_frame(
    row: Floats, start: int, layout: Layout, arities: Ints
) -> tuple[int, int, np.uint64]:
    """The length of the ORF at `start`, how many constants it reads, and a hash of its content."""
    position, end, constants, key = 0, 1, 0, np.uint64(0xD6E8FEB86659FD93)
    while position < end:
        code = np.uint64(int(row[np.uint64(start + position)]))
        end += arities[code]
        constants += int(code) == layout.constant_code
        key = mix(key, code)
        position += 1
    for index in range(constants):
        key = mix(key, np.float64(row[constant_locus(row, start, layout, index)]).view(np.uint64))
    return end, constants, mix(key, np.uint64(0))


@helper
def constant_locus(row: Floats, start: int, layout: Layout, index: int) -> int:
    """Where the value of a gene's `index`th `?` lies."""
    return start + layout.constants_start + int(row[start + layout.dc_start + index])


@helper
def read_chromosome(
    row: Floats, layout: Layout, arities: Ints, ordered: bool, flags: Flags
) -> np.uint64:
    """A hash of the genes, in their order or as a multiset. Unless `flags` is empty, it gets
    whether each locus codes."""
    key = np.uint64(0)
    for start in range(0, len(row), layout.gene_length):
        end, constants, gene = read_frame(row, start, layout, arities)
        key = mix(key, gene) if ordered else key + gene
        if len(flags):
            for position in range(layout.gene_length):
                flags[np.uint64(start + position)] = position < end
            for index in range(constants):
                flags[start + layout.dc_start + index] = True
                flags[constant_locus(row, start, layout, index)] = True
    return key


@kernel
def read(
    genomes: Floats, layout: Layout, arities: Ints, ordered: bool, coding: bool
) -> tuple[Array, Flags]:
    """Each chromosome's hash and, if `coding` is asked for, its flags."""
    keys = np.empty(len(genomes), np.uint64)
    flags = np.empty((len(genomes), genomes.shape[1] if coding else 0), np.bool_)
    for row in range(len(genomes)):
        keys[row] = read_chromosome(genomes[row], layout, arities, ordered, flags[row])
    return keys, flags
