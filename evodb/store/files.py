"""The files that a run's attempts have left. They stay on disk, and a note says where.

Each attempt's folder is named after its individual, so even those of a killed attempt are found.
"""

import json
import os
import re
import shutil
from collections.abc import Iterator
from contextlib import suppress
from itertools import count
from pathlib import Path

from sqlalchemy import select

from evodb.errors import EvodbError
from evodb.marks import ATTEMPT_FOLDER
from evodb.store.database import Database
from evodb.store.runs import Note, RunRecord, RunStatus
from evodb.store.schema import notes, of_run

FILES = "files"  # the kind of the note
_KEPT = "its files: "  # before that note, in the reason of a hidden run

_NOTE = select(notes.c.detail).where(of_run(notes), notes.c.kind == FILES)


def is_attempt(folder_name: str) -> bool:
    return ATTEMPT_FOLDER.fullmatch(folder_name) is not None


class RunFiles:
    """`folder` holds a folder for each attempt that left something."""

    def __init__(self, database: Database, record: RunRecord) -> None:
        self.database, self.record = database, record
        self.folder: Path | None = None
        self.is_owner = False  # a plain copy of the database does not own the original's files
        rows = database.rows(_NOTE.order_by(notes.c.number), {"run": record.id})
        # A half copied or half deleted run has no notes, but its files must be found after a kill.
        self.note: str | None = rows[-1].detail if rows else None
        if record.status == RunStatus.HIDDEN and (record.reason or "").startswith(_KEPT):
            self.note = (record.reason or "").removeprefix(_KEPT)
        if self.note:
            noted = json.loads(self.note)
            self.folder = Path(os.path.normpath(self._home / noted["folder"]))
            self.is_owner = (noted["database"], noted["run"]) == (self._identity, record.id)

    @property
    def _is_file(self) -> bool:
        return "://" not in self.database.location

    @property
    def _home(self) -> Path:
        return Path(self.database.location).parent if self._is_file else Path.cwd()

    @property
    def _identity(self) -> str:
        """A file's folder may be moved, along with the attempts."""
        location = self.database.location
        return Path(location).name if self._is_file else location

    def claim(self, parent: Path | None = None) -> Note:
        """Make a new folder for the run under `parent`/attempts, or else beside the database."""
        name = re.sub(r"[^\w.-]", "_", self.record.name).lstrip(".") or "run"
        attempts = (parent or self._home).absolute() / "attempts"
        try:
            attempts.mkdir(parents=True, exist_ok=True)
            for number in count(1):  # another database may have a run of the same name
                folder = attempts / (name if number == 1 else f"{name}-{number}")
                with suppress(FileExistsError):
                    folder.mkdir()
                    break
        except OSError as error:
            raise EvodbError(f"cannot make a folder in {attempts}: {error.strerror}") from None
        self.folder, self.is_owner = folder, True
        is_near = self._is_file and folder.is_relative_to(self._home)
        place = folder.relative_to(self._home) if is_near else folder
        noted = {"folder": str(place), "database": self._identity, "run": self.record.id}
        self.note = json.dumps(noted)
        return Note(FILES, self.note)

    @property
    def reason_while_hidden(self) -> str | None:
        return self.note and _KEPT + self.note

    def make_usable(self, parent: Path) -> list[Note]:
        """Give the run a folder of its own, unless it has one. Returns the note of a new one."""
        if self.folder and self.is_owner and self.folder.is_dir():
            return []
        inherited = RunFiles(self.database, self.record)
        return inherited.copy_to(self, parent, self.record.generation + 1) or [self.claim(parent)]

    def _attempts(self) -> Iterator[tuple[Path, int, int]]:
        """Each attempt's folder, individual and generation."""
        if self.folder and self.folder.is_dir():
            for path in self.folder.iterdir():
                if (found := ATTEMPT_FOLDER.fullmatch(path.name)) and not path.is_symlink():
                    yield path, int(found["id"]), int(found["generation"])

    def folders(self) -> list[Path]:
        return sorted(path for path, _, _ in self._attempts())

    def holds(self, path: object) -> bool:
        return bool(self.folder and Path(str(path)).is_relative_to(self.folder))

    def of(self, individual: int) -> list[Path]:
        folders = (path for path, id, _ in self._attempts() if id == individual)
        return sorted(path for folder in folders for path in folder.rglob("*") if not path.is_dir())

    def copy_to(self, other: RunFiles, parent: Path | None, until: int | None) -> list[Note]:
        """Give another run the files so far, or those `until` a generation. Returns its note."""
        if not self.folder:
            return []
        note = other.claim(parent)
        assert other.folder
        try:
            self.copy_into(other.folder, until)
        except EvodbError:
            other.remove()
            raise
        return [note]

    def copy_into(self, folder: Path, until: int | None = None) -> None:
        wanted = [path for path, _, born in self._attempts() if until is None or born <= until]
        duplicate = shutil.copy2 if until is None else _link_or_copy
        try:
            for path in wanted:
                shutil.copytree(path, folder / path.name, True, copy_function=duplicate)
        except OSError as error:
            raise EvodbError(f"cannot copy the files in {self.folder}: {error}") from None

    def remove(self) -> None:
        """Remove the attempts' folders, and nothing else that the user has put beside them."""
        if self.folder and self.is_owner:
            for path in self.folders():
                shutil.rmtree(path, ignore_errors=True)
            with suppress(OSError):
                self.folder.rmdir()


def _link_or_copy(source: str, target: str) -> None:
    """A fork shares the bytes where the file system allows it."""
    try:
        os.link(source, target)
    except OSError:
        shutil.copy2(source, target)
