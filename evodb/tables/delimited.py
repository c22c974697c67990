"""Text files as rows of cells."""

import csv
import io
import re
from collections.abc import Collection, Iterable, Iterator
from itertools import islice
from statistics import mode
from typing import NamedTuple

import chardet

from evodb.errors import EvodbError
from evodb.tables.cells import fold, is_number, is_word
from evodb.tables.layout import Row
from evodb.tables.limits import check_size

SEPARATORS = "\t,;| "  # a space stands for any run of spaces and tabs
SAMPLE_LINES = 60
# A table has too few letters to tell one-byte encodings apart, so only the commonest is offered.
ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252", "cp932")
# Lines of plain ASCII say nothing about the encoding, and would drown the few letters that do.
ASCII_LINES = re.compile(rb"(?<![^\r\n])[^\0\r\n\x80-\xff]*+(?:[\r\n]|\Z)")


def read_rows(
    source: str, content: bytes, expected: Collection[str], notes: list[str]
) -> Iterator[Row]:
    evidence = ASCII_LINES.sub(b"", content)
    detected = chardet.detect(evidence, max_bytes=len(content) + 1, include_encodings=ENCODINGS)
    if (encoding := detected["encoding"]) is None:
        raise EvodbError(f"{source} is not a table: expected delimited text, a workbook or Parquet")
    if not encoding.lower().startswith("utf") and not content.isascii():
        notes.append(f"read the text as {encoding}; if names look wrong, save the file as UTF-8")
    lines = io.TextIOWrapper(io.BytesIO(content), encoding, errors="replace")
    sample = list(islice((line for line in lines if line.strip(" \t\n")), SAMPLE_LINES))
    sample = [line for line in sample if not line.startswith("#")] or sample
    separator = max(SEPARATORS, key=lambda separator: _fit(sample, separator))
    if separator == " " and _is_one_column(sample, expected):
        separator = "\t"
    rows = max(content.count(b"\n"), content.count(b"\r")) - 1
    check_size(source, rows, _fit(sample, separator).width)
    lines.seek(0)
    return _numbered(source, lines, separator)


def _is_one_column(sample: list[str], expected: Collection[str]) -> bool:
    """Whether the first line is one expected name, so that spaces, as in Mar 2024, part nothing."""
    first, *others = map(fold, sample)
    return first in map(fold, expected) and not any(first in line.split() for line in others)


def _split(lines: Iterable[str], separator: str) -> Iterator[list[str]]:
    if separator == " ":
        # A comment sign is joined to the next word, so that it does not count as a cell.
        lines = (re.sub(r"^# +", "#", line.replace("\t", " ").strip()) for line in lines)
    return csv.reader(lines, delimiter=separator, skipinitialspace=True)


class _Fit(NamedTuple):
    """How well a separator gives rows of one width, made of numbers; and that width."""

    quality: float
    width: int


def _fit(sample: list[str], separator: str) -> _Fit:
    try:
        rows = list(_split(sample, separator))
    except csv.Error:
        rows = []
    width = mode(len(row) for row in reversed(rows)) if rows else 0
    if not width:
        return _Fit(quality=0, width=0)
    regular = [row for row in rows if len(row) == width]
    cells = [cell for row in regular for cell in row[:50]]
    numeric = sum(map(is_number, cells)) / len(cells)
    # A separator that never occurs is perfectly regular, so a single column must be all numbers.
    if width == 1 and (not numeric or any(map(is_word, cells[1:]))):
        return _Fit(quality=0.01, width=1)
    return _Fit(quality=len(regular) / len(rows) * (numeric + 0.5), width=width)


def _numbered(source: str, lines: Iterable[str], separator: str) -> Iterator[Row]:
    read = 0
    ended = False

    def counting() -> Iterator[str]:
        nonlocal read, ended
        for line in lines:
            read += 1
            yield line
        ended = True

    start = 1
    try:
        for cells in _split(counting(), separator):
            if ended:  # only an open quote makes the reader look past the last line for a row
                raise csv.Error
            yield start, cells
            start = read + 1
    except csv.Error:
        problem = "a quote is never closed, or a cell is too long"
        raise EvodbError(f"{source}, line {start}: {problem}") from None
