"""Convert the plainest cells of a packed column, all at once.

Any other cell is left to the rules for one cell; among numbers and dates it comes out as NaN.
"""

from collections.abc import Callable
from contextlib import suppress
from functools import partial

import numpy as np
lazy import pyarrow as pa
lazy from pyarrow import compute

from evodb.arrays import Array, Flags, Floats
from evodb.tables.cells import MISSING, fold
from evodb.tables.packed import (
    PackedText,
    Strings,
    bytes_at,
    bytes_of,
    flags_of,
    from_bytes,
    pack,
    values_of,
)
from evodb.tables.threads import THREADED_ROWS, shared_out

MICROSECONDS_A_DAY = 86_400_000_000
_PLAIN_WORDS = r"^[!-&(-~][!-~]*( [!-~]+)*$"  # which `fold` only puts in lower case
_DAY, _TIME = r"\d{4}-\d\d-\d\d", r"[ T]\d\d:\d\d(:\d\d(\.\d{1,6})?)?"
_ISO_BY_ZONE = {None: rf"^{_DAY}({_TIME})?$", "UTC": rf"^{_DAY}{_TIME}(Z|[+-]\d\d:\d\d)$"}


def plain_floats(cells: PackedText) -> Floats:
    """As `float` reads them. Both it and pyarrow round correctly.

    The search for a row of sums reads a column early, so the result is kept.
    """
    if cells.floats is None:
        cells.floats = _by_chunk(_floats, cells)
    return cells.floats


def marked_floats(cells: PackedText, mark: str | None) -> Floats:
    """Numbers with no thousands marks, and no decimal mark but `mark` between two digits."""
    return _by_chunk(partial(_marked_floats, mark=mark), cells)


def iso_days(cells: PackedText) -> Floats:
    """Dates such as 2024-03-01 and 2024-03-01 12:30:00, as days after 1970-01-01."""
    return _by_chunk(_iso_days, cells)


def count_folded(cells: PackedText) -> int:
    """How many different values the cells have once folded, other than missing ones."""
    different = compute.unique(pa.chunked_array(cells.chunks, pa.string()))
    is_plain = compute.match_substring_regex(different, _PLAIN_WORDS)
    others = different.filter(compute.invert(is_plain)).to_pylist()
    parts = [compute.ascii_lower(different.filter(is_plain)), pack(list(map(fold, others)))]
    return len(compute.unique(pa.chunked_array([*parts, pack(list(MISSING))]))) - len(MISSING)


def _by_chunk(convert: Callable[[Strings], Floats], cells: PackedText) -> Floats:
    parts = shared_out(convert, cells.chunks, is_large=len(cells) >= THREADED_ROWS)
    return np.concatenate([np.empty(0), *parts])


def _floats(cells: Strings, characters: Array | None = None) -> Floats:
    """`characters` stand in for the cells' own."""
    own, offsets = bytes_of(cells)
    # This passes over missing cells, and over nan(1), which only pyarrow takes for a number.
    is_numeral = _is_digit(bytes_at(cells, -1))
    numerals = from_bytes(own if characters is None else characters, offsets, is_numeral)
    try:
        values = values_of(numerals.cast(pa.float64()), np.float64)
    except pa.ArrowInvalid:
        return np.full(len(cells), np.nan)
    return np.where(is_numeral, values, np.nan) if numerals.null_count else values


def _marked_floats(cells: Strings, mark: str | None) -> Floats:
    characters, _ = bytes_of(cells)
    is_digit = _is_digit(characters)
    is_mark = np.zeros(len(characters), np.bool_)
    if mark:
        is_mark[1:-1] = (characters[1:-1] == ord(mark)) & is_digit[:-2] & is_digit[2:]
    # Any other point is spoilt, so that the cast fails as it does for any other comma.
    respelled = characters.copy()
    respelled[characters == ord(".")] = ord("?")
    respelled += is_mark * (ord(".") - respelled)
    values = _floats(cells, respelled)
    # The digit before a cell's first byte is another cell's.
    return np.where(bytes_at(cells, 0) == ord(mark), np.nan, values) if mark else values


def _iso_days(cells: Strings) -> Floats:
    days = np.full(len(cells), np.nan)
    for zone, pattern in _ISO_BY_ZONE.items():
        matches = flags_of(compute.match_substring_regex(cells, pattern))
        with suppress(pa.ArrowInvalid):  # such as the 30th of February
            moments = from_bytes(*bytes_of(cells), matches).cast(pa.timestamp("us", zone))
            microseconds = values_of(moments, np.int64)
            is_exact = matches & (np.abs(microseconds) < 2**53)  # as a float
            np.divide(microseconds, MICROSECONDS_A_DAY, out=days, where=is_exact)
        if matches.all():
            break
    return days


def _is_digit(characters: Array) -> Flags:
    return (characters >= ord("0")) & (characters <= ord("9"))
