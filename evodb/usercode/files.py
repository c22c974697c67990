"""Digests of the files and folders that a run depends on, and what has changed in a folder."""

import re
import stat
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from xxhash import xxh3_128
lazy import psutil

from evodb.errors import EvodbError
from evodb.marks import ATTEMPT_FOLDER, MARK
from evodb.usercode.objects import digest

_MOST_LISTED = 100  # files; a subfolder that has more is listed as one entry
_JOB_LOG = re.compile(r"(nohup|slurm-.*)\.out|.*\.[oe]\d+")  # as batch systems name them
_LOG = "log"  # stands for the digest of a file that is certainly an output
_LOG_NAME = re.compile(r".*\.(out|err)|(.*[._-])?(log|stdout|stderr)(\.txt)?")  # may be data too
_SIDE_FILE = re.compile(r"(.*)-(wal|shm|journal|run\d+\.lock)")


@dataclass
class Entry:
    """A file or a folder, as it is now."""

    path: Path
    digest: str
    modified: float  # for a folder, the latest time of it or anything in it
    children: list[Entry] | None = None  # None for a file

    def listed(self, prefix: str = "") -> dict[str, Entry]:
        """The files in this folder, by their paths within it."""
        entries = {}
        for child in self.children or ():
            name = prefix + child.path.name
            inner = child.listed(f"{name}/")
            if child.children is None or len(inner) > _MOST_LISTED:
                entries[name] = child
            else:
                entries |= inner
        return entries


def read(path: Path, with_records: bool = False) -> Entry:
    """A file, or a folder without its hidden files and bytecode.

    The records that evodb wrote there, such as databases, count only if they are asked for.
    """
    try:
        return _read(path.absolute(), with_records, ancestors=())
    except OSError as error:
        raise EvodbError(f"cannot read {error.filename}: {error.strerror}") from None


def _read(path: Path, with_records: bool, ancestors: tuple[Path, ...]) -> Entry:
    status = path.stat()
    if not stat.S_ISDIR(status.st_mode):
        hasher = xxh3_128()
        if stat.S_ISREG(status.st_mode):  # reading a pipe would empty it, or wait for ever
            with path.open("rb") as file:
                while block := file.read(1 << 20):
                    hasher.update(block)
        return Entry(path, hasher.hexdigest(), status.st_mtime)
    ancestors = (*ancestors, path.resolve())
    children = []
    for child in sorted(path.iterdir()):
        with suppress(FileNotFoundError):  # another process has removed it meanwhile
            counts = _is_visible(child) and (with_records or not is_record(child))
            if counts and child.resolve() not in ancestors:
                children.append(_read(child, with_records, ancestors))
    contents = digest([(child.path.name, child.digest) for child in children])
    modified = max([status.st_mtime, *(child.modified for child in children)])
    return Entry(path, contents, modified, children)


def _is_visible(path: Path) -> bool:
    is_hidden = path.name.startswith(".") or path.name == "__pycache__"
    return not is_hidden and (path.is_dir() or path.is_file())


def is_record(path: Path) -> bool:
    if path.is_dir():
        return ATTEMPT_FOLDER.fullmatch(path.name) is not None
    side_file = _SIDE_FILE.fullmatch(path.name)
    database = path.with_name(side_file[1]) if side_file else path
    return _is_database(database) or _is_report(path)


def is_in_attempt(path: Path) -> bool:
    return any(map(ATTEMPT_FOLDER.fullmatch, path.parts))


def is_named_like_a_log(name: str) -> bool:
    return _LOG_NAME.fullmatch(name.rpartition("/")[2]) is not None


def _is_database(path: Path) -> bool:
    """Whether this is a database of evodb's. A new one has its tables only in its log."""
    if not _start(path, 16).startswith(b"SQLite format 3"):
        return False
    return any(b"run_records" in _start(each, 1 << 20) for each in (path, Path(f"{path}-wal")))


def _is_report(path: Path) -> bool:
    return path.suffix.lower() in (".html", ".png", ".svg") and MARK.encode() in _start(path, 1024)


def _start(path: Path, size: int) -> bytes:
    with suppress(FileNotFoundError):
        if path.is_file():
            with path.open("rb") as file:
                return file.read(size)
    return b""


def is_workplace(folder: Path, experiment_folder: Path) -> bool:
    """Whether the user works in this folder, so that it collects outputs as well as inputs."""
    places = (Path.cwd(), experiment_folder.resolve())
    is_around = any(place.is_relative_to(folder.resolve()) for place in places)
    return is_around or any(map(_is_database, folder.iterdir()))


class Workplace:
    """A folder whose files are judged one by one, since some of them may be outputs."""

    def __init__(self, entry: Entry) -> None:
        self.path, self.files = entry.path, entry.listed()
        self.digests = {".": "folder"}  # so that even an empty workplace has a listing
        written = _files_being_written()
        for name, each in self.files.items():
            is_log = _JOB_LOG.fullmatch(each.path.name) or each.path.resolve() in written
            self.digests[name] = _LOG if is_log else each.digest[:12]

    def changes(self, known: dict[str, str], run_ended: float) -> tuple[list[str], list[str]]:
        """The inputs that were edited or removed, and the files that may be inputs or outputs."""
        edited, doubtful = [], []
        for name in known | self.digests:
            old, new = known.get(name), self.digests.get(name)
            if old == new or _LOG in (old, new) or _is_database(self.path / name):
                continue
            if old is None or (new and _may_be_output(self.files[name], run_ended)):
                doubtful.append(name)
            else:
                edited.append(name)
        return edited, doubtful


def _may_be_output(entry: Entry, run_ended: float) -> bool:
    path = entry.path
    if path.suffix == ".py" or _start(path, 4).startswith((b"#!", b"\x7fELF")):
        return False
    return entry.modified <= run_ended or is_named_like_a_log(path.name)


def _files_being_written() -> set[Path]:
    """The files that this process has open for writing, such as its redirected output."""
    opened = psutil.Process().open_files()
    return {
        Path(each.path)
        for each in opened
        if each.fd in (1, 2) or getattr(each, "mode", "") in ("w", "a", "a+")  # Linux has modes
    }
