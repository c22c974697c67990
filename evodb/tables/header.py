"""Where a table starts, among the titles, comments and units that people put above it."""

from collections.abc import Collection
from statistics import mode
from typing import NamedTuple

from evodb.tables.cells import fold, is_number, is_word

Cells = list[str]


class _Merit(NamedTuple):
    """How much a row looks like the header. Rows are compared by these fields, in this order."""

    as_wide_as_data: bool
    has_expected_name: bool
    names: int
    is_no_comment: bool


def filled(cells: Cells) -> Cells:
    return [cell for cell in cells if cell.strip()]


def is_comment(cells: Cells) -> bool:
    return cells[0].startswith("#") and is_word(cells[0])


def find_header(rows: list[Cells], expected: Collection[str]) -> tuple[int | None, Cells, int]:
    """The header's index and cells, if there is one, and the index of the first row of data.

    `rows` are the first rows that are not blank. `expected` are names that the caller looks for.
    """
    plain = [row for row in rows if not is_comment(row)] or rows
    body = plain[len(plain) // 2 :]
    width = mode(len(row) for row in body)
    body = [row for row in body if len(row) == width]
    usual = mode(len(filled(row)) for row in body)
    numeric = [
        index
        for index, cells in enumerate(zip(*body, strict=True))
        if sum(map(is_number, cells)) >= max(1, sum(map(is_word, cells)))
    ]
    wanted = {fold(name) for name in expected if is_word(name)}

    def numeric_cells(row: Cells) -> Cells:
        return [row[index] for index in numeric if index < len(row)]

    def has_expected_name(row: Cells) -> bool:
        return not wanted.isdisjoint(map(fold, row))

    def is_heading(row: Cells) -> bool:
        return not numeric or any(map(is_word, numeric_cells(row))) or has_expected_name(row)

    def is_data(row: Cells) -> bool:
        if is_comment(row) or row[0].rstrip().endswith(":"):
            return False
        return any(map(is_number, numeric_cells(row))) or (
            len(row) == width and not any(map(is_word, numeric_cells(row))) and len(filled(row)) > 1
        )

    def is_surely_data(row: Cells) -> bool:
        return is_data(row) and not is_heading(row) and len(filled(row)) >= usual

    def merit(index: int) -> _Merit:
        row = _uncommented(rows[index])
        # With no numbers to tell names from data, the first full row wins.
        distinct = len(set(filled(row))) if numeric else len(filled(row))
        return _Merit(
            as_wide_as_data=len(row) == width,
            has_expected_name=has_expected_name(row),
            names=distinct,
            is_no_comment=not is_comment(rows[index]),
        )

    end = next((index for index, row in enumerate(rows) if is_surely_data(row)), len(rows))
    candidates = [
        index
        for index, row in enumerate(rows[:end])
        if is_heading(row)
        and (len(filled(row)) > usual / 2 or has_expected_name(row))
        and (not is_comment(row) or (index == end - 1 and merit(index).as_wide_as_data))
    ]
    if not candidates:
        return None, [], next((index for index, row in enumerate(rows) if is_data(row)), 0)
    header = max(candidates, key=merit)
    start = header + 1
    # Units and rules below the header are skipped only if sound data follows them.
    while start < end < len(rows) and not is_data(rows[start]):
        start += 1
    return header, _uncommented(rows[header]), start


def _uncommented(cells: Cells) -> Cells:
    """A header without the comment sign that `numpy.savetxt` and gnuplot put before it."""
    return [cells[0].removeprefix("#") or cells[0], *cells[1:]]
