"""Deleting a run gives its space back, even on a full disk."""

import json
import shutil
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from types import SimpleNamespace

import pytest

import evodb
from benchmarks.histories import history
from evodb.store.connecting import connect
from evodb.store.postgres import space as postgres_space
from evodb.store.sqlite import space
from tests.support.old_databases import put_old_runs
from tests.support.small_runs import evolve, sql
from tests.support.sqlite_files import DB, OTHER, assert_whole, at

MB = 1 << 20

# This runs as the root of a namespace of its own, so it needs no rights and leaves no mount.
ON_A_FULL_DISK = """
import json, shutil, subprocess, sys, evodb
subprocess.run("mkdir small; mount -t tmpfs -o size=16m none small", shell=True, check=True)
freed = []
for name, run in zip(sys.argv[1::2], sys.argv[2::2]):
    shutil.copy(name, "small")
    subprocess.run("cat /dev/zero >> small/filler", shell=True)
    assert shutil.disk_usage("small").free == 0
    evodb.delete(run, db=f"small/{name}")
    freed.append(shutil.disk_usage("small").free)
    shutil.move(f"small/{name}", name)
    open("small/filler", "w").close()
print(json.dumps(freed))
"""


@pytest.fixture
def tmp_path():
    """Holes are to be tried on a real disk, even where other tests' files are in memory."""
    with TemporaryDirectory(dir="/var/tmp") as folder:
        yield Path(folder)


def add_large_run(db):
    """About 5 MB."""
    genome = evodb.Reals(500, 0, 1)
    evolve(db, sum, genome, name="large", strategy="genetic", population=200, generations=2)


def taken(db):
    if "://" not in db:
        return Path(db).stat().st_blocks * 512
    tables = "pg_class where relnamespace = current_schema::regnamespace and relkind = 'r'"
    return sql(db, f"select sum(pg_total_relation_size(oid)) from {tables}")[0][0]


def test_the_space_comes_back_while_another_run_is_live(db, caplog):
    def delete():
        before = taken(db)
        evodb.delete("large", db=db)
        assert taken(db) < before - 3 * MB

    add_large_run(db)
    evolve(db, callback=at(2, delete)).replay()
    evolve(OTHER)
    assert history(db) == history(OTHER) and "keeps" not in caplog.text


@pytest.mark.parametrize("is_small", [True, False])
def test_a_file_is_shortened_or_gets_holes(is_small, monkeypatch):
    if not is_small and sys.platform != "linux":
        pytest.skip("only Linux makes holes")
    monkeypatch.setattr(space, "_QUICK_BYTES", is_small * 100 * MB)
    add_large_run(DB)
    before = taken(DB)
    evolve(DB, callback=at(2, lambda: evodb.delete("large", db=DB)))
    assert taken(DB) < before - 3 * MB
    assert (Path(DB).stat().st_size < before - 3 * MB) == is_small
    assert_whole(DB)


def test_a_database_of_the_first_release_is_not_upgraded(db):
    put_old_runs(db)
    evodb.delete("bits", db=db)
    assert sql(db, "select * from evodb_version") == [("0001",)]
    evodb.open(db).run("fork").replay()


def test_a_full_disk():
    namespace = ["unshare", "--user", "--map-root-user", "--mount"]
    trial = [*namespace, "mount", "-t", "tmpfs", "none", "."]
    if not shutil.which("unshare") or subprocess.run(trial, capture_output=True).returncode:
        pytest.skip("this system lets no user mount a small disk")
    add_large_run(DB)
    evolve(DB).release()
    put_old_runs(OTHER)
    command = [*namespace, sys.executable, "-c", ON_A_FULL_DISK, DB, "large", OTHER, "bits"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout)[0] > 3 * MB
    assert_whole(DB)
    assert sql(OTHER, "pragma integrity_check") == [("ok",)]
    assert not sql(OTHER, "select * from runs where name = 'bits'")


def test_small_steps_and_holes_on_a_tight_disk_harm_no_other_run(monkeypatch):
    add_large_run(DB)
    evolve(DB).release()
    with monkeypatch.context() as patch:
        patch.setattr("shutil.disk_usage", lambda path: SimpleNamespace(free=4 * MB))
        evodb.delete("large", db=DB)
    assert sys.platform != "linux" or taken(DB) < 3 * MB
    assert_whole(DB)


def test_a_long_reader_keeps_its_rows_and_the_user_is_told(db, monkeypatch, caplog):
    monkeypatch.setattr(space, "_READER_SECONDS", 0.05)
    monkeypatch.setattr("evodb.store.sqlite.database._SETTLING_SECONDS", 0.05)
    add_large_run(db)
    with connect(db) as reader, reader.snapshot():
        before = reader.command("select count(*) from births")
        evodb.delete("large", db=db)
        assert len(reader.command("select genome from births")) == before[0][0]
    assert "keeps some of the freed space" in caplog.text


def test_postgres_does_not_rewrite_a_large_table(postgres, monkeypatch, caplog):
    monkeypatch.setattr(postgres_space, "_QUICK_ROWS", 10)
    add_large_run(postgres)
    evolve(postgres)
    evodb.delete("large", db=postgres)
    assert "VACUUM FULL births" in caplog.text


def test_the_same_command_finishes_a_killed_delete():
    add_large_run(DB)
    with pytest.raises(SystemExit):
        evodb.delete("large", db=DB, progress=sys.exit)
    with pytest.raises(evodb.EvodbError, match="no runs"):
        evodb.delete("large", db=DB)
    assert Path(DB).stat().st_size < 3 * MB
