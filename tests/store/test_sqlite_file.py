"""Whatever people do to a SQLite file and its folder, no run is lost."""

import os
import shutil
from pathlib import Path

import pytest

import evodb
from evodb.store import writer
from evodb.store.sqlite import database as sqlite_database
from tests.support.small_runs import directly, evolve, ones, sql
from tests.support.sqlite_files import DB, OTHER, assert_whole, at, committed, files


def test_code_that_reads_the_files_in_the_driver_harms_nothing(elsewhere):
    def read_everything():
        for path in Path().iterdir():
            path.read_bytes()
        assert len(elsewhere(f"generations(evodb.open({DB!r}))")) == 1
        assert elsewhere(f"evolve({DB!r}, name='second')") == "finished"

    evolve(DB, name="first", callback=at(2, read_everything))
    assert_whole(DB, "first")
    assert_whole(DB, "second")


def test_a_function_may_change_folder():
    Path("case").mkdir()
    evolve(f"case/{DB}", name="other")
    case = Path("case").resolve()
    run = evolve(DB, lambda bits: os.chdir(case) or bits.sum(), name="mine")
    assert run.refreshed().name == "mine"
    assert_whole(case.parent / DB)


def replace_by_another():
    Path(DB).rename(OTHER)
    shutil.copy("spare.sqlite", DB)


@pytest.mark.parametrize("generation", [2, 5], ids=["midway", "at the end"])
@pytest.mark.parametrize(
    ("mishap", "where"),
    [
        (lambda: Path(DB).rename(OTHER), OTHER),
        (replace_by_another, OTHER),
        (lambda: Path(f"{DB}-wal").unlink(), DB),
        (lambda: Path(f"{DB}-shm").unlink(), DB),
    ],
    ids=["moved", "replaced", "no log", "no index"],
)
def test_a_run_whose_file_is_displaced_stops_and_resumes(mishap, where, generation):
    evolve("spare.sqlite", name="spare")
    with pytest.raises(evodb.RunStopped, match="moved, removed or replaced"):
        evolve(DB, callback=at(generation, mishap))
    stopped = evodb.open(where).run()
    assert stopped.status != "finished"
    assert stopped.generations >= generation
    evodb.resume(ones, db=where)
    assert_whole(where)
    if mishap is replace_by_another:
        assert_whole(DB, "spare")


def test_a_run_whose_folder_is_moved_stops_and_resumes():
    Path("old").mkdir()
    with pytest.raises(evodb.RunStopped, match="moved"):
        evolve(f"old/{DB}", callback=at(2, lambda: Path("old").rename("new")))
    evodb.resume(ones, db=f"new/{DB}")
    assert_whole(f"new/{DB}")


def test_a_run_whose_file_is_removed_does_not_harm_its_successor(elsewhere):
    def start_afresh():
        Path(DB).unlink()
        assert elsewhere(f"evolve({DB!r}, name='second')") == "finished"

    with pytest.raises(evodb.RunStopped, match="removed"):
        evolve(DB, name="first", callback=at(2, start_afresh))
    assert sql(DB, "select name from runs") == [("second",)]
    assert_whole(DB)


def test_a_file_with_two_names_is_not_written():
    with pytest.raises(evodb.RunStopped, match="hard link"):
        evolve(DB, callback=at(2, lambda: os.link(DB, OTHER)))
    for name in (DB, OTHER):
        with pytest.raises(evodb.EvodbError, match="hard link"):
            evolve(name)
    Path(DB).unlink()
    evodb.resume(ones, db=OTHER)
    assert_whole(OTHER)


@pytest.mark.parametrize("lost", [DB, f"{DB}-wal", f"{DB}-shm"])
def test_others_wait_until_a_displaced_run_has_let_go(elsewhere, monkeypatch, lost):
    monkeypatch.setattr(writer, "_HEARTBEAT", 0.3)
    name = OTHER if lost == DB else DB

    def meanwhile():
        committed(2)
        Path(lost).rename(OTHER)
        assert elsewhere(f"generations(evodb.open({name!r}))") == [2]
        assert elsewhere(f"evolve({name!r}, name='second')") == "finished"

    with pytest.raises(evodb.RunStopped, match="moved"):
        evolve(DB, name="first", callback=at(2, meanwhile))
    evodb.resume(ones, db=name, run="first")
    assert_whole(name, "first")
    assert_whole(name, "second")


def test_a_file_that_stays_open_under_its_old_name_is_refused(monkeypatch):
    monkeypatch.setattr(sqlite_database, "_PROBING_SECONDS", 0.05)
    evolve(DB)
    with directly(DB) as execute:
        execute("select * from runs")
        Path(DB).rename(OTHER)
        with pytest.raises(evodb.EvodbError, match="under another name"):
            evolve(OTHER)
    assert files() == [OTHER, f"{DB}-shm", f"{DB}-wal"]


def test_a_copy_whose_file_is_moved_does_not_claim_success():
    evolve(DB)
    with pytest.raises(evodb.EvodbError, match="moved"):
        evodb.copy(OTHER, db=DB, progress=lambda done: done == 1 and Path(OTHER).rename("x"))
