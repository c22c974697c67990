"""Differential evolution and CMA-ES on a cheap batch function, in individuals a second.

Every side minimises Rastrigin's function with the same population, and CMA-ES starts again whenever
it has converged.
"""

from functools import partial
from typing import Any

import cma
import cmaes
import numpy as np
from pymoo.algorithms.soo.nonconvex.de import DE
from pymoo.optimize import minimize
from scipy.optimize import differential_evolution

import evodb

from .harness import cores, median_rates, scratch, table
from .peers import BOUND, pymoo_problem
from .workloads import Vectors, rastrigin

_STEP = 0.4 * BOUND  # a fifth of the range, as evodb starts with


def ours(strategy: Any, work: Vectors, seed: int) -> int:
    genome, size = evodb.Reals(work.length, -BOUND, BOUND), {"population": work.population}
    with scratch() as db:
        usual = {"direction": "minimize", "batch": True, "seed": seed, "db": db, **size}
        run = evodb.evolve(
            rastrigin, genome, strategy=strategy, generations=work.generations, **usual
        )
        return run.individuals


def scipy_(work: Vectors, seed: int) -> int:
    founders = np.random.default_rng(seed).uniform(-BOUND, BOUND, (work.population, work.length))
    result = differential_evolution(
        lambda columns: rastrigin(columns.T),
        [(-BOUND, BOUND)] * work.length,
        maxiter=work.generations,
        init=founders,
        tol=0,
        polish=False,
        vectorized=True,
        updating="deferred",
        rng=seed,
    )
    return work.population * (result.nit + 1)


def pymoo(work: Vectors, seed: int) -> int:
    generations = work.generations // 10  # its speed does not depend on the generation
    minimize(pymoo_problem(work), DE(work.population), ("n_gen", generations), seed=seed)
    return work.population * generations


def pycma(work: Vectors, seed: int) -> int:
    rng, search = np.random.default_rng(seed), None
    options = {"popsize": work.population, "bounds": [-BOUND, BOUND], "verbose": -9}
    for _ in range(work.generations):
        if not search or search.stop():
            options["seed"] = int(rng.integers(1, 2**31))  # 0 would stand for the clock
            search = cma.CMAEvolutionStrategy(rng.uniform(-4, 4, work.length), _STEP, options)
        points = search.ask()
        search.tell(points, rastrigin(np.array(points)).tolist())
    return work.population * work.generations


def cmaes_(work: Vectors, seed: int) -> int:
    rng, search = np.random.default_rng(seed), None
    bounds = np.tile([-BOUND, BOUND], (work.length, 1))
    for _ in range(work.generations):
        if not search or search.should_stop():
            start = rng.uniform(-4, 4, work.length)
            search = cmaes.CMA(start, _STEP, bounds, seed=seed, population_size=work.population)
        points = np.array([search.ask() for _ in range(work.population)])
        search.tell(list(zip(points, rastrigin(points), strict=True)))
    return work.population * work.generations


def _row(name: str, work: Vectors) -> tuple[Any, ...]:
    is_differential = name == "differential"
    strategy = name if is_differential else {"name": name, "growth": 1}
    peers = (scipy_, pymoo) if is_differential else (pycma, cmaes_)
    sides = (partial(side, work) for side in (partial(ours, strategy), *peers))
    own, *theirs = median_rates(*sides)
    return name, work.length, work.population, own, *theirs, f"{own / max(theirs):.1f}×"


def speed() -> None:
    works = [("differential", Vectors("reals", 10, 100, 500))]
    works += [("differential", Vectors("reals", 100, 500, 100))]
    works += [("cmaes", Vectors("reals", *size)) for size in ((10, 10, 800), (30, 100, 200))]
    names = ("strategy", "reals", "population", "evodb", "SciPy or pycma", "pymoo or cmaes")
    with cores(1):
        table("Real-valued searches", (*names, "to the fastest"), (_row(*it) for it in works))
