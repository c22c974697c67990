"""Rastrigin's function in 10 dimensions: a grid of local minima around a global one of 0."""

import numpy as np

import evodb


def rastrigin(points):
    """With batch=True, a whole generation comes as one matrix."""
    return (10 + points**2 - 10 * np.cos(2 * np.pi * points)).sum(axis=1)


run = evodb.evolve(
    rastrigin,
    evodb.Reals(10, -5.12, 5.12),
    direction="minimize",
    batch=True,
    generations=400,
    seed=1,
)
print(f"{run.best.fitness:.2g} at {run.best.genome.round(3)}")
