"""The shortest round trip through 40 made-up towns. They lie on a ring, so the answer is known."""

import numpy as np

import evodb

ANGLES = np.random.default_rng(0).uniform(0, 2 * np.pi, 40)
TOWNS = np.exp(1j * ANGLES)
DISTANCES = np.abs(TOWNS[:, None] - TOWNS)


def length(tours):
    return DISTANCES[tours, np.roll(tours, 1, axis=-1)].sum(axis=-1)


run = evodb.evolve(
    length,
    evodb.Permutation(len(TOWNS)),
    direction="minimize",
    batch=True,
    generations=1000,
    stall=150,
    seed=1,
)
print(f"Length {run.best.fitness:.4f}; the shortest is {length(ANGLES.argsort()):.4f}")
print("Tour:", *run.best.genome)
