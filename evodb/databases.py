"""Looking after a database: copying and deleting runs, and upgrading it."""

from evodb.errors import EvodbError
from evodb.run import Run
from evodb.store import transfer
from evodb.store.connecting import connect
from evodb.store.database import Location
from evodb.store.reader import OnProgress, Reader, unwatched
from evodb.store.runs import find_run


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
    """Delete a run for good, and return its name. Its forks keep what they inherited."""
    if run is None:  # elsewhere that means the latest
        raise EvodbError("say which run to delete")
    with connect(db, "write") as database:
        return transfer.delete_run(database, run, progress).name


def upgrade(db: Location | None = None) -> str:
    """Bring a database from an older evodb up to date, as any write would. Returns the revision."""
    with connect(db, "write") as database:
        return str(database.revision)
