"""Whole processes: how soon they start, and how they fare with ten million individuals."""

import os
import subprocess
import sys
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import evodb
from evodb.sklearn import GEPRegressor

from .harness import DB, medians, medians_by_size, scratch, seconds, table
from .speed import GEP
from .workloads import Regression, rastrigin

EVODB = [sys.executable, "-m", "evodb"]
AUDITS = ("show best", "runs", "lineage best", "origin", "blame best", "mutations", "operators")
AUDITS += ("founders", "report -o report.html", "replay")


def process(folder: Path, *words: Any, **environment: str) -> tuple[float, float]:
    """The seconds and the peak resident megabytes of one command."""
    # A child's peak starts from its parent's size, so a small parent starts it.
    launcher = (
        "import resource, subprocess as s, sys, time; started = time.perf_counter();"
        "s.run(sys.argv[1:], check=True, stdout=s.DEVNULL, stderr=s.DEVNULL);"
        "print(time.perf_counter() - started, resource.getrusage(resource.RUSAGE_CHILDREN)[2])"
    )
    command = [sys.executable, "-c", launcher, *EVODB, *map(str, words)]
    environment = os.environ | {"EVODB_DB": DB} | environment
    elapsed, kilobytes = subprocess.check_output(command, cwd=folder, env=environment).split()
    return float(elapsed), int(kilobytes) / 1000


def _experiment(folder: Path) -> None:
    columns = np.column_stack(Regression(1000, 0).table())
    np.savetxt(folder / "table.csv", columns, delimiter=",", header="a,b,c,d,y", comments="")
    genome = "\n".join(f"{key} = {GEP[key]!r}" for key in ("functions", "head", "genes"))
    problem = "data = 'table.csv'\ntarget = 'y'\nscaling = true"
    text = f"[problem]\n{problem}\n[genome]\n{genome}\n[evolution]\npopulation = 500\n"
    (folder / "gep.toml").write_text(text)


def _start_up(seed: int) -> list[float]:
    with scratch() as db:
        _experiment(folder := db.parent)
        fit = ("fit", "table.csv", "--target", "y", "--generations", 2, "--seed", seed)
        cache = {"NUMBA_CACHE_DIR": str(folder / "compiled")}
        return [process(folder, *words, **cache)[0] for words in (["--help"], fit, fit)]


def start() -> None:
    names = ("`--help`", "`fit` for 2 generations, the first time", "the same again")
    (times,) = medians(_start_up)
    table("Start-up", ("command", "seconds"), zip(names, times, strict=True))


def _fit_rates(seed: int) -> list[float]:
    data, generations = Regression(1000, 0).table(), 300
    with scratch() as db:
        _experiment(db.parent)
        fit = ("fit", "table.csv", "--target", "y", "--generations", generations, "--seed", seed)
        size = {"generations": generations, "db": db}
        times = [
            process(db.parent, *fit)[0],
            seconds(partial(evodb.fit, *data, seed=seed, **size)),
            seconds(partial(GEPRegressor(random_state=seed, **size).fit, *data)),
        ]
        runs = evodb.open(db).runs()
        return [run.individuals / each for run, each in zip(runs, times, strict=True)]


def interfaces() -> None:
    names = ("command", "Python", "estimator")
    table("`fit` at its defaults, individuals a second", names, medians(_fit_rates))


def _measured(individuals: int, seed: int) -> dict[str, float]:
    generations = individuals // 499  # of the 500, one is the elite, who is not born again
    with scratch() as db:
        _experiment(folder := db.parent)
        _, memory = process(folder, "run", "gep.toml", "--generations", generations, "--seed", seed)
        with evodb.open(db) as store:
            clock = [row["seconds"] for row in store.run().history()]
        found = {
            "ms a generation, last 1,000": clock[-1] - clock[-1001],
            "peak MB": memory,
            "bytes an individual": db.stat().st_size / individuals,
        }
        found |= {f"`{words}`, s": process(folder, *words.split())[0] for words in AUDITS}
        resumed = process(folder, "resume", "--generations", generations + 1)[0]
        return found | {"`resume` for one generation, s": resumed}


def history() -> None:
    rows = medians_by_size(_measured, (1_000_000, 10_000_000))
    table("One GEP run", ("", "1 million", "10 million"), rows)
    with scratch() as db:
        size = {"population": 500, "generations": 2000, "batch": True, "seed": 1, "db": db}
        run = evodb.evolve(
            rastrigin,
            evodb.Reals(30, -5.12, 5.12),
            direction="minimize",
            strategy="genetic",
            **size,
        )
        table(
            "30 reals", ("bytes an individual",), [[run.reader.database.size() // run.individuals]]
        )
