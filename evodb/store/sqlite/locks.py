"""One driver a run, on SQLite: a lock on a file beside the database, which dies with its holder."""

import fcntl
import os
from contextlib import suppress
from pathlib import Path

from evodb.errors import EvodbError

_open: set[int] = set()


def _close_inherited() -> None:
    """A forked worker must not keep the run locked after the driver's death."""
    while _open:
        os.close(_open.pop())


os.register_at_fork(after_in_child=_close_inherited)


class RunLocks:
    def __init__(self, database: Path) -> None:
        self.database = database
        self.descriptors: dict[int, int] = {}

    def _path(self, run_id: int) -> Path:
        return Path(f"{self.database}-run{run_id}.lock")

    def acquire(self, run_id: int) -> bool:
        path = self._path(run_id)
        descriptor = os.open(path, os.O_RDWR | os.O_CREAT, 0o666)
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            # The last holder removes the file, so this may be a lock on a file that is gone.
            if os.path.samestat(os.fstat(descriptor), path.stat()):
                self.descriptors[run_id] = descriptor
                _open.add(descriptor)
                return True
        except BlockingIOError, FileNotFoundError:
            pass
        except OSError as error:
            os.close(descriptor)
            raise EvodbError(f"cannot lock {path} ({error.strerror}); use Postgres") from None
        os.close(descriptor)
        return False

    def release(self, run_id: int) -> None:
        descriptor = self.descriptors.pop(run_id)
        if descriptor in _open:
            with suppress(OSError):  # the folder may have been moved or made read-only
                if os.path.samestat(os.fstat(descriptor), self._path(run_id).stat()):
                    self._path(run_id).unlink()
            _open.remove(descriptor)
            os.close(descriptor)

    def release_all(self) -> None:
        for run_id in list(self.descriptors):
            self.release(run_id)

    def held(self, run_id: int) -> bool:
        try:
            with self._path(run_id).open("rb") as file:
                fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
        except FileNotFoundError:
            pass
        return False
