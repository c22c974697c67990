"""Individuals a second: evodb recording everything, beside peers that record nothing.

Each figure is the median of five seeds, and covers the whole call: making the database, too.
"""

import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import evodb
from evodb import launch
from evodb.config import keywords
from evodb.tables.dataset import from_arrays

from . import peers
from .harness import cores, median_rates, medians, rate, scratch, table
from .postgres_server import PostgresServer, installed_binaries
from .workloads import Regression, Vectors

GEP = {"functions": ["+", "-", "*", "/", "sin", "cos"], "head": 10, "genes": 3, "scaling": True}


def regress(work: Regression, data: Any, db: Any, workers: int = 1, seed: int = 1) -> evodb.Run:
    """Textbook GEP with all eight operators, as an experiment file would have it."""
    size = {"population": work.population, "generations": work.generations, "workers": workers}
    asked = keywords.request({"data": from_arrays(*data), "seed": seed, **GEP, **size})
    (outcome,) = launch.start(asked, db)
    return outcome.run


def _genome(work: Vectors) -> Any:
    genomes = {
        "bits": evodb.Bits,
        "reals": partial(evodb.Reals, low=-peers.BOUND, high=peers.BOUND),
    }
    return genomes.get(work.kind, evodb.Permutation)(work.length)


def evolve(work: Vectors, db: Any, seed: int = 1) -> evodb.Run:
    return evodb.evolve(
        work.function,
        _genome(work),
        direction="minimize",
        population=work.population,
        generations=work.generations,
        batch=work.batch,
        strategy="genetic",
        survivors="steady_state" if work.steady else None,
        seed=seed,
        db=db,
    )


def _regression_row(work: Regression, workers: int) -> tuple[Any, ...]:
    data = work.table()

    def ours(seed: int) -> tuple[float, float]:
        with scratch() as db:
            started = time.perf_counter()
            run = regress(work, data, db, workers, seed)
            seconds = time.perf_counter() - started
            last = run.reader.genomes(run.reader.members(run.generations))
        length = run.reader.genome.coding(last).sum(axis=1).mean() + GEP["genes"] - 1
        return run.individuals / seconds, length

    with cores(workers):
        (own, length), (theirs, their_length) = medians(
            ours, partial(peers.operon, work, data, workers)
        )
    shape = (f"{work.rows:,} × {work.columns}", work.generations, workers)
    return *shape, own, theirs, f"{own / theirs:.1f}×", f"{length:.0f} / {their_length:.0f}"


def regression() -> None:
    works = [Regression(1000, 500), Regression(100_000, 10), Regression(10, 500)]
    works += [Regression(1000, 500, columns=100)]
    jobs = [(work, 1) for work in works] + [(works[0], 2)]
    names = ("table", "generations", "cores", "evodb", "Operon", "to Operon", "length")
    table("GEP regression", names, (_regression_row(*job) for job in jobs))


def geppy_and_replay() -> None:
    work = Regression(1000, 200)
    data = work.table()

    def replay(seed: int) -> float:
        with scratch() as db:
            run = regress(work, data, db, seed=seed)
            return rate(lambda: run.replay().state.next_id)

    with cores(1):
        brief = partial(peers.gep, replace(work, generations=5), data)
        rates = [*median_rates(partial(peers.seeded, brief)), *medians(replay)]
    table("The same work on 1,000 rows", ("geppy", "evodb's replay"), [rates])


def _in_a_file(work: Vectors, seed: int) -> int:
    with scratch() as db:
        return evolve(work, db, seed).individuals


def _peers(work: Vectors) -> list[Callable[[int], int]]:
    # A peer's speed does not depend on the generation, so it may stop once its founders are few.
    generations = 3000 if work.steady else max(20, 10_000 // work.population)
    sides = [peers.deap]
    if work.batch:
        sides += [peers.pygad_, peers.pymoo]
    brief = replace(work, generations=generations)
    return [partial(peers.seeded, partial(side, brief)) for side in sides]


PROBLEMS = {"OneMax": ("bits", 200), "Rastrigin": ("reals", 30), "tour": ("permutation", 100)}


def _vector_rows(name: str, postgres: str) -> Iterator[tuple[Any, ...]]:
    usual = Vectors(*PROBLEMS[name], 500, 600)
    works = {
        "": usual,
        "population 30": replace(usual, population=30, generations=2000),
        "2,000 genes": replace(usual, length=2000, generations=20),
        "one call each": replace(usual, generations=150, batch=False),
        "steady state": replace(usual, population=100, generations=3000, batch=False, steady=True),
    }

    def row(variant: str, own: float, theirs: list[float]) -> tuple[Any, ...]:
        return name, variant, own, *[*theirs, None, None][:3], f"{own / max(theirs):.1f}×"

    for variant, work in works.items():
        with cores(1):
            own, *theirs = median_rates(partial(_in_a_file, work), *_peers(work))
        yield row(variant, own, theirs)
        if not variant:
            on_two, on_postgres, *theirs = median_rates(
                partial(_in_a_file, usual),
                lambda seed: evolve(usual, postgres, seed).individuals,
                *_peers(usual),
            )
            yield row("two cores", on_two, theirs)
            yield row("Postgres, two cores", on_postgres, theirs)


def vectors() -> None:
    names = ("problem", "variant", "evodb", "DEAP", "PyGAD", "pymoo", "to the fastest")
    with PostgresServer(installed_binaries(), fsync="on") as server:
        rows = (row for name in PROBLEMS for row in _vector_rows(name, server.url))
        table("Genetic algorithms", names, rows)


def automatic() -> None:
    """`auto` against peers of its default population, taking turns; the median of five seeds."""

    def ours(work: Vectors, seed: int, settings: dict[str, Any]) -> int:
        with scratch() as db:
            usual = {"direction": "minimize", "batch": True, "seed": seed, "db": db}
            return evodb.evolve(work.function, _genome(work), **usual, **settings).individuals

    budgets = {"no settings": {}, "max_seconds=3": {"max_seconds": 3}}
    budgets |= {f"evaluations={count:,}": {"evaluations": count} for count in (100_000, 1_000_000)}

    def row(name: str) -> tuple[Any, ...]:
        work = Vectors(*PROBLEMS[name], population=100, generations=200)
        own = (partial(ours, work, settings=settings) for settings in budgets.values())
        deap, pygad, pymoo, *rates = median_rates(*_peers(work), *own)
        fastest = max(deap, pygad, pymoo)
        return name, fastest, *(f"{each / fastest:.1f}×" for each in rates)

    with cores(1):
        table("`auto`", ("problem", "the fastest peer", *budgets), map(row, PROBLEMS))


def _busy(genome: Any) -> float:
    until = time.process_time() + 0.01
    while time.process_time() < until:
        pass
    return float(genome.sum())


def pool() -> None:
    def run(workers: int, seed: int) -> int:
        with scratch() as db:
            size = {"population": 50, "generations": 9, "workers": workers, "seed": seed}
            return evodb.evolve(
                _busy, evodb.Bits(20), direction="maximize", strategy="genetic", db=db, **size
            ).individuals

    one, two = median_rates(partial(run, 1), partial(run, 2))
    table("A 10 ms function", ("1 worker", "2 workers", "ratio"), [(one, two, f"{two / one:.2f}×")])
