"""`ask` and `tell`: the same loop, with the scoring done elsewhere, days later perhaps."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from evodb.config.request import Request
from evodb.engine import changes, lifecycle
from evodb.engine.driver import Driver
from evodb.errors import EvodbError
from evodb.evaluation.returns import interpret
from evodb.events import Results, Status, Task
from evodb.store import history
from evodb.store.database import Database
from evodb.store.runs import find_run


def resume_waiting(database: Database, run: str | int | None, request: Request) -> Driver:
    """The driver of a run whose scores come from outside."""
    record = find_run(database, run)
    stored = Request(record.settings)
    if any(each.given(key) for each in (stored, request) for key in changes.SOURCES):
        raise EvodbError(f"run {record.name!r} has a fitness of its own; use `resume`")
    return lifecycle.resume(database, record.id, request)


def ask(driver: Driver) -> Task | None:
    """The individuals that still need a score, breeding them if need be; None once it is over."""
    driver.run()
    return driver.open.task[driver.open.unscored] if driver.open else None


def tell(driver: Driver, scores: Iterable[tuple[int, Any]]) -> int:
    """Record scores, all or none, and go on if they complete the generation. Returns how many
    were new; a score that was told before may be told again."""
    pairs = list(scores)
    for individual, _ in pairs:
        if not isinstance(individual, int | np.integer) or not 0 < individual < 2**62:
            raise EvodbError(f"{individual!r} is not an id")
    ids = np.array([individual for individual, _ in pairs], np.int64)
    told = interpret(ids, [score for _, score in pairs], len(driver.experiment.ranking.signs))
    for individual in told.ids[told.statuses >= Status.ERROR].tolist():
        raise EvodbError(f"the score of individual {individual}: {told.messages[individual]}")
    new = _new(driver, told)
    with driver.running():
        if (opened := driver.open) and len(new.ids):
            opened.awaited = opened.unscored
            driver.report(new)
        if opened and not opened.unscored.any():
            driver.close(opened)
        if not driver.open:
            driver.begin()
    return len(new.ids)


def _new(driver: Driver, told: Results) -> Results:
    waiting = set(driver.open.task.ids[driver.open.unscored].tolist() if driver.open else ())
    known: dict[int, Any] = {}
    fresh = np.zeros(len(told.ids), bool)
    for row, individual in enumerate(told.ids.tolist()):
        if individual not in known and individual not in waiting:
            earlier = history.verdicts(driver.reader, individual, individual)
            if not earlier:
                raise EvodbError(
                    f"run {driver.record.name!r} has not asked for individual {individual}"
                )
            known[individual] = earlier[max(earlier)].scores[0]
        fresh[row] = individual not in known
        if not np.array_equal(
            known.setdefault(individual, told.scores[row]), told.scores[row], equal_nan=True
        ):
            raise EvodbError(
                f"individual {individual} already has another score; nothing was recorded"
            )
    new = told[fresh]
    new.measurements = list(
        {measurement[:2]: measurement for measurement in new.measurements}.values()
    )
    return new
