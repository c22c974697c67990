"""Digests of the user's code and data, under labels that can say what changed.

A fingerprint follows what a function reaches: the user's own functions, classes and modules, and
the values in their globals, closures, defaults and attributes. It does not see:

- the code of installed packages, or of compiled extensions;
- files, environment variables and whatever else is read during a call, or what a command's
  script imports (name such files in `depends_on`);
- what is reached by a computed name, as with `eval` or `globals()`;
- variables that the reached code itself assigns with `global` or `nonlocal`, such as counters;
- the state of random generators, locks, connections and open files, or the order of a dict.

Code is compared as bytecode, so a new minor version of Python counts as a change. So does a list
or dict that the function has filled since the last fingerprint. Files are compared byte by byte.
"""

import os
import sys
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from xxhash import xxh3_128

from evodb.errors import EvodbError
from evodb.usercode.programs import find_program, named_path
from evodb.usercode.reach import Walk, digest


def of_function(function: Any) -> dict[str, str]:
    """The fingerprint of a function, or of any other object."""
    return Walk(function).digests()


def of_command(command: list[str], folder: Path) -> dict[str, str]:
    """The fingerprint of a command's words and of the files, not folders, that they name."""
    program = find_program(command, folder)
    installed = str(program.parent) in [*os.get_exec_path(), str(Path(sys.executable).parent)]
    named = [named_path(argument, folder) for argument in command[1:]]
    words = [program.name, *(text + (path.name if path else "") for text, path in named)]
    files = [path for _, path in named if path and path.is_file()]
    if not installed or program.parent == folder.absolute():
        files.append(program)
    return {"command": digest(words)} | of_files(files)


def of_files(paths: Iterable[str | Path]) -> dict[str, str]:
    """The fingerprint of files and folders. Hidden files and bytecode in a folder do not count."""
    found = defaultdict(list)
    for path in map(Path, paths):
        try:
            kind = "folder" if path.is_dir() else "file"
            found[f"{kind} {path.absolute().name}"].append(_contents(path))
        except OSError as error:
            raise EvodbError(f"cannot read {error.filename}: {error.strerror}") from None
    return {label: digest(digests) for label, digests in found.items()}


def _contents(path: Path) -> str:
    if path.is_dir():
        kept = (p for p in path.iterdir() if p.name[0] != "." and p.name != "__pycache__")
        return digest([(p.name, _contents(p)) for p in sorted(kept) if p.is_dir() or p.is_file()])
    hasher = xxh3_128()
    with path.open("rb") as file:
        while block := file.read(1 << 20):
            hasher.update(block)
    return hasher.hexdigest()
