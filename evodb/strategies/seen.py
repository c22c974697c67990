"""The phenotypes that a run has bred, so that none need be bred again."""

import numpy as np

from evodb.arrays import Array, Flags
from evodb.genomes.base import Genome
from evodb.jit import helper, kernel
from evodb.store import history
from evodb.store.reader import Reader

BLOCK = 1 << 19  # individuals


class Seen:
    """Holds the fingerprints of the present block of ids and of the one before it.

    So its size is bounded, and what it holds follows from the record alone.
    """

    def __init__(self, genome: Genome) -> None:
        self.genome = genome
        self.count = 0  # of different phenotypes in the block that has more
        self._tables = [_empty(), _empty()]  # open addressing; 0 is a free slot
        self._counts = [0, 0]

    @classmethod
    def in_run(cls, reader: Reader, next_id: int) -> Seen:
        seen = cls(reader.genome)
        first = max(1, (next_id - 1) // BLOCK * BLOCK - BLOCK)
        for first_id, genomes in history.genomes_between(reader, first, next_id - 1):
            seen.add(first_id, reader.genome.fingerprints(genomes))
        return seen

    def is_new(self, fingerprints: Array) -> Flags:
        """Whether each was never bred, and is the first of its kind here."""
        return _is_new(fingerprints, *self._tables)

    def add(self, first_id: int, fingerprints: Array) -> None:
        """Take in the individuals with consecutive ids from `first_id`."""
        while len(fingerprints):
            block, place = divmod(first_id, BLOCK)
            table, fitting = block % 2, fingerprints[: BLOCK - place]
            if place == 0:
                self._tables[table], self._counts[table] = _empty(), 0
            self._make_room(table, self._counts[table] + len(fitting))
            self._counts[table] += _insert(fitting, self._tables[table])
            first_id, fingerprints = first_id + len(fitting), fingerprints[len(fitting) :]
        self.count = max(self._counts)

    def _make_room(self, table: int, count: int) -> None:
        """A table is kept at most half full, and no larger than that, so that it stays cached."""
        old = self._tables[table]
        if 2 * count > len(old):
            self._tables[table] = np.zeros(1 << (2 * count - 1).bit_length(), np.uint64)
            _insert(old[old > 0], self._tables[table])


def _empty() -> Array:
    return np.zeros(1 << 12, np.uint64)


@helper
def _slot(key: np.uint64, table: Array) -> np.uint64:
    """Where the key is, or else the free slot where it belongs."""
    last = np.uint64(len(table) - 1)
    slot = (key >> np.uint64(1)) & last
    while table[slot] and table[slot] != key:
        slot = (slot + np.uint64(1)) & last
    return slot


@kernel
def _insert(fingerprints: Array, table: Array) -> int:
    added = 0
    for fingerprint in fingerprints:
        key = fingerprint | np.uint64(1)
        slot = _slot(key, table)
        added += table[slot] == 0
        table[slot] = key
    return added


@kernel
def _is_new(fingerprints: Array, one: Array, other: Array) -> Flags:
    size = 2
    while size < 2 * len(fingerprints):
        size *= 2
    here, new = np.zeros(size, np.uint64), np.ones(len(fingerprints), np.bool_)
    for row, fingerprint in enumerate(fingerprints):
        key = fingerprint | np.uint64(1)
        for table in (here, one, other):
            if table[_slot(key, table)]:
                new[row] = False
        here[_slot(key, here)] = key
    return new
