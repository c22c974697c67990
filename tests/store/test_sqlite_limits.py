"""SQLite's limits, and damaged files."""

import resource
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

import evodb
from evodb.store.connecting import connect
from evodb.store.sqlite import link
from tests.support.forked import Forked
from tests.support.small_runs import evolve, fit, sql
from tests.support.sqlite_files import DB, OTHER, files


def test_a_disk_that_refuses_to_grow_loses_nothing():
    def run():
        resource.setrlimit(resource.RLIMIT_FSIZE, (4 << 20, 4 << 20))
        evolve(DB, population=2000, generations=100)

    with Forked(run) as driver:
        _, said = driver.finish()
    assert "DatabaseFailure: runs.sqlite: disk" in said.splitlines()[-1]
    assert sql(DB, "pragma integrity_check") == [("ok",)]
    stopped = evodb.open(DB).run()
    assert stopped.status == "interrupted"
    stopped.replay()


def test_a_run_is_read_from_a_full_disk_without_side_files(monkeypatch):
    evolve(DB).release()
    monkeypatch.setattr("shutil.disk_usage", lambda path: SimpleNamespace(free=0))
    with evodb.open(DB) as store:
        assert len(store.run().history()) == 6
        assert files() == [DB]


def test_sqlite_with_999_variables_will_do(table, monkeypatch):
    limited = link._SCRIPT.read_text().replace(
        "        self.release_path = release_path\n",
        "        self.release_path = release_path\n"
        "        self.connection.setlimit(sqlite3.SQLITE_LIMIT_VARIABLE_NUMBER, 999)\n",
    )
    Path("limited.py").write_text(limited)
    monkeypatch.setattr(link, "_SCRIPT", Path("limited.py").resolve())
    monkeypatch.setattr(link, "_keeper", link._Keeper())
    run = fit(DB, table, population=1200, generations=2)
    with pytest.raises(evodb.EvodbError, match="variable"):
        evodb.open(DB).sql("select ?1000")
    assert len(run.population()) == 1200
    assert evodb.copy(OTHER, db=DB).replay().state.generation == 2
    link._keeper.socket.close()


def test_commits_are_synced_against_power_cuts():
    evolve(DB)
    for mode in ("read", "write"):
        with connect(DB, mode) as database:
            assert database.command("pragma synchronous") == [(3,)]  # EXTRA
            assert database.command("pragma fullfsync") == [(1,)]


@pytest.fixture(scope="module")
def whole_file(tmp_path_factory):
    path = tmp_path_factory.mktemp("whole") / DB
    evolve(path).release()
    return path.read_bytes()


@pytest.mark.parametrize("length", [50, 100, 4096, 65536, 300_000, -65536, -4096, -1])
def test_a_file_that_is_cut_short_gets_one_line_and_is_left_alone(cli, table, whole_file, length):
    content = whole_file[:length]
    Path(DB).write_bytes(content)
    for command in (
        *(["runs"], ["show", "best"], ["replay"], ["sql", "select 1"], ["resume"], ["ask"]),
        *(["fork", "--at", 0], ["fit", table, "--target", "y"], ["db", "copy", "copy"]),
        ["db", "delete", "--run", 1],
    ):
        assert "cut short" in cli(*command, "--db", DB, code=1).splitlines()[-1]
    assert Path(DB).read_bytes() == content


def test_infinity_in_the_settings_is_json():
    evolve(DB, lambda _: 1, evodb.Mixed({"limit": evodb.Choice([1.0, np.inf, -np.inf])}))
    assert sql(DB, "select json_extract(settings, '$.seed') from runs") == [(1,)]
    found = sql(DB, "select value from runs, json_tree(settings) where abs(atom) > 1e308")
    assert found == [(np.inf,), (-np.inf,)]


class Reverse(evodb.Operator):
    rate = 1.0

    def draw(self, rng, genomes):
        return None

    def apply(self, genomes, drawn):
        return genomes[:, ::-1]


@pytest.mark.parametrize("odd", ["a\0b", "a\udcffb"], ids=["NUL", "surrogate"])
def test_odd_text_is_stored_or_refused_in_one_line(odd):
    def fail(progress):
        raise RuntimeError(odd)

    with pytest.raises(RuntimeError):
        evolve(DB, callback=fail)
    assert evodb.open(DB).run().reason.startswith("RuntimeError: a\\")

    assert evolve(DB, operators={odd: Reverse()}).replay().state.generation == 5
    assert len(evolve(DB, lambda bits: {"fitness": 1, odd: 2}).best.measurements) == 1
    frame = pd.DataFrame(np.random.default_rng(0).random((30, 2)))
    frame.columns = pd.Index([odd, "y"], dtype=object)
    if "\0" in odd:
        assert fit(DB, frame, generations=1).predict(frame).shape == (30,)
        with pytest.raises(evodb.EvodbError, match="cannot name a file"):
            evolve(odd)
    else:
        assert evolve(odd).refreshed().generations == 5
        with pytest.raises(evodb.EvodbError, match="not valid Unicode"):
            fit(DB, frame)
