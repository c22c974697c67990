"""Many objectives: `nsga3` beside pymoo's NSGA-III, and beside evodb's own NSGA-II."""

import ctypes
from collections.abc import Iterator
from typing import Any, NamedTuple

import moocore
import numpy as np
import psutil
from pymoo.algorithms.moo.nsga3 import NSGA3
from pymoo.optimize import minimize
from pymoo.problems import get_problem
from pymoo.util.ref_dirs import get_reference_directions

import evodb

from .harness import on_own_cores, scratch, table

SEEDS = range(5)
PROBLEMS = ("dtlz2", "c2dtlz2")
BUDGETS = (10_000, 25_000, 50_000, None)
PARTITIONS = (5, 6)  # of five objectives: 126 and 210 directions
_SET_CHILD_SUBREAPER = 36  # Linux's prctl


class Outcome(NamedTuple):
    hypervolume: float
    seconds: float
    evaluations: int
    population: int


def _cpu_seconds() -> float:
    """Of this process, and of the keeper, which writes to SQLite for it."""
    own = psutil.Process()
    times = [process.cpu_times() for process in (own, *own.children(recursive=True))]
    return sum(
        each.user + each.system + each.children_user + each.children_system for each in times
    )


def _problem(name: str, objectives: int) -> Any:
    return get_problem(name, n_var=objectives + 9, n_obj=objectives)


def _hypervolume(points: Any, objectives: int) -> float:
    return moocore.hypervolume(points, ref=np.full(objectives, 1.1)) if len(points) else 0.0


def ours(name: str, objectives: int, seed: int, **settings: Any) -> Outcome:
    problem = _problem(name, objectives)

    def score(genomes: Any) -> Any:
        fitness, constraints = problem.evaluate(genomes, return_values_of=["F", "G"])
        return {"fitness": fitness, "violation": constraints.clip(0).sum(axis=1)}

    genome, direction = evodb.Reals(problem.n_var, 0, 1), ["minimize"] * objectives
    with scratch() as db:
        started = _cpu_seconds()
        run = evodb.evolve(
            score, genome, direction=direction, batch=True, seed=seed, db=db, **settings
        )
        front = [each.fitness for each in run.front_at(run.generations)]
        seconds = _cpu_seconds() - started
    population = run.settings["evolution"]["population"]
    return Outcome(_hypervolume(front, objectives), seconds, run.individuals, population)


def theirs(name: str, objectives: int, seed: int, partitions: int, evaluations: int) -> Outcome:
    """Its whole feasible population counts, which is at least as good as its own result."""
    directions = get_reference_directions("das-dennis", objectives, n_partitions=partitions)
    problem, started = _problem(name, objectives), _cpu_seconds()
    result = minimize(problem, NSGA3(directions), ("n_eval", evaluations), seed=seed)
    seconds = _cpu_seconds() - started
    points = result.pop.get("F")[result.pop.get("feas")]
    made = result.algorithm.evaluator.n_eval
    return Outcome(_hypervolume(points, objectives), seconds, made, len(directions))


def _median(outcomes: Iterator[Outcome]) -> Outcome:
    volume, seconds, evaluations, population = np.median(list(outcomes), axis=0).tolist()
    return Outcome(volume, seconds, round(evaluations), round(population))


def _beside_pymoo(name: str, budget: int | None) -> tuple[Any, ...]:
    own = _median(ours(name, 5, seed, strategy="nsga3", evaluations=budget) for seed in SEEDS)
    peers = [
        _median(theirs(name, 5, seed, partitions, own.evaluations) for seed in SEEDS)
        for partitions in PARTITIONS
    ]
    quickest = min(peer.seconds for peer in peers)
    return (
        name.upper(),
        own.evaluations if budget else f"{own.evaluations:,} (no budget)",
        own.population,
        own.hypervolume,
        *(peer.hypervolume for peer in peers),
        own.seconds,
        quickest,
        f"{quickest / own.seconds:.1f}×",
    )


def _beside_nsga2(name: str, objectives: int) -> tuple[Any, ...]:
    searches = (
        {"strategy": "nsga3"},
        {"strategy": "nsga3", "population": 100},
        {"strategy": "genetic", "population": 100},
    )
    medians = (
        _median(ours(name, objectives, seed, evaluations=25_000, **search) for seed in SEEDS)
        for search in searches
    )
    return name.upper(), objectives, *(each.hypervolume for each in medians)


def many() -> None:
    on_own_cores(_compare, [(PROBLEMS,)])  # a new process starts a keeper of its own


def _compare(problems: tuple[str, ...]) -> None:
    # The keeper detaches itself. This makes it a child all the same, so that its time counts.
    ctypes.CDLL(None).prctl(_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    ours("c2dtlz2", 5, 0, strategy="nsga3", generations=5)  # compiles
    names = ("problem", "evaluations", "population", "hypervolume", "pymoo, 126", "pymoo, 210")
    table(
        "Five objectives",
        (*names, "CPU seconds", "pymoo's, the lower", "quicker by"),
        (_beside_pymoo(name, budget) for name in problems for budget in BUDGETS),
    )
    table(
        "Hypervolume at 25,000 evaluations",
        ("problem", "objectives", "nsga3", "nsga3, population 100", "NSGA-II, population 100"),
        (_beside_nsga2(name, objectives) for name in problems for objectives in (2, 3, 5)),
    )
