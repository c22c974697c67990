"""Seconds to record, reuse, ask and tell, fork and resume, and for the estimators."""

import pickle
import random
import shutil
from collections.abc import Callable, Iterator
from contextlib import chdir, nullcontext
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas
from deap import algorithms, base, creator, tools
from pymoo.algorithms.moo.nsga2 import NSGA2
from pymoo.optimize import minimize
from pymoo.problems import get_problem

import evodb
from evodb.integrations import deap, pymoo
from evodb.sklearn import GEPClassifier, GEPRegressor

from .harness import DB, medians_by_size, scratch, seconds, table
from .scale import process
from .workloads import Regression, rastrigin, record_points

Timings = Iterator[tuple[str, Any]]  # what was done, and its seconds, perhaps also as a command

SIZES = (2000, 40_000)
_POPULATION = 100
_MODEL = "def score(x):\n    return (x * x).sum(axis=-1)\n"
_EXPERIMENT = """
seed = {seed}
genome = {{ kind = "reals", n = 10, low = -5, high = 5 }}
evolution = {{ strategy = "genetic", population = {population} }}
[problem]
direction = "minimize"
"""
_SCORED_HERE = 'function = "model.py:score"\nbatch = true\n'

creator.create("MostOnes", base.Fitness, weights=(1.0,))
creator.create("Ones", list, fitness=creator.MostOnes)


def _both_ways(work: Callable[[], object], command: str) -> tuple[float, float]:
    """The command gets a copy of the folder, so that both start from the same state."""
    with scratch() as db:
        shutil.copytree(".", db.parent, dirs_exist_ok=True)
        return seconds(work), process(db.parent, *command.split())[0]


def _recording(individuals: int, seed: int) -> Timings:
    points = np.random.default_rng(seed).uniform(-5, 5, (individuals, 10))
    singly = partial(record_points, points, 1, "single", DB)
    together = partial(record_points, points, _POPULATION, "map", DB)
    yield "`record`, single calls", seconds(singly)
    yield "`record`, `map` of 100", seconds(together)
    yield "the same, answered from the record", seconds(together)


def _deap_script(individuals: int, seed: int, is_recorded: bool) -> None:
    toolbox = base.Toolbox()
    toolbox.register("evaluate", lambda bits: (sum(bits),))
    toolbox.register("mate", tools.cxTwoPoint)
    toolbox.register("mutate", tools.mutFlipBit, indpb=0.05)
    toolbox.register("select", tools.selTournament, tournsize=3)
    random.seed(seed)
    population = [creator.Ones(random.choices((0, 1), k=40)) for _ in range(_POPULATION)]
    recording = partial(deap.record, toolbox, evodb.Bits(40), direction="maximize", db=DB)
    with recording() if is_recorded else nullcontext():
        # Every child is crossed, and so is scored.
        algorithms.eaSimple(population, toolbox, 1, 0.2, individuals // _POPULATION, verbose=False)


def _pymoo_script(individuals: int, seed: int, is_recorded: bool) -> None:
    problem, algorithm = get_problem("zdt1", n_var=10), NSGA2(pop_size=_POPULATION)
    with pymoo.record(problem, algorithm, db=DB) if is_recorded else nullcontext():
        minimize(problem, algorithm, ("n_eval", individuals), seed=seed)


def _integrations(individuals: int, seed: int) -> Timings:
    for name, script in (("DEAP's `eaSimple`", _deap_script), ("pymoo's NSGA-II", _pymoo_script)):
        yield f"{name}, alone", seconds(partial(script, individuals, seed, is_recorded=False))
        yield f"{name}, recorded", seconds(partial(script, individuals, seed, is_recorded=True))


def _going_on(individuals: int, seed: int) -> Timings:
    """Each job adds one generation to what the first run has done."""
    Path("model.py").write_text(_MODEL)
    Path("it.toml").write_text(_EXPERIMENT.format(population=_POPULATION, seed=seed) + _SCORED_HERE)
    last = individuals // _POPULATION - 1
    start = partial(evodb.run_experiment, "it.toml", db=DB)
    start(name="first", generations=last).export("csv", "first.csv")
    for name, source in (("a run", "first"), ("a CSV file", "first.csv")):
        command = f"run it.toml --set evolution.reuse={source} --generations 1"
        yield f"`reuse` of {name}", _both_ways(partial(start, reuse=source, generations=1), command)
    same = {"db": DB, "run": "first", "experiment": "it.toml", "generations": last + 1}
    options = f"it.toml --run first --generations {last + 1}"
    yield "`fork`", _both_ways(partial(evodb.fork, at=last, **same), f"fork {options} --at {last}")
    yield "`resume`", _both_ways(partial(evodb.resume, **same), f"resume {options}")


def _asking(individuals: int, seed: int) -> Timings:
    """All are of one generation. The `tell` that completes it also breeds the next."""
    Path("lab.toml").write_text(_EXPERIMENT.format(population=individuals, seed=seed))
    evodb.run_experiment("lab.toml", db=DB)
    yield "`ask`, for a sheet", _both_ways(partial(evodb.ask, db=DB, sheet="sheet.csv"), "ask")
    sheet = pandas.read_csv("sheet.csv")
    sheet["fitness"] = rastrigin(sheet.filter(regex=r"^x\d").to_numpy())
    sheet.to_csv("sheet.csv", index=False)
    for name in ("`tell`, of that sheet", "the same, told again"):
        yield name, _both_ways(partial(evodb.tell, "sheet.csv", db=DB), "tell sheet.csv")


def _estimators(individuals: int, seed: int) -> Timings:
    """They fit 300 rows, and predict as many rows as they had individuals."""
    inputs, target = Regression(300, 0).table()
    new_rows, _ = Regression(individuals, 0).table()
    search: dict[str, Any] = {"generations": individuals // 200, "random_state": seed}
    regressor, classifier = GEPRegressor(**search), GEPClassifier(**search)
    yield "`GEPRegressor.fit`", seconds(partial(regressor.fit, inputs, target))
    yield "its `predict`", seconds(partial(regressor.predict, new_rows))
    yield "its pickle", seconds(partial(pickle.dumps, regressor))
    yield "`GEPClassifier.fit`", seconds(partial(classifier.fit, inputs, target > target.mean()))
    yield "its `predict_proba`", seconds(partial(classifier.predict_proba, new_rows))


def _measured(individuals: int, seed: int) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for job in (_recording, _integrations, _going_on, _asking, _estimators):
        with scratch() as db, chdir(db.parent):
            found.update(job(individuals, seed))
    return found


def workflows() -> None:
    names = ("seconds, in Python / as a command", *(f"{size:,} individuals" for size in SIZES))
    table("Other ways to run", names, medians_by_size(_measured, SIZES))
