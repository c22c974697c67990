"""Commits a run's events in groups, none of which waits for more than a moment."""

import threading
import time
from dataclasses import dataclass, field

import psutil

from evodb.arrays import Ints
from evodb.errors import EvodbError
from evodb.events import FITNESS, Brood, Closing, Results, Round, Status
from evodb.genomes.base import Genome
from evodb.state import State
from evodb.store import rows
from evodb.store.database import Database, by_column
from evodb.store.rows import Attempts, Tables
from evodb.store.runs import RunRecord

_INTERVAL = 0.25  # seconds between commits
_GROUP_BYTES = 16 << 20  # or sooner, when about this much is waiting
_HEARTBEAT = 2.0
_RESERVE = 128 << 20  # bytes that are left free on the disk, besides room for a few commits


@dataclass
class _Group:
    broods: list[Brood] = field(default_factory=list)
    attempts: list[Attempts] = field(default_factory=list)
    closings: list[Closing] = field(default_factory=list)
    seconds: list[float] = field(default_factory=list)
    state: State | None = None
    bytes: int = 0


def state_rows(state: State) -> Tables:
    """The rows that stand for the present, and are replaced as the run goes on."""
    members = rows.id_ranges(state.population.ids, entered=state.population.entered)
    return {"members": members, "checkpoints": {"state": [state.dump()]}}


def summarise(record: RunRecord, state: State) -> None:
    record.generation, record.individuals = state.generation, state.next_id - 1
    best = state.archive
    record.best_id = int(best.ids[0]) if len(best) else None
    record.best_fitness = float(best.scores[0, FITNESS]) if len(best) else None


class Writer:
    """The driver commits as it hands events over. A thread commits for it while it is stuck in
    a long evaluation and, given a spare core, while events pour in."""

    def __init__(
        self,
        database: Database,
        record: RunRecord,
        genome: Genome,
        objectives: int,
    ) -> None:
        self.database, self.record, self.genome = database, record, genome
        self.objectives = objectives
        self._spare_core = not psutil.LINUX or len(psutil.Process().cpu_affinity()) > 1
        self.short_of_room = False
        self.initial_size = self.size = database.size()
        self._group, self._committed = _Group(), time.monotonic()
        self._prompted, self._started = self._committed, self._committed - record.seconds
        self._adding, self._committing = threading.Lock(), threading.Lock()
        self._wake, self._closed = threading.Event(), False
        self._error: BaseException | None = None
        self._thread = threading.Thread(target=self._watch, name="evodb-writer", daemon=True)
        self._thread.start()

    @property
    def seconds(self) -> float:
        """The run's wall time, over all the times that it was resumed."""
        return time.monotonic() - self._started

    def discount(self, seconds: float) -> None:
        """Take time that was not spent on the search off the clock."""
        self._started += seconds

    def add_brood(self, brood: Brood) -> None:
        with self._adding:
            self._group.broods.append(brood)
            self._group.bytes += brood.genomes.nbytes + 500 * len(brood.genomes)

    def add_results(self, generation: int, numbers: Ints, results: Results) -> None:
        with self._adding:
            self._group.attempts.append(Attempts(generation, numbers, results))
        self._commit_if_due()

    def add_closing(self, closing: Closing, state: State) -> None:
        with self._adding:
            self._group.closings.append(closing)
            self._group.seconds.append(self.seconds)
            self._group.state = state

    def _commit_if_due(self) -> None:
        if self._error:
            raise self._error
        waiting = self._group.bytes / _GROUP_BYTES
        # Not by the thread's commits: the next evaluation may let no other thread run for hours.
        late = time.monotonic() - self._prompted > _INTERVAL
        if late or waiting > 1:
            self._prompted = time.monotonic()
            if self._spare_core and not late and waiting < 2:
                self._wake.set()
            else:
                self.commit()

    def _watch(self) -> None:
        while not self._closed and not self._error:
            woken = self._wake.wait(_INTERVAL / 2)
            self._wake.clear()
            group = self._group
            patience = (
                1.5 * _INTERVAL if group.broods or group.attempts or group.state else _HEARTBEAT
            )
            if not self._closed and (woken or time.monotonic() - self._committed > patience):
                try:
                    self.commit()
                except Exception:  # kept in `_error`, for the driver
                    return

    def commit(self, note: tuple[str, str] | None = None) -> None:
        with self._committing:
            if self._error:
                raise self._error
            with self._adding:
                group, self._group = self._group, _Group()
            self._committed = time.monotonic()
            try:
                self._write(group, note)
            except BaseException as error:  # later events must not be written after a gap
                self._error = error
                raise

    def _tables(self, group: _Group) -> Tables:
        tables: Tables = {}
        if broods := [brood for brood in group.broods if len(brood.genomes)]:
            tables |= rows.birth_rows(broods, self.genome) | rows.operation_rows(
                broods, self.genome
            )
        if group.attempts:
            tables |= rows.attempt_rows(group.attempts, self.objectives)
        if group.state:
            tables |= rows.closing_rows(group.closings, self.genome) | state_rows(group.state)
            rounds = by_column(Round._fields, [closing.round for closing in group.closings])
            tables["rounds"] = rounds | {"seconds": group.seconds}
        return tables

    def _write(self, group: _Group, note: tuple[str, str] | None) -> None:
        database, record, tables = self.database, self.record, self._tables(group)
        if group.state:
            summarise(record, group.state)
        if group.attempts:
            record.failures += int((tables["attempts"]["status"] >= Status.ERROR).sum())
        record.seconds, record.heartbeat = self.seconds, time.time()
        record.commits += 1

        def work() -> None:
            commits = database.value("select commits from run_records where id = ?", record.id)
            if commits == record.commits:
                return  # the connection broke after the commit, before its answer
            if commits != record.commits - 1:
                raise EvodbError(f"run {record.name!r} was changed by another process")
            for table in {"members", "checkpoints"} & set(tables):
                database.execute(f"delete from {table} where run_id = ?", record.id)
            database.append(record.id, tables)
            record.save(database)
            if note:
                record.note(database, *note)
            self.size = database.size()

        database.transact(work)
        self.short_of_room = database.room() < _RESERVE + 4 * group.bytes

    def close(self, note: tuple[str, str] | None = None) -> None:
        """Commit what is left, with the record as it now is."""
        self._closed = True
        self._wake.set()
        self.commit(note)
        self._thread.join()
