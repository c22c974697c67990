"""A database file and its side files: who may open them how, and whether they are still there.

SQLite finds the log (`-wal`) and its index (`-shm`) by the file's name, and makes them as whoever
opens the file first. So a second name, or a second user, can split or block the log.
"""

import fcntl
import glob
import os
import re
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

_NETWORK = re.compile(
    r"nfs|cifs|smb|lustre|gpfs|beegfs|ceph|gluster|panfs|afs|9p|fuse\.|weka|vbox|virtiofs|dav"
    r"|gfs2|ocfs2|pvfs"
)
_JOURNAL_MODE_BYTE, _WAL = 18, b"\x02"  # in the file's header

Identity = tuple[int, int] | None


def on_network(path: Path) -> bool:
    """Whether other hosts may open the file. WAL's shared memory does not reach them."""
    import psutil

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


def _writable(path: Path) -> bool:
    return os.access(path, os.W_OK, effective_ids=True)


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

    def remove_foreign_side_files(self) -> None:
        """Another program's reader may have left side files that the owner cannot write."""
        log = _status(self.log)
        foreign = any(each.exists() and not _writable(each) for each in (self.log, self.index))
        if foreign and not (log and log.st_size):
            for each in (self.log, self.index):
                with suppress(OSError):
                    each.unlink()

    def reading_access(self) -> Access:
        """Only the file's owner may cause side files to be made."""
        if self.writable() and os.geteuid() in (0, self.path.stat().st_uid):
            return READ_WRITE  # a reader that could not write would not tidy them away
        if (self.log.exists() and self.index.exists()) or not self._in_wal_mode():
            return Access("mode=ro")
        if (log := _status(self.log)) and log.st_size:
            # In exclusive mode SQLite keeps the log's index in memory.
            return Access("mode=ro&vfs=unix-none", ("locking_mode = exclusive",), locks=False)
        return Access("immutable=1", locks=False)

    def _in_wal_mode(self) -> bool:
        with self.path.open("rb") as file:
            file.seek(_JOURNAL_MODE_BYTE)
            return file.read(1) == _WAL

    def version(self) -> object:
        """A value that changes when anybody opens the log, or writes to the file."""
        return [
            status and (status.st_ino, status.st_size, status.st_mtime_ns)
            for status in map(_status, (self.path, self.log, self.index))
        ]

    def identities(self) -> dict[Path, Identity]:
        return {
            each: found for each in (self.path, self.log, self.index) if (found := identity(each))
        }

    def has_other_names(self) -> bool:
        status = _status(self.path)
        return status is not None and status.st_nlink > 1
