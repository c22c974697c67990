"""Dear evaluations on named genes: evodb beside Optuna and random search."""

import math
import time
import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

import moocore
import numpy as np
import optuna
from pymoo.algorithms.moo.nsga2 import NSGA2
from pymoo.optimize import minimize
from pymoo.problems import get_problem

import evodb
from evodb.arrays import Floats

from .harness import cores, on_own_cores, scratch, table
from .mixed_problems import SYNTHETIC, TUNING_JOBS, Problem, Values

SEEDS = range(10)
REFERENCE_POINTS = {  # for hypervolumes, a little beyond the true fronts
    "zdt1": [1.1, 1.1],
    "zdt2": [1.1, 1.1],
    "zdt3": [1.1, 1.1],
    "dtlz2": [1.1, 1.1, 1.1],
    "dtlz7": [1.1, 1.1, 6.6],
}
PROBLEMS = TUNING_JOBS | SYNTHETIC


class Judge:
    """Scores for a search, and keeps the true loss of the feasible trial that seemed best."""

    def __init__(self, problem: Problem, seed: int) -> None:
        self.problem, self.rng = problem, np.random.default_rng([seed, 1])
        self.best_seen = self.result = math.inf
        self.results: list[float] = []  # after each evaluation
        self.times: list[float] = []  # the process's CPU time at each

    def score(self, values: Values) -> dict[str, Any]:
        problem = self.problem
        self.times.append(time.process_time())
        with warnings.catch_warnings(action="ignore"):
            loss = problem.loss(values)
        seen = loss + self.rng.normal(0, problem.noise)
        constraints = problem.constraints(values) if problem.constraints else [0.0]
        if seen < self.best_seen and max(constraints) <= 0:
            self.best_seen, self.result = seen, loss
        self.results.append(self.result)
        return {"fitness": seen, "constraints": constraints}


def by_evodb(judge: Judge, seed: int, budget: int, strategy: str = "auto") -> None:
    settings = {"strategy": strategy, "evaluations": budget, "seed": seed, "distinct": True}
    with scratch() as db:
        genome = evodb.Mixed(judge.problem.genes)
        evodb.evolve(judge.score, genome, direction="minimize", db=db, **settings)


def suggested(trial: optuna.Trial, name: str, gene: Any) -> Any:
    if isinstance(gene, evodb.Choice):
        return trial.suggest_categorical(name, gene.options)
    if isinstance(gene, evodb.Integer):
        return trial.suggest_int(name, gene.low, gene.high)
    return trial.suggest_float(name, gene.low, gene.high, log=gene.log)


def by_optuna(judge: Judge, seed: int, budget: int) -> None:
    def objective(trial: optuna.Trial) -> float:
        genes = judge.problem.genes
        scored = judge.score({name: suggested(trial, name, genes[name]) for name in genes})
        if judge.problem.constraints:
            for place, value in enumerate(scored["constraints"]):
                trial.set_constraint(str(place), value)
        return scored["fitness"]

    optuna.logging.set_verbosity(optuna.logging.ERROR)
    optuna.create_study(sampler=optuna.samplers.TPESampler(seed=seed)).optimize(objective, budget)


def at_random(judge: Judge, seed: int, budget: int) -> None:
    genome = evodb.Mixed(judge.problem.genes)
    for values in genome.decode(genome.random(np.random.default_rng(seed), budget)):
        judge.score(values)


def judged(search: Callable[..., None], name: str, seed: int, budget: int) -> Judge:
    judge = Judge(PROBLEMS[name], seed)
    search(judge, seed, budget)
    return judge


def results(search: Callable[..., None], name: str, seeds: range, budget: int) -> Floats:
    """A row for each seed, with the result after each evaluation."""
    judges = on_own_cores(judged, [(search, name, seed, budget) for seed in seeds])
    return np.array([judge.results for judge in judges])


def mixed() -> None:
    def row(name: str) -> tuple[Any, ...]:
        searches = (by_evodb, by_optuna, at_random)
        ours, theirs, chance = (results(search, name, SEEDS, 100)[:, -1] for search in searches)
        wins = np.mean(np.sign(theirs[:, None] - ours) + 1) / 2
        return name, np.median(ours), np.median(theirs), np.median(chance), f"{wins:.0%}"

    names = ("problem", "evodb", "Optuna", "random search", "pairs of seeds won")
    table("The loss after 100 evaluations", names, map(row, PROBLEMS))


def milliseconds(search: Callable[..., None], trials: int) -> float:
    """Of CPU time for each of the last trials, on a problem that itself takes next to none."""
    last = 4 * max(3, trials // 40)  # whole generations
    seeds = range(5 if trials <= 100 else 1)
    times = [judged(search, "log scales, outliers", seed, trials).times for seed in seeds]
    return float(np.median([1000 * (each[-1] - each[-1 - last]) / last for each in times]))


def choosing() -> None:
    searches = (by_evodb, partial(by_evodb, strategy="surrogate"), by_optuna)

    def row(trials: int) -> tuple[Any, ...]:
        return trials, *(milliseconds(search, trials) for search in searches)

    with cores(1):
        names = ("trials", "evodb", "`surrogate` throughout", "Optuna")
        table("CPU milliseconds for one more trial", names, map(row, (30, 100, 1000, 3000)))


def volumes(name: str, seed: int) -> list[float]:
    """The hypervolume of all that was tried: by evodb, by Optuna and by pymoo's NSGA-II."""
    problem, tried = get_problem(name, n_var=6), []
    directions, limits = (
        ["minimize"] * problem.n_obj,
        list(zip(problem.xl, problem.xu, strict=True)),
    )
    problem.callback = lambda _, scored: tried.extend(scored["F"].reshape(-1, problem.n_obj))

    def volume() -> float:
        found = moocore.hypervolume(tried[:100], ref=REFERENCE_POINTS[name])
        tried.clear()
        return float(found)

    def objective(trial: optuna.Trial) -> list[float]:
        values = [trial.suggest_float(str(place), *limits[place]) for place in range(problem.n_var)]
        return list(problem.evaluate(np.array(values)))

    with scratch() as db:
        genome = evodb.Reals(problem.n_var, list(problem.xl), list(problem.xu))
        settings = {"evaluations": 100, "seed": seed, "db": db}
        evodb.evolve(problem.evaluate, genome, direction=directions, **settings)
    ours = volume()
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    sampler = optuna.samplers.TPESampler(seed=seed)
    optuna.create_study(directions=directions, sampler=sampler).optimize(objective, 100)
    theirs = volume()
    minimize(problem, NSGA2(20), ("n_eval", 100), seed=seed)
    return [ours, theirs, volume()]


def few_objectives() -> None:
    def row(name: str) -> tuple[Any, ...]:
        found = on_own_cores(volumes, [(name, seed) for seed in SEEDS])
        return name.upper(), *np.median(found, axis=0)

    names = ("problem", "evodb", "Optuna", "NSGA-II")
    table("The hypervolume after 100 evaluations", names, map(row, REFERENCE_POINTS))
