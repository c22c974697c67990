"""Where a server keeps its data, if that is on this machine."""

from contextlib import suppress
from itertools import pairwise
from pathlib import Path

from sqlalchemy import text
lazy import psutil

from evodb.store.database import Database

# A role that may not see the data folder gets NULL for it, and no error.
_WHEREABOUTS = text("""
    select pid, extract(epoch from backend_start)::float8 as started,
        (select setting from pg_settings where name = 'data_directory') as folder,
        (select pg_tablespace_location(dattablespace) from pg_database
            where datname = current_database()) as tablespace
    from pg_stat_get_activity(pg_backend_pid())
""")
_CLOCK_SECONDS = 5  # by which the system and the server may differ on when a process began


def local_folder(database: Database) -> Path | None:
    """A loopback address may lead to a container or a tunnel, and the same folder may exist here.
    So the server counts as local only if the process that answers is one of this machine's."""
    (server,) = database.rows(_WHEREABOUTS)
    with suppress(psutil.Error):
        backend = psutil.Process(server.pid)
        is_as_old = abs(backend.create_time() - (server.started or 0)) < _CLOCK_SECONDS
        if is_as_old and backend.name().startswith(("postgres", "postmaster")):
            folder = Path(server.tablespace or server.folder or _given_folder(backend))
            return folder if folder.is_absolute() else None
    return None


def _given_folder(backend: psutil.Process) -> str:
    """The folder on the server's command line, which anybody can read."""
    server = backend.parent()
    return dict(pairwise(server.cmdline() if server else [])).get("-D", "")
