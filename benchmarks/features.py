"""Seconds for each question about a run, in Python and as a whole command; medians over seeds."""

from collections.abc import Callable
from contextlib import chdir
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import evodb

from .harness import DB, medians_by_size, scratch, seconds, table
from .scale import process
from .workloads import Regression, rastrigin

type Questions = dict[str, Callable[[evodb.Run], Any]]  # by a command's words, the same in Python

SIZES = (2000, 200_000)
_OF_FORMULAS: Questions = {
    "front": lambda run: run.front_rows(),
    "predict new.csv": lambda run: run.predict("new.csv"),
}
_OF_VECTORS: Questions = {"importance": lambda run: run.importance()}
_OF_ANY_RUN: Questions = {
    "show best": lambda run: run.best,
    "trials --top 10": lambda run: run.to_pandas(),
    "lineage best": lambda run: run.lineage(),
    "origin": lambda run: run.origin(),
    "blame best": lambda run: run.blame(),
    "export": lambda run: run.export("jsonl", "python.jsonl"),
    "report -o report.html": lambda run: run.report("python.html"),
    "replay": lambda run: run.replay(),
    "db archive run.zip": lambda run: evodb.archive("python.zip", db=DB),
    "db restore run.zip --name again": lambda run: evodb.restore("python.zip", db=DB, name="two"),
    "db delete --run again --yes": lambda run: evodb.delete("two", db=DB),
}


def _formulas(individuals: int, seed: int) -> evodb.Run:
    return evodb.fit(*Regression(300, 0).table(), generations=individuals // 200, seed=seed, db=DB)


def _reals(individuals: int, seed: int) -> evodb.Run:
    search = {"direction": "minimize", "batch": True, "evaluations": individuals, "seed": seed}
    return evodb.evolve(lambda x: rastrigin(x - 0.3), evodb.Reals(12, -4, 6), db=DB, **search)


def _measured(
    make: Callable[[int, int], evodb.Run], own: Questions, individuals: int, seed: int
) -> dict[str, Any]:
    with scratch() as db, chdir(db.parent):
        np.savetxt("new.csv", Regression(individuals, 0).table()[0], delimiter=",")
        run = make(individuals, seed)
        size = db.stat().st_size
        found: dict[str, Any] = {"bytes an individual": size / run.individuals}
        for words, call in (own | _OF_ANY_RUN).items():
            in_python = seconds(partial(call, run.refreshed()))
            found[f"`{words}`"] = in_python, process(db.parent, *words.split())[0]
        return found | {"archive, times smaller": size / Path("python.zip").stat().st_size}


def features() -> None:
    names = ("seconds, in Python / as a command", *(f"{size:,} individuals" for size in SIZES))
    for title, measure in (
        ("A default `fit`", partial(_measured, _formulas, _OF_FORMULAS)),
        ("`auto` on 12 reals", partial(_measured, _reals, _OF_VECTORS)),
    ):
        table(title, names, medians_by_size(measure, SIZES))
