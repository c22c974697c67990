"""The normal distribution that CMA-ES draws from, and its update.

The formulas are those of N. Hansen, "The CMA Evolution Strategy: A Tutorial" (2016), with negative
weights. Overlong steps are shortened as in his "Injecting External Solutions Into CMA-ES" (2011).
"""

import math
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from evodb.arrays import Floats
from evodb.strategies.continuous.phase import Remembered

MAX_FULL = 100  # in more dimensions the covariance is diagonal, and is kept as a vector
_MAX_CONDITION = 1e14


class Rates(NamedTuple):
    weights: Floats  # by rank; those of the better half add up to 1, and the rest are negative
    mass: float  # the number of equal weights that would average as much
    rank_one: float
    rank_many: float
    path: float
    size_path: float
    damping: float


@lru_cache(maxsize=64)
def rates(dimensions: int, count: int) -> Rates:
    """The learning rates for `count` children, who are at least 2."""
    weights = math.log((count + 1) / 2) - np.log(np.arange(1, count + 1))
    good, bad = weights[: count // 2], weights[count // 2 :]
    mass, bad_mass = (part.sum() ** 2 / (part**2).sum() for part in (good, bad))
    speed = 1 if dimensions <= MAX_FULL else (dimensions + 2) / 3  # a diagonal has less to learn
    rank_one = speed * 2 / ((dimensions + 1.3) ** 2 + mass)
    rank_many = min(
        1 - rank_one, speed * 2 * (mass - 1.75 + 1 / mass) / ((dimensions + 2) ** 2 + mass)
    )
    stays_positive = (1 - rank_one - rank_many) / (dimensions * rank_many)
    good /= good.sum()
    bad *= min(1 + rank_one / rank_many, 1 + 2 * bad_mass / (mass + 2), stays_positive) / -bad.sum()
    size_path = (mass + 2) / (dimensions + mass + 3)
    return Rates(
        weights=weights,
        mass=mass,
        rank_one=rank_one,
        rank_many=rank_many,
        path=(4 + mass / dimensions) / (dimensions + 4 + 2 * mass / dimensions),
        size_path=size_path,
        damping=1 + size_path + 2 * max(0, math.sqrt((mass - 1) / (dimensions + 1)) - 1),
    )


def weighted_mean(ranked: Floats) -> Floats:
    """Of points that are the better half of some, the best first."""
    count, dimensions = ranked.shape
    return np.asarray(rates(dimensions, 2 * count).weights[:count] @ ranked)


def _times(vectors: Floats, matrix: Floats) -> Floats:
    return vectors @ matrix if matrix.ndim == 2 else vectors * matrix


@dataclass
class Gaussian(Remembered):
    """A point is `mean + scales × root × z`, for a standard normal z."""

    mean: Floats
    scales: Floats  # the step size σ, which is raised on an axis where it would fall too low
    least_deviations: Floats  # so that a whole number can always move on
    covariance: Floats
    root: Floats
    inverse_root: Floats
    path: Floats
    size_path: Floats
    updates: int = 0
    staleness: float = 0.0  # the share of the covariance that is newer than its root
    degenerate: bool = False

    @classmethod
    def around(cls, mean: Floats, size: float, least_deviations: Floats) -> Gaussian:
        unit = np.eye(len(mean)) if len(mean) <= MAX_FULL else np.ones(len(mean))
        scales, still = np.maximum(size, least_deviations), np.zeros(len(mean))
        return cls(mean, scales, least_deviations, unit, unit, unit, still, still)

    @property
    def deviations(self) -> Floats:
        """Along each axis."""
        variances = self.covariance.diagonal() if self.covariance.ndim == 2 else self.covariance
        return np.asarray(self.scales * np.sqrt(variances))

    def draw(self, rng: Generator, count: int, orthogonal: bool) -> Floats:
        """Points, cut to the cube. Directions at right angles tell more than independent ones."""
        normal = rng.standard_normal((count, len(self.mean)))
        for start in range(0, count if orthogonal else 0, len(self.mean)):
            block = normal[start : start + len(self.mean)]
            directions, triangle = np.linalg.qr(block.T)
            lengths = np.copysign(np.linalg.norm(block, axis=1), triangle.diagonal())
            block[:] = (directions * lengths).T
        return (self.mean + self.scales * _times(normal, self.root)).clip(0, 1)

    def whitened(self, points: Floats) -> Floats:
        """The z of each point."""
        return _times((points - self.mean) / self.scales, self.inverse_root)

    def retreat(self, point: Floats) -> None:
        """From a region without scores, go back to a point that has one, and look closer."""
        self.mean, self.scales = point, self.scales * 0.7
        self.scales *= np.maximum(1, self.least_deviations / self.deviations)
        self.path = self.size_path = np.zeros(len(point))

    def update(self, ranked: Floats) -> None:
        """Learn from points, the best first."""
        count, dimensions = ranked.shape
        rate, good = rates(dimensions, count), count // 2
        steps, normal = (ranked - self.mean) / self.scales, self.whitened(ranked)
        lengths = np.sqrt(np.einsum("ij,ij->i", normal, normal)) + 1e-100
        # A point that was cut to a bound, rounded or repaired may lie where no draw would.
        kept = np.minimum(1, (math.sqrt(dimensions) + 2 * dimensions / (dimensions + 2)) / lengths)
        recombination = rate.weights[:good] * kept[:good]
        step = recombination @ steps[:good]
        self.mean = self.mean + self.scales * step
        self.updates += 1

        self.size_path = _faded(self.size_path, recombination @ normal[:good], rate.size_path, rate)
        length = math.sqrt(self.size_path @ self.size_path)
        settled = 1 - (1 - rate.size_path) ** (2 * self.updates)
        growing = length**2 / settled / dimensions > 2 + 4 / (dimensions + 1)
        self.path = _faded(self.path, np.zeros_like(step) if growing else step, rate.path, rate)

        weights = rate.weights.copy()
        weights[good:][((ranked[good:] <= 0) | (ranked[good:] >= 1)).any(axis=1)] = 0
        forgotten = rate.rank_one + rate.rank_many * weights.sum()
        weights[:good] *= kept[:good] ** 2
        weights[good:] *= dimensions / lengths[good:] ** 2
        self._learn_covariance(steps, rate.rank_many * weights, forgotten, rate)

        expected = math.sqrt(dimensions) * (1 - 1 / (4 * dimensions) + 1 / (21 * dimensions**2))
        change = min(1, rate.size_path / rate.damping * (length / expected - 1))
        self.scales = self.scales * math.exp(change)
        self.scales *= np.maximum(1, self.least_deviations / self.deviations)

    def _learn_covariance(
        self, steps: Floats, weights: Floats, forgotten: float, rate: Rates
    ) -> None:
        if self.covariance.ndim == 1:
            learnt = rate.rank_one * self.path**2 + weights @ steps**2
            self.covariance = np.maximum((1 - forgotten) * self.covariance + learnt, 1e-100)
            self.root = np.sqrt(self.covariance)
            self.inverse_root = 1 / self.root
            return
        learnt = rate.rank_one * self.path[:, None] * self.path + (steps.T * weights) @ steps
        self.covariance = (1 - forgotten) * self.covariance + learnt
        self.staleness += rate.rank_one + rate.rank_many
        if self.staleness * len(self.mean) > 1:  # a decomposition is dear, so it lags a little
            variances, axes = np.linalg.eigh(self.covariance)
            floor = max(variances[-1] / _MAX_CONDITION, 1e-200)
            self.degenerate, self.staleness = bool(variances[0] < floor), 0.0
            variances = np.maximum(variances, floor)
            if self.degenerate:
                self.covariance = (axes * variances) @ axes.T
            self.root = (axes * np.sqrt(variances)) @ axes.T
            self.inverse_root = (axes / np.sqrt(variances)) @ axes.T


def _faded(path: Floats, step: Floats, share: float, rate: Rates) -> Floats:
    """An evolution path that has taken in one more step."""
    return (1 - share) * path + math.sqrt(share * (2 - share) * rate.mass) * step
