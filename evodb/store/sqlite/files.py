"""A database file and its side files: who may open them how, and whether they are still there.

SQLite finds the log (`-wal`) and its index (`-shm`) by the file's name, and makes them as whoever
opens the file first. So a second name, or a second user, can split or block the log.
"""

import fcntl
import glob
import os
import re
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from subprocess import DEVNULL, PIPE, Popen
from typing import NamedTuple

lazy import psutil

_NETWORK = re.compile(
    r"nfs|cifs|smb|lustre|gpfs|beegfs|ceph|gluster|panfs|afs|9p|fuse\.|weka|vbox|virtiofs|dav"
    r"|gfs2|ocfs2|pvfs"
)
_JOURNAL_MODE_BYTE, _WAL = 18, b"\x02"  # in the file's header
_INDEX_BYTES = 32768  # the least that a working index has

# The range is SHARED_SIZE bytes from SHARED_FIRST, which are part of SQLite's file format.
_HOLD_SHARED_LOCK = """
import fcntl, sys
with open(sys.argv[1], "rb") as file:
    fcntl.lockf(file, fcntl.LOCK_SH, 510, 0x40000002)
    print(flush=True)
    sys.stdin.read()
"""

Identity = tuple[int, int] | None
Stamp = tuple[int, int, int] | None


def on_network(path: Path) -> bool:
    """Whether other hosts may open the file. WAL's shared memory does not reach them."""
    mounts = [
        each for each in psutil.disk_partitions(all=True) if path.is_relative_to(each.mountpoint)
    ]
    nearest = max(reversed(mounts), key=lambda each: len(each.mountpoint), default=None)
    return nearest is not None and bool(_NETWORK.match(nearest.fstype))


def _status(path: Path) -> os.stat_result | None:
    try:
        return path.stat()
    except OSError:
        return None


def identity(path: Path) -> Identity:
    """Which file a name stands for now, if any."""
    status = _status(path)
    return (status.st_dev, status.st_ino) if status else None


def _size(path: Path) -> int:
    status = _status(path)
    return status.st_size if status else 0


def stamp(path: Path) -> Stamp:
    """A value that changes when the file is made, written, replaced or removed."""
    status = _status(path)
    return (status.st_ino, status.st_size, status.st_mtime_ns) if status else None


class Version(NamedTuple):
    file: Stamp
    log: Stamp
    log_index: Stamp


def _writable(path: Path) -> bool:
    return os.access(path, os.W_OK, effective_ids=True)


def _is_foreign(path: Path) -> bool:
    """Whether the file is there and cannot be written. Side files come and go meanwhile."""
    before = stamp(path)
    return before is not None and not _writable(path) and stamp(path) == before


@contextmanager
def _shared_lock(path: Path) -> Iterator[None]:
    """Lock the file as SQLite's readers do, in a process that has no other locks to lose."""
    command = [sys.executable, "-S", "-P", "-c", _HOLD_SHARED_LOCK, str(path)]
    with Popen(command, stdin=PIPE, stdout=PIPE, stderr=DEVNULL) as holder:
        try:
            assert holder.stdout
            holder.stdout.readline()
            yield
        finally:
            holder.kill()


@dataclass(frozen=True)
class Access:
    """How to open a file. Without `locks`, nothing tells the reader that the file has changed."""

    options: str
    pragmas: tuple[str, ...] = ()
    locks: bool = True


READ_WRITE = Access("mode=rw")


class DatabaseFile:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.log, self.index = Path(f"{path}-wal"), Path(f"{path}-shm")
        self.journal = Path(f"{path}-journal")  # in place of those two, if not in WAL mode

    def create(self) -> None:
        """Make the file if there is none."""
        if (self.log.exists() or self.index.exists()) and not self.path.exists():
            self._remove_orphans()
        with suppress(FileExistsError):
            self.path.touch(0o644, exist_ok=False)

    def _remove_orphans(self) -> None:
        """A program may still be using the side files of a database that was removed."""
        folder = os.open(self.path.parent, os.O_RDONLY)
        try:
            with suppress(OSError):  # some network file systems cannot lock a folder
                fcntl.flock(folder, fcntl.LOCK_EX)
            if not self.path.exists():  # another run may have been first
                locks = self.path.parent.glob(f"{glob.escape(self.path.name)}-run*.lock")
                for orphan in (*locks, self.log, self.index):
                    orphan.unlink(missing_ok=True)
        finally:
            os.close(folder)

    def writable(self) -> bool:
        return _writable(self.path) and _writable(self.path.parent)

    def has_foreign_side_files(self) -> bool:
        return any(_is_foreign(each) for each in (self.log, self.index))

    def remove_foreign_side_files(self) -> None:
        """Another program's reader may have left side files that the owner cannot write."""
        if self.has_foreign_side_files() and not self.log_size():
            for each in (self.log, self.index):
                with suppress(OSError):
                    each.unlink()

    @contextmanager
    def reading_access(self) -> Iterator[Access]:
        """How a reader may open the file, within this context.

        Only the file's owner may cause side files to be made, and only if they have room.
        """
        owned = os.geteuid() in (0, self.path.stat().st_uid)
        if owned and self.writable() and self.room() >= _INDEX_BYTES:
            yield READ_WRITE  # a reader that could not write would not tidy them away
            return
        # SQLite would make the side files anew if their owner removed them just before it looked.
        with _shared_lock(self.path):
            yield self._guest_access()

    def _guest_access(self) -> Access:
        if self.has_side_files() or not self._in_wal_mode():
            return Access("mode=ro", ("schema_version",))  # which opens the log at once
        if self.log_size():
            # In exclusive mode SQLite keeps the log's index in memory.
            return Access("mode=ro&vfs=unix-none", ("locking_mode = exclusive",), locks=False)
        return Access("immutable=1", locks=False)

    def _in_wal_mode(self) -> bool:
        with self.path.open("rb") as file:
            file.seek(_JOURNAL_MODE_BYTE)
            return file.read(1) == _WAL

    def version(self) -> Version:
        """A value that changes when anybody opens the log, or writes to the file."""
        return Version(stamp(self.path), stamp(self.log), stamp(self.index))

    def has_side_files(self) -> bool:
        return self.log.exists() and _size(self.index) >= _INDEX_BYTES

    def room(self) -> int:
        return shutil.disk_usage(self.path.parent).free

    def capacity(self) -> int:
        return shutil.disk_usage(self.path.parent).total

    def log_size(self) -> int:
        return _size(self.log)

    def ends_within_a_page(self, page_bytes: int) -> bool:
        """SQLite would take the rest of that page for zeros, and might give wrong answers."""
        size = _size(self.path)
        being_written = self.log_size() or self.journal.exists() or _size(self.path) != size
        return size % page_bytes != 0 and not being_written

    def identities(self) -> dict[Path, Identity]:
        return {
            each: found for each in (self.path, self.log, self.index) if (found := identity(each))
        }

    def has_other_names(self) -> bool:
        status = _status(self.path)
        return status is not None and status.st_nlink > 1
