"""Two objectives at once: ZDT1 of Zitzler, Deb and Thiele, whose true front is f2 = 1 - √f1."""

import numpy as np

import evodb


def zdt1(points):
    first, distance = points[:, 0], 1 + 9 * points[:, 1:].mean(axis=1)
    return np.column_stack((first, distance - np.sqrt(first * distance)))


run = evodb.evolve(
    zdt1,
    evodb.Reals(30, 0, 1),
    direction=["minimize", "minimize"],
    batch=True,
    generations=250,
    seed=1,
)
print(f"Hypervolume {run.hypervolume([1, 1]):.4f}; the true front has {2 / 3:.4f}")
for individual in run.front[::20]:
    print(f"  #{individual.id}: {np.round(individual.fitness, 3)}")
