"""Compiled hashes of genomes."""

import numpy as np

from evodb.arrays import Array
from evodb.jit import helper, kernel

_GOLDEN = np.uint64(0x9E3779B97F4A7C15)


def row_hashes(genomes: Array) -> Array:
    """A 64-bit hash of each row's bytes."""
    packed = np.ascontiguousarray(genomes).view(np.uint8)
    if spare := -packed.shape[1] % 8:
        packed = np.hstack((packed, np.zeros((len(packed), spare), np.uint8)))
    elif not packed.flags.writeable:  # Numba would compile the kernel a second time for it
        packed = packed.copy()
    return _summed(packed.view(np.uint64))


@helper
def _scrambled(word: np.uint64) -> np.uint64:
    """SplitMix64's last step (Steele, Lea and Flood, 2014): each bit affects all the others."""
    word = (word ^ (word >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    word = (word ^ (word >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return word ^ (word >> np.uint64(31))


@kernel
def _summed(words: Array) -> Array:
    """Each word is scrambled with its place, so that no word has to wait for the one before."""
    hashes = np.empty(len(words), np.uint64)
    for row in range(len(words)):
        total = np.uint64(0)
        for place in range(words.shape[1]):
            total += _scrambled(words[row, place] + np.uint64(place + 1) * _GOLDEN)
        hashes[row] = total
    return hashes
