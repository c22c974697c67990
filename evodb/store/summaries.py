"""Questions about a run as a whole, as far as its record goes."""

from collections.abc import Collection, Iterator
from typing import Any

import numpy as np
from sqlalchemy import ColumnElement, Select, bindparam, case, func, null, select, text

from evodb.arrays import Floats, Ints
from evodb.events import FAILURES, Founding, Status
from evodb.store import schema, streaming, views
from evodb.store.reader import IDS, Reader
from evodb.store.schema import attempts, births, mutated_loci, of_run, rounds, woken_loci
lazy from evodb.store import decoding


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


def _latest(value: Any, run_id: Any, individual: Any, when: ColumnElement[bool]) -> Any:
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
    violation = _latest(attempts.c.violation, rounds.c.run_id, rounds.c.champion_id, by_then)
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


def sleep_counts(reader: Reader) -> list[Any]:
    """Rows of step, generations asleep, and how many effective mutations woke after that long."""
    woken = woken_loci.alias("w")
    woke, written = (
        select(births.c.generation).where(of_run(births), births.c.id == id).scalar_subquery()
        for id in (woken.c.expressed_id, woken.c.mutated_id)
    )
    effective = decoding.effective(reader.database.dialect, reader.genome.gene_layout()[0])
    closed = woken.c.expressed_id <= reader.record.individuals
    rows = select(woken.c.step, (woke - written).label("slept"))
    found = rows.where(of_run(woken), closed, text(effective)).subquery()
    return reader.rows(select(*found.c, func.count()).group_by(*found.c))


def silent_mutation_count(reader: Reader) -> int:
    closed = mutated_loci.c.individual_id <= reader.record.individuals
    statement = select(func.count()).where(of_run(mutated_loci), closed, mutated_loci.c.coding == 0)
    return int(reader.rows(statement)[0][0])


def activation_count(reader: Reader) -> int:
    closed = woken_loci.c.expressed_id <= reader.record.individuals
    return int(reader.rows(select(func.count()).where(of_run(woken_loci), closed))[0][0])


def _mutation_columns() -> Select[Any]:
    mutant, row = births.alias("mutant"), mutated_loci.c
    born = select(mutant.c.generation).where(
        mutant.c.run_id == row.run_id, mutant.c.id == row.individual_id
    )
    values = (row.old_code, row.new_code, row.old_constant, row.new_constant)
    return select(row.individual_id, row.locus, *values, born.scalar_subquery())


def _streamed(reader: Reader, statement: Select[Any]) -> Iterator[Any]:
    sql = reader.database.literal(statement.params(run=reader.record.id))
    return streaming.query(reader.database, sql)[1]


def silent_mutations(reader: Reader, ids: Collection[int] | None) -> Iterator[Any]:
    """Those of the whole run or of some individuals, in order. A row has the individual, the locus,
    the old and new code, the old and new constant, and the individual's generation."""
    row = mutated_loci.c
    among = (
        row.individual_id <= reader.record.individuals
        if ids is None
        else row.individual_id.in_(ids)
    )
    statement = _mutation_columns().where(of_run(mutated_loci), among, row.coding == 0)
    return _streamed(reader, statement.order_by(row.individual_id, row.locus))


def _scored_in(child: Any) -> Any:
    """The generation of a child's first score, which in an asynchronous run may come late."""
    first = attempts.alias("first")
    scored = (first.c.run_id == child.run_id, first.c.individual_id == child.id)
    statement = select(func.min(first.c.generation)).where(*scored, first.c.fitness.is_not(None))
    return statement.correlate(births).scalar_subquery()


def woken_mutations(reader: Reader, ids: Collection[int] | None) -> Iterator[Any]:
    """The same for those that were expressed. A row goes on with the id and generation of the
    child in which it woke, the locus there, the step, the fitness before and after, and weights."""
    woken, child, row = woken_loci.c, births.c, mutated_loci.c
    is_late = any(rules.is_asynchronous for rules in reader.all_rules)
    before, at_birth = (
        attempts.c.generation < child.generation,
        attempts.c.generation == (_scored_in(child) if is_late else child.generation),
    )
    statement = _mutation_columns().add_columns(
        child.id,
        child.generation,
        woken.expressed_locus,
        woken.step,
        _latest(attempts.c.fitness, child.run_id, child.parent_id, before),
    )
    # Outer joins keep SQLite to this order, in which each row is one look-up.
    joined = woken_loci.outerjoin(
        births, (child.run_id == woken.run_id) & (child.id == woken.expressed_id)
    ).outerjoin(
        mutated_loci,
        (row.run_id == woken.run_id)
        & (row.individual_id == woken.mutated_id)
        & (row.locus == woken.locus),
    )
    if any(rules.ranking.settings.problem.scaling for rules in reader.all_rules):
        own = attempts.alias("own")  # a table's formula has just one attempt at its birth
        keys = (own.c.run_id == child.run_id) & (own.c.individual_id == child.id)
        joined = joined.outerjoin(own, keys & (own.c.generation == child.generation))
        statement = statement.add_columns(own.c.fitness, own.c.weights)
    else:
        after = _latest(attempts.c.fitness, child.run_id, child.id, at_birth)
        statement = statement.add_columns(after, null())
    statement = statement.select_from(joined).where(
        of_run(woken_loci), woken.expressed_id <= reader.record.individuals
    )
    if ids is not None:
        statement = statement.where(woken.mutated_id.in_(ids))
    return _streamed(reader, statement.order_by(woken.mutated_id, woken.locus))
