"""The 6-multiplexer: two address bits choose which of four data bits comes out."""

import numpy as np

import evodb

CASES = (np.arange(64) >> np.arange(6)[:, None]) & 1  # a row for each input
ANSWERS = np.choose(2 * CASES[0] + CASES[1], CASES[2:])


def hits(formula):
    return (formula(*CASES) == ANSWERS).sum()


genome = evodb.GEP(
    functions=["and", "or", "not", "if"],
    terminals=["a1", "a0", "d0", "d1", "d2", "d3"],
    head=20,
    genes=1,
)
run = evodb.evolve(
    hits,
    genome,
    direction="maximize",
    deterministic=True,
    # These keep the rest of a tree intact, which suits logic better than the textbook's do.
    operators={"subtree_recombination": 0.5, "subtree_mutation": 0.3, "subtree_insertion": 0.3},
    selection={"name": "tournament", "size": 7},
    population=200,
    target_fitness=64,
    generations=1000,
    restart_after=20,
    seed=1,
)
print(f"{run.best.fitness:.0f} of 64 cases after {run.generations} generations: {run.best.formula}")
