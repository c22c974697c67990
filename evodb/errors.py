"""The errors that users are meant to read."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from difflib import get_close_matches

_spellings: dict[str, str] = {}  # for the whole process, since the writer's thread has messages too


class EvodbError(ValueError):
    """Bad input or a refused request. The message is one line that names the cause."""


class RunStopped(EvodbError):
    """A run paused or failed. Nothing is lost: it can be resumed once the cause is mended."""


class EvaluationError(EvodbError):
    """A recorded function raised in a worker, or returned no score. This has its traceback."""


class DamageError(EvodbError):
    """The record contradicts itself, from this generation and perhaps this individual on."""

    def __init__(self, generation: int, individual: int | None, problem: str) -> None:
        who = "" if individual is None else f", individual {individual}"
        super().__init__(f"generation {generation}{who}: {problem}")
        self.generation, self.individual, self.problem = generation, individual, problem

    def __reduce__(self) -> tuple[type[DamageError], tuple[int, int | None, str]]:
        return type(self), (self.generation, self.individual, self.problem)


def require(condition: object, message: str) -> None:
    if not condition:
        raise EvodbError(message)


def spelled(name: str) -> str:
    """A keyword or a function, for a message, as the caller would write it."""
    return _spellings.get(name, name)


@contextmanager
def spelling(spellings: Mapping[str, str]) -> Iterator[None]:
    """For a caller that has other names than Python's, as the command line does."""
    _spellings.update(spellings)
    try:
        yield
    finally:
        _spellings.clear()


def listing(names: list[str]) -> str:
    """The first few names, for a message."""
    shown = ", ".join(names[:5])
    return f"{shown} and {len(names) - 5} more" if len(names) > 5 else shown


def unknown(what: str, name: str, known: Iterable[str]) -> EvodbError:
    """The error for a misspelt name, which names the nearest known one."""
    nearest = get_close_matches(name, list(known), n=1, cutoff=0)
    hint = f"; the nearest is {nearest[0]!r}" if nearest else ""
    return EvodbError(f"unknown {what} {name!r}{hint}")
