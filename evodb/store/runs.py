"""A run's record: what it is, how far it got, and who may write it."""

import json
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields
from datetime import UTC, datetime
from enum import StrEnum
from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, bindparam, delete, func, insert, select, update

from evodb.errors import EvodbError, unknown
from evodb.events import FITNESS
from evodb.settings import Tree, to_json
from evodb.state import State
from evodb.store import schema
from evodb.store.columns import ColumnValues, by_column
from evodb.store.database import Database
from evodb.store.schema import of_run, run_records
from evodb.store.seal import GROWING, SEALED, Seal
from evodb.text import storable

DIED = "its process died"  # the reason that readers give for a killed run

_JSON = ("settings", "file_settings", "fingerprint")

_THIS = run_records.c.id == bindparam("run")
_ROW = select(run_records).where(_THIS)
_COMMITS = select(run_records.c.commits).where(_THIS)
_SAVE = update(run_records).where(_THIS)
_ID_OF = select(run_records.c.id).where(run_records.c.name == bindparam("name"))
_LAST_NOTE = select(func.max(schema.notes.c.number)).where(of_run(schema.notes))


class RunStatus(StrEnum):
    RUNNING = "running"
    WAITING = "waiting"  # for scores from outside
    INTERRUPTED = "interrupted"
    PAUSED = "paused"
    FAILED = "failed"
    FINISHED = "finished"
    HIDDEN = "hidden"  # half copied or half deleted


_SHOWN = run_records.c.status != RunStatus.HIDDEN.value
_NAMES_AND_IDS = select(run_records.c.name, run_records.c.id).where(_SHOWN)


class Note(NamedTuple):
    """Something that happened to the run as a whole."""

    kind: str
    detail: str


def now() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")


def check_name(name: str) -> None:
    if not name.isprintable():
        raise EvodbError(f"a run's name is printable text on one line, not {name!r}")


@dataclass
class RunRecord:
    """A row of `run_records`."""

    id: int = 0
    name: str = ""
    seed: int = 0
    settings: Tree = field(default_factory=dict)
    file_settings: Tree = field(default_factory=dict)  # the experiment file, as it was last read
    fingerprint: dict[str, list[str]] = field(default_factory=dict)  # digests that are accepted
    status: str = RunStatus.RUNNING  # or, in a damaged record, any text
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

    def summarise(self, state: State) -> None:
        self.generation, self.individuals = state.generation, state.next_id - 1
        best = state.archive
        self.best_id = int(best.ids[0]) if len(best) else None
        self.best_fitness = float(best.scores[0, FITNESS]) if len(best) else None

    def row(self) -> dict[str, Any]:
        row = {each.name: getattr(self, each.name) for each in fields(self) if each.name != "id"}
        row |= {name: to_json(row[name]) for name in _JSON}
        return row | {"status": str(self.status), "reason": self.reason and storable(self.reason)}

    def insert(self, database: Database) -> None:
        """Add the run and become its writer. Without a name, it is called after its id."""
        check_name(self.name)
        if has_run(database, self.name):
            raise EvodbError(f"{database.label} already has a run called {self.name!r}")
        row = self.row() | {"name": self.name or f"new run {time.time_ns()}"}
        database.rows(insert(run_records), row)
        self.id = database.value(_ID_OF, {"name": row["name"]})
        database.lock(self.id)
        seal = Seal()
        seal.replace_record(None, row)
        _put_seal(database, self.id, seal)
        if not self.name:
            self.name = f"run-{self.id}"
            while has_run(database, self.name):
                self.name += "+"
            self.save(database)

    def save(
        self,
        database: Database,
        tables: Mapping[str, ColumnValues] | None = None,
        notes: Sequence[Note] = (),
    ) -> None:
        """Within a transaction, append rows and notes to the run, and store this record."""
        tables = dict(tables or {})
        if notes:
            tables["notes"] = self._note_rows(database, notes)
        old, new = stored_row(database, self.id), self.row()
        seal = Seal.load(database, self.id) or Seal(first_generation=None)
        database.append(self.id, tables)
        for name, columns in tables.items():
            seal.add(name, columns)
        seal.replace_record(old, new)
        database.rows(_SAVE, new | {"run": self.id})
        seal.store(database, self.id)

    def _note_rows(self, database: Database, notes: Sequence[Note]) -> ColumnValues:
        last = database.value(_LAST_NOTE, {"run": self.id}) or 0
        rows = [
            (number, self.generation, now(), str(note.kind), storable(note.detail))
            for number, note in enumerate(notes, last + 1)
        ]
        return by_column(("number", "generation", "time", "kind", "detail"), rows)

    def ensure_seal(self, database: Database) -> None:
        """Seal a run that has no seal, from the first generation of which it has no rows yet."""
        seal = Seal.load(database, self.id)
        if seal and seal.first_generation is not None:
            return
        seal = Seal(first_generation=self.generation + 2)
        for table in SEALED:
            if table not in GROWING:
                seal.add_stored(database, self.id, table)
        seal.replace_record(None, stored_row(database, self.id))
        _put_seal(database, self.id, seal)


def _put_seal(database: Database, run_id: int, seal: Seal) -> None:
    database.rows(delete(schema.seals).where(of_run(schema.seals)), {"run": run_id})
    database.rows(insert(schema.seals), {"run_id": run_id, "digests": "{}"})
    seal.store(database, run_id)


def stored_row(database: Database, run_id: int) -> dict[str, Any]:
    if not (found := database.rows(_ROW, {"run": run_id})):
        raise EvodbError(f"{database.label} no longer has run {run_id}")
    return dict(found[0]._asdict())


def stored_commits(database: Database, run_id: int) -> int | None:
    return database.value(_COMMITS, {"run": run_id})  # type: ignore[no-any-return]


def still_stored(database: Database, record: RunRecord) -> bool:
    """Whether the database has this very run, and as far as this record goes."""
    same = (run_records.c.created == record.created, run_records.c.seed == record.seed)
    generation = database.value(
        select(run_records.c.generation).where(_THIS, _SHOWN, *same), {"run": record.id}
    )
    return generation is not None and generation >= record.generation


def has_run(database: Database, name: str) -> bool:
    return database.value(_ID_OF, {"name": name}) is not None


def next_run_id(database: Database) -> int:
    return int(database.value(select(func.max(run_records.c.id))) or 0) + 1


def parsed_record(row: Mapping[str, Any]) -> RunRecord:
    try:
        return RunRecord(**{**row} | {name: json.loads(row[name]) for name in _JSON})
    except ValueError, TypeError:
        raise EvodbError(f"the stored settings of run {row['name']!r} are not JSON") from None


def _records(database: Database, which: ColumnElement[bool]) -> list[RunRecord]:
    records = []
    for row in database.rows(select(run_records).where(which).order_by(run_records.c.id)):
        record = parsed_record(row._asdict())
        died = record.status == RunStatus.RUNNING and not database.locked(record.id)
        if died and stored_commits(database, record.id) == record.commits:  # or it has just ended
            record.status, record.reason = RunStatus.INTERRUPTED, DIED
        records.append(record)
    return records


def list_runs(database: Database) -> list[RunRecord]:
    """Runs in the order of their ids. One whose driver died is interrupted."""
    return _records(database, _SHOWN)


def run_by_id(database: Database, run_id: int) -> RunRecord | None:
    return next(iter(_records(database, _SHOWN & (run_records.c.id == run_id))), None)


def signature(database: Database) -> tuple[tuple[Any, ...], bool]:
    """What changes whenever any run does; and whether one is live."""
    columns = (func.count(), func.max(run_records.c.id), func.sum(run_records.c.commits))
    (totals,) = database.rows(select(*columns).where(_SHOWN))
    running = _records(database, run_records.c.status == RunStatus.RUNNING.value)
    live = [each.id for each in running if each.status == RunStatus.RUNNING]
    return (*totals, *live), bool(live)


def hidden_run_ids(database: Database) -> list[int]:
    return [row.id for row in database.rows(select(run_records.c.id).where(~_SHOWN))]


def find_run(database: Database, run: str | int | None = None) -> RunRecord:
    """A run by its name or else its id; by default, the latest."""
    ids = {row.name: row.id for row in database.rows(_NAMES_AND_IDS)}
    if not ids:
        raise EvodbError(f"{database.label} has no runs")
    by_text = {str(run_id): run_id for run_id in ids.values()}
    if isinstance(run, str):
        by_text |= ids
    run_id = max(ids.values()) if run is None else by_text.get(str(run))
    if not (found := _records(database, run_records.c.id == run_id)):
        raise unknown("run", str(run), ids)
    return found[0]


def claim(database: Database, run: str | int | None) -> RunRecord:
    """Become a run's only writer, and read its record as the last writer left it."""
    record = find_run(database, run)
    for _ in range(15):  # a reader may be testing the lock, or its holder may be dying
        if database.lock(record.id):
            # A transaction waits for any commit that a killed driver had already sent.
            return database.transact(lambda: find_run(database, record.id))
        time.sleep(0.03)
    raise EvodbError(f"run {record.name!r} is being written by another process")
