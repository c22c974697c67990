"""Upgrading a database of evodb 0.1.0: whole or not at all, and never under a live run."""

import json
import os
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from alembic.script import ScriptDirectory
from sqlalchemy import inspect

import evodb
from benchmarks.postgres_server import empty_schema
from evodb.store import upgrade, views
from evodb.store.connecting import connect
from evodb.store.schema import REVISIONS
from evodb.store.sqlite import database as sqlite_database
from tests.support.forked import Forked
from tests.support.old_databases import old_rows, put_old_runs
from tests.support.small_runs import evolve, sql


@pytest.fixture
def old(db):
    put_old_runs(db)
    return db


def layout(db):
    """The revision, each table's columns and keys, and each view's definition."""
    with connect(db) as database:
        inspector = inspect(database.connection)
        found = {name: inspector.get_view_definition(name) for name in inspector.get_view_names()}
        for name in inspector.get_table_names():
            found[name] = (
                [each | {"type": str(each["type"])} for each in inspector.get_columns(name)],
                inspector.get_pk_constraint(name),
                inspector.get_unique_constraints(name),
                inspector.get_indexes(name),
            )
        if database.dialect == "sqlite":
            storage = """select name, sql like '%without rowid%', sql like '%autoincrement%'
                from sqlite_master order by 1"""
        else:
            storage = """select relname, attname, attstattarget from pg_attribute, pg_class c
                where c.oid = attrelid and relnamespace = current_schema::regnamespace
                order by 1, 2"""
        return database.revision, found, sql(db, storage)


def test_the_list_of_revisions_agrees_with_alembic():
    scripts = ScriptDirectory.from_config(upgrade.configuration())
    assert tuple(each.revision for each in scripts.walk_revisions())[::-1] == REVISIONS


def test_an_upgraded_database_is_laid_out_as_a_new_one(old, cli):
    def new_layout(place):
        connect(place, "create").close()
        return layout(place)

    assert cli("db", "upgrade", "--db", old, "--json") == {"revision": REVISIONS[-1]}
    if "://" not in old:
        assert layout(old) == new_layout("new.sqlite")
        return
    with empty_schema(old.partition("?")[0]) as new:
        assert layout(old) == new_layout(new)


def test_only_infinite_numbers_in_the_settings_are_rewritten(old):
    def no_constant(name):
        raise AssertionError(f"{name} is not JSON")

    before = old_rows(old)
    evodb.upgrade(old)
    after = old_rows(old)
    assert {name for name in before if before[name] != after[name]} == {"run_records", "regimes"}
    ((text,),) = sql(old, "select settings from runs where name = 'mixed'")
    genes = json.loads(text, parse_constant=no_constant)["genome"]["genes"]
    assert genes["kind"]["options"] == ["Infinity", float("inf"), None]


def test_nothing_is_upgraded_under_a_live_run(old, cli):
    before = layout(old)
    with connect(old) as driver:
        assert driver.lock(2)
        said = cli("resume", "--run", "textbook", "--db", old, code=1)
        assert "run 'gray' is live" in said and said.count("\n") == 1
        assert layout(old) == before
    assert evodb.resume(db=old, run="textbook").status == "finished"


@pytest.mark.parametrize("mishap", ["failure", "kill"])
def test_an_upgrade_that_is_cut_short_changes_nothing(old, mishap, monkeypatch):
    def statements(dialect, whole=views.statements):
        yield from whole(dialect)
        if mishap == "kill":
            os.kill(os.getpid(), signal.SIGKILL)
        yield "select * from nowhere"

    before = layout(old), old_rows(old)
    with monkeypatch.context() as patch:
        patch.setattr(views, "statements", statements)
        if mishap == "kill":
            with Forked(lambda: evodb.upgrade(old)) as upgrader:
                assert upgrader.finish() == (-signal.SIGKILL, "")
        else:
            with pytest.raises(evodb.EvodbError, match=r"unchanged.*nowhere"):
                evodb.upgrade(old)
    assert (layout(old), old_rows(old)) == before
    assert evodb.upgrade(old) == REVISIONS[-1]


def test_several_upgrade_at_once(old, monkeypatch):
    together = threading.Barrier(3, timeout=30)

    def upgrade_together(database, alone=upgrade.upgrade):
        together.wait()
        alone(database)

    monkeypatch.setattr(upgrade, "upgrade", upgrade_together)
    with ThreadPoolExecutor(3) as pool:
        runs = list(pool.map(lambda name: evolve(old, name=name), "abc"))
    assert [run.replay().state.generation for run in runs] == [5, 5, 5]


def test_a_reader_stays_open_across_an_upgrade(old):
    with evodb.open(old) as store:
        run = store.run("textbook")
        lineage = repr(run.lineage())
        run.replay()
        evodb.resume(db=old, run="textbook")
        assert repr(run.lineage()) == lineage
        assert store.sql("select * from annotations") == []
        sql(old, "update notes set detail = 'edited' where run_id = ?", run.id)
        with pytest.raises(evodb.EvodbError, match="notes"):
            run.replay()


def test_a_replay_under_way_is_not_disturbed_by_an_upgrade(old, monkeypatch):
    monkeypatch.setattr(sqlite_database, "_SETTLING_SECONDS", 0.1)
    with evodb.open(old) as store:
        run = store.run("textbook")
        with store.database.snapshot():
            run.lineage()
            assert evodb.upgrade(old) == REVISIONS[-1]
            assert run.replay().state.generation == run.generations


def test_users_own_views_survive(old):
    sql(old, "create view champions as select run_id, champion_id from generations")
    before = sql(old, "select * from champions order by 1, 2")
    evodb.upgrade(old)
    assert sql(old, "select * from champions order by 1, 2") == before


@pytest.mark.parametrize(("kind", "name"), [("view", "Annotations"), ("table", "seals")])
def test_a_name_that_the_user_has_taken_is_not_overwritten(old, cli, kind, name):
    sql(old, f"create {kind} {name} as select run_id, 'mine' as name from notes")
    before = sql(old, f"select * from {name}")
    assert f"rename your own {name.lower()}" in cli("db", "upgrade", "--db", old, code=1).lower()
    assert sql(old, f"select * from {name}") == before
