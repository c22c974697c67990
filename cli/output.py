"""Printing: results on stdout, and notices on stderr."""

import io
import json
import os
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import islice
from typing import Any

from evodb.bar import clear_bars
from evodb.text import brief, clean
lazy from evodb.audit.answers import as_json

from .streams import reserve_stdout


def set_encodings() -> None:
    """Files and pipes get UTF-8 in every locale, so that no data is lost. A terminal keeps its
    own encoding, and gets an escape for each character that it cannot show."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            encoding = stream.encoding if stream.isatty() else "utf-8"
            stream.reconfigure(encoding=encoding, errors="backslashreplace")


def drop_output() -> None:
    """Its reader has left, and Python would complain at the last flush."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


@contextmanager
def reader_may_leave() -> Iterator[None]:
    """Once a run has ended, it is no failure that `head` wants no more of the output."""
    try:
        yield
    except BrokenPipeError:
        drop_output()


def say(*lines: str) -> None:
    clear_bars()
    print(*map(clean, lines), sep="\n")


def notice(text: str) -> None:
    clear_bars()
    print(*map(clean, text.splitlines()), sep="\n", file=sys.stderr)


def shown(value: Any, width: int = 0) -> str:
    """As `brief`, for a cell: None is empty, and a formula that may be cut has fewer digits."""
    if isinstance(value, bytes):
        value = value.hex()
    digits = 4 if width and hasattr(value, "expression") else 6
    return "" if value is None else brief(value, digits, width)


def infeasibility(violation: float) -> str:
    return f" (infeasible by {violation:.4g})" if violation else ""


def scored(individual: Any) -> str:
    """Its fitness, with the objectives' names and any violation."""
    fitness = shown(individual.objectives or individual.fitness) or "none"
    return fitness + infeasibility(individual.violation)


def spans(numbers: Iterable[int]) -> str:
    """Rising numbers, as in `0-4, 7`."""
    ranges: list[range] = []
    for number in numbers:
        start = ranges.pop().start if ranges and ranges[-1].stop == number else number
        ranges.append(range(start, number + 1))
    return ", ".join(f"{each[0]}-{each[-1]}" if len(each) > 1 else str(each[0]) for each in ranges)


def table(names: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    """Aligned columns, with numbers to the right. Long output is aligned a page at a time."""
    remaining, widths, header = iter(rows), list(map(len, names)), [list(names)]
    while (page := list(islice(remaining, 1000))) or header:
        right = [any(isinstance(row[k], int | float) for row in page) for k in range(len(names))]
        cells = header + [[clean(shown(value)) for value in row] for row in page]
        widths = [max(width, *(len(row[k]) for row in cells)) for k, width in enumerate(widths)]
        for row in cells:
            padded = [
                cell.rjust(width) if to_right else cell.ljust(width)
                for cell, width, to_right in zip(row, widths, right, strict=True)
            ]
            say("  ".join(padded).rstrip())
        header = []


def limited(names: Sequence[str], rows: Iterable[Sequence[Any]], limit: int) -> None:
    """A table of the first rows, and a line that says if some were left out."""
    remaining = iter(rows)
    table(names, islice(remaining, limit or None))
    if next(remaining, None) is not None:
        say("… and more; --limit 0 prints all")


def records(rows: Iterable[Any], names: Sequence[str], limit: int = 0) -> None:
    """A `limited` table whose columns are the attributes `names` of each row."""
    limited(names, ([getattr(row, name) for name in names] for row in rows), limit)


def document(fields: Mapping[str, Any] | Iterable[Any]) -> None:
    """One JSON document. Iterators are written as they come."""
    stdout = reserve_stdout()

    def write(value: Any) -> None:
        if isinstance(value, Iterator):
            stdout.write("[")
            for number, row in enumerate(value):
                separator = ",\n" if number else ""
                stdout.write(separator + json.dumps(as_json(row)))
            stdout.write("]")
        elif isinstance(value, Mapping):
            stdout.write("{")
            for number, (name, each) in enumerate(value.items()):
                separator = ", " if number else ""
                stdout.write(f"{separator}{json.dumps(name)}: ")
                write(each)
            stdout.write("}")
        else:
            stdout.write(json.dumps(as_json(value)))

    if stdout.isatty():
        clear_bars()
    write(fields)
    print(file=stdout)
