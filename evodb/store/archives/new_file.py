"""A new file that appears whole or not at all, and never in place of another."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from secrets import token_hex
from typing import BinaryIO


@contextmanager
def new_file(path: Path) -> Iterator[BinaryIO]:
    """Raises `FileExistsError` if the name is taken, at the start or by the end."""
    _require_free(path)
    partial = path.with_name(f"evodb-{token_hex(4)}.partial")
    nameless = _nameless_file(path.parent)
    try:
        with nameless or partial.open("xb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
            if nameless:
                os.link(f"/proc/self/fd/{file.fileno()}", path, follow_symlinks=True)
            else:
                _rename(partial, path)
    finally:
        if not nameless:
            partial.unlink(missing_ok=True)
    _sync_folder(path.parent)  # the user may delete the run next


def _require_free(path: Path) -> None:
    if path.exists(follow_symlinks=False):
        raise FileExistsError(path)


def _nameless_file(folder: Path) -> BinaryIO | None:
    """Linux has files of which even a kill leaves nothing, until they are given a name."""
    if not hasattr(os, "O_TMPFILE") or not Path("/proc/self/fd").is_dir():
        return None
    try:
        return os.fdopen(os.open(folder, os.O_TMPFILE | os.O_WRONLY, 0o666), "wb")
    except OSError:
        return None


def _rename(partial: Path, path: Path) -> None:
    try:
        os.link(partial, path)  # unlike a rename, this fails if the name is taken
    except OSError:  # or the file system has no links
        _require_free(path)
        partial.rename(path)


def _sync_folder(folder: Path) -> None:
    try:
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
    except OSError:  # not every file system can
        pass
