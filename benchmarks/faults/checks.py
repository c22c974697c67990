"""What must hold of a database after a trial. Each check raises AssertionError."""

import sqlite3
from collections import Counter
from collections.abc import Mapping
from contextlib import chdir, closing
from dataclasses import dataclass
from functools import cache
from os import environ
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

import psycopg
from click.testing import CliRunner
from evodb.cli.main import main as command_line

import evodb
from benchmarks.histories import History, history

from . import script
from .experiments import Experiment, make_live_folder

_COMMITTED_CALLS = """
    select token.value, driver.value
    from measurements token
        join measurements driver using (run_id, individual_id, generation)
        join runs on runs.id = run_id
    where token.name = 'token' and driver.name = 'driver' and runs.name = '{run}'
"""
_CALLS = "select individual_id, status from evaluations where run_id = {run}"
_AMCHECK_SCHEMA = "select extnamespace::regnamespace from pg_extension where extname = 'amcheck'"
_OURS = "relnamespace = (select oid from pg_namespace where nspname = current_schema)"


@dataclass(frozen=True)
class Record:
    """What a run must come to, however often it was broken."""

    failures: int
    history: History

    @classmethod
    def read(cls, db: str, name: str) -> Record:
        with evodb.open(db) as store:
            run = store.run(name)
            return cls(run.failures, history(db, name))

    def check(self, db: str, name: str) -> None:
        found = Record.read(db, name)
        views = [view for view, rows in self.history.items() if found.history[view] != rows]
        assert not views, f"run {name} differs from the unbroken one in {views}"
        assert found.failures == self.failures, f"run {name} has other failed attempts"


@dataclass(frozen=True)
class Tally:
    """What a run without a fixed history must come to."""

    calls: int
    result: str | None = None  # of a script

    def check(self, db: str, name: str) -> None:
        with evodb.open(db) as store:
            run = store.run(name)
            calls = list(store.stream_sql(_CALLS.format(run=run.id))[1])
        assert len(calls) == self.calls, f"run {name} made {len(calls)} of {self.calls} calls"
        unscored = set(range(1, run.individuals + 1)) - {individual for individual, _ in calls}
        assert not unscored, f"run {name} left {sorted(unscored)} unscored"
        scores = Counter(individual for individual, status in calls if status == "ok")
        assert max(scores.values()) == 1, f"run {name} scored an individual twice"


@cache
def unbroken(experiment: Experiment, seed: int) -> Record | Tally:
    """This runs in the process that trials fork from, and so leaves the compiled code loaded."""
    with TemporaryDirectory() as parent, chdir(make_live_folder(Path(parent))):
        experiment.write(Path(), "unbroken", seed)
        with patch.dict(environ, TRIAL_LOG="../log", TRIAL_HABIT="yields", TRIAL_DRIVER="0"):
            if experiment.script_workers:
                script.recorded(experiment, seed, "unbroken", "runs.sqlite")
                return Tally(*script.unwrapped(experiment, seed))
            for command in ("run unbroken.toml", "runs", "lineage best"):
                result = CliRunner().invoke(command_line, f"{command} --db runs.sqlite")
                assert result.exit_code == 0, result.output
        if experiment.is_asynchronous and experiment.evaluations:
            return Tally(experiment.evaluations)
        return Record.read("runs.sqlite", "unbroken")


def check_records(db: str, expected: Mapping[str, Record | Tally]) -> None:
    with evodb.open(db) as store:
        statuses = {run.name: run.status for run in store.runs()}
    names = sorted(statuses)
    assert names == sorted(expected), f"{db} holds the runs {names}"
    for name, wanted in expected.items():
        assert statuses[name] == "finished", f"run {name} is {statuses[name]} in {db}"
        wanted.check(db, name)


def check_replay(db: str) -> None:
    with evodb.open(db) as store:
        for run in store.runs():
            run.replay()


def committed_calls(db: str, run: str) -> set[tuple[int, int]]:
    """The token of each call that is on record, with the number of the driver that made it."""
    with evodb.open(db) as store:
        _, rows = store.stream_sql(_COMMITTED_CALLS.format(run=run))
        return {(int(token), int(driver)) for token, driver in rows}


def check_sqlite(path: str) -> None:
    with closing(sqlite3.connect(path)) as connection:
        findings = connection.execute("pragma integrity_check").fetchall()
    assert findings == [("ok",)], f"{path}: {findings}"


def install_amcheck(url: str) -> bool:
    """Returns whether the server has the extension, and lets this role use it."""
    with psycopg.connect(url, autocommit=True) as connection:
        try:
            connection.execute("create extension if not exists amcheck")
        except psycopg.Error:
            return False
    return True


def check_postgres(url: str) -> None:
    """Every table, and every index against its table. A damaged index raises an error."""
    with psycopg.connect(url, autocommit=True) as connection:
        ((amcheck,),) = connection.execute(_AMCHECK_SCHEMA)
        findings = connection.execute(
            f"select relname, msg from pg_class, {amcheck}.verify_heapam(oid, check_toast => true) "
            f"where relkind = 'r' and {_OURS}"
        ).fetchall()
        indexes = connection.execute(
            f"select {amcheck}.bt_index_parent_check(oid, heapallindexed => true) from pg_class "
            f"where relkind = 'i' and {_OURS}"
        ).fetchall()
    assert indexes, "there was nothing to check"
    assert not findings, findings
