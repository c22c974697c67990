"""Copies and deletes runs in short transactions, so that live runs only wait.

Meanwhile the run is hidden, and the views leave it out. Users read a few tables with no view over
them; their rows come and go in the very transaction that shows or hides the run.
"""

import copy
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial

from sqlalchemy import Table, delete, true, update

from evodb.errors import EvodbError
from evodb.store import schema
from evodb.store.chunks import CHUNK_BYTES, Condition, chunks, read_chunks
from evodb.store.database import Database
from evodb.store.files import RunFiles
from evodb.store.layouts import layout_rows
from evodb.store.reader import OnProgress, Reader
from evodb.store.runs import RunRecord, RunStatus, claim, hidden_run_ids, stored_row
from evodb.store.schema import run_records
from evodb.store.seal import Seal

_NOT_COPIED = (schema.seals, schema.stop_requests)
_VIEWLESS = [schema.notes, schema.measurements, schema.fronts, schema.arrivals]


def _copy(
    source: Database,
    source_id: int,
    target: Database,
    target_id: int,
    wanted: Mapping[Table, Condition],
    show: Callable[[Seal], None],
    progress: OnProgress,
) -> None:
    """Copy rows to a hidden run. `show` gets a seal of them, in the last transaction."""

    def copy_table(table: Table, seal: Seal) -> None:
        for columns in read_chunks(source, source_id, table, wanted[table]):
            target.transact(partial(target.append, target_id, {table.name: columns}))
            seal.add(table.name, columns)
            if problem := target.displaced():
                raise EvodbError(problem)
            if target.room() < 4 * CHUNK_BYTES:
                raise EvodbError(f"the disk of {target.label} is nearly full")

    def finish(so_far: Seal) -> None:
        seal = copy.deepcopy(so_far)  # the transaction may be tried again
        for table in wanted.keys() & _VIEWLESS:
            copy_table(table, seal)
        show(seal)

    seal = Seal()
    for done, table in enumerate(wanted, 1):
        if table not in _VIEWLESS:
            copy_table(table, seal)
        progress(done / len(wanted))
    target.transact(partial(finish, seal))


def copy_run(
    source: Database, record: RunRecord, target: Database, name: str, progress: OnProgress
) -> RunRecord:
    """Copy a run as the source's open snapshot has it. It shows only once it is whole."""
    if source.snapshot_blocks(target):
        raise EvodbError(f"{target.label} is not in WAL mode, so copy the run to another file")
    sweep(target)
    made = replace(record, name=name, status=RunStatus.HIDDEN)
    target.transact(partial(made.insert, target))

    files = RunFiles(target, made)

    def show(_: Seal) -> None:
        made.status = RunStatus.INTERRUPTED if record.status == RunStatus.RUNNING else record.status
        is_laid_out = source.has(schema.locus_layouts)
        made.save(target, None if is_laid_out else layout_rows(Reader(source, record).genome))
        # The source's own seal goes along, so that damage stays noticeable.
        seal = Seal.load(source, record.id) or Seal()
        seal.replace_record(stored_row(source, record.id), made.row())
        seal.store(target, made.id)
        if notes:
            made.save(target, notes=notes)

    tables = (table for table in schema.RUN_TABLES if table not in _NOT_COPIED)
    wanted: dict[Table, Condition] = {table: true() for table in tables if source.has(table)}
    try:
        notes = RunFiles(source, record).copy_to(files, parent=None, until=None)
        _copy(source, record.id, target, made.id, wanted, show, progress)
    except BaseException:
        files.remove()
        with suppress(EvodbError):  # the first error says more, and the next writer sweeps up
            erase(target, made.id)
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
    _copy(database, source_id, database, fork.id, wanted, seal_and_show, progress)


def erase(database: Database, run_id: int, progress: OnProgress | None = None) -> None:
    """Delete a run that this process has locked. From the start, nobody sees it."""
    this = run_records.c.id == run_id

    def hide() -> None:
        hidden = {"status": RunStatus.HIDDEN.value, "name": f"\tdeleted {run_id}"}
        database.rows(update(run_records).where(this).values(hidden))
        for table in _VIEWLESS:
            database.rows(delete(table).where(table.c.run_id == run_id))

    database.transact(hide)
    for done, table in enumerate(schema.RUN_TABLES, 1):
        for chunk in chunks(database, run_id, table):
            started = time.monotonic()
            database.transact(partial(database.rows, delete(table).where(chunk)))
            time.sleep((time.monotonic() - started) / 2)  # other writers get their turn
        if progress:
            progress(done / len(schema.RUN_TABLES))
    database.transact(partial(database.rows, delete(run_records).where(this)))
    database.unlock(run_id)


def sweep(database: Database) -> None:
    """Remove what a killed copy, fork or delete left behind."""
    for run_id in hidden_run_ids(database):
        if not database.lock(run_id):
            continue
        if run_id in database.transact(partial(hidden_run_ids, database)):
            erase(database, run_id)
        else:  # it was finished meanwhile
            database.unlock(run_id)


def delete_run(database: Database, run: str | int, progress: OnProgress | None = None) -> RunRecord:
    record = claim(database, run)
    files = RunFiles(database, record)
    erase(database, record.id, progress)
    files.remove()
    sweep(database)
    return record
