"""Text files as rows of cells."""

import codecs
import csv
import io
import re
from collections import deque
from collections.abc import Collection, Iterable, Iterator
from dataclasses import replace
from itertools import islice
from statistics import mode
from typing import NamedTuple

import chardet
import numpy as np

from evodb.errors import EvodbError
from evodb.tables.cells import fold, is_number, is_word
from evodb.tables.layout import SAMPLE_ROWS, Row, is_blank
from evodb.tables.limits import check_size
from evodb.tables.pieces import PIECE_BYTES, Block, Piece, cut, in_pieces
from evodb.tables.threads import shared_out

SEPARATORS = "\t,;| "  # a space stands for any run of spaces and tabs
SAMPLE_LINES = 60
SCAN_BYTES = 100_000  # what is counted at a time, so that it stays in the cache
# A table has too few letters to tell one-byte encodings apart, so only the commonest is offered.
ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252", "cp932")


def read_rows(
    source: str, content: bytes, expected: Collection[str], notes: list[str]
) -> Iterator[Row | Block]:
    evidence = _without_ascii_lines(content)
    detected = chardet.detect(evidence, max_bytes=len(content) + 1, include_encodings=ENCODINGS)
    if (encoding := detected["encoding"]) is None:
        raise EvodbError(f"{source} is not a table: expected delimited text, a workbook or Parquet")
    if not encoding.lower().startswith("utf") and not content.isascii():
        notes.append(f"read the text as {encoding}; if names look wrong, save the file as UTF-8")
    lines = io.TextIOWrapper(io.BytesIO(content), encoding, errors="replace")
    sample = list(islice((line for line in lines if line.strip(" \t\n")), SAMPLE_LINES))
    sample = [line for line in sample if not line.startswith("#")] or sample
    separator = _separator(sample)
    if separator == " " and _is_one_column(sample, expected):
        separator = "\t"
    width = _fit(sample, separator).width
    check_size(source, max(_count(content, b"\n"), _count(content, b"\r")) - 1, width)
    return _numbered(source, in_pieces(_as_utf8(content, encoding), separator, width), separator)


def _without_ascii_lines(content: bytes) -> bytes:
    """Those say nothing about the encoding, and would drown the few letters that do."""
    if content.isascii() and b"\0" not in content:
        return b""
    parts = cut(memoryview(content), PIECE_BYTES)
    return b"".join(shared_out(_telling_lines, parts, is_large=len(content) > PIECE_BYTES))


def _telling_lines(lines: memoryview) -> bytes:
    characters = np.frombuffer(lines, np.uint8)
    is_telling = (characters == 0) | (characters > 127)
    if not is_telling.any():
        return b""
    ends = np.flatnonzero((characters == ord("\n")) | (characters == ord("\r"))) + 1
    starts = np.append(0, ends[ends < len(lines)])
    is_kept = np.logical_or.reduceat(is_telling, starts)
    return bytes(characters[is_kept.repeat(np.diff(starts, append=len(lines)))])


def _count(content: bytes, byte: bytes) -> int:
    """As `bytes.count`, in a tenth of the time."""
    if byte not in content:
        return 0
    parts = np.array_split(np.frombuffer(content, np.uint8), len(content) // SCAN_BYTES + 1)
    return sum(int(np.count_nonzero(part == ord(byte))) for part in parts)


def _as_utf8(content: bytes, encoding: str) -> memoryview:
    name = codecs.lookup(encoding).name
    if name == "utf-8":
        return memoryview(content)
    if name == "utf-8-sig" and content.startswith(codecs.BOM_UTF8):
        return memoryview(content)[len(codecs.BOM_UTF8) :]
    return memoryview(content.decode(encoding, "replace").encode())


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
    """How well a separator gives rows of numbers of one width; that width; and how many have it."""

    quality: float
    width: int
    rows: int = 0


def _separator(sample: list[str]) -> str:
    fits = {separator: _fit(sample, separator) for separator in SEPARATORS}
    # Decimal commas cut the rows of numbers evenly too, but not the header.
    if any(fits[each].width > 1 and fits[each].rows > fits[","].rows for each in "\t;|"):
        del fits[","]
    return max(fits, key=fits.__getitem__)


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
    return _Fit(quality=len(regular) / len(rows) * (numeric + 0.5), width=width, rows=len(regular))


def _numbered(source: str, pieces: Iterable[Piece], separator: str) -> Iterator[Row | Block]:
    pieces = iter(pieces)
    waiting: deque[str] = deque()
    read = 0
    filled_rows = 0

    def lines() -> Iterator[str]:
        nonlocal read
        while True:
            if not waiting:  # only an open quote makes the reader look past a piece's last line
                if (following := next(pieces, None)) is None:
                    raise csv.Error
                waiting.extend(_lines(following))
            read += 1
            yield waiting.popleft()

    rows = _split(lines(), separator)
    for piece in pieces:
        if piece.block and filled_rows >= SAMPLE_ROWS:
            yield replace(piece.block, lines=piece.block.lines + read)
            read += piece.line_count
            continue
        waiting.extend(_lines(piece))
        while waiting:
            start = read + 1
            try:
                cells = next(rows)
            except csv.Error:
                problem = "a quote is never closed, or a cell is too long"
                raise EvodbError(f"{source}, line {start}: {problem}") from None
            if filled_rows < SAMPLE_ROWS and not is_blank(cells):
                filled_rows += 1
            yield start, cells


def _lines(piece: Piece) -> Iterable[str]:
    return io.TextIOWrapper(io.BytesIO(piece.text), "utf-8", errors="replace")
