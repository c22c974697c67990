"""Dear evaluations: how busy the workers are, and what recording another optimiser costs."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np
import optuna
from distributed import Client, LocalCluster

import evodb
from evodb.arrays import Floats

from .harness import cores, scratch, seconds, table
from .workloads import rastrigin, record_points

SEEDS = (1, 2, 3)
BOX = evodb.Reals(6, -5, 5)


def rosenbrock(x: Floats) -> float:
    return float((100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2).sum())


def _wait(rng: np.random.Generator) -> tuple[float, float]:
    """Sleep from 0.05 s to 3 s, with a heavy tail. Returns when it began and ended."""
    started = time.time()
    time.sleep(min(0.05 + 0.2 * rng.pareto(1.5), 3))
    return started, time.time()


def slow(x: Floats, rng: np.random.Generator) -> dict[str, float]:
    started, ended = _wait(rng)
    return {"fitness": rosenbrock(x), "started": started, "ended": ended}


def _busy(spans: Any, workers: int) -> tuple[float, float]:
    """The workers' share of time in calls: from the first call to the end of the last, and to the
    start of the last, after which nothing is left to hand out."""
    started, ended = np.array(spans).T
    first, last = started.min(), started.max()
    whole = (ended - started).sum() / (ended.max() - first)
    return whole / workers, (np.minimum(ended, last) - started).sum() / (last - first) / workers


def _ours(count: int, seed: int, **settings: Any) -> tuple[float, ...]:
    with scratch() as db:
        run = evodb.evolve(slow, BOX, direction="minimize", seed=seed, db=db, **settings)
        everyone = run.stream(list(range(1, run.individuals + 1)))
        spans = [(each.measurements["started"], each.measurements["ended"]) for each in everyone]
        return *_busy(spans, count), run.seconds, run.best.fitness


def _optuna(workers: int, seed: int, evaluations: int) -> tuple[float, ...]:
    spans, started = [], time.time()

    def objective(trial: optuna.Trial) -> float:
        x = [trial.suggest_float(str(place), -5, 5) for place in range(BOX.n)]
        spans.append(_wait(np.random.default_rng([seed, trial.number])))
        return rosenbrock(np.array(x))

    optuna.logging.set_verbosity(optuna.logging.ERROR)
    study = optuna.create_study(sampler=optuna.samplers.TPESampler(seed=seed))
    study.optimize(objective, evaluations, n_jobs=workers)
    return *_busy(spans, workers), time.time() - started, study.best_value


def _row(name: str, measure: Any) -> tuple[Any, ...]:
    whole, while_work_is_left, taken, best = np.median([measure(seed) for seed in SEEDS], axis=0)
    return name, f"{whole:.0%}", f"{while_work_is_left:.0%}", taken, best


_NAMES = ("", "busy", "until the last call starts", "seconds", "best")


def pool() -> None:
    usual = {"workers": 8, "evaluations": 800}
    sides = {
        "asynchronous": lambda seed: _ours(8, seed, asynchronous=True, **usual),
        "synchronous": lambda seed: _ours(8, seed, **usual),
        "Optuna": lambda seed: _optuna(8, seed, 800),
    }
    table("8 workers, 800 evaluations", _NAMES, (_row(*side) for side in sides.items()))


@contextmanager
def _cluster() -> Iterator[Client]:
    shape = {"n_workers": 2, "threads_per_worker": 32, "host": "127.0.0.1"}
    with LocalCluster(dashboard_address=None, **shape) as cluster, Client(cluster) as client:
        yield client


def dask() -> None:
    with _cluster() as client:

        def row(evaluations: int) -> tuple[Any, ...]:
            usual = {"dask": client, "asynchronous": True, "evaluations": evaluations}
            return _row(f"{evaluations:,} evaluations", lambda seed: _ours(64, seed, **usual))

        table("64 workers on Dask, asynchronous", _NAMES, map(row, (800, 6400)))


def recording() -> None:
    """What `evodb.record` adds to a call, with making the database and the last commit."""
    points = np.random.default_rng(0).uniform(-5, 5, (20_000, 10))

    def turn(together: int) -> tuple[float, float]:
        bare = seconds(lambda: list(map(rastrigin, points)))
        with scratch() as db:
            script = partial(record_points, points, together, "it", db)
            return seconds(script) - bare, seconds(script)

    def row(name: str, together: int) -> tuple[Any, ...]:
        return name, *(np.median([turn(together) for _ in range(5)], axis=0) * 1000 / len(points))

    with cores(1):
        names = ("", "ms added to a call", "ms to answer from the record")
        table("Recording", names, [row("single calls", 1), row("`map` of 100", 100)])
