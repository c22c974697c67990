"""Seconds for each feature, in Python and as a whole command, small and large."""

from collections.abc import Callable, Iterator
from contextlib import chdir
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import evodb

from . import workflows
from .harness import scratch, table
from .scale import process
from .workflows import DB, seconds
from .workloads import Regression, rastrigin

# By the command's words, the same in Python.
_OF_ANY_RUN: dict[str, Callable[[evodb.Run], Any]] = {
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


def _formulas(individuals: int) -> evodb.Run:
    return evodb.fit(*Regression(300, 0).table(), generations=individuals // 200, seed=7, db=DB)


def _reals(individuals: int) -> evodb.Run:
    search = {"direction": "minimize", "batch": True, "evaluations": individuals, "seed": 7}
    return evodb.evolve(lambda x: rastrigin(x - 0.3), evodb.Reals(12, -4, 6), db=DB, **search)


def _measured(make: Callable[[int], evodb.Run], individuals: int, own: Any) -> dict[str, str]:
    with scratch() as db, chdir(db.parent):
        np.savetxt("new.csv", Regression(individuals, 0).table()[0], delimiter=",")
        run = make(individuals)
        found = {"bytes an individual": f"{Path(DB).stat().st_size / run.individuals:,.0f}"}
        for words, call in (own | _OF_ANY_RUN).items():
            in_python = seconds(partial(call, run.refreshed()))
            found[f"`{words}`"] = f"{in_python} / {process(db.parent, *words.split())[0]:.2f}"
            if words.startswith("db archive"):
                ratio = Path(DB).stat().st_size / Path("run.zip").stat().st_size
                found["archive, smaller by"] = f"{ratio:.1f}×"
        return found


def _rows(make: Callable[[int], evodb.Run], own: Any) -> Iterator[tuple[str, ...]]:
    small, large = (_measured(make, individuals, own) for individuals in (2000, 200_000))
    return ((name, small[name], large[name]) for name in small)


def _workflow_rows() -> Iterator[tuple[str, ...]]:
    for job in workflows.JOBS:
        # The first turn only warms up.
        _, small, large = (workflows.measured(job, size) for size in (400, 2000, 40_000))
        yield from ((name, small[name], large[name]) for name in small)


def features() -> None:
    names = ("seconds, in Python / as a command", "2,000 individuals", "200,000")
    of_tables = {
        "front": lambda run: run.front_rows(),
        "predict new.csv": lambda run: run.predict("new.csv"),
    }
    table("A default `fit`", names, _rows(_formulas, of_tables))
    table("`auto` on 12 reals", names, _rows(_reals, {"importance": lambda run: run.importance()}))
    table("Other ways to run", (*names[:2], "40,000"), _workflow_rows())
