"""Starting and continuing runs from Python."""

import logging
import signal
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from numbers import Integral
from os import PathLike
from typing import Any

from evodb.config import keywords
from evodb.config.request import Request
from evodb.engine import external, lifecycle
from evodb.engine.driver import Driver
from evodb.errors import RunStopped
from evodb.genomes.base import Genome
from evodb.gep.chromosome import GEP
from evodb.problems.table.data import has_classes
from evodb.run import Run, Store
from evodb.settings import Direction
from evodb.store.database import Location, connect, default_location
from evodb.tables.dataset import from_arrays


def evolve(
    score: Callable[..., Any] | None,
    genome: Genome,
    *,
    direction: Direction | Sequence[Direction],
    population: int | None = None,
    generations: int | None = None,
    max_seconds: float | None = None,
    seed: int | None = None,
    workers: int | None = None,
    batch: bool | None = None,
    deterministic: bool | None = None,
    timeout: float | None = None,
    retries: int | None = None,
    depends_on: Sequence[str | PathLike[str]] | None = None,
    db: Location | None = None,
    name: str | None = None,
    **settings: Any,
) -> Run:
    """Evolve `genome` under `score`, recording everything in `db`.

    `score` gets one phenotype or, with `batch`, all of a generation's. With None for `score`, the
    run waits for `tell`. Any other key of an experiment file is a keyword too, such as
    `selection`, `operators`, `repair`, `target_fitness` or `callback`. A run of this `name` that
    has the same settings and code is resumed.
    """
    named = {key: value for key, value in locals().items() if key not in ("db", "settings")}
    return _start(keywords.request(named | settings), db)


def fit(data: Any, target: Any, *, db: Location | None = None, **settings: Any) -> Run:
    """Evolve a formula, with the defaults of `evodb fit`.

    `data` is a file or a DataFrame and `target` one of its columns, or both are arrays. Rows to
    hold out go in `test`: a share, a file, a DataFrame, or a pair of arrays.
    """
    for key in ("features", "ignore"):  # a DataFrame's labels need not be text
        if isinstance(settings.get(key), Iterable) and not isinstance(settings[key], str):
            settings[key] = [str(label) for label in settings[key]]
    if (column := _named_column(data, target)) is not None:
        target = column
    else:
        names = [str(name) for name in data.columns] if hasattr(data, "columns") else None
        classify = has_classes(settings.get("fitness"), bool(settings.get("classify")))
        data, target = from_arrays(data, target, names, classify), None
    return _start(keywords.request({"data": data, "target": target, **settings}, tuned=True), db)


def _named_column(data: Any, target: Any) -> str | int | None:
    """The name or position that `target` is, or None if it holds the values themselves."""
    if isinstance(target, str | bool):
        return str(target)
    if isinstance(target, Integral):
        return int(target)
    is_label = isinstance(target, Hashable) and str(target) in map(
        str, getattr(data, "columns", ())
    )
    return str(target) if is_label else None


def _start(request: Request, db: Location | None) -> Run:
    experiment = lifecycle.plan(request)
    with connect(db or default_location(), experiment.mode) as database:
        driver = lifecycle.start(database, experiment)
        driver.run()
    return _outcome(driver, db)


def resume(
    score: Callable[..., Any] | None = None,
    *,
    db: Location | None = None,
    run: str | int | None = None,
    accept_changes: bool = False,
    **settings: Any,
) -> Run:
    """Continue a run, or extend it under a new stop rule; `generations` is the new total.

    Give all of the run's own code again. `accept_changes` states that an edit to it was harmless.
    """
    request = keywords.request({"score": score, **settings})
    with connect(db or default_location(), "write") as database:
        driver = lifecycle.resume(database, run, request, accept_changes)
        driver.run()
    return _outcome(driver, db)


def fork(
    score: Callable[..., Any] | None = None,
    *,
    at: int,
    db: Location | None = None,
    run: str | int | None = None,
    **settings: Any,
) -> Run:
    """A new run from generation `at` of another, under changed settings or another fitness."""
    request = keywords.request({"score": score, **settings})
    with connect(db or default_location(), "write") as database:
        driver = lifecycle.fork(database, run, at, request)
        driver.run()
    return _outcome(driver, db)


@dataclass(frozen=True)
class Candidate:
    """An individual that waits for its score. `phenotype` is what a function would be given."""

    id: int
    generation: int
    phenotype: Any


def ask(
    *, db: Location | None = None, run: str | int | None = None, **code: Any
) -> list[Candidate]:
    """Those of the open generation that have no score yet; none once the run has finished."""
    with connect(db or default_location(), "write") as database:
        driver = external.resume_waiting(database, run, keywords.request(code))
        task = external.ask(driver)
    if task is None:
        return []
    phenotypes = driver.experiment.genome.decode(task.genomes)
    return [
        Candidate(id, task.generation, each)
        for id, each in zip(task.ids.tolist(), phenotypes, strict=True)
    ]


def tell(
    scores: Mapping[int, Any] | Iterable[tuple[int, Any]],
    *,
    db: Location | None = None,
    run: str | int | None = None,
    **code: Any,
) -> Run:
    """Hand back scores by id, in any order and in any number of parts. All are taken, or none."""
    with connect(db or default_location(), "write") as database:
        driver = external.resume_waiting(database, run, keywords.request(code))
        external.tell(driver, scores.items() if isinstance(scores, Mapping) else scores)
    return _outcome(driver, db)


def _outcome(driver: Driver, db: Location | None) -> Run:
    ending, record, genome = driver.ending, driver.record, driver.experiment.genome
    log = logging.getLogger("evodb")
    if ending.signal:
        where = driver.reader.database.label
        log.warning("Stopped. Go on with evodb.resume(..., db=%r, run=%r).", where, record.name)
        raise (
            KeyboardInterrupt if ending.signal == signal.SIGINT else SystemExit(128 + ending.signal)
        )
    if ending.status in ("paused", "failed"):
        raise RunStopped(
            f"run {record.name!r} {ending.status}: {ending.reason}\n{ending.detail}".strip()
        )
    if record.failures:
        log.warning(
            "%d attempts failed in run %r; the `evaluations` view says why.",
            record.failures,
            record.name,
        )
    return Store(db or default_location()).run(
        record.id, genome.primitives if isinstance(genome, GEP) else ()
    )
