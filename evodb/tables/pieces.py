"""A large text file in pieces, of which pyarrow splits into cells those that are plainly regular.

Nothing is decided here. A piece is left to Python's `csv` if that might split it in another way,
or if it has a row that `layout` must look at: a blank one, or one of another width.
"""

import codecs
import csv
import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain, islice
from typing import NamedTuple

import numpy as np
lazy import pyarrow as pa
lazy from pyarrow import compute
lazy from pyarrow import csv as arrow_csv

from evodb.arrays import Ints
from evodb.tables.packed import Strings, bytes_at, bytes_of, values_of
from evodb.tables.threads import in_threads

LARGE_BYTES = 2_000_000  # a smaller file is read before pyarrow would be imported
PIECE_BYTES = 4_000_000
PIECE_BYTES_PER_COLUMN = 16_000  # each column of each piece costs some calls
HEAD_LINES = 120  # enough to find the header in, as a rule
QUOTED_LINES = 50  # how far to look for the end of a quote
PARTS = 8  # an irregular piece is tried again in so many parts,
RETRIES = 2  # and so often
LINE_END = re.compile(rb"\r\n?|\n")
SPACE, TAB, NEWLINE, RETURN, QUOTE = b' \t\n\r"'


@dataclass
class Block:
    """Many rows as columns. They are all of one width, and none is blank."""

    lines: Ints  # where each row starts
    columns: list[Strings]

    def rows(self) -> Iterator[tuple[int, list[str]]]:
        cells = zip(*(column.to_pylist() for column in self.columns), strict=True)
        return zip(self.lines.tolist(), map(list, cells), strict=True)


class Piece(NamedTuple):
    """Whole lines of UTF-8. If they are regular, also their rows and how many lines they are.

    The block counts its lines from 1, and holds only if the piece does not start within quotes.
    """

    text: memoryview
    block: Block | None = None
    line_count: int = 0


def cut(text: memoryview, size: int) -> Iterator[memoryview]:
    """Runs of whole lines, of a little more than `size` bytes. Few end within quotes."""
    while text:
        end = _line_end(text, size)
        quotes = _count_quotes(text[:end])
        for _ in range(QUOTED_LINES):
            if quotes % 2 == 0:
                break
            start, end = end, _line_end(text, end)
            quotes += _count_quotes(text[start:end])
        yield text[:end]
        text = text[end:]


def _line_end(text: memoryview, start: int) -> int:
    found = LINE_END.search(text, start)
    return found.end() if found else len(text)


def _count_quotes(text: memoryview) -> int:
    return int(np.count_nonzero(np.frombuffer(text, np.uint8) == QUOTE))


def in_pieces(text: memoryview, separator: str, width: int) -> list[Piece]:
    if len(text) <= LARGE_BYTES or not width:
        return [Piece(text)]

    def attempt(lines: memoryview, retries: int = RETRIES) -> list[Piece]:
        piece = _regular(lines, separator, width)
        if piece or not retries:
            return [piece or Piece(lines)]
        parts = cut(lines, len(lines) // PARTS)
        return [piece for part in parts for piece in attempt(part, retries - 1)]

    head_size = max((end.start() for end in islice(LINE_END.finditer(text), HEAD_LINES)), default=0)
    head = next(cut(text, head_size))
    size = max(PIECE_BYTES, width * PIECE_BYTES_PER_COLUMN)
    body = cut(text[len(head) :], size)
    return [Piece(head), *chain.from_iterable(in_threads(attempt, body))]


def _regular(lines: memoryview, separator: str, width: int) -> Piece | None:
    text = bytes(lines)
    if not text.endswith((b"\n", b"\r")):
        text += b"\n"  # so that an open quote shows, as a cell that ends with a line end
    # pyarrow drops a byte order mark, and its vectorised search is not made for NUL.
    if text.startswith(codecs.BOM_UTF8) or b"\0" in text:
        return None
    if separator == " " and not (text := _single_spaced(text)):
        return None
    columns = _split(text, separator, width)
    if columns is None or any(map(_has_long_cell, columns)):
        return None
    has_quotes = b'"' in text
    if b" " in text:
        for index, cells in enumerate(columns):
            if SPACE in bytes_at(cells, 0):
                if has_quotes:  # `csv` skips spaces before a quote, and keeps those after it
                    return None
                columns[index] = compute.ascii_ltrim(cells, " ")
    if _may_have_blank_row(columns) or columns[-1][-1].as_py().endswith(("\n", "\r")):
        return None
    heights = np.ones(len(columns[0]), np.int64)  # how many lines each row takes
    for index, cells in enumerate(columns):
        if has_quotes and _has_line_end(cells):
            columns[index] = compute.replace_substring_regex(cells, "\r\n?", "\n")
            heights += values_of(compute.count_substring(columns[index], "\n"), np.int32)
    return Piece(lines, Block(heights.cumsum() - heights + 1, columns), int(heights.sum()))


def _single_spaced(text: bytes) -> bytes:
    """The lines with one space between words and none around them; or nothing, unless the words
    are bare ASCII."""
    characters = np.frombuffer(text, np.uint8)
    is_end = (characters == NEWLINE) | (characters == RETURN)
    is_gap = (characters == SPACE) | (characters == TAB)
    is_word = (characters > ord("#")) & (characters < 127)  # so neither quotes nor comments
    # Without its gap, a blank line between \r and \n would vanish.
    if not (is_end | is_gap | is_word).all() or (is_gap[1:] & (characters[:-1] == RETURN)).any():
        return b""
    follows_word = np.append(False, is_word[:-1])
    characters = np.where(is_gap, np.uint8(SPACE), characters)[~is_gap | follows_word]
    ends_line = np.append(characters[1:] < SPACE, False)
    return bytes(characters[~((characters == SPACE) & ends_line)])


def _split(text: bytes, separator: str, width: int) -> list[Strings] | None:
    """None if a row has another width, or the text is not UTF-8."""
    names = list(map(str, range(width)))
    try:
        table = arrow_csv.read_csv(
            pa.BufferReader(text),
            arrow_csv.ReadOptions(use_threads=False, block_size=len(text), column_names=names),
            arrow_csv.ParseOptions(
                delimiter=separator, ignore_empty_lines=False, newlines_in_values=b'"' in text
            ),
            arrow_csv.ConvertOptions(
                column_types=dict.fromkeys(names, pa.string()), check_utf8=not text.isascii()
            ),
        )
    except pa.ArrowException, OverflowError:
        return None
    return [each.chunk(0) if each.num_chunks == 1 else each.combine_chunks() for each in table]


def _has_long_cell(cells: Strings) -> bool:
    _, offsets = bytes_of(cells)
    limit = csv.field_size_limit()
    return bool(offsets[-1] >= limit and np.diff(offsets).max() >= limit)


def _has_line_end(cells: Strings) -> bool:
    characters, _ = bytes_of(cells)
    return bool(((characters == NEWLINE) | (characters == RETURN)).any())


def _may_have_blank_row(columns: list[Strings]) -> bool:
    """A row is surely not blank if one of its cells starts with a visible ASCII character."""
    doubtful = np.ones(len(columns[0]), np.bool_)
    for cells in columns:
        first = bytes_at(cells, 0)
        doubtful &= (first <= SPACE) | (first >= 127)
        if not doubtful.any():
            return False
    return True
