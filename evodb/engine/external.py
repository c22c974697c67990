"""`ask` and `tell`: the same loop, with the scoring done elsewhere, days later perhaps."""

from collections.abc import Iterable, Sized
from itertools import groupby
from typing import Any

import numpy as np

from evodb.arrays import Floats, first_true
from evodb.config.changes import names_a_fitness
from evodb.config.request import Request
from evodb.engine import lifecycle
from evodb.engine.driver import Driver
from evodb.errors import EvodbError, require
from evodb.evaluation.returns import interpret
from evodb.events import Results, is_failure
from evodb.store.attempts import StoredAttempts
from evodb.store.database import Database
from evodb.store.reader import Reader
from evodb.store.runs import find_run

_STRETCH = 5000  # individuals whose attempts are read together


def resume_waiting(database: Database, run: str | int | None, request: Request) -> Driver:
    """The driver of a run whose scores come from outside."""
    record = find_run(database, run)
    if names_a_fitness(Request(record.settings)) or names_a_fitness(request):
        raise EvodbError(f"run {record.name!r} has a fitness of its own; use `resume`")
    return lifecycle.resume(database, record.id, request)


def tell(driver: Driver, scores: Iterable[tuple[int, Any]]) -> int:
    """Record scores, all or none, and go on if they complete the generation. Returns how many
    were new; a score that was told before may be told again."""
    pairs = list(scores) if isinstance(scores, Iterable) else [scores]
    paired = all(isinstance(pair, Sized) and len(pair) == 2 for pair in pairs)
    require(paired, "scores go with their ids, as in {1: 0.5, 2: 0.7}")
    for individual, _ in pairs:
        if not isinstance(individual, int | np.integer) or not 0 < individual < 2**62:
            raise EvodbError(f"{individual!r} is not an id")
    ids = np.array([individual for individual, _ in pairs], np.int64)
    problem = driver.experiment.settings.problem
    told = interpret(
        ids, [score for _, score in pairs], len(problem.directions), problem.objectives
    )
    if (row := first_true(is_failure(told.statuses))) is not None:
        raise EvodbError(f"the score of individual {ids[row]}: {told.messages[ids[row]]}")
    new = _new(driver, told)
    with driver.running():
        if len(new.ids):
            opened = driver.open or driver.begin()
            opened.awaited = opened.unscored
            driver.report(new)
            opened.awaited[:] = False
        driver.advance()
    return len(new.ids)


def _new(driver: Driver, told: Results) -> Results:
    opened = driver.open or driver.generation_without_births()
    waiting = set(opened.task.ids[opened.unscored].tolist() if opened else ())
    stored = _stored_scores(driver.reader, set(told.ids.tolist()) - waiting)
    known = {individual: score for individual, score in stored.items() if individual not in waiting}
    fresh = np.zeros(len(told.ids), bool)
    for row, individual in enumerate(told.ids.tolist()):
        if individual not in known:
            if individual not in waiting:
                name = driver.record.name
                raise EvodbError(f"run {name!r} has not asked for individual {individual}")
            fresh[row], known[individual] = True, told.scores[row]
        if not np.array_equal(known[individual], told.scores[row], equal_nan=True):
            raise EvodbError(
                f"individual {individual} already has another score; nothing was recorded"
            )
    new = told[fresh]
    values = {(individual, name): value for individual, name, value in new.measurements}
    new.measurements = [(individual, name, value) for (individual, name), value in values.items()]
    details = {(each.individual_id, each.kind, each.name): each for each in new.details}
    new.details = list(details.values())
    return new


def _stored_scores(reader: Reader, ids: set[int]) -> dict[int, Floats]:
    """The latest score of each of these that has one, and of some of their neighbours."""
    scores: dict[int, Floats] = {}
    for _, neighbours in groupby(sorted(ids), lambda id: id // _STRETCH):
        near = list(neighbours)
        by_generation = StoredAttempts(reader, near[0], near[-1]).latest()
        for _, attempts in sorted(by_generation.items()):
            scores.update(zip(attempts.ids.tolist(), attempts.scores, strict=True))
    return scores
