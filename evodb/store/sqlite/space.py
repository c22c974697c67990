"""Gives the room of deleted rows back to the file system, even on a full disk.

Only VACUUM shortens the file, and it needs room for what remains, twice. So free pages first become
holes, which needs none. `auto_vacuum` would do instead, but makes every insert a tenth slower.
"""

import sqlite3
import time
from contextlib import closing, suppress
from functools import partial

from evodb.store.database import Database, DatabaseFailure
from evodb.store.runs import RunStatus, list_runs
from evodb.store.sqlite import holes
from evodb.store.sqlite.files import DatabaseFile, on_network
from evodb.store.sqlite.link import open_link
from evodb.text import amount_of_bytes

_LOG_ROOM = 16 << 20  # with which deleting gets going
_QUICK_BYTES = 256 << 20  # VACUUM holds other writers up, but for so little only a few seconds
_LIVE_ROOM = 512 << 20  # left free meanwhile, so that a live run sees no reason to pause
_READER_SECONDS = 5.0  # that a reader of an older state is waited for
_HELD = "another program is reading an older state of it"


class Space:
    def __init__(self, database: Database, file: DatabaseFile) -> None:
        self.database, self.file = database, file
        self._is_held = False  # by a reader of an older state
        self._patience = _READER_SECONDS

    def make_room(self) -> None:
        """Even deleting needs room, for the log and its index. Half-empty pages have some."""
        if self.file.room() >= _LOG_ROOM or on_network(self.file.path):
            return
        wanted = _LOG_ROOM + self.file.log_size()
        punch = partial(holes.punch, self.file.path, holes.gaps, lambda: self.file.room() > wanted)
        # In exclusive mode SQLite keeps the log's index in memory.
        pragmas = ("busy_timeout = 0", "locking_mode = exclusive", "synchronous = extra")
        try:
            with closing(open_link(f"{self.file.path.as_uri()}?mode=rw", pragmas, None)) as link:
                link.cursor().execute("begin exclusive")
                punch()
        except sqlite3.Error:  # others have the file open, so the index is there
            with suppress(DatabaseFailure):
                self._while_file_is_whole(punch)

    def release(self, is_last: bool) -> str | None:
        """Returns why the room could not be given back, if so."""
        self._patience = _READER_SECONDS if is_last else _READER_SECONDS / 50
        punch = partial(holes.punch, self.file.path, holes.free_pages)
        has_holes = not on_network(self.file.path) and self._while_file_is_whole(punch)
        if self._is_held:
            return _HELD
        obstacle = self._vacuum(has_holes) if is_last else None
        return None if has_holes else obstacle

    def _vacuum(self, has_holes: bool) -> str | None:
        """Shorten the file, or return why not."""
        remaining = self.database.size()
        is_live = any(run.status == RunStatus.RUNNING for run in list_runs(self.database))
        needed = 2.2 * remaining + (_LIVE_ROOM if is_live else 0)
        if self.file.room() < needed:
            return f"VACUUM needs {amount_of_bytes(needed)} free to shorten it"
        if remaining > _QUICK_BYTES:
            if is_live:
                return "VACUUM would hold up a live run"
            if has_holes and remaining > self.file.path.stat().st_size / 2:
                return "VACUUM would take longer than it is worth"
        obstacle = None
        try:
            self.database.command("vacuum")
        except DatabaseFailure as failure:  # its temporary copy may lie on another disk
            obstacle = f"VACUUM failed ({failure})"
        return obstacle if self._empty_log() else _HELD

    def _empty_log(self) -> bool:
        deadline = time.monotonic() + self._patience
        while self.database.command("pragma wal_checkpoint(truncate)")[0][0]:
            if time.monotonic() > deadline:
                self._is_held = True
                return False
            time.sleep(0.01)
        self._is_held = False
        return True

    def _while_file_is_whole(self, punch: partial[bool]) -> bool:
        """With the write lock and an empty log, the file is all that any reader sees."""
        while self._empty_log():
            done = self.database.transact(lambda: None if self.file.log_size() else punch())
            if done is not None:  # or else another writer came in between
                return done
        return False
