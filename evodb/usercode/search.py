"""Find the files that some words name, and those that the scripts among them name in turn.

Reading the code costs a call nothing, and also finds what a C library or another program opens.
"""

import os
import re
import sys
import tempfile
from collections.abc import Iterator
from contextlib import suppress
from fnmatch import fnmatchcase
from itertools import islice
from pathlib import Path

from evodb.usercode import files
from evodb.usercode.loading import is_users_file
from evodb.usercode.words import Words

_SYSTEM = re.compile("/(proc|sys|usr|bin|etc|dev(?!/shm/.))/")
_ENDING = re.compile(r"([_-][\w-]*)?(\.[A-Za-z]\w*)+")  # of a name that is put together
_GLOB = re.compile(r"[^/]*\*[^/]*\.\w+")
_MOST_FOLDERS = 200
_MOST_FILES = 2000  # that are taken from one folder without being named in full


class Search:
    """`words` grows by those of each script that is found."""

    def __init__(self, words: Words) -> None:
        self.words = words
        self._homes = tuple(words.folders)
        self._read: set[Path] = set()

    def named_files(self) -> set[Path]:
        while True:
            found = set(filter(self._may_be_input, self._candidates()))
            if not (unread := found - self._read):
                return found
            self._read |= unread
            for path in unread:
                with suppress(OSError):
                    self.words.add_script(path)

    def _candidates(self) -> Iterator[Path]:
        texts, homes = self.words.texts, self.words.folders
        folders = self._folders()
        # "cases/wing_" may be the start of a name in the folder "cases".
        names = {text.rpartition("/")[2] for text in texts}
        starts = tuple(name for name in names if len(name) > 1)
        endings = tuple(filter(_ENDING.fullmatch, names))
        globs = list(filter(_GLOB.fullmatch, names))
        paths = [text for text in texts if "/" in text]
        for folder in folders:
            yield from (_joined(folder, text) for text in paths)
            is_named = not any(home.is_relative_to(folder) for home in homes)
            listing = _listing(folder)
            yield from (folder / name for name in texts.intersection(listing))
            matching = (
                folder / name
                for name in listing
                if (name.endswith(endings) and (is_named or name.startswith(starts)))
                or any(fnmatchcase(name, each) for each in globs)
            )
            is_read_whole = is_named and self.words.reads_folders
            yield from islice(_all_in(folder) if is_read_whole else matching, _MOST_FILES)
        yield from self._modules(folders)

    def _folders(self) -> set[Path]:
        """Those of the code, and those that its words name from there."""
        texts = self.words.texts
        names = {
            *texts,
            *(text.rpartition("/")[0] for text in texts if not Path(text).is_file()),
        } - {""}
        folders: set[Path] = set()
        newest = set(self.words.folders)
        while newest and len(folders) < _MOST_FOLDERS:
            folders |= newest
            # Only the code's own folders lead upwards, or ".." would lead to the root.
            inner = {_joined(folder, name) for folder in newest for name in names}
            newest = set(filter(self._may_hold_inputs, inner)) - folders
            names = {name for name in names if ".." not in name}
        return folders

    def _modules(self, folders: set[Path]) -> Iterator[Path]:
        if not self.words.modules:
            return
        search_path = [*os.environ.get("PYTHONPATH", "").split(os.pathsep), *sys.path]
        for folder in folders | {Path(each).resolve() for each in search_path if each}:
            if is_users_file(str(folder)):
                for module in self.words.modules:
                    yield folder / f"{module}.py"
                    yield folder / module / "__init__.py"

    def _may_hold_inputs(self, path: Path) -> bool:
        if not path.is_dir():
            return False
        is_shared = path == path.parent or str(path) == tempfile.gettempdir()
        return not is_shared and self._is_users(path)

    def _may_be_input(self, path: Path) -> bool:
        with suppress(OSError):
            return path.is_file() and self._is_users(path) and not files.is_record(path)
        return False

    def _is_users(self, path: Path) -> bool:
        if _SYSTEM.match(f"{path}/") and not any(map(path.is_relative_to, self._homes)):
            return False
        return is_users_file(str(path)) and not files.is_in_attempt(path)


def _joined(folder: Path, text: str) -> Path:
    return Path(os.path.normpath(folder / os.path.expanduser(text)))  # noqa: PTH111 (it may raise)


def _listing(folder: Path) -> list[str]:
    with suppress(OSError):
        return sorted(os.listdir(folder))  # noqa: PTH208 (paths are slow to make)
    return []


def _all_in(folder: Path) -> Iterator[Path]:
    for parent, inner, names in folder.walk():
        inner[:] = sorted(name for name in inner if not name.startswith((".", "__pycache__")))
        yield from (parent / name for name in sorted(names) if not name.startswith("."))
