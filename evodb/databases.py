"""Looking after a database: copying, archiving, deleting and stopping runs, and upgrading it."""

import logging
from pathlib import Path

from evodb.errors import EvodbError, listing, spelled
from evodb.run import Run
from evodb.settings import File
from evodb.store import stop_requests, transfer
from evodb.store.connecting import connect, connect_to_delete, room_at
from evodb.store.database import TIGHT_BYTES, Location
from evodb.store.reader import OnProgress, Reader, unwatched
from evodb.store.runs import RunStatus, check_name, find_run, has_run, hidden_run_ids, list_runs
from evodb.store.sources import StoredRun
lazy from evodb.store.archives.reading import open_archive
lazy from evodb.store.archives.writing import write_archive
lazy from evodb.store.destination import destination


def copy(
    to: Location,
    *,
    db: Location | None = None,
    run: str | int | None = None,
    name: str | None = None,
    progress: OnProgress = unwatched,
) -> Run:
    """Copy a run, even a live one, to another database, which is made if need be."""
    with connect(db) as source:
        find_run(source, run)  # a wrong name must make no database
        with destination(to) as target, source.snapshot():
            record = find_run(source, run)
            if source.snapshot_blocks(target):
                raise EvodbError(
                    f"{target.label} is not in WAL mode, so copy the run to another file"
                )
            stored = StoredRun(source, record)
            made = transfer.copy_run(stored, target, name or record.name, progress)
    return Run(Reader(target.another_reader(), made))


def archive(
    file: File,
    *,
    db: Location | None = None,
    run: str | int | None = None,
    progress: OnProgress = unwatched,
) -> str:
    """Write a run, even a live one, to a new compressed file, and return the run's name.

    The run stays in its database. The file is a ZIP of Parquet tables, which `restore` reads.
    """
    path = _path(file)
    with connect(db) as source, source.snapshot():
        record = find_run(source, run)
        write_archive(StoredRun(source, record), path, progress)
    return record.name


def restore(
    file: File,
    *,
    db: Location | None = None,
    name: str | None = None,
    progress: OnProgress = unwatched,
) -> Run:
    """Put an archived run into a database, which is made if need be."""
    with open_archive(_path(file)) as source:
        # What is bound to fail must make no database.
        check_name(name := name or source.record.name)
        if room_at(db) < TIGHT_BYTES + source.path.stat().st_size:
            raise EvodbError("the database's disk is nearly full; make room first")
        with destination(db) as target:
            transfer.sweep(target)  # a killed restore still holds the name
            if has_run(target, name):
                raise EvodbError(
                    f"{target.label} already has a run called {name!r}; "
                    f"choose another name with {spelled('name=')}"
                )
            made = transfer.copy_run(source, target, name, progress)
    return Run(Reader(target.another_reader(), made))


def _path(file: File) -> Path:
    path = Path(file)
    if "\0" in str(path) or not path.name or "://" in str(file):
        raise EvodbError("an archive is a file; give its path, such as run.zip")
    return path.expanduser()


def delete(run: str | int, *, db: Location | None = None, progress: OnProgress = unwatched) -> str:
    """Delete a run and its files, give their space back, and return the run's name.

    Its forks keep what they inherited.
    """
    if run is None:  # elsewhere that means the latest
        raise EvodbError("say which run to delete")
    with connect(db) as reader:  # which needs no room on the disk
        if not (has_leftovers := bool(hidden_run_ids(reader))):
            find_run(reader, run)
    with connect_to_delete(db) as database:
        if has_leftovers:  # perhaps of this very run, which then has no name any more
            transfer.tidy(database)
            if not hidden_run_ids(database):
                logging.getLogger("evodb").info("Cleared away a delete or copy that was cut short.")
        return transfer.delete_run(database, run, progress).name


def stop(*, db: Location | None = None, run: str | int | None = None, now: bool = False) -> str:
    """Ask a live run to stop, from any host that reaches its database. Returns the run's name.

    It first waits for the evaluations in progress, unless `now`. By default the run is the only
    live one.
    """
    with connect(db, "write") as database:
        live = [each for each in list_runs(database) if each.status == RunStatus.RUNNING]
        if run is None and len(live) > 1:
            raise EvodbError(f"say which run to stop: {listing([each.name for each in live])}")
        record = live[0] if run is None and live else find_run(database, run)
        if record.status != RunStatus.RUNNING:
            raise EvodbError(f"run {record.name!r} is not running; it is {record.status}")
        stop_requests.make(database, record.id, at_once=now)
        return record.name


def upgrade(db: Location | None = None) -> str:
    """Bring a database from an older evodb up to date, as any write would. Returns the revision."""
    with connect(db, "write") as database:
        return str(database.revision)
