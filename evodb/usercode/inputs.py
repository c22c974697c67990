"""The files and environment variables that a fitness names, and so may read when it is called.

Some of those files are its outputs. They give themselves away by changing while the run goes on.
"""

import os
import re
import sys
import time
from collections import Counter, defaultdict
from contextlib import suppress
from functools import lru_cache
from pathlib import Path, PurePath
from typing import Any

from evodb.errors import EvodbError
from evodb.usercode import files, transient
from evodb.usercode.objects import digest
from evodb.usercode.search import Search
from evodb.usercode.sources import source_digest
from evodb.usercode.words import WordWalk

# By name: "data.csv", "$SCALE", or "cases/*.csv" for very many files of one kind.
Digests = dict[str, str]

_OUTPUT = "output"  # stands for the digest of what the run itself changes
_ARGUMENTS = "sys.argv"
_EMPTY = "empty"
_MADE = "new "  # begins the name of a kind of file that the run makes
_MOST_LISTED = 100  # files of one kind
_MOST_READ = 256 << 20  # bytes under one name; past that, sizes and times stand for the contents
_LEAST_PAUSE, _PAUSE_FACTOR = 1.0, 200  # between looks: in seconds, and times what a look takes
_VARIABLE = re.compile(r"[A-Z][A-Z0-9_]+")
# These say where a job runs, or who runs it, and differ from one job to the next.
_INCIDENTAL = re.compile(
    r"(SLURM|PBS|LSB|SGE|JOB|EVODB|SSH|XDG|LC|OMPI|PMI)_.*|(OLD)?PWD|HOME|HOST(NAME)?|USER|LOGNAME"
    r"|SHELL|TERM|LANG|DISPLAY|TE?MP(DIR)?|(|LD_LIBRARY_|PYTHON)PATH"
    r"|.*(THREADS|DEVICES|TOKEN|KEY|SECRET|PASSWORD).*"
)


class Inputs:
    """`folder` is the experiment's. Files in `covered` are compared elsewhere."""

    def __init__(
        self, code: list[Any], command: list[str], folder: Path, covered: list[Path]
    ) -> None:
        self._code, self._command = code, command
        self._folder, self._working_folder = folder.resolve(), Path.cwd()
        self._covered = {path.resolve() for path in covered}
        self._search: Search | None = None
        self._latest: Digests | None = None  # at the last look during the run
        self._times_changed: Counter[str] = Counter()
        self._next_look = 0.0

    def read_code(self) -> Search:
        """Take in the code as it is now."""
        walk = WordWalk(self._code)
        self._covered |= walk.sources
        self._arguments = sys.argv[1:] if walk.reads_arguments else []
        for word in self._command:
            walk.words.add(word)
        if "-m" in self._command[:-1]:
            walk.words.add_module(f"{self._command[self._command.index('-m') + 1]}.__main__")
        # A command runs in a folder of its own, so the working folder is nothing to it.
        walk.words.folders.add(self._folder if self._command else self._working_folder)
        # Names count from the code's folder if they can, so that it may be moved.
        self._homes = sorted(walk.words.folders, key=lambda it: (it == self._working_folder, it))
        self._search = Search(walk.words)
        return self._search

    def mentions(self, word: str) -> bool:
        """Whether the code has this text, or one of the scripts that it names."""
        search = self._search or self.read_code()
        search.named_files()
        return word in search.words.texts

    def digests(self, known: Digests | None = None) -> Digests:
        """As they are now; with `known`, listed in the same way as those."""
        search = self._search or self.read_code()
        paths: dict[str, list[Path]] = defaultdict(list)
        for kind, members in self._files_by_kind(search).items():
            is_one_entry = len(members) > _MOST_LISTED if known is None else kind in known
            for name, path in members:
                paths[kind if is_one_entry else name].append(path)
        found = {
            name: _OUTPUT if known and known.get(name) == _OUTPUT else _digest_of(each)
            for name, each in paths.items()
            if known is None or name in known or _MADE + _kind(name) not in known
        }
        for name in sorted(search.words.texts & os.environ.keys()):
            if _VARIABLE.fullmatch(name) and not _INCIDENTAL.fullmatch(name):
                found[f"${name}"] = digest(os.environ[name].replace(str(self._homes[0]), ""))[:12]
        if self._arguments:
            found[_ARGUMENTS] = digest(self._arguments)[:12]
        return found

    def _files_by_kind(self, search: Search) -> dict[str, list[tuple[str, Path]]]:
        kinds, found = defaultdict(list), sorted(search.named_files())
        texts = map(os.path.expanduser, search.words.texts)
        places = tuple(text for text in texts if text.startswith("/") and text != "/")
        for path in found:
            name = self._name(path, places)
            if not _is_scratch(name) and path.resolve() not in self._covered:
                kinds[_kind(name)].append((name, path))
        return kinds

    def _name(self, path: Path, places: tuple[str, ...]) -> str:
        """Relative, unless the code spells out a place outside its folders."""
        for home in self._homes:
            if path.is_relative_to(home):
                return str(path.relative_to(home))
        if str(path).startswith(places):
            return str(path)
        return str(path.relative_to(self._homes[0], walk_up=True))

    def changes(self, known: Digests, killed: bool) -> tuple[list[str], list[str]]:
        """The labels of the inputs that differ, and of what differs but may be no input."""
        changed, doubtful, now = [], [], self.digests(known)
        input_kinds = {_kind(name) for name, each in known.items() if each != _OUTPUT}
        for name in known | now:
            if known.get(name) in (_OUTPUT, now.get(name)):
                continue
            is_lock = {known.get(name), now.get(name)} == {_EMPTY, None}
            # A new file may have been saved in the run's last moments, or after it, as a plot is.
            may_be_output = name not in known and (killed or _kind(name) not in input_kinds)
            if name == _ARGUMENTS:
                changed.append(name)
            elif name.startswith("$"):  # as many steer logging or name a server as set a parameter
                doubtful.append(f"variable {name[1:]}")
            elif name not in known and files.is_named_like_a_log(name):
                continue
            elif is_lock or may_be_output:
                doubtful.append(f"file {name}")
            else:
                changed.append(f"file {name}")
        return changed, doubtful

    @property
    def is_look_due(self) -> bool:
        return time.monotonic() >= self._next_look

    def with_outputs_marked(self, known: Digests) -> Digests:
        """Look at what has changed during the run; first when its first score has come.

        What is new, was changed by then or keeps changing is an output. A single later change is
        more likely the user's edit, and is left for a resume to refuse.
        """
        started, is_first = time.monotonic(), self._latest is None
        before, now = known if self._latest is None else self._latest, self.digests(known)
        marked = dict(known)
        for name in before | now:
            if name not in known:
                marked[name if name.startswith("$") else _MADE + _kind(name)] = _OUTPUT
            elif before.get(name) != now.get(name) and not name.endswith(".py"):
                self._times_changed[name] += 1
                if is_first or self._times_changed[name] > 1 or files.is_named_like_a_log(name):
                    marked[name] = _OUTPUT
        self._latest, ended = now, time.monotonic()
        self._next_look = ended + max(_LEAST_PAUSE, _PAUSE_FACTOR * (ended - started))
        return marked


def _is_scratch(name: str) -> bool:
    """Whether the file or its folder has another name in each process."""
    folder, _, file = name.rpartition("/")
    return any(transient.masked_text(part, "") != part for part in (f"{folder}/", file))


def _kind(name: str) -> str:
    path = PurePath(name)
    return str(path.with_name(f"*{path.suffix}"))


def _digest_of(paths: list[Path]) -> str:
    with suppress(OSError, EvodbError):
        statuses = [path.stat() for path in paths]
        if not (size := sum(each.st_size for each in statuses)):
            return _EMPTY
        if size > _MOST_READ:
            return digest([(each.st_size, int(each.st_mtime)) for each in statuses])[:12]
        versions = tuple((each.st_size, each.st_ctime_ns) for each in statuses)
        return _digest_of_contents(tuple(paths), versions)
    return "unreadable"


@lru_cache(maxsize=4096)
def _digest_of_contents(paths: tuple[Path, ...], versions: object) -> str:
    """`versions` only keeps the cache true."""
    contents = [
        source_digest(path.read_text(errors="replace"))
        if path.suffix == ".py"
        else files.read(path).digest
        for path in paths
    ]
    return digest(contents)[:12]
