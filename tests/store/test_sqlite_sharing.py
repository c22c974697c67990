"""A SQLite file that other users read."""

import os
import shutil
import tempfile
from pathlib import Path

import pytest

from evodb.store.sqlite.files import DatabaseFile
from tests.support.small_runs import evolve, sql
from tests.support.sqlite_files import DB, OTHER, assert_whole, at, committed, files, program
from tests.support.waiting import eventually

NOBODY, SOMEBODY = 65534, 65533


@pytest.fixture(scope="module")
def two_users():
    if os.geteuid() or not shutil.which("setpriv"):
        pytest.skip("only root can become other users")
    with program(SOMEBODY) as owner, program(NOBODY) as colleague:
        if colleague("os.geteuid()") != NOBODY:
            pytest.skip("root may not become other users here")
        yield owner, colleague


@pytest.fixture
def users(two_users, monkeypatch):
    """An owner and a colleague, in a folder that both may write to.

    They write by copying runs: to evolve, they would have to compile without Numba's cache.
    """
    with tempfile.TemporaryDirectory() as folder:
        monkeypatch.chdir(folder)
        Path().chmod(0o777)
        for user in two_users:
            user(f"os.chdir({folder!r})")
        yield two_users


@pytest.mark.parametrize(
    ("journal", "folder_mode"), [("wal", 0o1777), ("wal", 0o755), ("delete", 0o1777)]
)
def test_a_colleague_reads_and_leaves_nothing(users, journal, folder_mode):
    owner, colleague = users
    os.chown(".", SOMEBODY, SOMEBODY)
    Path().chmod(folder_mode)
    evolve(DB).release()
    sql(DB, f"pragma journal_mode = {journal}")
    os.chown(DB, SOMEBODY, SOMEBODY)
    colleague(f"(store := evodb.open({DB!r}))")
    assert colleague("generations(store)") == [5]
    assert colleague("store.sql('select count(*) as runs from runs')") == [{"runs": 1}]
    assert files() == [DB]
    assert "read-only" in colleague(f"evodb.delete(1, db={DB!r})")
    evolve(OTHER, generations=30).release()
    assert owner(f"add({OTHER!r}, {DB!r})") == "finished"
    assert colleague("generations(store)") == [5, 30]

    def look():
        eventually(lambda: colleague("generations(store)") == [5, 30, 2])

    evolve(DB, callback=at(2, look))
    assert colleague("generations(store)") == [5, 30, 5]
    assert NOBODY not in {Path(name).stat().st_uid for name in files()}


@pytest.mark.parametrize("left", [["-wal"], ["-wal", "-shm"]])
def test_a_colleague_reads_the_log_that_a_kill_left(users, left):
    owner, colleague = users

    def snapshot():
        committed(2, OTHER)
        for suffix in ["", *left]:
            shutil.copy(OTHER + suffix, DB + suffix)
            os.chown(DB + suffix, SOMEBODY, SOMEBODY)

    evolve(OTHER, callback=at(2, snapshot)).release()
    before = files()
    assert colleague(f"generations(store := evodb.open({DB!r}))") == [2]
    assert files() == before
    assert owner(f"add({OTHER!r}, {DB!r})") == "finished"
    assert colleague("generations(store)") == [2, 5]


def test_side_files_stay_while_a_guest_opens_the_file(monkeypatch):
    run = evolve(DB)
    monkeypatch.setattr(DatabaseFile, "writable", lambda _: False)
    file = DatabaseFile(Path(DB))
    with file.reading_access():
        run.release()  # the last connection would remove them
        assert file.has_side_files()


def test_a_read_only_file_gets_no_side_files(users):
    owner, _ = users
    evolve(OTHER).release()
    shutil.copy(OTHER, DB)
    os.chown(DB, SOMEBODY, SOMEBODY)
    Path(DB).chmod(0o444)
    assert owner(f"generations(evodb.open({DB!r}))") == [5]
    assert not list(Path().glob(f"{DB}-*"))
    Path(DB).chmod(0o644)
    assert owner(f"add({OTHER!r}, {DB!r})") == "finished"


def test_side_files_of_another_programs_reader_do_not_lock_the_owner_out(users):
    owner, colleague = users
    evolve(DB).release()
    os.chown(DB, SOMEBODY, SOMEBODY)
    colleague(f"(theirs := sqlite3.connect({DB!r})).execute('select * from runs').fetchall()")
    colleague("theirs.close()")
    assert Path(f"{DB}-shm").stat().st_uid == NOBODY
    assert owner(f"generations(evodb.open({DB!r}))") == [5]
    Path().chmod(0o1777)  # as in /tmp, where only a file's owner may remove it
    assert "another user's" in owner(f"add({DB!r}, {DB!r})")
    Path().chmod(0o777)
    assert owner(f"add({DB!r}, {DB!r})") == "finished"
    assert_whole(DB)
