"""The keeper, and other processes and threads that use one SQLite file."""

import signal
import sqlite3
import threading
from contextlib import closing

import pytest

import evodb
from evodb.store import writer
from evodb.store.connecting import connect
from tests.support.small_runs import evolve, ones, sql
from tests.support.sqlite_files import DB, assert_whole, at, committed, files, keeper, program
from tests.support.waiting import PATIENCE_SECONDS, eventually, gone


def kill_keeper():
    process = keeper()
    process.kill()
    eventually(lambda: gone(process.pid))


def test_a_killed_keeper_costs_nothing():
    run = evolve(DB, callback=at(2, kill_keeper))
    kill_keeper()
    assert len(run.history()) == 6
    assert_whole(DB)


def test_the_keeper_ends_with_a_killed_program_and_tidies_up():
    evolve(DB).release()
    with program() as do:
        do(f"(store := evodb.open({DB!r})).database.command('begin'), store.runs()")
        process = keeper()
    eventually(lambda: gone(process.pid))
    assert files() == [DB]


def test_sigterm_is_heeded_while_another_program_holds_the_write_lock(monkeypatch):
    monkeypatch.setattr(writer, "_GRACE_IF_AWAY", 0.1)

    def block():
        theirs.execute("begin immediate")
        signal.raise_signal(signal.SIGTERM)

    with closing(sqlite3.connect(DB)) as theirs, pytest.raises(SystemExit, match="143"):
        evolve(DB, callback=at(2, block))
    evodb.resume(ones, db=DB)
    assert_whole(DB)


def test_a_reader_in_another_thread_does_not_hold_a_new_run_up():
    evolve(DB)
    with connect(DB) as reader, reader.snapshot():
        thread = threading.Thread(target=evolve, args=[DB], daemon=True)
        thread.start()
        thread.join(PATIENCE_SECONDS)
        assert not thread.is_alive()


def test_a_copy_within_a_file_without_a_log_is_refused_rather_than_stuck():
    evolve(DB).release()
    sql(DB, "pragma journal_mode = delete")
    with pytest.raises(evodb.EvodbError, match="another file"):
        evodb.copy(DB, db=DB, name="twin")


def test_a_reader_may_tidy_the_log_away_once_the_keeper_is_killed(elsewhere):
    def kill_and_read():
        committed(5)
        kill_keeper()
        elsewhere(f"(it := sqlite3.connect({DB!r})).execute('select * from runs').fetchall()")
        elsewhere("it.close()")

    assert evolve(DB, callback=at(5, kill_and_read)).status == "finished"
    assert_whole(DB)
