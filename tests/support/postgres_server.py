"""A throwaway Postgres server, for the tests and the benchmarks."""

import os
import pwd
import shutil
import socket
import subprocess
import tempfile
import uuid
from contextlib import contextmanager
from pathlib import Path


class PostgresServer:
    """A throwaway server on loopback, from the installed binaries. Root runs it as `nobody`."""

    def __init__(self, binaries, fsync="off"):
        self.binaries, self.fsync = binaries, fsync
        self.folder = Path(tempfile.mkdtemp(prefix="evodb-postgres-"))
        self.user = pwd.getpwnam("nobody").pw_uid if os.geteuid() == 0 else None
        if self.user:
            os.chown(self.folder, self.user, -1)
        with socket.socket() as probe:
            probe.bind(("127.0.0.1", 0))
            self.port = probe.getsockname()[1]
        self.url = f"postgresql://evodb@127.0.0.1:{self.port}/postgres"
        self._run("initdb", "-U", "evodb", "-A", "trust", "-E", "UTF8", "--no-locale", "--no-sync")
        self.control("start")

    def _run(self, program, *arguments):
        command = [self.binaries / program, "-D", self.folder / "data", *arguments]
        subprocess.run(command, user=self.user, cwd=self.folder, check=True, capture_output=True)

    def control(self, action):
        options = f"-p {self.port} -h 127.0.0.1 -k {self.folder} -c fsync={self.fsync}"
        self._run("pg_ctl", "-w", "-m", "fast", "-l", self.folder / "log", "-o", options, action)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.control("stop")
        shutil.rmtree(self.folder)


def installed_binaries():
    """The folder of `initdb` and `pg_ctl`, or None."""
    found = [*sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb")), shutil.which("initdb")]
    return next((Path(each).parent for each in found if each), None)


@contextmanager
def empty_schema(url):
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
