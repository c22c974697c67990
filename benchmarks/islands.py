"""Whether islands help on deceptive problems, at equal population and evaluations."""

from typing import Any

import numpy as np

import evodb

from .harness import scratch, table

SEEDS, EVALUATIONS, POPULATION = range(10), 20_000, 200
STRATEGIES = {
    "genetic": "genetic",
    "islands": "islands",
    "8 islands, interval 20": {"name": "islands", "islands": 8, "interval": 20},
    "no migrants": {"name": "islands", "migrants": 0},
}


def traps(bits: Any) -> Any:
    """Points short of the best, in blocks of four bits in which all but the best lead away."""
    ones = bits.reshape(len(bits), -1, 4).sum(axis=2)
    return np.where(ones == 4, 0, 1 + ones).sum(axis=1)


def schwefel(x: Any) -> Any:
    """Along each axis, the second best valley is far from the best."""
    return (418.9829 - x * np.sin(np.sqrt(np.abs(x)))).sum(axis=1)


def ones(bits: Any) -> Any:
    return (1 - bits).sum(axis=1)


PROBLEMS = {
    "15 traps": (traps, evodb.Bits(60), None),
    "15 traps, two-point crossover": (traps, evodb.Bits(60), {"two_point": 0.9, "mutation": 0.016}),
    "Schwefel-30": (schwefel, evodb.Reals(30, -500, 500), None),
    "OneMax-1000, not deceptive": (ones, evodb.Bits(1000), None),
}


def _shortfall(problem: str, strategy: Any) -> str:
    score, genome, operators = PROBLEMS[problem]
    settings = {"population": POPULATION, "evaluations": EVALUATIONS, "operators": operators}
    settings |= {"direction": "minimize", "batch": True, "strategy": strategy}
    with scratch() as db:
        runs = (evodb.evolve(score, genome, seed=seed, db=db, **settings) for seed in SEEDS)
        found = [run.best_fitness for run in runs]
    return f"{np.mean(found):.1f} ± {np.std(found, ddof=1) / len(found) ** 0.5:.1f}"


def deceptive() -> None:
    rows = ((name, *(_shortfall(name, each) for each in STRATEGIES.values())) for name in PROBLEMS)
    table("Distance from the optimum: mean and standard error", ("problem", *STRATEGIES), rows)
