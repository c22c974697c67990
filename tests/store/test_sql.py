"""Users' own queries: they read anything, write nothing, and hold nobody up."""

import os
import shutil
import signal
import subprocess
import sys
import threading
from itertools import islice
from pathlib import Path

import pytest

import evodb
from evodb.store import streaming
from evodb.store.sqlite import database as sqlite_database
from tests.support.forked import forked_command
from tests.support.small_runs import evolve, sql
from tests.support.sqlite_files import DB, files
from tests.support.waiting import PATIENCE_SECONDS, eventually

COUNTING = "with recursive n(i) as (select 1 union all select i + 1 from n {}) "
ENDLESS = COUNTING.format("") + "select i, (select count(*) from runs) from n"
MANY = COUNTING.format("where i < 60000") + "select i from runs cross join n"
SILENT = COUNTING.format("") + "select count(*) from runs cross join n"


@pytest.fixture(scope="module")
def finished_run(tmp_path_factory):
    path = tmp_path_factory.mktemp("finished") / DB
    evolve(path).release()
    return path


@pytest.fixture
def store(finished_run):
    shutil.copy(finished_run, DB)
    with evodb.open(DB) as store:
        yield store


def log_can_be_emptied():
    sql(DB, "update run_records set heartbeat = heartbeat + 1")
    ((_, logged, moved),) = sql(DB, "pragma wal_checkpoint")
    return logged == moved


@pytest.mark.parametrize(
    "query",
    [
        "select key from runs, json_each(settings)",
        "select key from runs, json_tree(settings)",
        "select name from pragma_table_info('runs')",
        "select name from pragma_index_list('run_records')",
        "select * from pragma_page_count, pragma_page_size, pragma_database_list",
        "PRAGMA TABLE_INFO(runs)",
        "pragma journal_mode",
        "pragma integrity_check",
        "explain query plan select * from runs",
    ],
)
def test_functions_and_pragmas_that_read_are_allowed(store, query):
    assert store.sql(query)


@pytest.mark.parametrize(
    "query",
    [
        "attach 'made.sqlite' as made",
        "vacuum into 'made.sqlite'",
        "vacuum",
        "analyze",
        "create temp table made (x)",
        "pragma query_only = off",
        "pragma journal_mode = delete",
        "pragma user_version(3)",
        "pragma wal_checkpoint",
        "update sqlite_master set name = 'x'",
        "with doomed as (select 1) delete from births returning id",
        "begin exclusive",
        "select '\udcff'",
        "select '\0'",
    ],
)
def test_anything_else_is_refused_and_changes_nothing(store, query):
    before = Path(DB).read_bytes()
    with pytest.raises(evodb.EvodbError):
        store.sql(query)
    store.close()
    assert files() == [DB]
    assert Path(DB).read_bytes() == before


def test_a_stalled_consumer_holds_no_transaction(store):
    _, rows = store.stream_sql(MANY)
    assert next(rows) == (1,)
    eventually(log_can_be_emptied)
    assert [i for (i,) in rows] == list(range(2, 60001))


@pytest.mark.parametrize("fault", ["_SPOOL_BYTES", "TemporaryFile"])
def test_with_no_room_to_read_ahead_the_query_waits(store, monkeypatch, fault):
    monkeypatch.setattr(streaming, "_PAGES_IN_MEMORY", 1)
    monkeypatch.setattr(streaming, fault, 1 if fault == "_SPOOL_BYTES" else Path("absent").open)
    assert [row["i"] for row in store.sql(MANY)] == list(range(1, 60001))


def test_a_stalled_endless_query_is_ended_once_the_log_is_long(store, monkeypatch):
    monkeypatch.setattr(streaming, "_STALL_SECONDS", 0)
    monkeypatch.setattr(sqlite_database, "_LONG_LOG_BYTES", 0)
    _, rows = store.stream_sql(ENDLESS)
    eventually(log_can_be_emptied)
    with pytest.raises(evodb.EvodbError, match="not being read"):
        list(rows)


def test_a_dropped_query_ends(store):
    _, rows = store.stream_sql(ENDLESS)
    assert len(list(islice(rows, 3))) == 3
    assert not log_can_be_emptied()
    del rows
    eventually(log_can_be_emptied)


def test_ctrl_c_ends_a_long_query_and_the_store_goes_on(store):
    for query in (store.sql, store.database.command):
        threading.Timer(0.2, os.kill, [os.getpid(), signal.SIGINT]).start()
        with pytest.raises(KeyboardInterrupt):
            query(SILENT)
        eventually(log_can_be_emptied)
        assert store.run().generations == store.sql("select * from runs")[0]["generations"] == 5


def command(*arguments):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    return subprocess.Popen([sys.executable, *arguments], text=True, **pipes)


def test_head_ends_an_endless_query(store):
    with command("-m", "evodb", "sql", ENDLESS, "--db", DB) as process:
        assert process.stdout.readline()
        process.stdout.close()
        assert (process.wait(PATIENCE_SECONDS), process.stderr.read()) == (0, "")


def test_ctrl_c_ends_the_command(store):
    with forked_command("sql", SILENT, "--db", DB) as asker:
        eventually(lambda: not log_can_be_emptied())
        os.kill(asker.process.pid, signal.SIGINT)
        exit_code, said = asker.finish()
    assert exit_code == 130 and "Traceback" not in said
    eventually(log_can_be_emptied)


def test_a_program_exits_with_a_query_under_way(store):
    stuck = f"{ENDLESS} where i < 6000"
    script = f"import evodb; held = evodb.open({DB!r}).stream_sql({stuck!r}); next(held[1])"
    with command("-c", script) as process:
        assert (process.wait(PATIENCE_SECONDS), process.stderr.read()) == (0, "")


def test_columns_of_one_name_are_all_kept(db, cli):
    evolve(db, generations=0)
    query, rows = "select 1 as id, 2 as id, 3 as other", [{"id": 1, "id:1": 2, "other": 3}]
    with evodb.open(db) as store:
        assert store.sql(query) == rows
    assert cli("sql", query, "--db", db, "--json") == rows
