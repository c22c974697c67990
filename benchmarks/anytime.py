"""`adaptive` beside `genetic` on permutations and bits, wherever a run is stopped."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numpy.random import Generator

import evodb
from evodb.arrays import Array, Floats

from .harness import scratch, table
from .workloads import ones, tour_length

BUDGETS = (1000, 10_000, 100_000)
SEEDS = range(11, 16)
SETTINGS: tuple[dict[str, Any], ...] = (
    {"strategy": "adaptive", "distinct": True},
    {"strategy": "genetic"},
)

Loss = Callable[[Array], Any]


def _distances(rng: Generator, count: int) -> Floats:
    places = rng.uniform(0, 100, (count, 2))
    return np.asarray(np.linalg.norm(places[:, None] - places, axis=2))


def _quadratic_assignment(rng: Generator, count: int) -> Loss:
    distances, flows = _distances(rng, count), rng.integers(0, 10, (count, count))
    return lambda sites: (distances[sites[:, :, None], sites[:, None]] * flows).sum(axis=(1, 2))


def _flow_shop(rng: Generator, jobs: int, machines: int) -> Loss:
    durations = rng.integers(1, 100, (machines, jobs))

    def makespan(orders: Array) -> Any:
        ends = np.zeros(orders.shape)
        for times in durations[:, orders]:
            busy = times.cumsum(axis=1)
            ends = busy + np.maximum.accumulate(ends - (busy - times), axis=1)
        return ends[:, -1]

    return makespan


def _nk_landscape(rng: Generator, count: int, others: int) -> Loss:
    linked = np.array([rng.permutation(count)[: others + 1] for _ in range(count)])
    losses, digits = rng.random((count, 2 ** (others + 1))), 2 ** np.arange(others + 1)
    return lambda bits: losses[np.arange(count), bits[:, linked] @ digits].sum(axis=1)


def _traps(bits: Array) -> Any:
    """Each block of five leads towards all zeros, but is best with all ones."""
    counts = bits.reshape(len(bits), -1, 5).sum(axis=2)
    return np.where(counts == 5, 0, counts + 1).sum(axis=1)


def _best_so_far(loss: Loss, genome: Any, **settings: Any) -> Floats:
    """At each of the budgets, in one run that has the largest."""
    losses = []

    def logged(genomes: Array) -> Any:
        losses.append(loss(genomes))
        return losses[-1]

    with scratch() as db:
        usual = {"direction": "minimize", "batch": True, "evaluations": BUDGETS[-1], "db": db}
        evodb.evolve(logged, genome, **usual, **settings)
    return np.array([np.concatenate(losses)[:budget].min() for budget in BUDGETS])


def budgets() -> None:
    rng = np.random.default_rng(2)
    problems = {
        "tour, 80 towns": (tour_length(_distances(rng, 80)), evodb.Permutation(80)),
        "quadratic assignment, 20": (_quadratic_assignment(rng, 20), evodb.Permutation(20)),
        "flow shop, 30 by 15": (_flow_shop(rng, 30, 15), evodb.Permutation(30)),
        "OneMax, 500": (ones, evodb.Bits(500)),
        "traps, 16 of 5": (_traps, evodb.Bits(80)),
        "NK, 80 and 3": (_nk_landscape(rng, 80, 3), evodb.Bits(80)),
    }

    def rows() -> Iterator[tuple[str, ...]]:
        for name, problem in problems.items():
            adaptive, genetic = (
                np.mean([_best_so_far(*problem, seed=seed, **settings) for seed in SEEDS], axis=0)
                for settings in SETTINGS
            )
            pairs = zip(adaptive, genetic, strict=True)
            yield name, *(f"{ours:.5g} / {textbook:.5g}" for ours, textbook in pairs)

    names = ("problem", *(f"{budget:,} evaluations" for budget in BUDGETS))
    table("Mean loss of `adaptive` / `genetic`", names, rows())
