"""The program and the files that a command names."""

import shutil
from pathlib import Path

from evodb.errors import EvodbError


def find_program(command: list[str], folder: Path) -> Path:
    """The program that a command starts: one in `folder`, or else one on the PATH."""
    if not command:
        raise EvodbError("the command is empty")
    name = command[0]
    found = shutil.which(folder.absolute() / name) or ("/" not in name and shutil.which(name))
    if found:
        return Path(found).absolute()  # resolving a link would leave a virtual environment
    if (folder / name).is_file():
        raise EvodbError(f"the program {name!r} is not executable")
    raise EvodbError(f"the program {name!r} is neither in {folder} nor on the PATH")


def named_path(argument: str, folder: Path) -> tuple[str, Path | None]:
    """Split "sim.py" or "--input=sim.py" into any option and the existing path that it names."""
    option = argument[: argument.find("=") + 1] if argument.startswith("-") else ""
    name = argument.removeprefix(option)
    path = folder.absolute() / name
    if name in ("", ".", "./") or not path.exists():
        return argument, None
    return option, path
