"""`ask` and `tell`: the same loop, with the scoring done elsewhere, days later perhaps."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from evodb.engine.driver import Driver
from evodb.errors import EvodbError
from evodb.events import Results, Status, Task
from evodb.problems.returns import interpret
from evodb.store import history


def _require_external(driver: Driver) -> None:
    if driver.executor:
        driver.executor.close()
        raise EvodbError(f"run {driver.record.name!r} has a fitness of its own; use `resume`")


def ask(driver: Driver) -> Task | None:
    """The individuals that still need a score, breeding them if need be; None once it is over."""
    _require_external(driver)
    driver.run()
    return driver.open.task[driver.open.unscored] if driver.open else None


def tell(driver: Driver, scores: Iterable[tuple[int, Any]]) -> int:
    """Record scores, all or none, and go on if they complete the generation. Returns how many
    were new; a score that was told before may be told again."""
    _require_external(driver)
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
