"""Rows of cells, from a text file or a sheet, as a table of named columns."""

import re
from collections.abc import Collection, Iterable, Iterator
from itertools import chain, islice

import numpy as np

from evodb.arrays import Array
from evodb.errors import EvodbError
from evodb.tables.cells import decimal_marks, fold, is_word, numeral, tidy
from evodb.tables.dataset import check_unique
from evodb.tables.header import Cells, filled, find_header, is_comment
from evodb.tables.limits import MAX_CELLS, check_size
from evodb.tables.table import TEXT, Table, counted, places

Row = tuple[int, Cells]  # with its line number

SAMPLE_ROWS = 100
SUMMARY = re.compile(r"((grand )?totals?|sum|mean|average):?")


def arrange(
    source: str, rows: Iterable[Row], expected: Collection[str], unit: str, notes: list[str]
) -> Table:
    """The table in these rows. Whatever is not part of it is reported in `notes`."""
    rows = _without_blanks(rows, unit, notes)
    head = list(islice(rows, SAMPLE_ROWS))
    if not head:
        raise EvodbError(f"{source} is empty")
    index, header, start = find_header([cells for _, cells in head], expected)
    if start == len(head):
        raise EvodbError(f"{source} has no rows of data")
    if above := [line for at, (line, _) in enumerate(head[:start]) if at != index]:
        notes.append(f"skipped {places(unit, above)} above the data")
    if index is not None and any(cell.strip() and not is_word(cell) for cell in header):
        header_line, _ = head[index]
        notes.append(f"took {unit} {header_line} as the header, although it has numbers")

    _, first_row = head[start]
    shape = header or first_row
    columns, lines = _gather(source, _regular(source, chain(head[start:], rows), shape, notes))
    table = Table(source, _named(source, header, columns, notes), lines, unit, bool(header))
    table.notes = notes
    table.decimal_marks = decimal_marks(numeral(cell) for _, row in head[start:] for cell in row)
    return _without_summary(table)


def name_columns(source: str, header: Iterable[str]) -> list[str]:
    names = [" ".join(tidy(cell).split()) or f"unnamed {at}" for at, cell in enumerate(header, 1)]
    check_unique(source, names)
    return names


def _without_blanks(rows: Iterable[Row], unit: str, notes: list[str]) -> Iterator[Row]:
    blanks: list[int] = []
    inside = 0  # how many blank rows have data below them; the others are not reported
    for line, cells in rows:
        if any(map(str.strip, cells)):
            inside = len(blanks)
            yield line, cells
        else:
            blanks.append(line)
    if inside:
        notes.append(f"skipped {counted(inside, 'empty row')} ({places(unit, blanks[:inside])})")


def _regular(source: str, rows: Iterable[Row], shape: Cells, notes: list[str]) -> Iterator[Row]:
    """The rows of data, each as wide as `shape`. Only blank cells are added or cut."""
    width = len(shape)
    least = max(at for at, cell in enumerate(shape, 1) if cell.strip() or at == 1)
    comments: list[int] = []
    footer: list[Row] = []

    def ragged(line: int, cells: Cells) -> EvodbError:
        found = counted(len(cells), "cell")
        return EvodbError(f"{source}, line {line}: {found}, but the table has {width} columns")

    for line, cells in rows:
        if len(cells) != width:
            if is_comment(cells):
                comments.append(line)
                continue
            if len(cells) < least or filled(cells[width:]):
                if not all(map(is_word, cells)):
                    raise ragged(line, cells)
                footer.append((line, cells))
                continue
            cells = (cells + [""] * width)[:width]
        if footer:
            raise ragged(*footer[0])
        yield line, cells
    if skipped := comments + [line for line, _ in footer]:
        notes.append(f"skipped comments on {places('line', skipped)}")


def _gather(source: str, rows: Iterator[Row]) -> tuple[list[Array], Array]:
    """The columns and the line numbers."""
    lines = []
    cells: Cells = []  # flat, as a list for each row would keep the garbage collector busy
    for line, row in rows:
        lines.append(line)
        cells += row
        if len(cells) > MAX_CELLS:
            check_size(source, len(lines), len(row))
    if not lines:
        raise EvodbError(f"{source} has no rows of data")
    return list(np.array(cells, TEXT).reshape(len(lines), -1).T), np.array(lines)


def _named(source: str, header: Cells, columns: list[Array], notes: list[str]) -> dict[str, Array]:
    def is_blank(cells: Array) -> bool:
        return not any(cell.strip() for cell in cells)

    if not header:
        while is_blank(columns[-1]):  # the others stay, so that positions hold
            columns.pop()
        notes.append(f"found no header, so the columns are named x1 to x{len(columns)}")
        return {f"x{at}": cells for at, cells in enumerate(columns, 1)}
    named = zip(name_columns(source, header), header, columns, strict=True)
    kept = {name: cells for name, cell, cells in named if cell.strip() or not is_blank(cells)}
    if len(kept) < len(columns):
        notes.append(f"skipped {counted(len(columns) - len(kept), 'empty column')}")
    return kept


def _without_summary(table: Table) -> Table:
    """A last row that starts with a word such as Total, found nowhere above, is not data."""
    cells = next(cells for cells in table.columns.values() if cells[-1].strip())
    if len(cells) < 3 or not SUMMARY.fullmatch(fold(cells[-1])) or cells[-1] in cells[:-1]:
        return table
    table.notes.append(f"skipped {table.unit} {table.lines[-1]}, a summary ({cells[-1]!r})")
    return table.only(table.lines != table.lines[-1])
