"""Randomness is addressed, not carried: no generator state is ever saved."""

import struct
from hashlib import blake2b
from typing import Any

import numpy as np
from numpy.random import Generator
from numpy.random.bit_generator import ISeedSequence

from evodb.arrays import Ints

_BREEDING, _SCORING, _LEARNING = 1, 2, 3
_WORD = np.dtype("<u8")


class _Address(ISeedSequence):
    """Seeds a generator from a hash, in a fifth of the time that `SeedSequence` takes."""

    def __init__(self, *parts: int) -> None:
        self.digest = blake2b(struct.pack(f"<{len(parts)}q", *parts)).digest()

    def generate_state(self, n_words: int, dtype: Any = np.uint64) -> Any:
        """PCG64 asks only for words of 64 bits."""
        return np.ndarray(n_words, _WORD, self.digest)


def breeding_stream(seed: int, generation: int, draw: int = 0) -> Generator:
    """The stream that makes one brood. `draw` counts the redraws of an unviable start."""
    address: Any = _Address(_BREEDING, generation, draw, seed)
    return Generator(np.random.PCG64(address))


def learning_stream(seed: int, generation: int) -> Generator:
    """The stream of a strategy that draws while it learns from a generation."""
    address: Any = _Address(_LEARNING, generation, seed)
    return Generator(np.random.PCG64(address))


def scoring_stream(seed: int, generation: int, individual_id: int) -> Generator:
    """The stream that a fitness function gets for one individual in one generation."""
    return np.random.default_rng([_SCORING, generation, individual_id, seed])


def below(rng: Generator, high: int | Ints, count: int) -> Ints:
    """Uniform integers in [0, high); several times quicker than `rng.integers` on few."""
    return (rng.random(count) * high).astype(np.int64)
