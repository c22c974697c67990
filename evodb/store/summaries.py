"""Questions about a run as a whole, as far as its record goes."""

from collections.abc import Collection
from typing import Any

import numpy as np
from sqlalchemy import ColumnElement, bindparam, case, func, select

from evodb.arrays import Floats, Ints
from evodb.events import FAILURES, Founding, Status
from evodb.store import schema, views
from evodb.store.reader import IDS, Reader
from evodb.store.schema import attempts, births, of_run, rounds


def generation_rows(reader: Reader) -> list[dict[str, Any]]:
    """The run's rows of the `generations` view."""
    view = views.generations
    closed = select(view).where(of_run(view), view.c.generation <= reader.record.generation)
    return [row._asdict() for row in reader.rows(closed.order_by(view.c.generation))]


def sampled_generations(reader: Reader, generations: Ints) -> list[Any]:
    view = views.generations
    sampled = select(view).where(of_run(view), view.c.generation.in_(IDS))
    return list(reader.rows_of(sampled.order_by(view.c.generation), generations))


def restarts(reader: Reader) -> list[int]:
    """The generations in which new founders replaced the population."""
    first_born = (births.c.run_id == rounds.c.run_id, births.c.id == rounds.c.first_id)
    origin = select(births.c.parent_id).where(*first_born).scalar_subquery()
    closed = rounds.c.generation.between(1, reader.record.generation)
    statement = select(rounds.c.generation).where(of_run(rounds), closed, rounds.c.births > 0)
    found = reader.rows(
        statement.where(origin == int(Founding.DRAWN)).order_by(rounds.c.generation)
    )
    return [row.generation for row in found if not reader.rules(row.generation).is_recorded]


def champion_ids(reader: Reader, since: int = 0) -> list[int]:
    """Each individual that was the best of the run, from a generation on, in order."""
    statement = (
        select(rounds.c.champion_id)
        .where(of_run(rounds), rounds.c.generation <= reader.record.generation)
        .where(rounds.c.champion_id > 0, rounds.c.generation >= since)
        .group_by(rounds.c.champion_id)
        .order_by(func.min(rounds.c.generation))
    )
    return [row.champion_id for row in reader.rows(statement)]


_FRONT = (
    select(schema.fronts.c.individual_id)
    .where(of_run(schema.fronts), schema.fronts.c.generation == bindparam("generation"))
    .order_by(schema.fronts.c.individual_id)
)


def front_ids(reader: Reader, generation: int) -> list[int]:
    return [row.individual_id for row in reader.rows(_FRONT, generation=int(generation))]


def of_last_attempt(value: Any, run_id: Any, individual: Any, when: ColumnElement[bool]) -> Any:
    """A column of an individual's last attempt in the generations `when`, as a subquery."""
    return (
        select(value)
        .where(attempts.c.run_id == run_id, attempts.c.individual_id == individual, when)
        .order_by(attempts.c.generation.desc(), attempts.c.attempt.desc())
        .limit(1)
        .scalar_subquery()
    )


def feasible_progress(reader: Reader) -> list[Any]:
    """Under the latest fitness, each generation's `evaluations`, `diversity` and `best`: its
    champion's fitness, or None if that was not feasible then."""
    by_then = attempts.c.generation <= rounds.c.generation
    violation = of_last_attempt(
        attempts.c.violation, rounds.c.run_id, rounds.c.champion_id, by_then
    )
    best = case((violation == 0, rounds.c.champion_fitness)).label("best")
    return reader.rows(
        select(rounds.c.evaluations, rounds.c.diversity, best)
        .where(of_run(rounds), rounds.c.kept == 1)
        .where(rounds.c.generation.between(reader.scored_from(), reader.record.generation))
        .order_by(rounds.c.generation)
    )


def commonest_failures(reader: Reader, limit: int) -> list[Any]:
    """Rows of status, message, count, and the first and the last individual."""
    view, count = views.evaluations, func.count()
    ends = func.min(view.c.individual_id), func.max(view.c.individual_id)
    return reader.rows(
        select(view.c.status, view.c.message, count, *ends)
        .where(of_run(view), view.c.generation <= reader.record.generation + 1)
        .where(view.c.status.in_([status.name.lower() for status in FAILURES]))
        .group_by(view.c.status, view.c.message)
        .order_by(count.desc(), view.c.status, view.c.message)
        .limit(limit)
    )


def time_in_calls(reader: Reader) -> tuple[Floats, Floats, Ints]:
    """For each generation: when it ended, the seconds that its evaluations took, and its best."""
    last = reader.record.generation
    closed = (of_run(rounds), rounds.c.kept == 1, rounds.c.generation <= last)
    ends = select(rounds.c.seconds, func.coalesce(rounds.c.best_id, 0).label("best"))
    times, bests = np.reshape(
        reader.rows(ends.where(*closed).order_by(rounds.c.generation)), (-1, 2)
    ).T
    spent = select(attempts.c.generation, func.sum(attempts.c.microseconds)).where(
        of_run(attempts), attempts.c.generation <= last, attempts.c.status != int(Status.IMPORTED)
    )
    seconds = np.zeros(last + 1)
    for generation, microseconds in reader.rows(spent.group_by(attempts.c.generation)):
        seconds[generation] = float(microseconds) / 1e6
    return times, seconds, bests.astype(np.int64)


def first_children(reader: Reader, individual: int, count: int) -> list[int]:
    """Of those that it is any parent of."""
    stays, last = schema.stays.c, reader.last_born
    its_own = (of_run(schema.stays), stays.first_id <= individual, stays.last_id >= individual)
    left = reader.rows(select(func.max(stays.exited)).where(*its_own))[0][0]
    # Only members breed, unless an outside optimiser chose them or the best ever return.
    settled = all(
        not it.is_recorded and it.ranking.settings.evolution.elite_interval == 1
        for it in reader.all_rules
    )
    if settled and left is not None and left < reader.record.generation:
        last = reader.rounds(left + 1, left + 1)[0].first_id
    further = schema.further_parents
    is_parent = (births.c.parent_id == individual) | (births.c.second_parent_id == individual)
    found = []
    for table, child, holds in (
        (births, births.c.id, is_parent),
        (further, further.c.child_id, further.c.parent_id == individual),
    ):
        among = select(child).where(of_run(table), child.between(individual + 1, last), holds)
        found += [row[0] for row in reader.rows(among.order_by(child).limit(count))]
    return sorted(found)[:count]


def has_any_score(reader: Reader) -> bool:
    scored = attempts.c.status.in_([int(Status.OK), int(Status.CACHED)])  # of its own
    return bool(reader.rows(select(attempts.c.status).where(of_run(attempts), scored).limit(1)))


def calls_made(reader: Reader, cached: bool) -> tuple[int, int]:
    """How many attempts were real calls, and the generation of the last; -1 if none."""
    last_generation = func.coalesce(func.max(attempts.c.generation), -1)
    statement = select(func.count(), last_generation).where(of_run(attempts))
    statement = statement.where(attempts.c.status != int(Status.IMPORTED))
    if cached:
        instant = (attempts.c.status == int(Status.INVALID)) & (attempts.c.microseconds == 0)
        statement = statement.where(attempts.c.status != int(Status.CACHED), ~instant)
    count, generation = reader.rows(statement)[0]
    return int(count), int(generation)


def note_details(reader: Reader, kinds: Collection[str]) -> list[str]:
    notes = schema.notes
    statement = select(notes.c.detail).where(of_run(notes), notes.c.kind.in_(kinds))
    return [row.detail for row in reader.rows(statement.order_by(notes.c.number))]


def symbol_names(reader: Reader) -> dict[int, str]:
    statement = select(schema.symbols).where(of_run(schema.symbols))
    return {row.code: row.name for row in reader.rows(statement)}


def step_names(reader: Reader, generation: int) -> list[str]:
    """The steps that were added for the rules of this generation."""
    steps = schema.steps
    added = select(steps.c.operator).where(of_run(steps), steps.c.generation == generation)
    return [row.operator for row in reader.rows(added.order_by(steps.c.step))]


def last_step(reader: Reader, generation: int) -> int:
    """The number of the last step that the run had in this generation; 0 if it had none."""
    steps = schema.steps
    statement = select(func.max(steps.c.step)).where(
        of_run(steps), steps.c.generation <= int(generation)
    )
    return int(reader.rows(statement)[0][0] or 0)


def seconds_at(reader: Reader, generation: int) -> float:
    closed = select(rounds.c.seconds).where(of_run(rounds), rounds.c.kept == 1)
    return float(reader.rows(closed.where(rounds.c.generation == int(generation)))[0].seconds)
