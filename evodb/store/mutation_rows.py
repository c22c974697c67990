"""Queries about mutations that were born in a non-coding place, and about their waking."""

from collections.abc import Collection, Iterator
from typing import Any

from sqlalchemy import Select, func, null, select, text

from evodb.store import streaming
from evodb.store.reader import Reader
from evodb.store.schema import attempts, births, mutated_loci, of_run, woken_loci
from evodb.store.summaries import of_last_attempt
lazy from evodb.store import decoding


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
        of_last_attempt(attempts.c.fitness, child.run_id, child.parent_id, before),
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
        after = of_last_attempt(attempts.c.fitness, child.run_id, child.id, at_birth)
        statement = statement.add_columns(after, null())
    statement = statement.select_from(joined).where(
        of_run(woken_loci), woken.expressed_id <= reader.record.individuals
    )
    if ids is not None:
        statement = statement.where(woken.mutated_id.in_(ids))
    return _streamed(reader, statement.order_by(woken.mutated_id, woken.locus))
