"""Tune a small kernel regression over genes of three types."""

import numpy as np

import evodb

rng = np.random.default_rng(0)
X = rng.uniform(0, 10, 300)
Y = np.sin(X) + rng.normal(0, 0.1, 300)
TRAIN, HELD_OUT = slice(200), slice(200, None)


def held_out_error(genes):
    """Predict each held-out point from its nearest training points."""
    distances = np.abs(X[HELD_OUT, None] - X[TRAIN]) / genes["bandwidth"]
    nearest = distances.argsort(axis=1)[:, : genes["neighbours"]]
    distances = np.take_along_axis(distances, nearest, axis=1)
    weights = 1e-12 + np.exp(-(distances**2) if genes["kernel"] == "gaussian" else -distances)
    predictions = np.average(Y[TRAIN][nearest], axis=1, weights=weights)
    return np.mean((predictions - Y[HELD_OUT]) ** 2)


genome = evodb.Mixed(
    {
        "bandwidth": evodb.Real(1e-3, 100, log=True),
        "neighbours": evodb.Integer(1, 200),
        "kernel": evodb.Choice(["gaussian", "exponential"]),
    }
)
run = evodb.evolve(
    held_out_error,
    genome,
    direction="minimize",
    deterministic=True,  # so that no setting is tried twice
    population=20,
    generations=15,
    seed=1,
)
print(f"Held-out error {run.best.fitness:.4f} (the noise alone gives 0.01) with {run.best.genome}")
