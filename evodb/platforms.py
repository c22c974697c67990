"""Where evodb can run. It needs POSIX file locks, signals and process groups."""

import sys

from evodb.errors import EvodbError


def require_posix() -> None:
    if sys.platform == "win32":
        raise EvodbError("evodb runs on Linux and macOS; on Windows, install it inside WSL")
