"""Copies and deletes runs in short transactions, so that live runs only wait.

Meanwhile the run is hidden, and the views leave it out. Users read a few tables with no view over
them; their rows come and go in the very transaction that shows or hides the run.
"""

import copy
import logging
import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial

from sqlalchemy import Table, delete, true, update

from evodb.errors import EvodbError
from evodb.store import schema
from evodb.store.chunks import Condition, chunks, read_chunks
from evodb.store.columns import ColumnValues
from evodb.store.database import TIGHT_BYTES, Database, DatabaseFailure
from evodb.store.files import RunFiles
from evodb.store.reader import OnProgress, unwatched
from evodb.store.runs import (
    Note,
    RunRecord,
    RunStatus,
    claim,
    hidden_run_ids,
    parsed_record,
    stored_row,
)
from evodb.store.schema import run_records
from evodb.store.seal import Seal
from evodb.store.sources import COPIED_TABLES, Source

_VIEWLESS = [schema.notes, schema.measurements, schema.fronts, schema.arrivals]


def _copy(
    tables: Sequence[Table],
    read: Callable[[Table], Iterable[ColumnValues]],
    target: Database,
    target_id: int,
    show: Callable[[Seal], None],
    progress: OnProgress,
) -> None:
    """Copy rows to a hidden run. `show` gets a seal of them, in the last transaction."""

    def copy_table(table: Table, seal: Seal) -> None:
        for columns in read(table):
            target.transact(partial(target.append, target_id, {table.name: columns}))
            seal.add(table.name, columns)
            if problem := target.displaced():
                raise EvodbError(problem)
            if target.room() < TIGHT_BYTES:
                raise EvodbError(f"the disk of {target.label} is nearly full")

    def finish(so_far: Seal) -> None:
        seal = copy.deepcopy(so_far)  # the transaction may be tried again
        for table in set(tables) & set(_VIEWLESS):
            copy_table(table, seal)
        show(seal)

    seal = Seal()
    for done, table in enumerate(tables, 1):
        if table not in _VIEWLESS:
            copy_table(table, seal)
        progress(done / len(tables))
    target.transact(partial(finish, seal))


def copy_run(source: Source, target: Database, name: str, progress: OnProgress) -> RunRecord:
    """Copy a run from a database or an archive. It shows only once it is whole."""
    sweep(target)
    record = source.record
    made = replace(record, name=name, status=RunStatus.HIDDEN, reason=None)
    target.transact(partial(made.insert, target))
    files = RunFiles(target, made)
    notes: list[Note] = []

    def show(_: Seal) -> None:
        made.status = RunStatus.INTERRUPTED if record.status == RunStatus.RUNNING else record.status
        made.reason = record.reason
        made.save(target)
        # The source's own seal goes along, so that damage stays noticeable.
        seal = copy.deepcopy(source.seal)
        seal.replace_record(source.row, made.row())
        seal.store(target, made.id)
        if notes:
            made.save(target, notes=notes)

    try:
        if source.has_files:
            notes.append(files.claim())
            _update(target, made.id, reason=files.reason_while_hidden)
            assert files.folder
            source.copy_files(files.folder)
        _copy(COPIED_TABLES, source.chunks, target, made.id, show, progress)
    except BaseException:
        files.remove()
        with suppress(EvodbError):  # the first error says more, and the next writer sweeps up
            erase(target, made.id)
            target.release_space(is_last=False)
        raise
    target.unlock(made.id)
    return made


def copy_history(
    database: Database,
    source_id: int,
    fork: RunRecord,
    show: Callable[[], None],
    progress: OnProgress,
) -> None:
    """Give a hidden fork its source's rows, as far as its record goes. Then call `show`."""

    def seal_and_show(seal: Seal) -> None:
        seal.replace_record(None, stored_row(database, fork.id))
        seal.store(database, fork.id)
        show()

    wanted: dict[Table, Condition] = {}
    for table in schema.RUN_TABLES:
        if "generation" in table.info:
            wanted[table] = table.c[table.info["generation"]] <= fork.generation
        elif "individual" in table.info:
            wanted[table] = table.c[table.info["individual"]] <= fork.individuals
        elif table.info["inherited"]:
            wanted[table] = true()

    def read(table: Table) -> Iterable[ColumnValues]:
        return read_chunks(database, source_id, table, wanted[table])

    _copy(list(wanted), read, database, fork.id, seal_and_show, progress)


def _update(database: Database, run_id: int, **values: str | None) -> None:
    statement = update(run_records).where(run_records.c.id == run_id).values(values)
    database.transact(partial(database.rows, statement))


def erase(database: Database, run_id: int, files: RunFiles | None = None) -> None:
    """Delete a run that this process has locked. From the start, nobody sees it."""
    _empty(database, run_id, files, unwatched)
    _forget(database, run_id)


def _empty(database: Database, run_id: int, files: RunFiles | None, progress: OnProgress) -> None:
    """Hide a run, and delete all of it but its record."""
    tables = list(filter(database.has, schema.RUN_TABLES))

    def hide(emptied: Iterable[Table]) -> None:
        name, reason = f"\tdeleted {run_id}", files.reason_while_hidden if files else None
        _update(database, run_id, status=RunStatus.HIDDEN.value, name=name, reason=reason)
        for table in emptied:
            database.rows(delete(table).where(table.c.run_id == run_id))

    try:
        database.transact(partial(hide, set(tables) & set(_VIEWLESS)))
    except DatabaseFailure:  # there may be no room to delete all those rows at once
        database.transact(partial(hide, ()))
    if files:
        files.remove()
    for done, table in enumerate(tables, 1):
        for chunk in chunks(database, run_id, table):
            started = time.monotonic()
            database.transact(partial(database.rows, delete(table).where(chunk)))
            time.sleep((time.monotonic() - started) / 2)  # other writers get their turn
            if database.room() < TIGHT_BYTES:
                database.release_space(is_last=False)
        progress(done / len(tables))


def _forget(database: Database, run_id: int) -> None:
    database.transact(partial(database.rows, delete(run_records).where(run_records.c.id == run_id)))
    database.unlock(run_id)


def sweep(database: Database) -> None:
    """Remove what a killed copy, fork or delete left behind."""
    for run_id in hidden_run_ids(database):
        if not database.lock(run_id):
            continue
        if run_id in database.transact(partial(hidden_run_ids, database)):
            record = parsed_record(stored_row(database, run_id))
            erase(database, run_id, RunFiles(database, record))
        else:  # it was finished meanwhile
            database.unlock(run_id)


def delete_run(database: Database, run: str | int, progress: OnProgress) -> RunRecord:
    record = claim(database, run)
    _empty(database, record.id, RunFiles(database, record), progress)
    tidy(database)
    _forget(database, record.id)  # last, since it shows that a killed delete has work left
    return record


def tidy(database: Database) -> None:
    """Sweep, and give the space of all deleted rows back to the file system."""
    sweep(database)
    try:
        obstacle = database.release_space()
    except DatabaseFailure as failure:  # the rows are gone all the same
        obstacle = str(failure)
    if obstacle:
        logging.getLogger("evodb").warning(
            "%s keeps some of the freed space, for later runs: %s.", database.label, obstacle
        )
