"""Rows of cells, from a text file or a sheet, as a table of named columns."""

from collections.abc import Collection, Iterable, Iterator
from dataclasses import replace
from itertools import chain, groupby, islice
from typing import cast

import numpy as np

from evodb.arrays import Ints
from evodb.errors import EvodbError
from evodb.tables.cells import decimal_marks, is_word, numeral, tidy
from evodb.tables.dataset import check_unique
from evodb.tables.header import Cells, filled, find_header, is_comment
from evodb.tables.limits import MAX_CELLS, check_size
from evodb.tables.packed import PackedText, bytes_at, bytes_of, pack
from evodb.tables.pieces import Block
from evodb.tables.table import TEXT, Column, Table, places
from evodb.tables.totals import without_summary
from evodb.text import counted

Row = tuple[int, Cells]  # with its line number

SAMPLE_ROWS = 100


def arrange(
    source: str, rows: Iterable[Row | Block], expected: Collection[str], unit: str, notes: list[str]
) -> Table:
    """The table in these rows. Whatever is not part of it is reported in `notes`.

    No block may come before SAMPLE_ROWS rows that are not blank.
    """
    rows = _without_blanks(rows, unit, notes)
    head = cast(list[Row], list(islice(rows, SAMPLE_ROWS)))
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
    data = _regular(source, chain(head[start:], rows), shape, notes)
    columns, lines = _gather(source, data, len(shape))
    table = Table(source, _named(source, header, columns, notes), lines, unit, bool(header))
    table.notes = notes
    table.decimal_marks = decimal_marks(numeral(cell) for _, row in head[start:] for cell in row)
    return without_summary(table)


def name_columns(source: str, header: Iterable[str]) -> list[str]:
    names = [" ".join(tidy(cell).split()) or f"unnamed {at}" for at, cell in enumerate(header, 1)]
    check_unique(source, names)
    return names


def is_blank(cells: Iterable[str]) -> bool:
    return not any(map(str.strip, cells))


def _without_blanks(
    rows: Iterable[Row | Block], unit: str, notes: list[str]
) -> Iterator[Row | Block]:
    blanks: list[int] = []
    inside = 0  # how many blank rows have data below them; the others are not reported
    for row in rows:
        if isinstance(row, Block) or not is_blank(row[1]):
            inside = len(blanks)
            yield row
        else:
            blanks.append(row[0])
    if inside:
        notes.append(f"skipped {counted(inside, 'empty row')} ({places(unit, blanks[:inside])})")


def _regular(
    source: str, rows: Iterable[Row | Block], shape: Cells, notes: list[str]
) -> Iterator[Row | Block]:
    """The rows of data, each as wide as `shape`. Only blank cells are added or cut."""
    width = len(shape)
    least = max(at for at, cell in enumerate(shape, 1) if cell.strip() or at == 1)
    comments: list[int] = []
    footer: list[Row] = []

    def ragged(line: int, cells: Cells) -> EvodbError:
        found = counted(len(cells), "cell")
        return EvodbError(f"{source}, line {line}: {found}, but the table has {width} columns")

    for row in _blocks_of_width(rows, width):
        if not isinstance(row, Block) and len(row[1]) != width:
            line, cells = row
            if is_comment(cells):
                comments.append(line)
                continue
            if len(cells) < least or filled(cells[width:]):
                if not all(map(is_word, cells)):
                    raise ragged(line, cells)
                footer.append((line, cells))
                continue
            row = line, (cells + [""] * width)[:width]
        if footer:
            raise ragged(*footer[0])
        yield row
    if skipped := comments + [line for line, _ in footer]:
        notes.append(f"skipped comments on {places('line', skipped)}")


def _blocks_of_width(rows: Iterable[Row | Block], width: int) -> Iterator[Row | Block]:
    """The rows, with any block of another width cut to fit, or else taken apart."""
    for row in rows:
        if not isinstance(row, Block) or len(row.columns) == width:
            yield row
        elif _has_only_trailing_separators(row, width):
            yield replace(row, columns=row.columns[:width])
        else:
            yield from row.rows()


def _has_only_trailing_separators(block: Block, width: int) -> bool:
    """Whether the block has cells beyond `width`, all empty, and no row that may be a comment."""
    sizes = [len(bytes_of(cells)[0]) for cells in block.columns[width:]]
    return bool(sizes) and not any(sizes) and ord("#") not in bytes_at(block.columns[0], 0)


def _gather(source: str, rows: Iterator[Row | Block], width: int) -> tuple[list[Column], Ints]:
    """The columns and the line numbers."""
    parts: list[Block | Cells] = []
    lines: list[Ints | list[int]] = []
    count = 0

    def make_room(more: int) -> None:
        nonlocal count
        count += more
        if count * width > MAX_CELLS:
            check_size(source, MAX_CELLS // width + 1, width)

    for kind, run in groupby(rows, type):
        if kind is Block:
            for block in cast(Iterator[Block], run):
                make_room(len(block.lines))
                parts.append(block)
                lines.append(block.lines)
        else:
            cells: Cells = []  # flat, as a list for each row would keep the garbage collector busy
            numbers = []
            for line, row in cast(Iterator[Row], run):
                make_room(1)
                cells += row
                numbers.append(line)
            parts.append(cells)
            lines.append(numbers)
    if not count:
        raise EvodbError(f"{source} has no rows of data")
    return _joined(parts, width), np.concatenate(lines)


def _joined(parts: list[Block | Cells], width: int) -> list[Column]:
    if not any(isinstance(part, Block) for part in parts):
        return list(np.array(parts[0], TEXT).reshape(-1, width).T)
    return [
        PackedText(
            part.columns[index] if isinstance(part, Block) else pack(part[index::width])
            for part in parts
        )
        for index in range(width)
    ]


def _named(
    source: str, header: Cells, columns: list[Column], notes: list[str]
) -> dict[str, Column]:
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
