"""Digests of the user's code and data, under labels that can say what changed.

The rule: a fingerprint digests all that the code reaches, and a difference is refused. What it
cannot settle is a doubt: an object that it cannot see into, a value that may differ in every
process, a file that may be an output. A doubt gets a warning if the user's source is untouched, and
is refused if not.

A fingerprint does not see:

- the code of installed packages, or of compiled extensions;
- what a call reads although neither the code nor its scripts name it (see `inputs`).

Code is compared as bytecode, so a new minor version of Python counts as a change.
"""

import logging
import os
import sys
import warnings
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from evodb.errors import listing
from evodb.usercode import files
from evodb.usercode.inputs import Inputs
from evodb.usercode.inspection import ABSENT, Inspection, Reading
from evodb.usercode.objects import digest
from evodb.usercode.programs import find_program, named_path
from evodb.usercode.reach import Walk
from evodb.usercode.sources import source_digests

SEARCH_CODE = "search: "  # begins the labels of code that is not the fitness
TABLE_LABEL = "the training table"
_DATA_LABELS = (TABLE_LABEL, "command", "file ", "folder ")
_SOURCES = "sources"  # a run with code has this label, unless 0.1.0 stored it
_INPUTS = "inputs"  # the label of the files and variables that the fitness names
_HASH_SEED = str(hash("evodb"))  # stands for what the order of a set depends on
_UNRECORDED_SECONDS = 2  # how long a killed run may have lived after its last commit

# By label. The first of each list is the same for the same code and data; runs are grouped by it.
Stored = dict[str, list[str]]

# For a label and a reading that a run in this process left behind, what that run began with.
# A cache that one run has filled is thus no change to the next.
_before_run: dict[tuple[str, Reading], Reading] = {}


@dataclass
class Comparison:
    """How the code and data differ from what a run knew."""

    changed: list[str] = field(default_factory=list)  # labels; unless empty, the run is refused
    doubtful: list[str] = field(default_factory=list)  # what may or may not have changed
    stored: Stored = field(default_factory=dict)  # what the run is to know if it goes on

    def announce(self) -> list[tuple[str, str]]:
        """Warn the user of what is in doubt. Returns the same as notes for the run."""
        if self.doubtful and not self.changed:
            notice = "Going on, but cannot tell whether this changed: %s. If it did, use `fork`."
            logging.getLogger("evodb").warning(notice, listing(self.doubtful))
        return [("not compared", ", ".join(self.doubtful))] if self.doubtful else []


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
        self._paths = [Path(path).absolute() for path in depends_on]
        entries = [files.read(path) for path in self._paths]
        self._data = _of_files(entries) | _of_command(command or [], folder)
        if table:
            self._data[TABLE_LABEL] = table
        self._workplaces = {
            _label(entry): files.Workplace(entry)
            for entry in entries
            if entry.children is not None and files.is_workplace(entry.path, folder)
            if digest([entry.digest]) == self._data[_label(entry)]  # no other has its name
        }
        self._code = self._read_code(_readings)
        self._inputs: Inputs | None = None
        if fitness or command:
            covered = [*self._paths, *_files_of_command(command or [], folder)]
            self._inputs = Inputs(fitness, command or [], folder, covered)
        may_doubt = self._workplaces or not all(each.is_certain for each in self._code.values())
        with warnings.catch_warnings(action="ignore"):  # Python has warned of this source before
            self._sources = source_digests() if may_doubt else {}

    def _read_code[T](self, read: Callable[[Any], dict[str, T]]) -> dict[str, T]:
        code = {}
        with warnings.catch_warnings(action="ignore"):  # some objects warn when they are pickled
            if self._fitness:
                code = read(self._fitness[0] if len(self._fitness) == 1 else self._fitness)
            if self._search:
                code |= {SEARCH_CODE + label: each for label, each in read(self._search).items()}
        return code

    def _original(self, label: str) -> Reading:
        """A label's reading before any run in this process."""
        now = self._code.get(label, ABSENT)
        return _before_run.get((label, now), now)

    def stored(self) -> Stored:
        """What a new run keeps."""
        stored = {label: [each] for label, each in self._data.items()}
        for label, workplace in self._workplaces.items():
            stored[label] += _as_lines(workplace.digests)
        stored |= {label: self._original(label).digests for label in self._code}
        if self._code or self._workplaces:
            stored[_SOURCES] = self._stored_sources()
        if self._inputs:
            stored[_INPUTS] = _stored_inputs(self._inputs.digests())
        return stored

    def _stored_sources(self) -> list[str]:
        return ["", _HASH_SEED, *_as_lines(self._sources)]  # "" keeps them out of the grouping

    def during_run(self, stored: Stored) -> Stored:
        """Accept that some of the named files are outputs. This seldom does any work."""
        if self._inputs and self._inputs.is_look_due:
            return _with_outputs_marked(stored, self._inputs)
        return stored

    def after_run(self, stored: Stored) -> Stored:
        """Accept also what the code has made of itself, as by filling a cache of its own."""
        stored, after = dict(stored), self._read_code(_readings)
        for label in self._code | after:
            now = after.get(label, ABSENT)
            if now != self._code.get(label, ABSENT):
                stored[label] = stored.get(label, ABSENT.digests)[:2] + now.digests
                if now is not ABSENT:
                    _before_run[label, now] = self._original(label)
        if self._inputs:
            self._inputs.read_code()
            return _with_outputs_marked(stored, self._inputs)
        return stored

    def compare(self, stored: Stored, heartbeat: float, killed: bool) -> Comparison:
        """Compare with what a run stored, whose last commit was at `heartbeat`."""
        comparison = Comparison(stored=self.stored())
        stored = self._with_workplaces_renamed(stored)
        run_ended = heartbeat + _UNRECORDED_SECONDS if killed else heartbeat
        self._compare_data(stored, run_ended, comparison)
        if self._inputs and _INPUTS in stored:
            changed, doubtful = self._inputs.changes(_from_lines(stored[_INPUTS][1:]), killed)
            comparison.changed += changed
            comparison.doubtful += doubtful
        elif self._inputs:
            stored = stored | {_INPUTS: comparison.stored[_INPUTS]}
        if _SOURCES not in stored:
            self._compare_code_of_0_1_0(stored, comparison)
            return comparison
        _, hash_seed, *sources = stored[_SOURCES]
        self._compare_code(stored, hash_seed == _HASH_SEED, comparison)
        known = _from_lines(sources)
        is_edited = any(known.get(name, now) != now for name, now in self._sources.items())
        if is_edited and comparison.doubtful and not comparison.changed:
            unchecked = listing(comparison.doubtful)
            comparison.changed.append(f"the source, with no way to check {unchecked}")
        if not comparison.changed:
            comparison.stored = stored | {_SOURCES: self._stored_sources()}
        return comparison

    def _with_workplaces_renamed(self, stored: Stored) -> Stored:
        """A folder under another name is still held against what it was."""
        gone = [each for each in stored if each.startswith("folder ") and each not in self._data]
        new = [each for each in self._workplaces if each not in stored]
        names = dict(zip(gone, new, strict=False))
        return {names.get(label, label): known for label, known in stored.items()}

    def _compare_data(self, stored: Stored, run_ended: float, comparison: Comparison) -> None:
        for label in stored | self._data:
            whole, *lines = stored.get(label, [""])
            if not label.startswith(_DATA_LABELS) or self._data.get(label) == whole:
                continue
            if label in self._workplaces and lines:
                edited, doubtful = self._workplaces[label].changes(_from_lines(lines), run_ended)
                comparison.changed += [f"{name} in {label}" for name in edited]
                comparison.doubtful += [f"{name} in {label}" for name in doubtful]
            elif lines or self._folder_digest_of_0_1_0(label) != whole:
                comparison.changed.append(label)

    def _folder_digest_of_0_1_0(self, label: str) -> str | None:
        """It took in databases and reports too."""
        paths = [path for path in self._paths if f"folder {path.name}" == label]
        return _of_files(files.read(path, with_records=True) for path in paths).get(label)

    def _compare_code(self, stored: Stored, same_hash_seed: bool, comparison: Comparison) -> None:
        for label in _code_labels(stored | self._code):
            known = stored.get(label, ABSENT.digests)
            now, original = self._code.get(label, ABSENT), self._original(label)
            # A dict that is made from a set has another order under another hash seed.
            may_vary = now.transient or original.transient or not same_hash_seed
            if now.exact in known or original.exact in known:
                comparison.doubtful += [f"{name} in {label}" for name in now.opaque]
            elif may_vary and (now.steady in known or original.steady in known):
                comparison.doubtful.append(label)
            else:
                comparison.changed.append(label)

    def _compare_code_of_0_1_0(self, stored: Stored, comparison: Comparison) -> None:
        """Refuse what 0.1.0 would have refused. What it did not look at is in doubt."""
        digests = self._read_code(_digests_of_0_1_0)
        for label in _code_labels(stored | digests):
            if digests.get(label, "") not in stored.get(label, []):
                comparison.changed.append(label)
        for label, now in self._code.items():
            if now.steady != digests.get(label) or now.transient or now.opaque:
                comparison.doubtful.append(label)


def _readings(root: Any) -> dict[str, Reading]:
    return Inspection(root).readings()


def _digests_of_0_1_0(root: Any) -> dict[str, str]:
    walk = Walk(root)
    return {label: each for label, each in walk.digests().items() if label not in walk.assigned}


def _code_labels(labels: Iterable[str]) -> list[str]:
    return [label for label in labels if not label.startswith((_SOURCES, _INPUTS, *_DATA_LABELS))]


def _stored_inputs(digests: dict[str, str]) -> list[str]:
    return ["", *_as_lines(digests)]  # outputs are among them, so they are kept out of the grouping


def _with_outputs_marked(stored: Stored, inputs: Inputs) -> Stored:
    marked = inputs.with_outputs_marked(_from_lines(stored.get(_INPUTS, [])[1:]))
    return stored | {_INPUTS: _stored_inputs(marked)}


def _as_lines(digests: dict[str, str]) -> list[str]:
    return [f"{each} {name}" for name, each in digests.items()]


def _from_lines(lines: list[str]) -> dict[str, str]:
    return {name: each for each, _, name in (line.partition(" ") for line in lines)}


def _of_command(command: list[str], folder: Path) -> dict[str, str]:
    """Digests of a command's words and of the files, not folders, that they name."""
    if not command:
        return {}
    program = find_program(command, folder)
    named = [named_path(argument, folder) for argument in command[1:]]
    words = [program.name, *(text + (path.name if path else "") for text, path in named)]
    paths = _files_of_command(command, folder)
    return {"command": digest(words)} | _of_files(map(files.read, paths))


def _files_of_command(command: list[str], folder: Path) -> list[Path]:
    if not command:
        return []
    program = find_program(command, folder)
    installed = str(program.parent) in [*os.get_exec_path(), str(Path(sys.executable).parent)]
    named = [named_path(argument, folder) for argument in command[1:]]
    paths = [path for _, path in named if path and path.is_file()]
    if not installed or program.parent == folder.absolute():
        paths.append(program)
    return paths


def _of_files(entries: Iterable[files.Entry]) -> dict[str, str]:
    found = defaultdict(list)
    for entry in entries:
        found[_label(entry)].append(entry.digest)
    return {label: digest(digests) for label, digests in found.items()}


def _label(entry: files.Entry) -> str:
    return f"{'file' if entry.children is None else 'folder'} {entry.path.name}"
