"""Digests of the files and folders that a run depends on, and what has changed in a folder."""

import re
import stat
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from xxhash import xxh3_128

from evodb.errors import EvodbError
from evodb.usercode.digests import digest, parse_listing

_MOST_LISTED = 100  # files; a subfolder that has more is listed as one entry
_LOG = "log"  # stands for the digest of a job's log
_LOG_NAME = re.compile(
    r".*\.(log|err|[oe]\d+)|(nohup|slurm-.*)\.out|(.*[._-])?(log|stdout|stderr)(\.txt)?"
)
_SIDE_FILE = re.compile(r"(.*)-(wal|shm|journal|run\d+\.lock)")
_ATTEMPT = re.compile(r"individual-\d+-generation-\d+-.*")


@dataclass
class Entry:
    """A file or a folder, as it is now."""

    path: Path
    digest: str
    modified: float  # for a folder, the latest time of any file in it
    children: list["Entry"] | None = None  # None for a file

    def listed(self, prefix: str = "") -> dict[str, "Entry"]:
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


def read(path: Path) -> Entry:
    """A file, or a folder without its hidden files, its bytecode and what evodb wrote there."""
    try:
        return _read(path.absolute(), ancestors=())
    except OSError as error:
        raise EvodbError(f"cannot read {error.filename}: {error.strerror}") from None


def _read(path: Path, ancestors: tuple[Path, ...]) -> Entry:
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
            if _counts(child) and child.resolve() not in ancestors:
                children.append(_read(child, ancestors))
    contents = digest([(child.path.name, child.digest) for child in children])
    return Entry(path, contents, max((child.modified for child in children), default=0), children)


def _counts(path: Path) -> bool:
    if path.name.startswith(".") or path.name == "__pycache__":
        return False
    if path.is_dir():
        return not _ATTEMPT.fullmatch(path.name)
    side_file = _SIDE_FILE.fullmatch(path.name)
    database = path.with_name(side_file[1]) if side_file else path
    return path.is_file() and not _is_database(database) and not _is_report(path)


def _is_database(path: Path) -> bool:
    """Whether this is a database of evodb's. A new one has its tables only in its log."""
    if not _start(path, 16).startswith(b"SQLite format 3"):
        return False
    return any(b"run_records" in _start(each, 1 << 20) for each in (path, Path(f"{path}-wal")))


def _is_report(path: Path) -> bool:
    return path.suffix.lower() in (".html", ".png", ".svg") and b"made by evodb" in _start(
        path, 1024
    )


def _start(path: Path, size: int) -> bytes:
    with suppress(FileNotFoundError):
        if path.is_file():
            with path.open("rb") as file:
                return file.read(size)
    return b""


class Folder:
    """A folder of `depends_on`.

    The folder in which the user works also collects outputs, so its files are judged one by one.
    Any other folder must stay as it is.
    """

    def __init__(self, entry: Entry, experiment_folder: Path) -> None:
        self.entry, self.files = entry, entry.listed()
        here = entry.path.resolve()
        self.is_workplace = any(
            place.resolve().is_relative_to(here) for place in (Path.cwd(), experiment_folder)
        ) or any(map(_is_database, entry.path.iterdir()))
        written = _files_being_written()
        self.logs = {
            name
            for name, each in self.files.items()
            if each.path.resolve() in written
            or (_LOG_NAME.fullmatch(each.path.name) and not _is_program(each.path))
        }

    def listing(self, known: list[str] | None = None) -> list[str]:
        """A line "digest name" for each file of a workplace, or for each that is in `known`."""
        if not self.is_workplace:
            return []
        names = self.files.keys() & parse_listing(known) if known else self.files
        return [f"{self._short_digest(name)} {name}" for name in sorted(names)]

    def _short_digest(self, name: str) -> str:
        return _LOG if name in self.logs else self.files[name].digest[:12]

    def changes(self, listing: list[str], run_ended: float) -> tuple[list[str], list[str]]:
        """The files that have been edited or removed, and those that may be outputs or inputs."""
        if not listing:  # 0.1.0 kept only a digest of the whole, with the outputs in it
            later = [
                name
                for name, entry in self.files.items()
                if entry.modified > run_ended and name not in self.logs
            ]
            return later, ["the files"]
        known = parse_listing(listing)
        edited, doubtful = [], []
        for name, old in known.items():
            entry = self.files.get(name)
            if old == _LOG or (entry and entry.digest.startswith(old)):
                continue
            if entry is None:
                if not (self.entry.path / name).is_file():  # else it is a database by now
                    edited.append(name)
            elif _may_be_output(entry, run_ended):
                doubtful.append(name)
            else:
                edited.append(name)
        # A new file is taken for an output, unless it came after the run and joins a set of inputs.
        input_kinds = {_kind(name) for name in known if "/" in name}
        for name, entry in self.files.items():
            is_later = name not in known and entry.modified > run_ended
            if is_later and _kind(name) in input_kinds and name not in self.logs:
                doubtful.append(name)
        return edited, doubtful


def _may_be_output(entry: Entry, run_ended: float) -> bool:
    plausible = entry.modified <= run_ended or entry.path.suffix == ".out"
    return plausible and not _is_program(entry.path)


def _kind(name: str) -> tuple[Path, str]:
    return Path(name).parent, Path(name).suffix


def _is_program(path: Path) -> bool:
    return path.suffix == ".py" or _start(path, 4).startswith((b"#!", b"\x7fELF"))


def _files_being_written() -> set[Path]:
    """The files that this process has open for writing, such as its redirected output."""
    import psutil

    opened = psutil.Process().open_files()
    return {
        Path(each.path)
        for each in opened
        if each.fd in (1, 2) or getattr(each, "mode", "") in ("w", "a", "a+")  # Linux has modes
    }
