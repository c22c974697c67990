"""Genes as trees that remember their loci, so that an edit can be recorded as moves and writes."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from evodb.arrays import Floats, Ints
from evodb.gep.chromosome import GEP


class Part(NamedTuple):
    """A subtree. One that is new has no locus, and a new constant no locus for its value."""

    code: int
    children: tuple[Part, ...] = ()
    value: float = 0.0
    locus: int = -1
    value_locus: int = -1

    def paths(self) -> Iterator[tuple[tuple[int, ...], Part]]:
        """Itself and all beneath it, each with the children's places that lead there."""
        yield (), self
        for place, child in enumerate(self.children):
            yield from (((place, *path), part) for path, part in child.paths())

    def replaced(self, path: tuple[int, ...], new: Part) -> Part:
        if not path:
            return new
        children = list(self.children)
        children[path[0]] = children[path[0]].replaced(path[1:], new)
        return self._replace(children=tuple(children))

    @property
    def content(self) -> tuple[object, ...]:
        """Equal for the same tree, wherever it lies."""
        return self.code, self.value, *(child.content for child in self.children)


def read_gene(gep: GEP, genome: Floats, gene: int) -> Part:
    layout, start = gep.layout, gene * gep.layout.gene_length
    cells, arities = genome[start : start + layout.gene_length].tolist(), gep.arities.tolist()
    firsts, slots, end = list[int](), dict[int, int](), 1
    while (position := len(firsts)) < end:
        firsts.append(end)
        end += arities[int(cells[position])]
        if cells[position] == layout.constant_code:
            slots[position] = layout.constants_start + int(cells[layout.dc_start + len(slots)])

    def part(position: int) -> Part:
        code = int(cells[position])
        if slot := slots.get(position):
            return Part(code, (), cells[slot], start + position, start + slot)
        children = range(firsts[position], firsts[position] + arities[code])
        return Part(code, tuple(map(part, children)), locus=start + position)

    return part(0)


def write_gene(gep: GEP, tree: Part, gene: int, genome: Floats, sources: Ints) -> bool:
    """Put the tree into `genome`, and where each value came from, or -1, into `sources`.

    Returns whether it fits. Each of its constants gets a place of its own.
    """
    layout, start = gep.layout, gene * gep.layout.gene_length
    queue, constants = [tree], 0
    for position, part in enumerate(queue):
        is_constant = part.code == layout.constant_code
        if (part.children and position >= layout.head) or (
            is_constant and constants == gep.constants
        ):
            return False
        genome[start + position], sources[start + position] = part.code, part.locus
        queue += part.children
        if is_constant:
            index = start + layout.dc_start + constants
            slot = start + layout.constants_start + constants
            if genome[index] != constants:
                genome[index], sources[index] = constants, -1
            genome[slot], sources[slot] = part.value, part.value_locus
            constants += 1
    return True


def entries(original: Floats, edited: Floats, sources: Ints) -> tuple[Ints, Floats, Ints]:
    """The loci, values and sources of the map that turns one genome into the other."""
    sources = np.where(original[sources] == edited, sources, -1)
    is_moved = sources != np.arange(len(sources))
    loci = np.flatnonzero(np.where(sources < 0, original != edited, is_moved))
    return loci, np.where(sources < 0, edited, 0.0)[loci], sources[loci]
