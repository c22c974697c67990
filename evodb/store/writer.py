"""Commits a run's events in groups, none of which waits for more than a moment."""

import os
import threading
import time
from collections.abc import Callable
from copy import replace
from dataclasses import dataclass, field

import numpy as np
from sqlalchemy import delete

from evodb.arrays import Ints
from evodb.errors import EvodbError, RunStopped
from evodb.events import Brood, Closing, Results, Round, Step, is_failure
from evodb.genomes.base import Genome
from evodb.state import State
from evodb.store import rows, schema, stop_requests
from evodb.store.columns import Tables, by_column
from evodb.store.database import Database
from evodb.store.description import step_rows
from evodb.store.leader import Leader
from evodb.store.rows import Attempts
from evodb.store.runs import Note, RunRecord, stored_commits
from evodb.store.sharing import GeneSharing, GeneStock

_INTERVAL = 0.25  # seconds between commits
_GROUP_BYTES = 16 << 20  # or sooner, when about this much is waiting
_SLOW_CALL = 0.1  # seconds, after which the driver waits for the result to be committed
_BYTES_A_BIRTH = 200  # besides its genome
_HEARTBEAT = 2.0

# How long a commit is still waited for once the user has asked to stop, in seconds.
_GRACE_IF_AWAY, _GRACE_IF_SLOW = 3.0, 6.0

_CLEAR_PRESENT = [
    delete(table).where(schema.of_run(table)) for table in (schema.members, schema.checkpoints)
]


class CommitAbandoned(EvodbError):
    """The user asked to stop while the database was out of reach."""


@dataclass
class _Group:
    """The events of one commit."""

    broods: list[Brood] = field(default_factory=list)  # with their genomes packed
    notes: list[Note] = field(default_factory=list)
    steps: list[Step] = field(default_factory=list)
    attempts: list[Attempts] = field(default_factory=list)
    closings: list[Closing] = field(default_factory=list)
    seconds: list[float] = field(default_factory=list)
    state: State | None = None
    ending: Note | None = None  # of the run, if this is the last group
    bytes: int = 0
    tables: Tables | None = None  # if the driver has made them
    taken: threading.Event = field(default_factory=threading.Event)  # by the thread
    inserted: threading.Event = field(default_factory=threading.Event)
    done: threading.Event = field(default_factory=threading.Event)


class Writer:
    """A thread does every commit, so that no signal can cut one short, and so that results are
    committed while the driver is in a long evaluation. The driver waits for it now and then."""

    def __init__(
        self,
        database: Database,
        record: RunRecord,
        genome: Genome,
        leader: Leader,
        stop_requested: Callable[[], bool],
        on_stop_request: Callable[[bool], None],
    ) -> None:
        """`on_stop_request` is told, in the thread, whether the run is to stop at once."""
        self.database, self.record, self.genome = database, record, genome
        self.objectives = len(leader.ranking.signs)
        self._stock = GeneStock(sharing) if (sharing := GeneSharing.of(genome)) else None
        self._leader, self._on_stop_request = leader, on_stop_request
        self.obstacle: str | None = None  # why the run should not go on, if there is a reason
        # Asked for one after each commit, with the database's size and about that of the commit.
        self.check_disk: Callable[[int, int], str | None] = lambda size, commit_bytes: None
        self.initial_size = self.size = database.size()
        self._stop_requested = stop_requested
        self._group, self._adding = _Group(), threading.Lock()
        self._prepared: _Group | None = None  # it goes before `_group`
        self._committed_at = self._prompted_at = self._scored_at = time.monotonic()
        self._spare_core = (os.process_cpu_count() or 1) > 1
        self._started_at = time.monotonic() - record.seconds
        self._wake, self._is_committing = threading.Event(), False
        self._error: BaseException | None = None
        self._thread = threading.Thread(target=self._serve, name="evodb-writer", daemon=True)
        self._thread.start()

    @property
    def seconds(self) -> float:
        """The run's wall time, over all the times that it was resumed."""
        return time.monotonic() - self._started_at

    def discount(self, seconds: float) -> None:
        """Take time that was not spent on the search off the clock."""
        self._started_at += seconds

    def add_brood(self, brood: Brood, imported: Results | None = None) -> None:
        """Scores that are `imported` get into the same commit, or a resume would score again."""
        if not len(brood.genomes):
            return
        # Packed now, a brood's large arrays are soon free, and are used again while still cached.
        brood = replace(brood, genomes=self.genome.pack(brood.genomes))
        with self._adding:
            self._group.broods.append(brood)
            self._group.bytes += brood.genomes.nbytes + _BYTES_A_BIRTH * len(brood.genomes)
            if imported:
                first = np.ones(len(imported.ids), np.int64)
                self._group.attempts.append(Attempts(brood.generation, first, imported))

    def add_note(self, note: Note) -> None:
        with self._adding:
            self._group.notes.append(note)

    def add_step(self, step: Step) -> None:
        """One that the run did not know of at its start."""
        with self._adding:
            self._group.steps.append(step)

    def add_results(self, generation: int, numbers: Ints, results: Results) -> None:
        with self._adding:
            group = self._group
            group.attempts.append(Attempts(generation, numbers, results))
        if self._error:
            raise self._error
        now, previous = time.monotonic(), self._scored_at
        self._scored_at = now
        # Ignore the thread's own commits here; the next call may hold the GIL for hours.
        if now - self._prompted_at > _INTERVAL or group.bytes > _GROUP_BYTES:
            self._prompted_at = now
            self._prepare(group)
            self._wake.set()
            if now - previous > _SLOW_CALL:
                self._wait_for(group.done)
            else:
                # Quick calls go on during a commit, but never get more than one commit ahead. On
                # a single core they start once the commit is mostly waiting for the disk.
                self._wait_for(group.taken if self._spare_core else group.inserted)

    def _prepare(self, group: _Group) -> None:
        """While the thread waits for the last commit, the driver makes the rows of the next."""
        with self._adding:
            if self._is_committing and group is self._group and not self._prepared:
                self._prepared, self._group = group, _Group()
                group.tables = self._tables(group)

    def add_closing(self, closing: Closing, state: State) -> None:
        with self._adding:
            self._group.closings.append(closing)
            self._group.seconds.append(self.seconds)
            self._group.state = state

    def close(self, ending: Note) -> None:
        """Commit what is left, with the status and the reason in `ending`."""
        with self._adding:
            group = self._group
            group.ending = ending
        self._wake.set()
        self._wait_for(group.done)

    def _wait_for(self, event: threading.Event) -> None:
        waited = 0.0
        try:
            while not event.wait(0.05) and not self._error:
                if self._stop_requested():
                    waited += 0.05
                if waited > (_GRACE_IF_AWAY if self.database.waiting else _GRACE_IF_SLOW):
                    self._abandon()
        except KeyboardInterrupt:  # only a second Ctrl-C gets here
            self._abandon()
        if self._error:
            raise self._error

    def _abandon(self) -> None:
        self._error = CommitAbandoned(
            f"{self.database.label} was out of reach, so the latest results are not on record"
        )
        self.database.abandon()

    def _serve(self) -> None:
        while not self._error:
            if self._wake.wait(_INTERVAL / 2):
                self._wake.clear()  # not after a time-out, or a call that came just then is lost
            elif not self._overdue():
                continue
            group = self._take()
            self._committed_at = time.monotonic()
            try:
                self._commit(group)
            except BaseException as error:  # later events must not be written after a gap
                self._error = self._error or error
            self._is_committing = False
            group.inserted.set()
            group.done.set()
            if group.ending:
                return

    def _take(self) -> _Group:
        with self._adding:
            if group := self._prepared:
                self._prepared = None
            else:
                group, self._group = self._group, _Group()
        group.taken.set()
        return group

    def _overdue(self) -> bool:
        group = self._prepared or self._group
        has_events = group.broods or group.attempts or group.state
        patience = 1.5 * _INTERVAL if has_events else _HEARTBEAT
        return time.monotonic() - self._committed_at > patience

    def _tables(self, group: _Group) -> Tables:
        tables: Tables = step_rows(0, group.steps) if group.steps else {}
        if group.broods:
            tables |= rows.birth_rows(group.broods, self._stock)
            tables |= rows.operation_rows(group.broods, self.genome)
        if group.attempts:
            tables |= rows.attempt_rows(group.attempts, self.objectives)
        if group.state:
            tables |= rows.closing_rows(group.closings, self.genome) | rows.state_rows(group.state)
            rounds = by_column(Round._fields, [closing.round for closing in group.closings])
            tables["rounds"] = rounds | {"seconds": group.seconds}
        return tables

    def _commit(self, group: _Group) -> None:
        database, record = self.database, self.record
        tables = group.tables or self._tables(group)
        self._is_committing = True
        notes = [*group.notes, group.ending] if group.ending else group.notes
        if group.ending:
            record.status, record.reason = group.ending
        if group.state:
            record.summarise(group.state)
        if best := self._leader.after(group.state, group.attempts):
            record.best_id, record.best_fitness = best
        if group.attempts:
            record.failures += int(is_failure(tables["attempts"]["status"]).sum())
        record.seconds, record.heartbeat = self.seconds, time.time()
        record.commits += 1

        def work() -> bool | None:
            commits = stored_commits(database, record.id)
            if commits == record.commits:
                return None  # the connection broke after the commit, before its answer
            if commits != record.commits - 1:
                raise EvodbError(f"run {record.name!r} was changed by another process")
            if group.state:
                for statement in _CLEAR_PRESENT:
                    database.rows(statement, {"run": record.id})
            record.save(database, tables, notes)
            self.size = database.size()
            request = stop_requests.look_up(database, record.id)
            group.inserted.set()
            return request

        if (at_once := database.transact(work)) is not None and not group.ending:
            self._on_stop_request(at_once)
        if problem := database.displaced():
            # Others may now open the file with another log, so this was the last write.
            database.settle()
            database.release()
            raise RunStopped(
                f"run {record.name!r} stopped: {problem}. The file holds the run so far, "
                "so resume it wherever the file now is"
            )
        if group.ending:
            database.settle()
        elif obstacle := self.check_disk(self.size, group.bytes):
            self.obstacle = obstacle
