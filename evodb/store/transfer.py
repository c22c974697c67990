"""Copies and deletes runs in short transactions, so that live runs only wait."""

import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

from evodb.errors import EvodbError
from evodb.store.database import Database, by_column
from evodb.store.runs import HIDDEN, RunRecord, claim, list_runs
from evodb.store.schema import metadata

Progress = Callable[[float], None]

_ROWS, _BYTES = 50_000, 16 << 20  # at most in one transaction, roughly
_TABLES = [table for table in metadata.tables.values() if "run_id" in table.columns]


def _chunks(database: Database, run_id: int, table: Any) -> Iterator[tuple[str, list[Any]]]:
    """Conditions that cover a run's rows in a table, by ranges of the key after the run's id."""
    keys = [column.name for column in table.primary_key][1:]
    where = "run_id = ?"
    if not keys:
        yield where, [run_id]
        return
    blobs = [f"length({c.name})" for c in table.columns if c.type.python_type is bytes] or ["0"]
    sample = f"select {blobs[0]} as size from {table.name} where {where} limit 100"
    widest = database.value(f"select max(size) from ({sample}) sample", run_id) or 1
    count, key = max(1, min(_ROWS, _BYTES // widest)), ", ".join(keys)
    marks, after, lower = ", ".join("?" * len(keys)), [run_id], where
    while True:
        sql = f"select {key} from {table.name} where {lower} order by {key} limit 1 offset ?"
        end = database.rows(sql, *after, count - 1)
        if not end:
            yield lower, after
            return
        yield f"{lower} and ({key}) <= ({marks})", [*after, *end[0]]
        after, lower = [run_id, *end[0]], f"{where} and ({key}) > ({marks})"


def copy_rows(
    source: Database,
    run_id: int,
    target: Database,
    new_id: int,
    conditions: dict[str, str] | None = None,
    progress: Progress | None = None,
) -> None:
    """Copy a run's rows: all, or those that meet the condition that their table has."""
    tables = [table for table in _TABLES if conditions is None or table.name in conditions]
    for done, table in enumerate(tables):
        names = [column.name for column in table.columns][1:]
        only = conditions[table.name] if conditions else "1 = 1"
        for where, parameters in _chunks(source, run_id, table):
            sql = f"select {', '.join(names)} from {table.name} where {where} and {only}"
            columns = by_column(names, source.rows(sql, *parameters))
            target.transact(partial(target.append, new_id, {table.name: columns}))
            if target.room() < 4 * _BYTES:
                raise EvodbError(f"the disk of {target.label} is nearly full")
        if progress:
            progress((done + 1) / len(tables))


def erase(database: Database, run_id: int, progress: Progress | None = None) -> None:
    """Delete a run that this process has locked. From the start, nobody sees it."""
    hide = "update run_records set status = ?, name = ? where id = ?"
    database.transact(lambda: database.execute(hide, HIDDEN, f"\tdeleted {run_id}", run_id))
    for done, table in enumerate(_TABLES):
        for where, parameters in _chunks(database, run_id, table):
            started, sql = time.monotonic(), f"delete from {table.name} where {where}"
            database.transact(partial(database.execute, sql, *parameters))
            time.sleep((time.monotonic() - started) / 2)  # a gap for other writers
        if progress:
            progress((done + 1) / len(_TABLES))
    database.transact(lambda: database.execute("delete from run_records where id = ?", run_id))
    database.unlock(run_id)


def sweep(database: Database) -> None:
    """Remove what a killed copy, fork or delete left behind."""
    for record in list_runs(database, "where status = ?", HIDDEN):
        if database.lock(record.id):
            if list_runs(database, "where id = ? and status = ?", record.id, HIDDEN):
                erase(database, record.id)
            else:
                database.unlock(record.id)


def delete_run(database: Database, run: str | int, progress: Progress | None = None) -> RunRecord:
    record = claim(database, run)
    erase(database, record.id, progress)
    sweep(database)
    return record


def copy_run(
    source: Database, record: RunRecord, target: Database, name: str, progress: Progress | None
) -> RunRecord:
    """Copy a run as the source's open snapshot has it. It shows only once it is whole."""
    sweep(target)
    copy = replace(record, name=name, status=HIDDEN)
    target.transact(lambda: copy.insert(target))
    try:
        copy_rows(source, record.id, target, copy.id, progress=progress)
    except BaseException:
        erase(target, copy.id)
        raise
    copy.status = "interrupted" if record.status == "running" else record.status
    target.transact(lambda: copy.save(target))
    target.unlock(copy.id)
    return copy
