"""How well the textbook algorithms search, with default operators."""

import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from pymoo.algorithms.moo.nsga2 import NSGA2
from pymoo.algorithms.soo.nonconvex.ga import GA
from pymoo.indicators.hv import HV
from pymoo.optimize import minimize
from pymoo.problems import get_problem

import evodb
from evodb.config import keywords
from evodb.config.building import new_experiment
from evodb.engine import lifecycle
from evodb.store.connecting import connect

from .harness import cores, on_own_cores, scratch, table
from .workloads import rastrigin, tour_length

SEEDS = (1, 2, 3)
TOURS = {"berlin52": 7542, "kroA100": 21282, "ch150": 6528}
KNAPSACKS = {"knapPI_1_100_1000_1": 9147, "knapPI_2_200_1000_1": 1634, "knapPI_3_500_1000_1": 7117}


def _best(score: Callable[..., Any], genome: Any, direction: Any, **settings: Any) -> float:
    with scratch() as db:
        best = evodb.evolve(score, genome, direction=direction, batch=True, db=db, **settings).best
    return float("nan") if best.violation else best.fitness


def tour(path: Path, seed: int, **settings: Any) -> float:
    lines = path.read_text().partition("NODE_COORD_SECTION")[2].partition("EOF")[0]
    cities = np.array(lines.split(), float).reshape(-1, 3)[:, 1:]
    distances = np.floor(np.linalg.norm(cities[:, None] - cities, axis=2) + 0.5)
    genome = evodb.Permutation(len(cities))
    return _best(
        tour_length(distances), genome, "minimize", seed=seed, **{"max_seconds": 10} | settings
    )


def knapsack(path: Path, seed: int, **settings: Any) -> float:
    count, capacity, *rest = map(int, path.read_text().split())
    values, weights = np.reshape(rest[: 2 * count], (count, 2)).T

    def packed(taken: Any) -> dict[str, Any]:
        return {"fitness": taken @ values, "violation": np.maximum(taken @ weights - capacity, 0)}

    return _best(packed, evodb.Bits(count), "maximize", seed=seed, **{"max_seconds": 10} | settings)


def combinatorial(data: Path) -> None:
    def rows() -> Iterator[tuple[Any, ...]]:
        problems = [(tour, data / "tsp" / f"{name}.tsp", best) for name, best in TOURS.items()]
        problems += [(knapsack, data / "knapsack" / name, best) for name, best in KNAPSACKS.items()]
        for solve, path, optimum in problems:
            found, textbook = (
                np.array(on_own_cores(partial(solve, **settings), [(path, seed) for seed in SEEDS]))
                for settings in ({}, {"strategy": "genetic"})
            )
            gaps = np.abs(found / optimum - 1)
            yield (
                path.stem,
                optimum,
                int(np.median(found)),
                f"{np.median(gaps):.1%}",
                f"{gaps.max():.1%}",
                f"{np.median(np.abs(textbook / optimum - 1)):.1%}",
            )

    names = ("problem", "optimum", "median", "off by", "worst", "`genetic` is off by")
    table("Tours and knapsacks in 10 s", names, rows())


def continuous() -> None:
    genome, peer = evodb.Reals(30, -5.12, 5.12), get_problem("rastrigin", n_var=30)
    ours = [
        _best(rastrigin, genome, "minimize", evaluations=100_000, seed=seed) for seed in range(5)
    ]
    theirs = [minimize(peer, GA(100), ("n_eval", 100_000), seed=seed).F[0] for seed in range(5)]
    rows = [("evodb", np.median(ours), max(ours)), ("pymoo", np.median(theirs), max(theirs))]
    table("Rastrigin-30 at 100,000 evaluations", ("", "median", "worst"), rows)


def _fronts(name: str, seed: int) -> tuple[float, float, float, float]:
    problem = get_problem(name)
    volume, genome = HV(ref_point=np.full(problem.n_obj, 1.1)), evodb.Reals(problem.n_var, 0, 1)
    with scratch() as db:
        started = time.perf_counter()
        options = {"population": 100, "evaluations": 25_000, "seed": seed, "batch": True, "db": db}
        # `auto` would take `nsga3` for three objectives. pymoo, too, breeds no duplicates.
        options |= {"strategy": "genetic", "distinct": True}
        run = evodb.evolve(
            problem.evaluate, genome, direction=["minimize"] * problem.n_obj, **options
        )
        ours = np.array([each.fitness for each in run.front_at(run.generations)])
        seconds = time.perf_counter() - started
    started = time.perf_counter()
    theirs = minimize(problem, NSGA2(100), ("n_eval", 25_000), seed=seed).F
    return volume(ours), volume(theirs), seconds, time.perf_counter() - started


def objectives() -> None:
    def row(name: str) -> tuple[Any, ...]:
        ours, theirs, seconds, their_seconds = np.median(
            [_fronts(name, seed) for seed in range(5)], axis=0
        )
        return name.upper(), ours, theirs, seconds, their_seconds, f"{their_seconds / seconds:.1f}×"

    names = ("problem", "hypervolume", "pymoo", "seconds", "pymoo's seconds", "quicker by")
    with cores(1):
        table("NSGA-II at 25,000 evaluations", names, map(row, ("zdt1", "zdt2", "zdt3", "dtlz2")))


def _success(
    a: list[float], powers: list[float], settings: dict[str, Any], rates: list[float]
) -> float:
    moves = dict.fromkeys(("is_transposition", "ris_transposition", "gene_transposition"), 0.1)
    crossings = {"one_point": rates[1], "two_point": rates[2], "gene_recombination": 0.1}
    cases = pd.DataFrame({"a": a, "y": np.polyval(powers, a)})
    shared = {"data": cases, "target": "y", "head": 6, "selection": "roulette", "seed": 0}
    operators = {"mutation": rates[0], **moves, **crossings}
    first = new_experiment(keywords.request(shared | settings | {"operators": operators}))
    with scratch() as db, connect(db, "create") as database:
        runs = lifecycle.repeats(database, first, 200)
        return float(
            np.mean([lifecycle.start(database, run).run().reason == "perfect" for run in runs])
        )


def ferreira() -> None:
    """The success rates of C. Ferreira, Complex Systems 13(2), 2001."""
    absolute = {"name": "selection_range", "range": 100, "precision": 0.01}
    relative = {"name": "selection_range", "range": 20, "precision": 0, "relative": True}
    first = {"fitness": absolute, "population": 30, "generations": 50, "genes": 3}
    second = {"fitness": relative, "population": 50, "generations": 100, "genes": 7}
    jobs = [
        ([2.81, 6, 7.043, 8, 10, 11.38, 12, 14, 15, 20], [1, 1, 1, 1, 0], first, [0.051, 0.2, 0.5]),
        (list(range(1, 11)), [5, 4, 3, 2, 1], second, [0.022, 0.7, 0.1]),
    ]
    rows = zip(
        ("a⁴+a³+a²+a", "5a⁴+4a³+3a²+2a+1"), on_own_cores(_success, jobs), (1.0, 0.83), strict=True
    )
    table("Ferreira's problems, 200 seeds", ("problem", "success", "published"), rows)
