"""Digests of the user's code and data, under labels that can say what changed.

A fingerprint follows what a function reaches: the user's own functions, classes and modules, and
the values in their globals, closures, defaults and attributes. Where it cannot tell whether
something is the same, it asks whether the user's source is untouched: if so the run goes on with a
notice, and if not it is refused. It does not see:

- the code of installed packages, or of compiled extensions;
- files, environment variables and whatever else is read during a call, or what a command's
  script imports (name such files in `depends_on`).

Code is compared as bytecode, so a new minor version of Python counts as a change.
"""

import logging
import os
import sys
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from evodb.errors import listing
from evodb.usercode import files
from evodb.usercode.digests import ABSENT, Digests, Stored, digest
from evodb.usercode.programs import find_program, named_path
from evodb.usercode.reach import ASSIGNED, digests_of
from evodb.usercode.sources import Sources

SEARCH_CODE = "search: "  # begins the labels of code that is not the fitness
TABLE_LABEL = "the training table"
_SOURCES = "sources"  # every run with code has this label, unless 0.1.0 stored it
_DATA_LABELS = (TABLE_LABEL, "command", "file ", "folder ")
_UNRECORDED_SECONDS = 2  # how long a killed run may have lived after its last commit

# For a label and an exact digest that a run in this process left behind, what that run began with.
# A cache that one run has filled is thus no change to the next.
_before_run: dict[tuple[str, str], Digests] = {}


@dataclass
class Comparison:
    """How the code and data differ from what a run knew."""

    changed: list[str] = field(default_factory=list)  # labels; unless empty, the run is refused
    doubtful: list[str] = field(default_factory=list)  # what may or may not have changed
    transient: list[str] = field(default_factory=list)  # what differs in every process
    stored: Stored = field(default_factory=dict)  # what the run is to know if it goes on

    def announce(self) -> list[tuple[str, str]]:
        """Tell the user what was not compared. Returns the same as notes for the run."""
        log = logging.getLogger("evodb")
        if self.doubtful and not self.changed:
            notice = "Going on, but cannot tell whether this changed: %s. If it did, use `fork`."
            log.warning(notice, listing(self.doubtful))
        if self.transient and not self.changed:
            notice = "Not comparing times, temporary names and random states in: %s."
            log.info(notice, listing(self.transient))
        uncompared = self.doubtful + self.transient
        return [("not compared", ", ".join(uncompared))] if uncompared else []


class Fingerprint:
    """The user's code as it is in memory, and their data, at the time when this is made.

    `fitness` is what scores, and `search` the user's operators by name. `folder` is the
    experiment's, in which `command` is looked up. `table` is the training table's digest.
    """

    def __init__(
        self,
        *,
        fitness: list[Any],
        search: dict[str, Any],
        depends_on: Iterable[str | Path],
        folder: Path,
        command: list[str] | None = None,
        table: str | None = None,
    ) -> None:
        self._fitness, self._search = fitness, search
        entries = [files.read(Path(path)) for path in depends_on]
        self._data = _of_files(entries) | _of_command(command or [], folder)
        if table:
            self._data[TABLE_LABEL] = table
        self._folders = {
            _label(entry): files.Folder(entry, folder)
            for entry in entries
            if entry.children is not None
            if digest([entry.digest]) == self._data[_label(entry)]  # no other has its name
        }
        self._code = self._read_code()
        conclusive = all(each.conclusive for each in self._code.values())
        self._sources = Sources({}) if conclusive else Sources.read()

    def _read_code(self) -> dict[str, Digests]:
        code = {}
        if self._fitness:
            code = digests_of(self._fitness[0] if len(self._fitness) == 1 else self._fitness)
        if self._search:
            code |= {SEARCH_CODE + label: each for label, each in digests_of(self._search).items()}
        return code

    def _states(self, label: str) -> list[Digests]:
        """A label's digests as they were before any run in this process, and as they are."""
        now = self._code.get(label, ABSENT)
        before = _before_run.get((label, now.exact))
        return [before, now] if before else [now]

    def stored(self) -> Stored:
        """What a new run keeps. Each label's first digest is the same for the same code."""
        stored = {label: [each] for label, each in self._data.items()}
        for label, folder in self._folders.items():
            stored[label] += folder.listing()
        for label in self._code:
            stored[label] = _distinct(each for state in self._states(label) for each in state.all)
        if self._code:
            stored[_SOURCES] = self._sources.stored()
        return stored

    def after_run(self, stored: Stored) -> Stored:
        """Accept also what the code has made of itself, as by filling a cache of its own."""
        stored, after = dict(stored), self._read_code()
        for label in self._code | after:
            now = after.get(label, ABSENT)
            if now != self._code.get(label, ABSENT):
                stored[label] = _distinct([*stored.get(label, ABSENT.all), *now.all])
                if now is not ABSENT:
                    _before_run[label, now.exact] = self._states(label)[0]
        return stored

    def compare(self, stored: Stored, heartbeat: float, killed: bool) -> Comparison:
        """Compare with what a run stored, whose last commit was at `heartbeat`."""
        comparison = Comparison(stored=self.stored())
        run_ended = heartbeat + _UNRECORDED_SECONDS if killed else heartbeat
        stored = self._with_folders_renamed(stored)
        for label in stored | comparison.stored:
            known = stored.get(label, ABSENT.all)
            if label.startswith(_DATA_LABELS):
                self._compare_data(label, known, run_ended, comparison)
            elif _SOURCES not in stored:
                self._compare_with_0_1_0(label, known, comparison)
            elif label != _SOURCES:
                self._compare_code(label, known, stored[_SOURCES], comparison)
        if _SOURCES in stored and not comparison.changed:
            for label in stored.keys() - {_SOURCES}:
                if not label.startswith(_DATA_LABELS):  # the code as it first was stays accepted
                    present = comparison.stored.get(label, ABSENT.all)
                    comparison.stored[label] = _distinct([*stored[label][:3], *present])
        return comparison

    def _with_folders_renamed(self, stored: Stored) -> Stored:
        """A folder under another name is still held against what it was."""
        gone = [each for each in stored if each.startswith("folder ") and each not in self._data]
        new = [each for each in self._folders if each not in stored]
        names = dict(zip(gone, new, strict=False))
        return {names.get(label, label): known for label, known in stored.items()}

    def _compare_data(
        self, label: str, known: list[str], run_ended: float, comparison: Comparison
    ) -> None:
        if self._data.get(label) == known[0]:
            return
        folder = self._folders.get(label)
        if not (folder and folder.is_workplace and known[0]):
            comparison.changed.append(label)
            return
        edited, doubtful = folder.changes(known[1:], run_ended)
        comparison.changed += [f"{name} in {label}" for name in edited]
        comparison.doubtful += [f"{name} in {label}" for name in doubtful]
        if not edited:
            comparison.stored[label] = [known[0], *folder.listing(known[1:])]

    def _compare_code(
        self, label: str, known: list[str], sources: list[str], comparison: Comparison
    ) -> None:
        state = _closest(self._states(label), known)
        if state.exact in known and not state.opaque:
            return
        if state.exact not in known and state.essential not in known:
            comparison.changed.append(label)
        elif state.exact not in known and state.detailed not in known:
            may_vary = state.essential == ASSIGNED or self._sources.may_shuffle(sources)
            if may_vary and not self._sources.edited(sources):
                comparison.doubtful.append(label)
            else:
                comparison.changed.append(label)
        elif state.opaque:
            described = f"{' and '.join(state.opaque)} in {label}"
            if self._sources.edited(sources):
                comparison.changed.append(f"the source, with no way to check the {described}")
            else:
                comparison.doubtful.append(described)
        elif state.transient and self._sources.edited(sources):
            comparison.doubtful.append(label)
        elif state.transient:
            comparison.transient.append(label)

    def _compare_with_0_1_0(self, label: str, known: list[str], comparison: Comparison) -> None:
        """0.1.0 stored one digest for a label, and had no label for much that has one now."""
        state = _closest(self._states(label), known)
        if label == _SOURCES or state.essential == ASSIGNED:
            return
        if state.exact in known or state.essential in known:
            if state.opaque:
                comparison.doubtful.append(label)
        elif state.irregular or known == ABSENT.all:
            comparison.doubtful.append(label)
        else:
            comparison.changed.append(label)


def _closest(states: list[Digests], known: list[str]) -> Digests:
    return max(states, key=lambda state: [each in known for each in reversed(state.all)])


def _distinct(digests: Iterable[str]) -> list[str]:
    return list(dict.fromkeys(digests))


def _of_command(command: list[str], folder: Path) -> dict[str, str]:
    """Digests of a command's words and of the files, not folders, that they name."""
    if not command:
        return {}
    program = find_program(command, folder)
    installed = str(program.parent) in [*os.get_exec_path(), str(Path(sys.executable).parent)]
    named = [named_path(argument, folder) for argument in command[1:]]
    words = [program.name, *(text + (path.name if path else "") for text, path in named)]
    paths = [path for _, path in named if path and path.is_file()]
    if not installed or program.parent == folder.absolute():
        paths.append(program)
    return {"command": digest(words)} | _of_files(map(files.read, paths))


def _of_files(entries: Iterable[files.Entry]) -> dict[str, str]:
    found = defaultdict(list)
    for entry in entries:
        found[_label(entry)].append(entry.digest)
    return {label: digest(digests) for label, digests in found.items()}


def _label(entry: files.Entry) -> str:
    return f"{'file' if entry.children is None else 'folder'} {entry.path.name}"
