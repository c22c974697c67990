"""The rows of particular individuals. Each function takes any number of ids."""

from collections.abc import Iterator, Sequence
from typing import Any

from sqlalchemy import Select, and_, bindparam, literal, select

from evodb.arrays import Array
from evodb.events import ISLAND, MIGRANT, MIGRANT_FROM
from evodb.store import schema
from evodb.store.columns import Blobs
from evodb.store.reader import IDS, Reader
from evodb.store.schema import attempts, births, messages, of_run
from evodb.store.weights import listed_weights

Rows = Iterator[Any]


def _of_individuals(table: Any) -> Select[Any]:
    """A table's columns in the order of its key, whose first part after the run is an id."""
    _, individual, *rest = table.primary_key
    columns = (column for column in table.c if column.name != "run_id")
    return select(*columns).where(of_run(table), individual.in_(IDS)).order_by(individual, *rest)


_BIRTHS = _of_individuals(births)
_FURTHER_PARENTS = _of_individuals(schema.further_parents)
_OPERATIONS = _of_individuals(schema.edits)
_BARE_OPERATIONS = _OPERATIONS.with_only_columns(*list(_OPERATIONS.selected_columns)[:-1])
_ANNOTATIONS = _of_individuals(schema.birth_annotations)
_OBJECTIVES = _of_individuals(schema.further_objectives)
_MEASUREMENTS = _of_individuals(schema.measurements)
_DETAILS = _of_individuals(schema.attempt_details)
_FITNESS = _of_individuals(attempts).with_only_columns(
    attempts.c.individual_id, attempts.c.generation, attempts.c.fitness, attempts.c.violation
)
_WEIGHTS = _FITNESS.with_only_columns(attempts.c.individual_id, attempts.c.weights)
_ATTEMPTS = (
    _of_individuals(attempts)
    .add_columns(messages.c.message)
    .outerjoin_from(
        attempts, messages, and_(*(key == attempts.c[key.name] for key in messages.primary_key))
    )
)


def _lines() -> Select[Any]:
    facts = (births.c.run_id, births.c.id, births.c.generation, births.c.parent_id)
    line = select(*facts, literal(0).label("depth")).where(of_run(births), births.c.id.in_(IDS))
    known = line.cte("line", recursive=True)
    parents = select(*facts, known.c.depth + 1).where(
        births.c.run_id == known.c.run_id,
        births.c.id == known.c.parent_id,
        known.c.parent_id < known.c.id,  # so that a damaged record cannot go round in circles
        known.c.depth < bindparam("depth"),
    )
    known = known.union_all(parents)
    return select(known.c.id, known.c.generation, known.c.parent_id).order_by(known.c.id)


def _migrations() -> Select[Any]:
    migrant, origin, destination = (schema.birth_annotations.alias() for _ in range(3))
    statement = select(births.c.generation, migrant.c.value, origin.c.value, destination.c.value)
    for noted, name in ((migrant, MIGRANT), (origin, MIGRANT_FROM), (destination, ISLAND)):
        statement = statement.where(
            noted.c.run_id == births.c.run_id,
            noted.c.individual_id == births.c.id,
            noted.c.name == name,
        )
    closed = births.c.generation <= bindparam("last")
    return statement.where(of_run(births), closed).order_by(births.c.id)


_LINES, _MIGRATIONS = _lines(), _migrations()


def first_parent_lines(reader: Reader, ids: Sequence[int], depth: int = 2**31 - 1) -> Rows:
    """The id, generation and first parent of these and of up to `depth` ancestors of each."""
    return reader.rows_of(_LINES, ids, depth=depth)


def birth_rows(reader: Reader, ids: Sequence[int]) -> Rows:
    return reader.rows_of(_BIRTHS, ids)


def further_parent_rows(reader: Reader, ids: Sequence[int]) -> Rows:
    return reader.rows_of(_FURTHER_PARENTS, ids)


def operation_rows(reader: Reader, ids: Sequence[int], with_data: bool) -> Rows:
    return reader.rows_of(_OPERATIONS if with_data else _BARE_OPERATIONS, ids)


def annotation_rows(reader: Reader, ids: Sequence[int]) -> Rows:
    stored = reader.database.has(schema.birth_annotations)
    return reader.rows_of(_ANNOTATIONS, ids if stored else [])


def migration_rows(reader: Reader) -> list[Any]:
    """The generation, the migrant, and the islands that it left and reached, for a whole run."""
    if not any(rules.has_islands for rules in reader.all_rules):
        return []
    rows = reader.rows(_MIGRATIONS, last=reader.record.generation)
    return [row for row in rows if reader.rules(row.generation).has_islands]


def attempt_rows(reader: Reader, ids: Sequence[int]) -> Rows:
    """Each has its `message` too."""
    return reader.rows_of(_ATTEMPTS, ids)


def further_objective_rows(reader: Reader, ids: Sequence[int]) -> Rows:
    several = any(len(rules.ranking.signs) > 1 for rules in reader.all_rules)
    return reader.rows_of(_OBJECTIVES, ids if several else [])


def measurement_rows(reader: Reader, ids: Sequence[int]) -> Rows:
    only_tables = all(rules.recipe for rules in reader.all_rules)
    return reader.rows_of(_MEASUREMENTS, [] if only_tables else ids)


def detail_rows(reader: Reader, ids: Sequence[int]) -> Rows:
    only_tables = all(rules.recipe for rules in reader.all_rules)
    return reader.rows_of(
        _DETAILS, ids if reader.database.has(schema.attempt_details) and not only_tables else []
    )


def fitness_rows(reader: Reader, ids: Sequence[int]) -> Rows:
    """The id, generation, fitness and violation of each attempt."""
    return reader.rows_of(_FITNESS, ids)


def genomes_of(reader: Reader, births: Sequence[Any]) -> Array:
    """Those of some `birth_rows`."""
    stored = Blobs.of_list([birth.genome for birth in births])
    return reader.unpacked([birth.id for birth in births], stored)


def first_weights(reader: Reader, ids: Sequence[int]) -> dict[int, list[float]]:
    """The weights that were fitted at each birth. They are NaN where there was no score."""
    rows = reversed(list(reader.rows_of(_WEIGHTS, ids)))
    return {id: listed_weights(weights) for id, weights in rows}


def mutation_step(reader: Reader, individual: int, locus: int) -> int:
    row = schema.mutated_loci.c
    wanted = (of_run(schema.mutated_loci), row.individual_id == individual, row.locus == locus)
    return int(reader.rows(select(row.step).where(*wanted))[0].step)
