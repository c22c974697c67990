"""Where a page or a picture may be written."""

from pathlib import Path

from evodb.errors import EvodbError
from evodb.marks import MARK
from evodb.settings import File

_SUFFIXES = (".html", ".png", ".svg")


def writable(destination: File) -> Path:
    """A path at which nothing is lost: a new file, or one that evodb drew."""
    path = Path(destination)
    if not path.parent.is_dir():
        raise EvodbError(f"there is no folder {path.parent}")
    if path.exists() and not _replaceable(path):
        raise EvodbError(
            f"{path} exists and is not a report or picture of evodb's; "
            "choose another name, or delete it first"
        )
    return path


def _replaceable(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        start = file.read(1024)
    if not start:  # an empty file of another kind may be a live database's log
        return path.suffix.lower() in _SUFFIXES
    return start.startswith((b"<!doctype html>", b"<?xml", b"\x89PNG")) and MARK.encode() in start
