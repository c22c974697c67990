"""A user's script around a seeded SciPy optimiser. It is resumed by running it again."""

import signal
import sys
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

from scipy.optimize import differential_evolution

import evodb

from . import model
from .experiments import Experiment


def optimise(
    experiment: Experiment, seed: int, score: Callable[[Any], Any], score_many: Callable[..., Any]
) -> tuple[int, str]:
    """The number of calls, and the result to its last digit."""

    def callback(intermediate_result: Any) -> None:
        model.callback(SimpleNamespace(generation=intermediate_result.nit))

    def in_pool(_: object, many: Any) -> list[float]:
        return [answer["fitness"] for answer in score_many(many)]

    batches = {"updating": "deferred", "workers": in_pool} if experiment.script_workers > 1 else {}
    found = differential_evolution(
        lambda x: score(x)["fitness"],
        [(-2, 2)] * 4,
        popsize=3,
        maxiter=experiment.generations,
        tol=0,
        polish=False,
        seed=seed,
        callback=callback,
        **batches,
    )
    return found.nfev, repr((found.fun.hex(), found.population.tolist(), found.nfev))


def unwrapped(experiment: Experiment, seed: int) -> tuple[int, str]:
    return optimise(experiment, seed, model.bowl, lambda many: map(model.bowl, many))


def recorded(experiment: Experiment, seed: int, name: str, db: str) -> None:
    """It ends with the exit codes of the command line."""
    genome, workers = evodb.Reals(4, -2, 2), experiment.script_workers
    try:
        with evodb.record(
            model.bowl, genome, direction="minimize", db=db, name=name, workers=workers
        ) as objective:
            _, result = optimise(experiment, seed, objective, objective.map)
        model.log("result", result)
    except KeyboardInterrupt:
        sys.exit(128 + signal.SIGINT)
    except evodb.RunStopped as error:
        if "asked to stop" not in str(error):
            raise
        print(error, flush=True)
