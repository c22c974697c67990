"""Looking after a database: copying, deleting and stopping runs, and upgrading it."""

from evodb.errors import EvodbError, listing
from evodb.run import Run
from evodb.store import stop_requests, transfer
from evodb.store.connecting import connect
from evodb.store.database import Location
from evodb.store.reader import OnProgress, Reader, unwatched
from evodb.store.runs import RunStatus, find_run, list_runs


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
        with connect(to, "create") as target, source.snapshot():
            record = find_run(source, run)
            made = transfer.copy_run(source, record, target, name or record.name, progress)
    return Run(Reader(target.another_reader(), made))


def delete(run: str | int, *, db: Location | None = None, progress: OnProgress = unwatched) -> str:
    """Delete a run and its files, and return its name. Its forks keep what they inherited."""
    if run is None:  # elsewhere that means the latest
        raise EvodbError("say which run to delete")
    with connect(db, "write") as database:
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
