import json
import os
import pwd
import shutil
import socket
import subprocess
import tempfile
import uuid
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner
from evodb.cli.main import main


class PostgresServer:
    """A throwaway server on loopback, from the installed binaries. Root runs it as `nobody`."""

    def __init__(self, binaries):
        self.binaries = binaries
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
        options = f"-p {self.port} -h 127.0.0.1 -k {self.folder}"
        self._run("pg_ctl", "-w", "-m", "fast", "-l", self.folder / "log", "-o", options, action)

    def remove(self):
        self.control("stop")
        shutil.rmtree(self.folder)


def postgres_binaries():
    found = [*sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb")), shutil.which("initdb")]
    if not any(found):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("Postgres is not installed")
    return Path(next(each for each in found if each)).parent


@pytest.fixture(scope="session")
def postgres_url():
    if url := os.environ.get("EVODB_TEST_POSTGRES_URL"):
        yield url
        return
    server = PostgresServer(postgres_binaries())
    yield server.url
    server.remove()


@pytest.fixture
def postgres(postgres_url):
    """The URL of a new, empty schema."""
    import psycopg

    schema = f"test_{uuid.uuid4().hex}"
    with psycopg.connect(postgres_url, autocommit=True) as connection:
        connection.execute(f"create schema {schema}")
    joiner = "&" if "?" in postgres_url else "?"
    yield f"{postgres_url}{joiner}options=-csearch_path%3D{schema}"
    with psycopg.connect(postgres_url, autocommit=True) as connection:
        connection.execute(f"drop schema {schema} cascade")


@pytest.fixture(params=["sqlite", "postgres"])
def db(request, tmp_path):
    """A place for a new database, of each kind in turn."""
    if request.param == "postgres":
        return request.getfixturevalue("postgres")
    return str(tmp_path / "runs.sqlite")


@pytest.fixture(autouse=True)
def _in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("EVODB_DB", raising=False)


@pytest.fixture
def cli():
    """Run the command line in this process: its stdout, parsed under --json, or its stderr if
    it is to fail with `code`."""

    def invoke(*arguments, code=0, stdin=None):
        arguments = list(map(str, arguments))
        result = CliRunner().invoke(main, arguments, input=stdin, catch_exceptions=False)
        assert result.exit_code == code, result.output
        if code:
            return result.stderr
        return json.loads(result.stdout) if "--json" in arguments else result.stdout

    return invoke


@pytest.fixture
def table(tmp_path):
    """A CSV of y = ab/(c+d) + sin a, with a little noise."""
    rng = np.random.default_rng(0)
    a, b, c, d = inputs = rng.uniform(1, 5, (4, 80))
    y = a * b / (c + d) + np.sin(a) + rng.normal(0, 0.05, 80)
    path = tmp_path / "table.csv"
    np.savetxt(path, np.vstack((inputs, y)).T, delimiter=",", header="a,b,c,d,y", comments="")
    return path
