"""What only Postgres has: encodings, roles, extensions, a server that goes away, and plans."""

import json
import os
import pickle
import signal
import subprocess
import sys
import uuid
from contextlib import contextmanager
from multiprocessing import get_context
from pathlib import Path

import psutil
import pytest

import evodb
from benchmarks.histories import history
from evodb.store.connecting import connect
from tests.support.cases import thorough
from tests.support.forked import forked_command
from tests.support.old_databases import put_old_runs
from tests.support.small_runs import directly, edit, evolve, sql, write_experiment
from tests.support.waiting import PATIENCE_SECONDS, eventually


class Cluster:
    """Makes databases and roles on the test server."""

    def __init__(self, server):
        self.server, self.databases, self.roles = server, [], []

    def database(self, encoding="UTF8"):
        self.databases.append(name := f"test_{uuid.uuid4().hex}")
        sql(self.server.url, f"create database {name} encoding '{encoding}' template template0")
        return f"{self.server.url.rpartition('/')[0]}/{name}"

    def role(self, db):
        """A new role's name, and the URL by which it reaches `db`."""
        self.roles.append(name := f"test_{uuid.uuid4().hex}")
        sql(self.server.url, f"create role {name} login")
        return name, db.replace("evodb@", f"{name}@")

    def clear(self):
        for name in self.databases:
            sql(self.server.url, f"drop database {name} with (force)")
        for name in self.roles:
            sql(self.server.url, f"drop role {name}")


@pytest.fixture
def cluster(postgres_server):
    cluster = Cluster(postgres_server)
    yield cluster
    cluster.clear()


# Encodings.

WORDS = "é α 日本 😀 &#945; &U+03B1;"


def wordy(bits):
    if bits[:2].all():
        raise ValueError(WORDS)
    return {"fitness": bits.sum(), WORDS: 1}


@pytest.mark.parametrize("encoding", ["SQL_ASCII", "LATIN1"])
def test_any_text_is_kept_in_any_encoding(cluster, cli, encoding):
    db = cluster.database(encoding)
    Path("table.csv").write_text("α,幅,é\n" + "".join(f"{n},{n % 3},{n * n}\n" for n in range(9)))
    evodb.fit("table.csv", "é", db=db, name="表", population=10, generations=2, perfect=False)
    assert evodb.resume(db=db, run="表", generations=3).columns().target == "é"
    assert evolve(db, wordy, name=WORDS, pause_above=1).best.measurements == {WORDS: 1}
    for name in ("表", WORDS):
        cli("replay", "--run", name, "--db", db)
        evodb.copy("copies.sqlite", db=db, run=name).replay()
    with evodb.open(db) as store:
        assert [run.name for run in store.runs()] == ["表", WORDS]
        assert {"α", "幅"} <= {row["name"] for row in store.sql("select name from symbols")}
        assert store.sql("select message from messages")[0]["message"].endswith(WORDS)
    query = f"""select name as "名", name::varchar as plain, array[name] as list,
        to_json(name) as json from runs where name = '{WORDS}'"""
    found = cli("sql", query, "--db", db, "--json")
    assert found == [{"名": WORDS, "plain": WORDS, "list": [WORDS], "json": WORDS}]


def test_text_that_an_older_evodb_stored_in_latin1_reads_the_same(cluster):
    db, page = cluster.database("LATIN1"), "café &#39;s &#8217; &#38;# R&D"
    put_old_runs(db)
    sql(db, "update run_records set name = ?, reason = ? where name = 'textbook'", page, page)
    assert evodb.open(db).run(page).name == page
    assert evodb.resume(db=db, run=page).replay().state.generation == 7
    assert sql(db, "select count(*) from runs where name = ?", page) == [(1,)]


# Roles and extensions.


def test_an_upgrade_keeps_the_owner_and_the_grants(cluster, cli):
    db = cluster.database()
    (owner, as_owner), (reader, as_reader), (writer, as_writer) = map(cluster.role, [db] * 3)
    sql(db, f"grant create on schema public to {owner}, {writer}")
    put_old_runs(as_owner)
    sql(db, f"grant select on all tables in schema public to {reader}")
    sql(db, f"grant all on all tables in schema public to {writer}")
    sql(db, f"grant all on all sequences in schema public to {writer}")
    cli("replay", "--run", "textbook", "--db", as_reader)
    for other in (as_reader, as_writer):
        said = cli("resume", "--run", "textbook", "--db", other, code=1)
        assert f"its owner, {owner}, can run `evodb db upgrade`" in said and said.count("\n") == 1
    assert sql(db, "select * from evodb_version") == [("0001",)]

    evodb.upgrade(db)  # as a superuser
    owners = "select distinct relowner::regrole::text from pg_class where relnamespace = 2200"
    assert sql(db, owners) == [(owner,)]
    evodb.resume(db=as_writer, run="textbook")
    evolve(as_writer)
    cli("replay", "--run", "textbook", "--db", as_reader)
    assert cli("sql", "select * from annotations, generations", "--db", as_reader, "--json") == []
    assert "permission denied" in cli(
        "db", "delete", "--run", 1, "--yes", "--db", as_reader, code=1
    )


def test_an_upgrade_does_not_wait_for_ever_for_a_forgotten_transaction(postgres, cli, monkeypatch):
    monkeypatch.setattr("evodb.store.postgres.database._UPGRADE_PATIENCE_SECONDS", 0.1)
    put_old_runs(postgres)
    with directly(postgres) as execute:
        execute("begin; select * from generations")
        assert "has a transaction open" in cli("db", "upgrade", "--db", postgres, code=1)
    assert sql(postgres, "select * from evodb_version") == [("0001",)]


def test_a_role_with_a_schema_of_its_own_uses_the_shared_database(cluster, cli):
    db = cluster.database()
    put_old_runs(db)
    sql(db, "create schema evodb; create table evodb.notes (text text)")  # the role's "$user"
    sql(db, "create table evodb.runs (distance float)")
    evodb.resume(db=db, run="textbook").replay()
    assert cli("sql", "select name from runs where id = 1", "--db", db, "--json") == [
        {"name": "bits"}
    ]
    own = "select count(*) from information_schema.tables where table_schema = 'evodb'"
    assert sql(db, own) == [(2,)]


def test_extensions_are_no_strangers_and_missing_privileges_are_named(cluster, cli):
    db = cluster.database()
    _, as_stranger = cluster.role(db)
    # As PostGIS has its `spatial_ref_sys`. Only this extension is installed everywhere.
    for kind, name in (("table", "reference_systems"), ("view", "statistics")):
        sql(db, f"create {kind} {name} as select 1; alter extension plpgsql add {kind} {name}")
    evolve(db).replay()
    said = cli("runs", "--db", as_stranger, code=1)
    assert "permission denied" in said and said.count("\n") == 1


# Signals.

_IMPATIENT = """
from evodb.cli.main import main
from evodb.store import writer
writer._GRACE_IF_AWAY = writer._GRACE_IF_SLOW = 0.2
main()
"""


@contextmanager
def started(*arguments):
    command = [sys.executable, "-c", _IMPATIENT, *arguments]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(command, text=True, **pipes) as process:
        try:
            yield process
        finally:
            process.kill()


@contextmanager
def down(server):
    server.control("stop")
    try:
        yield
    finally:
        server.control("start")


@contextmanager
def frozen(server):
    first_line = (server.folder / "data" / "postmaster.pid").read_text().partition("\n")[0]
    postmaster = psutil.Process(int(first_line))
    postmaster.suspend()  # first, so that its children stay
    processes = [*postmaster.children(), postmaster]
    try:
        for process in processes:
            process.suspend()
        yield
    finally:
        for process in processes:
            process.resume()


@pytest.mark.parametrize(
    ("outage", "number"),
    [thorough(down, signal.SIGTERM), (frozen, signal.SIGINT)],
)
def test_a_signal_ends_a_run_whose_server_is_away(cluster, cli, outage, number):
    db = cluster.database()
    write_experiment()
    edit("model.py", "return bits.sum()", "time.sleep(0.002); return bits.sum()")
    edit("model.py", "WEIGHT = 1", "import time; WEIGHT = 1")
    connect(db, "create").close()
    endless = ["it.toml", "--name", "it", "--seed", "1", "--generations", "100000000"]
    with started("run", *endless, "--db", db, "--json") as process:
        eventually(lambda: sql(db, "select 1 from runs where name = 'it' and generations > 0"))
        with outage(cluster.server):
            process.send_signal(number)
            printed, said = process.communicate(timeout=PATIENCE_SECONDS)
    assert process.returncode == 128 + number
    assert json.loads(printed)["status"] == "interrupted"
    assert "evodb resume" in said and "Traceback" not in said
    goal = evodb.open(db).run("it").generations + 2
    cli("resume", "it.toml", "--generations", goal, "--db", db)
    cli("run", *endless[:-1], goal)
    assert history(db) == history("evodb.sqlite")


def test_ctrl_c_cancels_a_long_query(cluster):
    db = cluster.database()
    connect(db, "create").close()
    sleepers = "select 1 from pg_stat_activity where wait_event = 'PgSleep'"
    with forked_command("sql", "select pg_sleep(600)", "--db", db) as asker:
        eventually(lambda: sql(db, sleepers))
        os.kill(asker.process.pid, signal.SIGINT)
        exit_code, said = asker.finish()
    assert exit_code == 130 and "Traceback" not in said
    eventually(lambda: not sql(db, sleepers))


# Processes.


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_run_answers_in_a_forked_child_and_still_in_the_parent(postgres):
    run = evolve(postgres)
    lineage = run.lineage()

    def child():
        assert run.lineage() == lineage == pickle.loads(pickle.dumps(run)).lineage()
        run.release()

    processes = [get_context("fork").Process(target=child) for _ in range(2)]
    for process in processes:
        process.start()
    assert run.lineage() == lineage
    for process in processes:
        process.join(PATIENCE_SECONDS)
    assert [process.exitcode for process in processes] == [0, 0]
    assert run.lineage() == lineage and run.reader.database.openings == 1


# Plans.

_OF_ONE_RUN = [
    *("generations", "individuals", "population", "parents", "operations", "evaluations"),
    *("objectives", "mutations", "activations", "events"),
    "population p join individuals i using (run_id) where i.id = p.individual_id",
    "parents p join individuals i using (run_id) where i.id = p.parent_id",
    "mutations m join operations o using (run_id, individual_id) where true",
]


def rows_handled(plan):
    dropped = sum(count for key, count in plan.items() if key.startswith("Rows Removed"))
    own = (1 + plan["Actual Rows"] + dropped) * plan["Actual Loops"]
    return own + sum(map(rows_handled, plan.get("Plans", [])))


def test_the_views_take_work_in_proportion_to_the_run(postgres):
    def work(population):
        genome, run_work = evodb.GEP(terminals=["a"]), {}
        settings = {"strategy": "genetic", "population": population}
        run = evolve(postgres, lambda formula: formula(2.0), genome, **settings)
        with directly(postgres) as execute:
            execute("set jit = off")
            for source in _OF_ONE_RUN:
                joiner = "and" if "where" in source else "where"
                query = f"select * from {source} {joiner} run_id = {run.id}"
                ((plans,),) = execute(f"explain (analyze, timing off, format json) {query}")
                run_work[source] = rows_handled(plans[0]["Plan"])
        return run_work

    small, large = work(50), work(400)
    growth = {source: large[source] / small[source] for source in small}
    assert {source: times for source, times in growth.items() if times > 20} == {}


def test_the_objectives_of_a_front_are_looked_up(postgres):
    two = {"direction": ["minimize", "maximize"], "population": 100, "generations": 30}
    run = evolve(postgres, lambda x: (x[0], x[0]), evodb.Reals(1, 0, 1), **two)
    sql(postgres, "analyze fronts, attempts, further_objectives")
    query = """explain (analyze, format json) select * from fronts f
        join objectives o using (run_id, individual_id) where run_id = 1 and f.generation = 25"""
    ((plans,),) = sql(postgres, query)
    assert rows_handled(plans[0]["Plan"]) < 10 * run.individuals
