"""The contract of a database, on SQLite and on Postgres alike."""

import os
import sqlite3
import struct
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from multiprocessing import get_context
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import psutil
import pytest

import evodb
from benchmarks.histories import history
from evodb.store import chunks, transfer
from evodb.store.connecting import connect
from evodb.store.sqlite import database as sqlite_database
from tests.support.small_runs import everything, evolve, fit, ones, sql
from tests.support.sqlite_files import files, unbroken_history
from tests.support.waiting import PATIENCE_SECONDS, eventually

PUBLIC = {
    "runs": "id, name, status, seed",
    "events": "run_id, generation, kind, individual_id",
    "generations": "run_id, generation, best_id, best_fitness, mean_fitness, diversity",
    "individuals": "run_id, id, generation, genome, fitness",
    "population": "run_id, generation, individual_id",
    "parents": "run_id, child_id, parent_id",
    "operations": "run_id, individual_id, step, operator",
    "evaluations": "run_id, individual_id, generation, attempt, status, fitness",
    "mutations": "run_id, individual_id, locus, old_value, new_value, coding",
    "activations": "run_id, mutated_id, locus, expressed_id, expressed_locus, generation, "
    "dormant_generations, operator",
}
READERS = [["runs"], ["show", "best"], ["lineage", "best"], ["replay"], ["sql", "select 1"]]


def test_the_public_names_have_rows_and_events_have_a_total_order(db, table):
    fit(db, table, generations=40)
    for view, columns in PUBLIC.items():
        assert sql(db, f"select {columns} from {view}"), view
    places = sql(db, "select generation, phase, position, individual_id from events")
    assert len(set(places)) == len(places)


def test_floats_come_back_bit_for_bit(db):
    values = [5e-324, 1.7976931348623157e308, -2.2250738585072014e-308, 0.1 + 0.2, 2.0**63, 1.0]
    given = []

    def score(matrix):
        given.append(matrix)
        return values

    run = evolve(db, score, evodb.Reals(3, -1e-9, 1e9), population=6, generations=0, batch=True)
    with evodb.open(db) as store:
        stored = [row["fitness"] for row in store.sql("select * from individuals order by id")]
    assert struct.pack("6d", *stored) == struct.pack("6d", *values)
    assert np.array([each.genome for each in run.population()]).tobytes() == given[0].tobytes()
    run.replay()


def test_scores_that_are_not_finite_are_null(db):
    values = [np.nan, np.inf, -np.inf, None, 3]
    assert evolve(db, lambda _: values, population=5, generations=0, batch=True).best.id == 5
    found = sql(db, "select status, fitness from evaluations order by individual_id")
    assert found == [("invalid", None)] * 4 + [("ok", 3)]


def test_one_seed_gives_one_history_on_both(postgres, table):
    for db in ("runs.sqlite", postgres):
        fit(db, table, name="formula")
        evolve(db, lambda x: x[:2], evodb.Reals(4, 0, 1), direction=["minimize"] * 2, name="two")
    for name in ("formula", "two"):
        assert history("runs.sqlite", name) == history(postgres, name)


@pytest.mark.parametrize("content", [b"x", b"a,b\n1,2\n" * 100, None])
def test_a_foreign_file_is_refused_untouched(cli, table, content):
    path = Path("theirs.db")
    if content:
        path.write_bytes(content)
    else:
        with closing(sqlite3.connect(path)) as connection:
            connection.execute("create table runs (id)")
    before = path.read_bytes(), files()
    for command in (["fit", table, "--target", "y"], ["runs"], ["resume"], ["db", "upgrade"]):
        assert "not an evodb database" in cli(*command, "--db", path, code=1)
    assert (path.read_bytes(), files()) == before


def test_a_foreign_schema_is_refused_untouched(postgres, cli, table):
    import psycopg

    with psycopg.connect(postgres, autocommit=True) as connection:
        connection.execute("create table runs (id int)")
        assert "not an evodb" in cli("fit", table, "--target", "y", "--db", postgres, code=1)
        query = "select tablename from pg_tables where schemaname = current_schema"
        assert connection.execute(query).fetchall() == [("runs",)]


def test_a_newer_database_is_refused_untouched(db, cli, table):
    evolve(db).reader.database.close()
    before = everything(db)
    sql(db, "update evodb_version set version_num = '9999'")
    for command in (["fit", table, "--target", "y"], ["runs"], ["db", "upgrade"]):
        assert "newer evodb" in cli(*command, "--db", db, code=1)
    assert sql(db, "select version_num from evodb_version") == [("9999",)]
    assert everything(db) == before


def test_readers_make_no_files_and_change_nothing(cli, table):
    others = [["resume"], ["fork", "--at", 0], ["ask"], ["db", "upgrade"], ["db", "copy", "x"]]
    for command in READERS + others:
        assert "no database" in cli(*command, code=1)
    assert files() == ["table.csv"]
    cli("fit", table, "--target", "y", "--generations", 2, "--population", 10)
    before = Path("evodb.sqlite").read_bytes()
    for command in READERS:
        cli(*command)
    assert files() == ["evodb.sqlite", "table.csv"]
    assert Path("evodb.sqlite").read_bytes() == before


def test_sql_only_reads(db, cli):
    evolve(db)
    before = everything(db)
    for query in ("delete from births", "drop view runs", "select 1; delete from births"):
        cli("sql", query, "--db", db, code=1)
    assert everything(db) == before


def test_a_run_is_copied_both_ways_in_chunks_and_goes_on(postgres, cli, table, monkeypatch):
    monkeypatch.setattr(chunks, "_CHUNK_ROWS", 97)
    fit("first.sqlite", table, name="it", test=0.25)
    evolve(postgres)  # so that the copy gets another id
    cli("db", "copy", postgres, "--db", "first.sqlite")
    assert "already has" in cli("db", "copy", postgres, "--db", "first.sqlite", code=1)
    cli("db", "copy", "back.sqlite", "--db", postgres, "--run", "it")
    assert everything("back.sqlite") == everything("first.sqlite")
    for db in ("first.sqlite", postgres):
        evodb.resume(db=db, generations=20).replay()
    assert history(postgres) == history("first.sqlite")


def test_a_live_run_is_copied_as_it_stood(db, cli):
    def copy(progress):
        if progress.generation == 3:
            eventually(lambda: sql(db, "select generations from runs") == [(3,)])
            cli("db", "copy", "copy.sqlite", "--db", db)

    evolve(db, callback=copy)
    assert cli("runs", "--db", "copy.sqlite", "--json")[0]["status"] == "interrupted"
    evodb.resume(ones, db="copy.sqlite")
    assert history("copy.sqlite") == history(db)


def test_delete_removes_every_row_of_one_run(db, cli, table, monkeypatch):
    monkeypatch.setattr(chunks, "_CHUNK_ROWS", 97)
    evolve(db)
    before = everything(db)
    doomed = fit(db, table)
    cli("db", "delete", "--db", db, code=2)
    cli("db", "delete", "--run", doomed.name, "--db", db)
    assert everything(db) == before
    assert evolve(db).id > doomed.id


@pytest.mark.parametrize("job", ["delete", "copy"])
def test_a_job_that_was_cut_short_shows_nowhere_and_is_cleared_later(db, table, job, monkeypatch):
    class Killed(BaseException):
        pass

    def die(done):
        if done > (0.1 if job == "delete" else 0.9):
            patch.setattr(transfer, "erase", lambda *_: None)  # a killed process tidies nothing
            raise Killed

    source = db if job == "delete" else "source.sqlite"
    fit(source, table, name="formula")
    evolve(source, lambda x: {"fitness": x[:2], "m": 1}, direction=["minimize"] * 2, name="two")
    for name in ("two", "formula"):
        with monkeypatch.context() as patch, pytest.raises(Killed):
            if job == "delete":
                evodb.delete(name, db=db, progress=die)
            else:
                evodb.copy(db, db=source, run=name, progress=die)
        assert sql(db, "select * from births")
        for view in [*PUBLIC, "objectives", "measurements", "fronts", "notes"]:
            column = "id" if view == "runs" else "run_id"
            hidden = "select id from run_records where status = 'hidden'"
            assert not sql(db, f"select * from {view} where {column} in ({hidden})"), view
    run = evolve(db, name="formula")
    assert {row[0] for rows in everything(db).values() for row in rows} == {run.id}


@pytest.mark.parametrize("form", ["user", "query"])
@pytest.mark.parametrize("password", ["hush-hush", "hush%40hush", "hush@hush/hush:1"])
def test_a_password_is_never_printed_or_stored(postgres_server, cli, capfd, form, password):
    def url(database):  # the server trusts everyone, so any password will do
        place = f"127.0.0.1:{postgres_server.port}/{database}"
        if form == "user":
            return f"postgresql://evodb:{password}@{place}"
        return f"postgresql://evodb@{place}?password={password}"

    evolve("runs.sqlite", None, name=form + password.replace("hush", ""))
    said = cli("db", "copy", url("postgres"), "--db", "runs.sqlite")
    said += cli("fork", "--at", 9, "--db", url("postgres"), code=1)
    said += cli("resume", "--db", url("postgres"))
    said += cli("runs", "--db", url("absent"), code=1)
    said += cli("runs", "--db", url("postgres").replace("postgresql", "mysql"), code=1)
    for mistaken in (Path(url("postgres")), f"host=127.0.0.1 password={password}"):
        said += cli("db", "copy", mistaken, "--db", "runs.sqlite", code=1)
    assert "evodb ask --db" in said
    assert "hush" not in said + str(capfd.readouterr()) + str(everything(postgres_server.url))


def test_a_second_driver_is_refused(db, cli):
    def intrude(progress):
        if progress.generation == 1:
            for attempt in (lambda: evodb.resume(ones, db=db), lambda: evolve(db, name="it")):
                with pytest.raises(evodb.EvodbError, match="being written by another"):
                    attempt()
            assert "being written" in cli("db", "delete", "--run", "it", "--db", db, code=1)

    evolve(db, name="it", callback=intrude).replay()


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_process_does_not_keep_a_run_locked(db):
    evolve(db)
    context = get_context("fork")
    forked, release = context.Event(), context.Event()
    child = context.Process(target=lambda: (forked.set(), release.wait(PATIENCE_SECONDS)))
    with connect(db, "write") as driver, connect(db, "write") as next_driver:
        assert driver.lock(1)
        child.start()
        try:
            assert forked.wait(PATIENCE_SECONDS)
            # As at its death: descriptors close, with no word to anyone.
            held = driver.locks.descriptors[1] if "://" not in db else driver.driver.fileno()
            with Path(os.devnull).open() as nothing:
                os.dup2(nothing.fileno(), held)
            eventually(lambda: next_driver.lock(1))
        finally:
            release.set()
            child.join()


def test_runs_create_and_write_one_database_together(db):
    together = threading.Barrier(3)

    def run(seed):
        together.wait()
        return evolve(db, seed=seed, callback=lambda _: together.wait(PATIENCE_SECONDS)).name

    with ThreadPoolExecutor(3) as pool:
        names = list(pool.map(run, range(3)))
    for seed, name in enumerate(names):
        evolve("alone.sqlite", seed=seed)
        assert history(db, name) == history("alone.sqlite")


def test_a_long_reader_does_not_hold_a_run_up(db, monkeypatch, caplog):
    monkeypatch.setattr(sqlite_database, "_SETTLING_SECONDS", 0.1)
    evolve(db)
    with connect(db) as reader, reader.snapshot():
        before = reader.command("select * from individuals")
        assert evodb.resume(ones, db=db, generations=50).generations == 50
        assert reader.command("select * from individuals") == before
    assert ("copy it with evodb.copy()" in caplog.text) == ("://" not in db)


def test_a_network_file_system_gets_no_wal_and_waits_for_readers(monkeypatch, tmp_path):
    evolve("moved.sqlite").reader.database.close()
    assert Path("moved.sqlite").read_bytes()[18] == 2  # WAL, in SQLite's header
    mounts = [("/", "ext4"), (str(tmp_path.resolve()), "nfs4")]
    listed = [SimpleNamespace(mountpoint=where, fstype=kind) for where, kind in mounts]
    monkeypatch.setattr(psutil, "disk_partitions", lambda all: listed)
    evolve("new.sqlite")
    evodb.resume(ones, db="moved.sqlite", generations=6)
    assert Path("new.sqlite").read_bytes()[18] == Path("moved.sqlite").read_bytes()[18] == 1

    with closing(sqlite3.connect("new.sqlite", check_same_thread=False)) as reader:
        reader.execute("begin")
        reader.execute("select * from births").fetchall()
        threading.Timer(0.5, reader.rollback).start()
        evolve("new.sqlite").replay()
    assert history("new.sqlite", 1) == history("new.sqlite", 2)


def test_a_run_survives_a_disk_that_does_fill_up(monkeypatch):
    evolve("runs.sqlite", population=200)
    with monkeypatch.context() as patch:
        patch.setattr(sqlite_database, "_WRITING", ("max_page_count = 1",))
        with pytest.raises(evodb.EvodbError, match="full"):
            evodb.resume(ones, db="runs.sqlite", generations=20)
    evodb.resume(ones, db="runs.sqlite")
    evolve("unbroken.sqlite", population=200, generations=20)
    assert history("runs.sqlite") == history("unbroken.sqlite")


def test_a_restart_of_postgres_is_ridden_out(postgres_server, caplog):
    db, back = postgres_server.url, threading.Timer(1, postgres_server.control, ["start"])

    def restart(progress):
        if progress.generation == 2:
            postgres_server.control("stop")
            back.start()
        if progress.generation == 4:
            back.join()
            eventually(lambda: sql(db, "select 1 from runs where status = 'running'"))

    evolve(db, name="restarted", callback=restart).replay()
    assert history(db, "restarted") == unbroken_history()
    assert "waiting for it" in caplog.text


def test_threads_create_separate_databases_together():
    with ThreadPoolExecutor(4) as pool:
        runs = pool.map(evolve, [f"{number}.sqlite" for number in range(8)])
        assert {run.status for run in runs} == {"finished"}
