"""OneMax: find the string of all ones, then ask where it came from."""

import evodb

run = evodb.evolve(
    lambda bits: bits.sum(),
    evodb.Bits(100),
    direction="maximize",
    target_fitness=100,
    generations=500,
    seed=1,
)
print(f"{run.best.fitness:.0f} ones after {run.generations} generations. The last steps:")
for step in run.lineage()[-5:]:
    print(f"  generation {step.generation}: {step.fitness:.0f}, by {' and '.join(step.operators)}")
