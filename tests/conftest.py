import gc
import json
import os
import sys
from pathlib import Path

os.environ["OPENBLAS_NUM_THREADS"] = "1"  # before NumPy loads; idle threads spin in each process

import numpy as np
import pytest
from click.testing import CliRunner
from evodb.cli.main import main
from hypothesis.internal.entropy import deterministic_PRNG

from benchmarks.postgres_server import PostgresServer, empty_schema, installed_binaries

# By default Python looks for garbage after every 700 new objects, which slows imports and Numba.
gc.set_threshold(50_000)


def pytest_collection_finish():
    """Spare each search for garbage, and each new worker, a walk through every library.

    Workers then overlook random generators that were made on import: make those in the test.
    """
    with deterministic_PRNG():  # Hypothesis warns if it first meets its generator after a freeze
        gc.collect()
    gc.freeze()


@pytest.fixture
def own_programs(monkeypatch):
    """`evodb` and `python3` are those of this environment."""
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)


@pytest.fixture(scope="session")
def postgres_server():
    if not (binaries := installed_binaries()):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("Postgres is not installed")
    with PostgresServer(binaries) as server:
        yield server


@pytest.fixture(scope="session")
def postgres_url(request):
    given = os.environ.get("EVODB_TEST_POSTGRES_URL")
    return given or request.getfixturevalue("postgres_server").url


@pytest.fixture
def postgres(postgres_url):
    """The URL of a new, empty schema."""
    with empty_schema(postgres_url) as url:
        yield url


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


@pytest.fixture(autouse=True)
def _short_reports(monkeypatch):
    """Most of a report's cost is its hundreds of pages for single individuals."""
    monkeypatch.setattr("evodb.report.page._MOST_PAGES", 12)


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
