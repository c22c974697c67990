"""Result per evaluation on the 24 functions of BBOB (Hansen and others, 2009), beside pycma.

A run's score is the share of 51 targets, from 1e2 to 1e-8 above the optimum, that it reached.
"""

import contextlib
import warnings
from collections.abc import Callable, Sequence
from typing import Any

import cma
import ioh
import numpy as np

import evodb
from evodb.arrays import Floats

from .harness import on_own_cores, scratch, table

BOUND = 5
FUNCTIONS, INSTANCES, SEEDS = range(1, 25), (1, 2), (1, 2, 3)
TARGETS = np.logspace(2, -8, 51)


class Spent(Exception):
    pass


class Judge:
    """Keeps, after each evaluation, the true error of the point that has seemed best."""

    def __init__(self, problem: Any, noise: float, seed: int) -> None:
        self.problem, self.noise, self.rng = problem, noise, np.random.default_rng([seed, 1])
        self.errors: list[float] = []
        self._best_seen = self._error = np.inf

    def __call__(self, x: Floats) -> float:
        optimum = self.problem.optimum.y
        error = self.problem(x) - optimum
        seen = error * np.exp(self.noise * self.rng.standard_normal())
        if seen < self._best_seen:
            self._best_seen, self._error = seen, error
        self.errors.append(self._error)
        return float(optimum + seen)

    def score(self, evaluations: int) -> float:
        return float(np.mean(self.errors[:evaluations][-1] <= TARGETS))


Search = Callable[[Judge, int, int, int], None]  # the judge, dimensions, budget and seed


def _evolve(judge: Judge, dimensions: int, **settings: Any) -> None:
    with scratch() as db:
        genome = evodb.Reals(dimensions, -BOUND, BOUND)
        evodb.evolve(judge, genome, direction="minimize", db=db, **settings)


def auto(judge: Judge, dimensions: int, budget: int, seed: int) -> None:
    _evolve(judge, dimensions, evaluations=budget, seed=seed)


def no_settings(judge: Judge, dimensions: int, budget: int, seed: int) -> None:
    _evolve(judge, dimensions, seed=seed)


def _pycma(minimise: Any, judge: Judge, dimensions: int, budget: int, seed: int) -> None:
    """As pycma's own BBOB experiments start it, with restarts and without bounds."""
    rng = np.random.default_rng(seed)

    def capped(x: Floats) -> float:
        if len(judge.errors) >= budget:
            raise Spent
        return judge(x)

    def start() -> Floats:
        return rng.uniform(-4, 4, dimensions)

    with contextlib.suppress(Spent), warnings.catch_warnings(action="ignore"):
        minimise(capped, start, 2, {"seed": seed, "verbose": -9}, restarts=9)


def pycma(judge: Judge, dimensions: int, budget: int, seed: int) -> None:
    _pycma(cma.fmin2, judge, dimensions, budget, seed)


def pycma_surrogate(judge: Judge, dimensions: int, budget: int, seed: int) -> None:
    _pycma(cma.fmin_lq_surr2, judge, dimensions, budget, seed)


_QUICK: dict[str, Search] = {"evodb": auto, "pycma": pycma}


def _scores(
    search: Search,
    case: tuple[int, int, int],
    marks: Sequence[int],
    noise: float,
    seed: int,
) -> list[float]:
    function, instance, dimensions = case
    seed = 1000 * seed + 10 * function + instance
    judge = Judge(ioh.get_problem(function, instance, dimensions), noise, seed)
    search(judge, dimensions, marks[-1], seed)
    return [judge.score(mark) for mark in marks]


def scores(
    search: Search,
    dimensions: int,
    marks: Sequence[int],
    noise: float = 0,
    seeds: Sequence[int] = SEEDS,
) -> list[float]:
    """At each mark of one run: the mean over the problems, and of that the median over seeds."""
    cases = [(function, instance, dimensions) for function in FUNCTIONS for instance in INSTANCES]
    jobs = [(search, case, marks, noise, seed) for seed in seeds for case in cases]
    found = np.reshape(on_own_cores(_scores, jobs), (len(seeds), len(cases), len(marks)))
    return list(np.median(found.mean(axis=1), axis=0).round(3))


def _compare(title: str, dimensions: int, budgets: Sequence[int], **how: Any) -> None:
    def rows() -> Any:
        # `auto` chooses by the budget, so each budget is a run. The peers do not look at it.
        yield "evodb", *(scores(auto, dimensions, [budget], **how)[0] for budget in budgets)
        yield "pycma", *scores(pycma, dimensions, budgets, **how)
        yield "pycma's surrogate version", *scores(pycma_surrogate, dimensions, budgets, **how)

    table(title, ("evaluations", *map("{:,}".format, budgets)), rows())


def ten_dimensions() -> None:
    _compare("BBOB in 10 dimensions", 10, (100, 200, 500, 1000, 2000, 5000, 10_000))
    row = ("evodb", *scores(no_settings, 10, (1000, 10_000)))
    table("With no settings", ("evaluations", "1,000", "10,000"), [row])


def other_dimensions() -> None:
    _compare("BBOB in 2 dimensions", 2, (40, 200, 2000))
    _compare("BBOB in 5 dimensions", 5, (100, 500, 5000))


def forty_dimensions() -> None:
    _compare("BBOB in 40 dimensions", 40, (400, 800), seeds=SEEDS[:1])
    # Past some 860 evaluations, the surrogate version would take hours here.
    rows = ((name, *scores(side, 40, [4000], seeds=SEEDS[:1])) for name, side in _QUICK.items())
    table("BBOB in 40 dimensions", ("evaluations", "4,000"), rows)


def noisy() -> None:
    _compare("BBOB in 10 dimensions, with 10% noise", 10, (200, 1000, 5000), noise=0.1)
