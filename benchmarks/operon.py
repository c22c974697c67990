"""Operon, in the environment that `make` builds for it, since it has no build for Python 3.15.

This file is also the script that runs there. Only the call of `fit` is timed.
"""

import pickle
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

import numpy as np

_PYTHON = Path(__file__).parents[1] / ".venv/operon/bin/python"


def fit_operon(inputs: Any, target: Any, held_out: Any = None, **settings: Any) -> dict[str, Any]:
    job = pickle.dumps((inputs, target, held_out, settings))
    done = subprocess.run([_PYTHON, "-P", __file__], input=job, stdout=subprocess.PIPE, check=True)
    return pickle.loads(done.stdout)


def _fit(inputs: Any, target: Any, held_out: Any, settings: dict[str, Any]) -> dict[str, Any]:
    from pyoperon.sklearn import SymbolicRegressor

    model = SymbolicRegressor(max_evaluations=10**15, **settings)
    started = time.perf_counter()
    model.fit(inputs, target)
    seconds = time.perf_counter() - started
    population = model.individuals_[: settings["population_size"]]
    return {
        "seconds": seconds,
        "generations": model.stats_["generations"],
        "length": np.mean([each.Genotype.Length for each in population]),
        "nodes": model.stats_["model_complexity"],  # a weighted variable counts as three
        "predictions": None if held_out is None else model.predict(held_out),
    }


if __name__ == "__main__":
    pickle.dump(_fit(*pickle.load(sys.stdin.buffer)), sys.stdout.buffer)
