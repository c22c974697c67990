"""A knapsack of made-up items. A repair step keeps every genome within the capacity."""

import numpy as np

import evodb

rng = np.random.default_rng(0)
WEIGHTS = rng.integers(1, 100, 60)
VALUES = WEIGHTS + rng.integers(1, 40, 60)
CAPACITY = WEIGHTS.sum() // 3
BEST_FIRST = np.argsort(WEIGHTS / VALUES)


def unload(taken):
    """Drop the items of least value for their weight, until the rest fit."""
    load = (taken * WEIGHTS)[BEST_FIRST].cumsum()
    taken[BEST_FIRST[load > CAPACITY]] = 0
    return taken


def value(taken):
    return {"fitness": taken @ VALUES, "weight": taken @ WEIGHTS}


run = evodb.evolve(
    value, evodb.Bits(len(WEIGHTS)), direction="maximize", repair=unload, generations=150, seed=1
)
print(f"Value {run.best.fitness:.0f}, weight {run.best.measurements['weight']:.0f} of {CAPACITY}")
print("Items:", *np.flatnonzero(run.best.genome))
