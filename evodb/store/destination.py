"""The database that a run is copied or restored to."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress

from evodb.errors import EvodbError
from evodb.store.connecting import connect, located
from evodb.store.database import Database, Location
from evodb.store.runs import hidden_run_ids, list_runs
from evodb.store.sqlite.database import SQLite


@contextmanager
def destination(location: Location | None) -> Iterator[Database]:
    """It is made if need be. A file that was made for a job that then failed is removed."""
    place = located(location, "read")
    new_file = place.file if isinstance(place, SQLite) and not place.file.path.exists() else None
    with connect(location, "create") as database:
        try:
            yield database
        except BaseException:
            with suppress(EvodbError, OSError):  # the first error says more
                if new_file and not database.displaced() and _is_empty(database):
                    database.close()
                    # The last connection removes the log, so a log that stays is another program's.
                    if not new_file.log.exists():
                        new_file.path.unlink()
            raise


def _is_empty(database: Database) -> bool:
    return not (list_runs(database) or hidden_run_ids(database))
