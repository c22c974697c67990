"""The one path by which Python and the command line start, resume, fork, ask and tell."""

import logging
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from numbers import Integral
from pathlib import Path
from typing import Any, TextIO

from evodb.bar import Bar
from evodb.config.building import new_experiment
from evodb.config.request import Request
from evodb.engine import external, forking, lifecycle
from evodb.engine.driver import Driver
from evodb.engine.ending import ASKED_TO_STOP, Ending
from evodb.engine.watching import check_progress, watching
from evodb.errors import RunStopped, require
from evodb.events import VIOLATION, Task
from evodb.run import Run
from evodb.settings import RECORDED
from evodb.store.connecting import connect
from evodb.store.database import Location
from evodb.store.reader import Reader
from evodb.store.runs import RunStatus, check_name
lazy from evodb.tables import sheets
lazy from evodb.tables.sheets import read_scores

__all__ = ["Request", "RunOutcome", "ask", "fork", "resume", "start", "tell"]

MAX_REPEATS = 100_000

Scores = Iterable[tuple[int, Any]]


@dataclass(frozen=True)
class RunOutcome:
    """A run as its driver left it."""

    run: Run
    ending: Ending
    request: Request
    bytes_written: int
    waiting: Task | None  # those of the open generation that have no score
    reachable: bool  # whether the database answered at the end
    least_violation: float  # of the run's best, so 0 if anything was feasible
    told: int = 0  # how many scores `tell` recorded

    @property
    def stopped_early(self) -> bool:
        return self.ending.status not in (RunStatus.FINISHED, RunStatus.WAITING)

    @property
    def was_asked_to_stop(self) -> bool:
        return self.ending.reason == ASKED_TO_STOP

    def candidates(self) -> list[dict[str, Any]]:
        """Those who wait, as JSON."""
        return sheets.candidates(self.run.encoding, self.waiting)

    def write_sheet(self, stream: TextIO) -> None:
        """Those who wait, as CSV with empty columns for their scores."""
        run = self.run
        count, names = len(run.directions), run.reader.settings.problem.objectives
        sheets.write_sheet(stream, run.name, run.encoding, self.candidates(), count, names)


def start(
    request: Request,
    db: Location | None,
    repeat: int | None = None,
    progress: bool | None = None,
) -> Iterator[RunOutcome]:
    """The outcome of the run, or of each of `repeat` runs. A signal ends the series."""
    countable = repeat is None or (isinstance(repeat, Integral) and 1 <= repeat <= MAX_REPEATS)
    require(countable, f"repeat is a whole number from 1 to {MAX_REPEATS:,}")
    check_progress(progress)
    first = new_experiment(request)  # a faulty request is refused before a database is touched
    check_name(first.settings.name or "")
    require(
        first.settings.evolution.strategy != RECORDED, "to record an optimiser, see evodb.record"
    )
    for note in first.data.notes if first.data else ():
        logging.getLogger("evodb").info("%s", note)
    needs_earlier_run = first.settings.evolution.start_from is not None and not request.start_from
    with connect(db, "write" if needs_earlier_run else "create") as database:
        for experiment in lifecycle.repeats(database, first, repeat) if repeat else [first]:
            outcome = _driven(lifecycle.start(database, experiment), progress)
            yield outcome
            if outcome.ending.signal or outcome.was_asked_to_stop:
                return


def resume(
    request: Request,
    db: Location | None,
    run: str | int | None,
    accept_changes: bool,
    progress: bool | None = None,
) -> RunOutcome:
    check_progress(progress)
    with connect(db, "write") as database:
        return _driven(lifecycle.resume(database, run, request, accept_changes), progress)


def fork(
    request: Request,
    db: Location | None,
    run: str | int | None,
    generation: int,
    progress: bool | None = None,
) -> RunOutcome:
    check_progress(progress)
    with connect(db, "write") as database:
        with Bar("copying", wanted=progress) as bar:
            driver = forking.fork(database, run, generation, request, bar)
        return _driven(driver, progress)


def ask(request: Request, db: Location | None, run: str | int | None) -> RunOutcome:
    """Breeds the next generation if need be, so that `waiting` is None only once it is over."""
    with connect(db, "write") as database:
        return _driven(external.resume_waiting(database, run, request), progress=False)


def tell(
    request: Request, db: Location | None, run: str | int | None, scores: Scores | Path
) -> RunOutcome:
    """`scores` are pairs of an id and a score, or the file of a sheet."""
    with connect(db, "write") as database:
        driver = external.resume_waiting(database, run, request)
        if isinstance(scores, Path):
            run_name, problem = driver.record.name, driver.experiment.problem
            names = driver.experiment.settings.problem.objectives
            scores = read_scores(scores, run_name, problem.genome, problem.objectives, names)
        return outcome_of(driver, told=external.tell(driver, scores))


def _driven(driver: Driver, progress: bool | None) -> RunOutcome:
    with watching(driver, progress):
        driver.run()
    return outcome_of(driver)


def outcome_of(driver: Driver, told: int = 0) -> RunOutcome:
    database, opened = driver.reader.database, driver.open
    if not driver.ending.signal and (problem := database.displaced()):
        raise RunStopped(
            f"run {driver.record.name!r} paused: {problem}. The file holds the run so far, "
            "so resume it wherever the file now is"
        )
    primitives = driver.experiment.genome.own_primitives
    reader = Reader(database.another_reader(), driver.record, primitives)
    reader.checkpoint = driver.state.dump()
    database.unlock(driver.record.id)
    best_scores = driver.state.archive.scores
    return RunOutcome(
        run=Run(reader),
        ending=driver.ending,
        request=driver.experiment.request,
        bytes_written=driver.bytes_written,
        waiting=opened.task[opened.unscored] if opened else None,
        reachable=not database.abandoned,
        least_violation=float(best_scores[0, VIOLATION]) if len(best_scores) else 0.0,
        told=told,
    )
