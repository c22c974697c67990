"""The work that evodb and its peers are timed on."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

import evodb
from evodb.arrays import Array, Floats


def ones(bits: Array) -> Any:
    return bits.sum(axis=-1)


def rastrigin(x: Array) -> Any:
    return (x * x - 10 * np.cos(2 * np.pi * x) + 10).sum(axis=-1)


def tour_length(distances: Floats) -> Callable[[Array], Any]:
    def length(tours: Array) -> Any:
        return distances.take(tours * len(distances) + np.roll(tours, 1, axis=-1)).sum(axis=-1)

    return length


def record_points(points: Floats, together: int, name: str, db: Any) -> None:
    """A script that scores so many at a time. Run again, it is answered from the record."""
    genome = evodb.Reals(points.shape[1], -5, 5)
    with evodb.record(rastrigin, genome, direction="minimize", name=name, db=db) as objective:
        for part in points.reshape(-1, together, genome.n):
            objective.map(part) if together > 1 else objective(part[0])


@dataclass(frozen=True)
class Vectors:
    """A genetic algorithm's work. Every side minimises, so OneMax counts down to no ones."""

    kind: str  # "bits", "reals" or "permutation"
    length: int
    population: int
    generations: int
    batch: bool = True
    steady: bool = False  # two children a step

    @cached_property  # so that only the turn that warms up pays for a tour's distances
    def function(self) -> Callable[[Array], Any]:
        """It takes one genome, or a matrix of them."""
        if self.kind != "permutation":
            return ones if self.kind == "bits" else rastrigin
        cities = np.random.default_rng(0).random((self.length, 2))
        return tour_length(np.linalg.norm(cities[:, None] - cities, axis=2))

    @property
    def individuals(self) -> int:
        return self.population + self.generations * (2 if self.steady else self.population)


@dataclass(frozen=True)
class Regression:
    """y = ab/(c+d) + sin a, with noise; columns past the fourth have no bearing on it."""

    rows: int
    generations: int
    columns: int = 4
    population: int = 500

    def table(self) -> tuple[Floats, Floats]:
        rng = np.random.default_rng(0)
        inputs = rng.uniform(1, 5, (self.rows, self.columns))
        a, b, c, d = inputs.T[:4]
        return inputs, a * b / (c + d) + np.sin(a) + rng.normal(0, 0.1, self.rows)
