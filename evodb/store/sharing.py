"""Long genes are stored once, and not again with each descendant that has them unchanged.

A shared genome is a reference for each gene, and then the genes that it is the first to have, each
as its codes and its constants. Ids fall into blocks, and a reference is `row × genes + place`: the
row in that block of the individual that holds the gene, and the gene's place among those it holds.
A genome that is stored whole, as 0.1.0 stored all, has a length that no shared one can have.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from evodb.arrays import Array, Ints, first_true
from evodb.errors import EvodbError
from evodb.genomes.base import Genome
from evodb.store.columns import Blobs, by_column

REFERENCES = 1 << 16
_REFERENCE = np.dtype("<u2")
_FEWEST_GENES, _MOST_GENES, _FEWEST_BYTES = 3, 256, 32  # for sharing to pay
_PIECE = ("piece", "gene", "first_byte", "width", "genes", "gene_width")


@dataclass(frozen=True)
class GeneSharing:
    genes: int
    code_bytes: int  # of one gene
    constant_bytes: int

    @classmethod
    def of(cls, genome: Genome) -> GeneSharing | None:
        genes = genome.length // genome.gene_layout()[0]
        width, constants = genome.packed_width // genes, genome.packed_constant_bytes // genes
        pays = constants and _FEWEST_GENES <= genes <= _MOST_GENES and width >= _FEWEST_BYTES
        is_distinct = _REFERENCE.itemsize * genes % width != 0
        return cls(genes, width - constants, constants) if pays and is_distinct else None

    @property
    def width(self) -> int:
        return self.code_bytes + self.constant_bytes

    @property
    def block(self) -> int:
        return REFERENCES // self.genes

    def split(self, packed: Array) -> Array:
        """By genome and gene."""
        parts = np.split(packed, [self.genes * self.code_bytes], axis=1)
        return np.concatenate([each.reshape(len(packed), self.genes, -1) for each in parts], axis=2)

    def restored(self, ids: Ints, stored: Blobs, look_up: Callable[[Ints], Blobs]) -> Array:
        """The packed genomes. `look_up` gives what is stored for any other individuals."""
        head, whole = _REFERENCE.itemsize * self.genes, self.genes * self.width
        packed, is_whole = np.empty((len(ids), whole), np.uint8), stored.lengths == whole
        packed[is_whole] = stored.take(is_whole).flat().reshape(-1, whole)
        own, shared = ids[~is_whole, None], stored.take(~is_whole)
        _require(own, (shared.lengths >= head) & ((shared.lengths - head) % self.width == 0))
        heads = Blobs(shared.data, shared.first, np.full(len(own), head)).flat()
        rows, places = np.divmod(heads.view(_REFERENCE).astype(np.int64), self.genes)
        holders = (own - own % self.block).repeat(self.genes) + rows
        _require(own.repeat(self.genes), (holders > 0) & (holders <= own.repeat(self.genes)))

        others = np.setdiff1d(holders, ids)
        known, found = np.concatenate((ids, others)), stored + look_up(others)
        order = known.argsort()
        held = found.take(order[known.searchsorted(holders, sorter=order)])
        starts = head + places * self.width
        _require(own.repeat(self.genes), starts + self.width <= held.lengths)
        genes = Blobs(held.data, held.first + starts, np.full(len(starts), self.width)).flat()
        codes, constants = np.split(genes.reshape(-1, self.width), [self.code_bytes], axis=1)
        packed[~is_whole] = np.hstack(
            [each.reshape(-1, self.genes * each.shape[1]) for each in (codes, constants)]
        )
        return packed


def _require(ids: Ints, is_sound: Array) -> None:
    if (row := first_true(~is_sound)) is not None:
        raise DamagedGenome(int(ids.flat[row]))


class DamagedGenome(EvodbError):
    def __init__(self, individual: int) -> None:
        super().__init__(f"the stored genome of individual {individual} is damaged")
        self.individual = individual


class GeneStock:
    """The genes of the latest block that one writer has stored."""

    def __init__(self, sharing: GeneSharing) -> None:
        self._sharing, self._block = sharing, -1
        self._first_seen: dict[bytes, int] = {}  # as `row × genes + gene`
        self._references = np.empty(REFERENCES, _REFERENCE)  # by that number

    def shared(self, first_id: int, packed: Array) -> Blobs:
        """What to store for these consecutive individuals."""
        sharing = self._sharing
        genes, size = sharing.split(packed), sharing.block
        references, is_own = np.empty(genes.shape[:2], _REFERENCE), np.empty(genes.shape[:2], bool)
        for start in (0, *range(size - first_id % size, len(genes), size)):
            block, row = divmod(first_id + start, size)
            rows = slice(start, start + size - row)
            references[rows], is_own[rows] = self._enter(block, row, genes[rows])
        cells = np.hstack((references.view(np.uint8), genes.reshape(len(genes), -1)))
        kept = np.ones(cells.shape, bool)
        kept[:, references[0].nbytes :] = is_own.repeat(sharing.width, axis=1)
        return Blobs.joined(cells[kept], references[0].nbytes + sharing.width * is_own.sum(axis=1))

    def _enter(self, block: int, row: int, genes: Array) -> tuple[Array, Array]:
        if block != self._block:
            self._block, self._first_seen = block, {}
        count, length, width = genes.shape
        numbers = np.arange(row * length, (row + count) * length).reshape(count, length)
        keys = genes.view(f"V{width}").ravel().tolist()
        seen = map(self._first_seen.setdefault, keys, numbers.ravel().tolist(), strict=True)
        first = np.fromiter(seen, np.int64, len(keys)).reshape(count, length)
        is_own = first == numbers
        self._references[numbers] = numbers[:, :1] + is_own.cumsum(axis=1) - 1
        return self._references[first], is_own


def piece_rows(genome: Genome) -> dict[str, Any]:
    """The parts of a packed genome in their order, by which SQL puts a shared one together."""
    if not (sharing := GeneSharing.of(genome)):
        return by_column(_PIECE, [])
    spans = ((0, sharing.code_bytes), (sharing.code_bytes, sharing.constant_bytes))
    pieces = [(gene, *span) for span in spans for gene in range(sharing.genes)]
    rows = [(number, *it, sharing.genes, sharing.width) for number, it in enumerate(pieces)]
    return by_column(_PIECE, rows)
