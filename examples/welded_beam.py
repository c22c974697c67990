"""The cheapest welded beam that carries its load: four sizes in inches, under five constraints.

The problem is Ragsdell and Phillips's, in the form that K. Deb gives in "An efficient constraint
handling method for genetic algorithms" (2000). The best published cost is 2.381.
"""

import numpy as np

import evodb

LOAD, OVERHANG = 6000, 14  # pounds, inches


def design(sizes):
    weld, length, height, width = sizes.T
    radius = np.hypot(length, weld + height) / 2
    inertia = np.sqrt(2) * weld * length * (length**2 / 12 + (weld + height) ** 2 / 4)
    direct = LOAD / (np.sqrt(2) * weld * length)
    torsion = LOAD * (OVERHANG + length / 2) * radius / inertia
    shear = np.sqrt(direct**2 + torsion**2 + direct * torsion * length / radius)
    bending = 6 * LOAD * OVERHANG / (width * height**2)
    buckling = 64746.022 * (1 - 0.0282346 * height) * height * width**3
    deflection = 2.1952 / (width * height**3)
    # Each ratio must stay at or under 1. As ratios, no constraint drowns out the others.
    ratios = [shear / 13600, bending / 30000, weld / width, LOAD / buckling, deflection / 0.25]
    return {
        "fitness": 1.10471 * weld**2 * length + 0.04811 * height * width * (OVERHANG + length),
        "constraints": np.column_stack(ratios) - 1,
    }


run = evodb.evolve(
    design,
    evodb.Reals(4, [0.125, 0.1, 0.1, 0.1], 10),
    direction="minimize",
    batch=True,
    operators={"sbx": 0.9, "polynomial": 0.25},
    generations=500,
    seed=1,
)
print(f"Cost {run.best.fitness:.4f}, violation {run.best.violation}, at {run.best.genome.round(4)}")
