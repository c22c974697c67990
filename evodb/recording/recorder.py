"""Joins the fold to the writer. It has no loop, and does not know who chose what it is told."""

import time
from collections.abc import Callable, Sequence

from evodb.arrays import Ints
from evodb.events import Brood, Closing, Results, Settlement
from evodb.recording.brood import BroodBuilder
from evodb.recording.fold import fold
from evodb.state import Memory, State
from evodb.store import stop_requests
from evodb.store.leader import Leader
from evodb.store.reader import Reader
from evodb.store.runs import Note, RunStatus
from evodb.store.writer import Writer


class Recorder:
    """Records the run of `reader`, which this process has claimed, from `state` on."""

    def __init__(
        self,
        reader: Reader,
        state: State,
        notes: Sequence[Note] = (),
        stop_requested: Callable[[], bool] = lambda: False,
        on_stop_request: Callable[[bool], None] = lambda at_once: None,
    ) -> None:
        self.state, self.record, self.database = state, reader.record, reader.database
        self._genome, self._rules = reader.genome, reader.rules()
        self.record.status, self.record.reason = RunStatus.RUNNING, None
        self.record.heartbeat = time.time()

        def announce() -> None:
            stop_requests.withdraw(self.database, self.record.id)
            self.record.ensure_seal(self.database)
            self.record.save(self.database, notes=notes)

        self.database.transact(announce)
        leader = Leader(reader, state)
        self.writer = Writer(
            self.database, self.record, self._genome, leader, stop_requested, on_stop_request
        )

    def born(self, brood: Brood, imported: Results | None = None) -> None:
        self.writer.add_brood(brood, imported)

    def scored(self, attempt_numbers: Ints, results: Results) -> None:
        """Take results of the open generation. This may wait for a commit."""
        self.writer.add_results(self.state.generation + 1, attempt_numbers, results)

    def close(self, builder: BroodBuilder, settlement: Settlement, memory: Memory) -> Closing:
        """Close the open generation. `memory` is what the strategy now remembers."""
        state, closing = fold(self._genome, self._rules, builder, settlement)
        state.memory = memory
        self.state = state
        self.writer.add_closing(closing, state)
        return closing

    def finish(self, status: RunStatus, reason: str) -> None:
        """Commit what is left, and how the run ended."""
        self.writer.close(Note(status, reason))
