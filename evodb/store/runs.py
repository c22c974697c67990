"""A run's record: what it is, how far it got, and who may write it."""

import json
import time
from dataclasses import dataclass, field, fields
from datetime import UTC, datetime
from typing import Any

from evodb.errors import EvodbError, unknown
from evodb.settings import Tree
from evodb.store.database import Database, by_column

HIDDEN = "hidden"  # the status of a run that is half copied or half deleted
_JSON = ("settings", "file_settings", "fingerprint")


def now() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")


def check_name(name: str) -> None:
    if not name.isprintable():
        raise EvodbError(f"a run's name is printable text on one line, not {name!r}")


@dataclass
class RunRecord:
    """A row of `run_records`."""

    id: int
    name: str
    seed: int
    settings: Tree
    file_settings: Tree = field(default_factory=dict)  # the experiment file, as it was last read
    fingerprint: dict[str, list[str]] = field(default_factory=dict)  # digests that are accepted
    status: str = "running"
    reason: str | None = None
    created: str = field(default_factory=now)
    heartbeat: float = field(default_factory=time.time)
    commits: int = 0
    generation: int = -1
    individuals: int = 0
    failures: int = 0
    best_id: int | None = None
    best_fitness: float | None = None
    seconds: float = 0.0
    cpu_seconds: float = 0.0
    forked_from: str | None = None
    forked_at: int | None = None

    def _stored(self) -> dict[str, Any]:
        stored = {name: getattr(self, name) for name in _NAMES[1:]}
        return stored | {name: json.dumps(stored[name]) for name in _JSON}

    def insert(self, database: Database) -> None:
        """Add the run and become its writer. Without a name, it is called after its id."""
        check_name(self.name)
        if database.rows("select 1 from run_records where name = ?", self.name):
            raise EvodbError(f"{database.label} already has a run called {self.name!r}")
        stored = self._stored() | {"name": self.name or f"new run {time.time_ns()}"}
        marks = ", ".join("?" * len(stored))
        sql = f"insert into run_records ({', '.join(stored)}) values ({marks})"
        database.execute(sql, *stored.values())
        self.id = database.value("select id from run_records where name = ?", stored["name"])
        database.lock(self.id)
        if not self.name:
            self.name = f"run-{self.id}"
            while database.rows("select 1 from run_records where name = ?", self.name):
                self.name += "+"
            self.save(database)

    def save(self, database: Database) -> None:
        stored = self._stored()
        changes = ", ".join(f"{name} = ?" for name in stored)
        database.execute(
            f"update run_records set {changes} where id = ?", *stored.values(), self.id
        )

    def note(self, database: Database, kind: str, detail: str) -> None:
        """Log something that happened to the run as a whole."""
        last = database.value("select max(number) from notes where run_id = ?", self.id) or 0
        row = (last + 1, self.generation, now(), kind, detail)
        names = ("number", "generation", "time", "kind", "detail")
        database.append(self.id, {"notes": by_column(names, [row])})


_NAMES = [each.name for each in fields(RunRecord)]


def list_runs(database: Database, where: str = "", *parameters: Any) -> list[RunRecord]:
    """Runs in the order of their ids. One whose driver died is interrupted."""
    sql = f"select {', '.join(_NAMES)} from run_records {where or 'where status <> ?'} order by id"
    records = []
    for row in database.rows(sql, *(parameters if where else [HIDDEN])):
        values = dict(zip(_NAMES, row, strict=True))
        record = RunRecord(**values | {name: json.loads(values[name]) for name in _JSON})
        if record.status == "running" and not database.locked(record.id):
            sql = "select commits from run_records where id = ?"
            if database.value(sql, record.id) == record.commits:  # it did not end just now
                record.status, record.reason = "interrupted", "its process died"
        records.append(record)
    return records


def find_run(database: Database, run: str | int | None = None) -> RunRecord:
    """A run by its name or else its id; by default, the latest."""
    ids = dict(database.rows("select name, id from run_records where status <> ?", HIDDEN))
    if not ids:
        raise EvodbError(f"{database.label} has no runs")
    by_text = {str(run_id): run_id for run_id in ids.values()} | (
        ids if isinstance(run, str) else {}
    )
    if run is not None and str(run) not in by_text:
        raise unknown("run", str(run), ids)
    run_id = max(ids.values()) if run is None else by_text[str(run)]
    return list_runs(database, "where id = ?", run_id)[0]


def claim(database: Database, run: str | int | None) -> RunRecord:
    """Become a run's only writer, and read its record as the last writer left it."""
    record = find_run(database, run)
    for _ in range(15):  # a reader may be testing the lock, or its holder may be dying
        if database.lock(record.id):
            return find_run(database, record.id)
        time.sleep(0.03)
    raise EvodbError(f"run {record.name!r} is being written by another process")
