"""Individuals a second: evodb recording everything, beside peers that record nothing.

Each figure is the best of three, and covers the whole call: making the database, too.
"""

import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

import evodb
from evodb import launch
from evodb.config import keywords
from evodb.tables.dataset import from_arrays

from . import peers
from .harness import cores, scratch, table
from .postgres_server import PostgresServer, installed_binaries
from .workloads import Regression, Vectors

GEP = {"functions": ["+", "-", "*", "/", "sin", "cos"], "head": 10, "genes": 3, "scaling": True}


def rate(work: Callable[[], int], repeats: int = 3) -> float:
    def once() -> float:
        started = time.perf_counter()
        return work() / (time.perf_counter() - started)

    return max(once() for _ in range(repeats))


def regress(work: Regression, data: Any, db: Any, workers: int = 1) -> evodb.Run:
    """Textbook GEP with all eight operators, as an experiment file would have it."""
    size = {"population": work.population, "generations": work.generations, "workers": workers}
    asked = keywords.request({"data": from_arrays(*data), "seed": 1, **GEP, **size})
    (outcome,) = launch.start(asked, db)
    return outcome.run


def _genome(work: Vectors) -> Any:
    genomes = {
        "bits": evodb.Bits,
        "reals": partial(evodb.Reals, low=-peers.BOUND, high=peers.BOUND),
    }
    return genomes.get(work.kind, evodb.Permutation)(work.length)


def evolve(work: Vectors, db: Any) -> evodb.Run:
    return evodb.evolve(
        work.function,
        _genome(work),
        direction="minimize",
        population=work.population,
        generations=work.generations,
        batch=work.batch,
        strategy="genetic",
        survivors="steady_state" if work.steady else None,
        seed=1,
        db=db,
    )


def recorded(make: Callable[[Any], evodb.Run]) -> tuple[float, float, evodb.Run]:
    """The rates of a run and of its replay, and the run, whose file is gone but still open."""
    rates = []
    for _ in range(3):
        with scratch() as db:
            started = time.perf_counter()
            run = make(db)
            between = time.perf_counter()
            run.replay()
            rates.append((between - started, time.perf_counter() - between))
    running, replaying = (run.individuals / min(seconds) for seconds in zip(*rates, strict=True))
    return running, replaying, run


def _regression_row(work: Regression, workers: int) -> tuple[Any, ...]:
    data, lengths = work.table(), []

    def operon() -> int:
        count, length = peers.operon(work, data, workers)
        lengths.append(length)
        return count

    with cores(workers):
        ours, replay, run = recorded(lambda db: regress(work, data, db, workers))
        theirs = rate(operon, 3 if work.rows < 10_000 else 1)
        brief = replace(work, generations=min(work.generations, 20 if work.rows < 10_000 else 2))
        geppy = (
            rate(lambda: peers.gep(brief, data), 1) if workers == 1 and work.rows < 10**6 else None
        )
    cached = run.reader.database.command("select avg(status = 1) from attempts")[0][0]
    last = run.reader.genomes(run.reader.members(run.generations))
    length = run.reader.genome.coding(last).sum(axis=1).mean() + GEP["genes"] - 1
    shape = (f"{work.rows:,} × {work.columns}", work.generations, workers)
    ratios = (f"{ours / theirs:.1f}×", geppy and f"{ours / geppy:.0f}×")
    return (
        *shape,
        ours,
        theirs,
        geppy,
        *ratios,
        f"{cached:.0%}",
        f"{length:.0f} / {lengths[0]:.0f}",
        replay,
    )


def regression() -> None:
    works = [Regression(1000, 1000), Regression(100_000, 40), Regression(10, 1000)]
    works += [Regression(1_000_000, 8), Regression(1000, 500, columns=100)]
    jobs = [(work, 1) for work in works] + [(work, 2) for work in works[:2]]
    names = ("table", "generations", "cores", "evodb", "Operon", "geppy", "to Operon", "to geppy")
    names += ("cached", "length, ours / Operon's", "replay")
    table("GEP regression", names, (_regression_row(*job) for job in jobs))


def _peer_rates(work: Vectors) -> list[float | None]:
    # A peer's speed does not depend on the generation, so each runs only for about a second.
    individuals = 4_000_000 // max(work.length, 200)
    brief = replace(
        work, generations=3000 if work.steady else max(2, individuals // work.population)
    )
    sides = (peers.deap, peers.pygad_, peers.pymoo)
    only_deap = work.steady or not work.batch
    return [
        None if k and only_deap else rate(partial(side, brief), 2) for k, side in enumerate(sides)
    ]


PROBLEMS = {"OneMax": ("bits", 200), "Rastrigin": ("reals", 30), "tour": ("permutation", 100)}


def _vector_rows(postgres: str) -> Iterator[tuple[Any, ...]]:
    for name, (kind, length) in PROBLEMS.items():
        usual = Vectors(kind, length, 500, 600)
        works = {
            "": usual,
            "population 30": replace(usual, population=30, generations=4000),
            "population 20,000": replace(usual, population=20_000, generations=15),
            "2,000 genes": replace(usual, length=2000, generations=60),
            "one call each": replace(usual, generations=300, batch=False),
            "steady state": replace(
                usual, population=100, generations=8000, batch=False, steady=True
            ),
        }
        for variant, work in works.items():
            with cores(1):
                (ours, replay, _), theirs = recorded(partial(evolve, work)), _peer_rates(work)
            fastest = max(filter(None, theirs))
            yield name, variant, ours, *theirs, f"{ours / fastest:.1f}×", replay
            if not variant:
                ours, replay, _ = recorded(partial(evolve, work))
                yield name, "two cores", ours, *theirs, f"{ours / fastest:.1f}×", replay
                ours = rate(lambda work=work: evolve(work, postgres).individuals, 2)
                yield name, "Postgres, two cores", ours, *theirs, f"{ours / fastest:.1f}×", None


def vectors() -> None:
    names = ("problem", "variant", "evodb", "DEAP", "PyGAD", "pymoo", "to the fastest", "replay")
    with PostgresServer(installed_binaries(), fsync="on") as server:
        table("Genetic algorithms", names, _vector_rows(server.url))


def automatic() -> None:
    """`auto` against peers of its default population, taking turns; the median of five seeds."""

    def ours(work: Vectors, seed: int, settings: dict[str, Any]) -> int:
        with scratch() as db:
            usual = {"direction": "minimize", "batch": True, "seed": seed, "db": db}
            return evodb.evolve(work.function, _genome(work), **usual, **settings).individuals

    budgets = {"no settings": {}, "max_seconds=3": {"max_seconds": 3}}
    budgets |= {f"evaluations={count:,}": {"evaluations": count} for count in (100_000, 1_000_000)}

    def row(name: str) -> tuple[Any, ...]:
        work, turns = Vectors(*PROBLEMS[name], population=100, generations=200), []
        for seed in range(5):
            sides = [partial(side, work) for side in (peers.deap, peers.pygad_, peers.pymoo)]
            sides += [partial(ours, work, seed, settings) for settings in budgets.values()]
            turns.append([rate(side, 1) for side in sides])
        rates = np.median(turns, axis=0)
        fastest = rates[:3].max()
        return name, fastest, *(f"{each / fastest:.1f}×" for each in rates[3:])

    with cores(1):
        table("`auto`", ("problem", "the fastest peer", *budgets), map(row, PROBLEMS))


def _busy(genome: Any) -> float:
    until = time.process_time() + 0.01
    while time.process_time() < until:
        pass
    return float(genome.sum())


def pool() -> None:
    def run(workers: int) -> int:
        with scratch() as db:
            size = {"population": 50, "generations": 9, "workers": workers}
            return evodb.evolve(
                _busy, evodb.Bits(20), direction="maximize", strategy="genetic", db=db, **size
            ).individuals

    one, two = (rate(partial(run, workers), 1) for workers in (1, 2))
    table("A 10 ms function", ("1 worker", "2 workers", "ratio"), [(one, two, f"{two / one:.2f}×")])
