"""A throwaway Postgres server, for the tests and the benchmarks."""

import os
import pwd
import shutil
import socket
import subprocess
import sys
import tempfile
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Self


class PostgresServer:
    """A throwaway server on loopback, from the installed binaries. Root runs it as `nobody`."""

    def __init__(self, binaries: Path, fsync: str = "off") -> None:
        self.binaries, self.fsync = binaries, fsync
        self.folder = Path(tempfile.mkdtemp(prefix="evodb-postgres-"))
        self.user = pwd.getpwnam("nobody").pw_uid if os.geteuid() == 0 else None
        if self.user:
            os.chown(self.folder, self.user, -1)
        self._run("initdb", "-U", "evodb", "-A", "trust", "-E", "UTF8", "--no-locale", "--no-sync")
        # While this socket is bound, the system hands its port to nobody else, even when the
        # server is stopped. Linux lets the server share it, since the socket never listens.
        self._reservation = socket.socket()
        self._reservation.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        self._reservation.bind(("127.0.0.1", 0))
        self.port = self._reservation.getsockname()[1]
        if sys.platform != "linux":
            self._reservation.close()
        self.url = f"postgresql://evodb@127.0.0.1:{self.port}/postgres"
        self.control("start")

    def _run(self, program: str, *arguments: str | Path) -> None:
        command = [self.binaries / program, "-D", self.folder / "data", *arguments]
        subprocess.run(command, user=self.user, cwd=self.folder, check=True, capture_output=True)

    def control(self, action: str) -> None:
        options = f"-p {self.port} -h 127.0.0.1 -k {self.folder} -c fsync={self.fsync}"
        self._run("pg_ctl", "-w", "-m", "fast", "-l", self.folder / "log", "-o", options, action)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        with self._reservation:
            self.control("stop")
        shutil.rmtree(self.folder)


def installed_binaries() -> Path | None:
    """The folder of `initdb` and `pg_ctl`, if there is one."""
    found = [*sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb")), shutil.which("initdb")]
    return next((Path(each).parent for each in found if each), None)


@contextmanager
def empty_schema(url: str) -> Iterator[str]:
    """The URL of a new schema, which is dropped afterwards."""
    import psycopg

    schema = f"test_{uuid.uuid4().hex}"
    with psycopg.connect(url, autocommit=True) as connection:
        connection.execute(f"create schema {schema}")
    try:
        yield f"{url}{'&' if '?' in url else '?'}options=-csearch_path%3D{schema}"
    finally:
        with psycopg.connect(url, autocommit=True) as connection:
            connection.execute(f"drop schema {schema} cascade")
