"""Starting and continuing runs from Python."""

import logging
import signal
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from numbers import Integral
from os import PathLike
from pathlib import Path
from typing import Any, Unpack, overload

from evodb import launch
from evodb.config.keywords import request
from evodb.config.request import Request
from evodb.config.tables import has_classes
from evodb.errors import RunStopped
from evodb.genomes.base import Genome
from evodb.genomes.options import in_fixed_order
from evodb.keywords import AnyKeywords, EvolveKeywords, FitKeywords, spelled_out
from evodb.launch import RunOutcome
from evodb.problems.table.data import from_inputs
from evodb.run import Run
from evodb.settings import Direction, File
from evodb.store.database import Location
from evodb.store.runs import RunStatus
from evodb.text import counted

Score = Callable[..., Any]
Directions = Direction | Sequence[Direction] | Mapping[str, Direction]


@overload
def evolve(
    score: Score | None,
    genome: Genome,
    *,
    direction: Directions,
    db: Location | None = None,
    repeat: None = None,
    progress: bool | None = None,
    **settings: Unpack[EvolveKeywords],
) -> Run: ...
@overload
def evolve(
    score: Score | None,
    genome: Genome,
    *,
    direction: Directions,
    db: Location | None = None,
    repeat: int,
    progress: bool | None = None,
    **settings: Unpack[EvolveKeywords],
) -> list[Run]: ...
@spelled_out(EvolveKeywords)
def evolve(
    score: Score | None,
    genome: Genome,
    *,
    direction: Directions,
    db: Location | None = None,
    repeat: int | None = None,
    progress: bool | None = None,
    **settings: Unpack[EvolveKeywords],
) -> Run | list[Run]:
    """Evolve `genome` under `score`, recording everything in `db`.

    `score` gets one phenotype or, with `batch`, all of a generation's. With None for `score`, the
    run waits for `tell`. A run of this `name` that has the same settings and code is resumed.
    `repeat` makes that many runs, under consecutive seeds, and returns them in a list.
    `progress` shows or hides the bar, which by default appears in a notebook and on a terminal.
    """
    given = {"score": score, "genome": genome, "direction": direction, **settings}
    return _start(request(given), db, repeat, progress)


@overload
def fit(
    data: Any,
    target: Any,
    *,
    db: Location | None = None,
    repeat: None = None,
    progress: bool | None = None,
    **settings: Unpack[FitKeywords],
) -> Run: ...
@overload
def fit(
    data: Any,
    target: Any,
    *,
    db: Location | None = None,
    repeat: int,
    progress: bool | None = None,
    **settings: Unpack[FitKeywords],
) -> list[Run]: ...
@spelled_out(FitKeywords)
def fit(
    data: Any,
    target: Any,
    *,
    db: Location | None = None,
    repeat: int | None = None,
    progress: bool | None = None,
    **settings: Unpack[FitKeywords],
) -> Run | list[Run]:
    """Evolve a formula, with the defaults of `evodb fit`.

    `data` is a file or a DataFrame and `target` one of its columns, or both are arrays. Rows to
    hold out go in `test`: a share, a file, a DataFrame, or a pair of arrays.
    """
    given: dict[str, Any] = dict(settings)
    for key in ("features", "ignore"):  # a DataFrame's labels need not be text
        if isinstance(given.get(key), Iterable) and not isinstance(given[key], str):
            given[key] = [str(label) for label in in_fixed_order(given[key])]
    if (column := _named_column(data, target)) is None:
        classify = has_classes(given.get("fitness"), bool(given.get("classify")))
        data = from_inputs(data, target, classify, given.get("sample_weight"))
    return _start(
        request({"data": data, "target": column, **given}, tuned=True), db, repeat, progress
    )


def _named_column(data: Any, target: Any) -> str | int | None:
    """The name or position that `target` is, or None if it holds the values themselves."""
    if isinstance(target, str | bool):
        return str(target)
    if isinstance(target, Integral):
        return int(target)
    labels = map(str, getattr(data, "columns", ()))
    return str(target) if isinstance(target, Hashable) and str(target) in labels else None


@overload
def run_experiment(
    file: File,
    *,
    db: Location | None = None,
    repeat: None = None,
    progress: bool | None = None,
    **settings: Unpack[AnyKeywords],
) -> Run: ...
@overload
def run_experiment(
    file: File,
    *,
    db: Location | None = None,
    repeat: int,
    progress: bool | None = None,
    **settings: Unpack[AnyKeywords],
) -> list[Run]: ...
@spelled_out(AnyKeywords)
def run_experiment(
    file: File,
    *,
    db: Location | None = None,
    repeat: int | None = None,
    progress: bool | None = None,
    **settings: Unpack[AnyKeywords],
) -> Run | list[Run]:
    """Run an experiment file, as `evodb run` does. Keywords override its settings."""
    return _start(request({"experiment": file, **settings}), db, repeat, progress)


def _start(
    asked: Request, db: Location | None, repeat: int | None, progress: bool | None
) -> Run | list[Run]:
    outcomes = list(launch.start(asked, db, repeat, progress))
    runs = [result_of(outcome) for outcome in reversed(outcomes)][::-1]  # a signal is raised first
    return runs if repeat else runs[0]


@spelled_out(AnyKeywords)
def resume(
    score: Score | None = None,
    *,
    db: Location | None = None,
    run: str | int | None = None,
    experiment: File | None = None,
    accept_changes: bool = False,
    progress: bool | None = None,
    **settings: Unpack[AnyKeywords],
) -> Run:
    """Continue a run, or extend it under a new stop rule; `generations` is the new total.

    Give all of the run's own code again, or its `experiment` file. `accept_changes` states that an
    edit to the code was harmless.
    """
    asked = request({"score": score, "experiment": experiment, **settings})
    return result_of(launch.resume(asked, db, run, accept_changes, progress))


@spelled_out(AnyKeywords)
def fork(
    score: Score | None = None,
    *,
    at: int,
    db: Location | None = None,
    run: str | int | None = None,
    experiment: File | None = None,
    progress: bool | None = None,
    **settings: Unpack[AnyKeywords],
) -> Run:
    """A new run from generation `at` of another, under changed settings or another fitness."""
    asked = request({"score": score, "experiment": experiment, **settings})
    return result_of(launch.fork(asked, db, run, at, progress))


@dataclass(frozen=True)
class Candidate:
    """An individual that waits for its score. `phenotype` is what a function would be given."""

    id: int
    generation: int
    phenotype: Any


def ask(
    *,
    db: Location | None = None,
    run: str | int | None = None,
    experiment: File | None = None,
    sheet: File | None = None,
    **code: Unpack[AnyKeywords],
) -> list[Candidate]:
    """Those of the open generation that have no score yet; none once the run has finished.

    They are also written to the new file `sheet`, as `evodb ask` would print them.
    """
    outcome = launch.ask(request({"experiment": experiment, **code}), db, run)
    task = outcome.waiting
    if sheet:
        # An earlier sheet may hold scores that were not yet told.
        with Path(sheet).open("x", encoding="utf-8", newline="") as stream:
            outcome.write_sheet(stream)
    if task is None:
        return []
    phenotypes = outcome.run.encoding.decode(task.genomes)
    return [
        Candidate(*each)
        for each in zip(task.ids.tolist(), task.generations, phenotypes, strict=True)
    ]


def tell(
    scores: Mapping[int, Any] | Iterable[tuple[int, Any]] | File,
    *,
    db: Location | None = None,
    run: str | int | None = None,
    experiment: File | None = None,
    **code: Unpack[AnyKeywords],
) -> Run:
    """Hand back scores by id, or a sheet's file, in any order and in any number of parts.

    All are taken, or none.
    """
    if isinstance(scores, str | PathLike):
        told: launch.Scores | Path = Path(scores)
    else:
        told = scores.items() if isinstance(scores, Mapping) else scores
    return result_of(launch.tell(request({"experiment": experiment, **code}), db, run, told))


def result_of(outcome: RunOutcome, remedy: str = "") -> Run:
    """The run, unless it stopped early. `remedy` says how to go on, if that is not `resume`."""
    run, ending, log = outcome.run, outcome.ending, logging.getLogger("evodb")
    remedy = remedy or f"Go on with evodb.resume(..., db={run.location!r}, run={run.name!r})."
    if ending.signal:
        log.warning("%s", f"{ending.detail} Stopped. {remedy}".strip())
        if ending.signal == signal.SIGINT:
            raise KeyboardInterrupt
        raise SystemExit(128 + ending.signal)
    if outcome.was_asked_to_stop:
        log.warning("Run %r was asked to stop. %s", run.name, remedy)
    elif outcome.stopped_early:
        raise RunStopped(f"run {run.name!r} {run.status}: {ending.reason}\n{ending.detail}".strip())
    if run.failures:
        notice = "%s failed in run %r; the `evaluations` view says why."
        log.warning(notice, counted(run.failures, "attempt"), run.name)
    if outcome.least_violation and ending.status == RunStatus.FINISHED:
        notice = "Run %r found nothing feasible; its best has a violation of %.3g."
        log.warning(notice, run.name, outcome.least_violation)
    run.reader.keep_checkpoint()  # this opens the file, which may be a temporary one
    return run
