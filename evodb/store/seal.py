"""A run's seal: a digest of each table that replay cannot rebuild from the others.

A digest is the sum of its rows' hashes, so a commit adds to it without reading anything, and the
order of the rows makes no difference. It shows an edit, but is no defence against a forger.
"""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cache
from typing import Any

import numpy as np
from sqlalchemy import Column, Table, bindparam, select, update
from xxhash import xxh3_64_intdigest

from evodb.arrays import Array
from evodb.store import schema
from evodb.store.chunks import read_chunks
from evodb.store.columns import ColumnValues, row_count
from evodb.store.database import Database
from evodb.store.schema import of_run, seals

# What a run is, which never changes.
DESCRIPTION = [schema.regimes, schema.steps, schema.symbols, schema.datasets]
# These grow with the run, so a seal that was begun late covers them only from that generation.
GROWING = [
    schema.attempts,
    schema.messages,
    schema.measurements,
    schema.attempt_details,
    schema.further_objectives,
    schema.rounds,
]
SEALED = [*DESCRIPTION, schema.notes, schema.birth_annotations, *GROWING]

# The checksum of each round covers the other columns of these tables.
_COLUMNS = {
    table.name: [each.name for each in table.c if each.name != "run_id"] for table in SEALED
}
_COLUMNS["attempts"].remove("weights")
_COLUMNS["rounds"] = ["generation", "draw", "seconds"]

_RECORD = schema.run_records.name
_FREE = ("id", "name", "heartbeat", "commits")  # columns of the record that a copy may change
_MULTIPLIER, _HALF = np.uint64(0x9E3779B97F4A7C15), np.uint64(32)

_LOAD = select(seals.c.first_generation, seals.c.digests).where(of_run(seals))
_STORE = update(seals).where(of_run(seals))
_STORE = _STORE.values(first_generation=bindparam("first"), digests=bindparam("text"))


@dataclass
class Seal:
    """A run that evodb 0.1.0 wrote has no `first_generation` until it is next written to."""

    first_generation: int | None = 0
    digests: dict[str, int] = field(default_factory=dict)

    @classmethod
    def load(cls, database: Database, run_id: int) -> Seal | None:
        """None if the run's seal has been deleted."""
        if not database.has(seals):
            return cls(first_generation=None)
        found = database.rows(_LOAD, {"run": run_id})
        return cls(found[0].first_generation, json.loads(found[0].digests)) if found else None

    def store(self, database: Database, run_id: int) -> None:
        text = json.dumps(self.digests, sort_keys=True)
        database.rows(_STORE, {"run": run_id, "first": self.first_generation, "text": text})

    def add(self, name: str, columns: ColumnValues) -> None:
        """Count rows in, if their table is sealed."""
        if self.first_generation is None or name not in _COLUMNS or not row_count(columns):
            return
        table, hashes = schema.metadata.tables[name], np.ones(row_count(columns), np.uint64)
        for column in _COLUMNS[name]:
            hashes ^= _words(table.c[column], columns[column])
            hashes *= _MULTIPLIER
            hashes ^= hashes >> _HALF
        if self.first_generation and table in GROWING:
            hashes = hashes[np.asarray(columns["generation"]) >= self.first_generation]
        self._count(name, int(hashes.sum()))

    def add_stored(self, database: Database, run_id: int, table: Table) -> None:
        for columns in read_chunks(database, run_id, table, names=_COLUMNS[table.name]):
            self.add(table.name, columns)

    def replace_record(self, old: Mapping[Any, Any] | None, new: Mapping[Any, Any]) -> None:
        """Only the difference is counted, so an edit to the old row stays noticeable."""
        if self.first_generation is not None:
            self._count(_RECORD, _record_hash(new) - (_record_hash(old) if old else 0))

    def agrees(self, other: Seal, table: Table) -> bool:
        return self.digests.get(table.name, 0) == other.digests.get(table.name, 0)

    def _count(self, name: str, amount: int) -> None:
        self.digests[name] = (self.digests.get(name, 0) + amount) % 2**64


def _words(column: Column[Any], values: Any) -> Array:
    """Each cell as 64 bits, which are the same before it is stored and after."""
    kind = column.type.python_type
    if kind is int:
        return np.asarray(values, np.int64).view(np.uint64)
    if kind is float:
        floats = np.asarray(values, float) + 0.0  # SQLite has no negative zero
        floats[np.isnan(floats)] = np.nan
        return np.asarray(floats.view(np.uint64))
    digest = xxh3_64_intdigest if kind is bytes else cache(_text_digest)  # names recur
    return np.fromiter(map(digest, values), np.uint64, len(values))


def _text_digest(cell: str | None) -> int:
    return xxh3_64_intdigest(b"\0" if cell is None else cell.encode())


def _record_hash(row: Mapping[Any, Any]) -> int:
    cells = []
    for column in schema.run_records.c:
        if column.name not in _FREE:
            value = row[column.name]
            is_float = column.type.python_type is float and isinstance(value, int | float)
            cells.append(value + 0.0 if is_float else value)
    return xxh3_64_intdigest(json.dumps(cells, default=str).encode())
