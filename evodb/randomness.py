"""Randomness is addressed, not carried: no generator state is ever saved."""

import numpy as np
from numpy.random import Generator

from evodb.arrays import Ints

_BREEDING, _SCORING = 1, 2


def breeding_stream(seed: int, generation: int, draw: int = 0) -> Generator:
    """The stream that makes one brood. `draw` counts the redraws of an unviable start."""
    return np.random.default_rng([_BREEDING, generation, draw, seed])


def scoring_stream(seed: int, generation: int, individual_id: int) -> Generator:
    """The stream that a fitness function gets for one individual in one generation."""
    return np.random.default_rng([_SCORING, generation, individual_id, seed])


def below(rng: Generator, high: int | Ints, count: int) -> Ints:
    """Uniform integers in [0, high); several times quicker than `rng.integers` on few."""
    return (rng.random(count) * high).astype(np.int64)


def successes(rng: Generator, trials: int, rate: float) -> Ints:
    """Which of `trials` succeed, in order. At low rates the cost is that of the successes."""
    if not 0 < rate < 0.1:
        return (rng.random(trials) < rate).nonzero()[0]
    expected = trials * rate
    gaps = rng.standard_exponential(int(expected + 4 * expected**0.5) + 4) / -np.log1p(-rate)
    found = (np.minimum(gaps, trials).astype(np.int64) + 1).cumsum() - 1
    if found[-1] < trials:
        done = int(found[-1]) + 1
        return np.concatenate((found, done + successes(rng, trials - done, rate)))
    return np.asarray(found[: found.searchsorted(trials)])
