"""The errors that users are meant to read."""

from collections.abc import Iterable
from difflib import get_close_matches


class EvodbError(ValueError):
    """Bad input or a refused request. The message is one line that names the cause."""


class RunStopped(EvodbError):
    """A run paused or failed. Nothing is lost: it can be resumed once the cause is mended."""


def unknown(what: str, name: str, known: Iterable[str]) -> EvodbError:
    """The error for a misspelt name, which names the nearest known one."""
    nearest = get_close_matches(name, list(known), n=1, cutoff=0)
    hint = f"; the nearest is {nearest[0]!r}" if nearest else ""
    return EvodbError(f"unknown {what} {name!r}{hint}")
