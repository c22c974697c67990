"""CSV in which text stays text."""

import csv
import re
from collections.abc import Iterable, Sequence
from typing import Any, TextIO

# What a spreadsheet would run: a sign or the like with more after it, unless it is a number.
_FORMULA = re.compile(r"(?![+-][\d.]+([eE][+-]?\d+)?$)\s*[=+\-@].|[\t\r]", re.DOTALL)


def _cell(value: Any) -> Any:
    if isinstance(value, str):
        return f"'{value}" if _FORMULA.match(value) else value
    return value.hex() if isinstance(value, bytes) else value


def write_csv(stream: TextIO, names: Sequence[str], rows: Iterable[Iterable[Any]]) -> None:
    writer = csv.writer(stream, lineterminator="\n")
    if names:  # or else these rows continue others
        writer.writerow(map(_cell, names))
    writer.writerows(map(_cell, row) for row in rows)


def unguarded(cell: str) -> str:
    """Text without the quote that `write_csv` puts before what looks like a formula."""
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell[1:]) else cell
