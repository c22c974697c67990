"""Any source as a table. Each reader is imported only when a source needs it."""

import io
import os
from collections.abc import Collection
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
lazy import pyarrow as pa
lazy from pyarrow import parquet
lazy from python_calamine import (
    CalamineError,
    CalamineSheet,
    CalamineWorkbook,
    SheetTypeEnum,
    SheetVisibleEnum,
)

from evodb.errors import EvodbError
from evodb.tables.cells import MISSING, fold
from evodb.tables.delimited import read_rows
from evodb.tables.layout import arrange, name_columns
from evodb.tables.limits import MAX_BYTES, check_size
from evodb.tables.table import Column, Table
from evodb.tables.typed import from_arrow, from_series

if TYPE_CHECKING:
    from pandas import DataFrame

type Source = "str | os.PathLike[str] | DataFrame"

WORKBOOK_SIGNATURES = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
PARQUET_SIGNATURE = b"PAR1"


def read(source: Source, expected: Collection[str] = ()) -> Table:
    """The table in a file or a DataFrame. `expected` names help to recognise its header."""
    if not isinstance(source, str | os.PathLike):
        return _from_frame(source)
    name = os.fspath(source)
    content = _content(name)
    if content.startswith(WORKBOOK_SIGNATURES):
        return _from_workbook(name, content, expected)
    if content.startswith(PARQUET_SIGNATURE) and b"\0" in content:  # PAR1 may be a column's name
        return _from_parquet(name, content)
    notes: list[str] = []
    return arrange(name, read_rows(name, content, expected, notes), expected, "line", notes)


def _content(name: str) -> bytes:
    path = Path(os.path.expanduser(name))  # noqa: PTH111 - Path's own raises on "~lock.xlsx"
    try:
        if path.is_dir():
            raise EvodbError(f"{name} is a directory, not a table")
        if (size := path.stat().st_size) > MAX_BYTES:
            raise EvodbError(f"{name} has {size:,} bytes; the limit is {MAX_BYTES:,}")
        return path.read_bytes()
    except OSError as error:
        raise EvodbError(f"cannot read {name}: {error.strerror}") from None


def _from_workbook(name: str, content: bytes, expected: Collection[str]) -> Table:
    try:
        sheet = _data_sheet(name, content)
    except CalamineError as error:
        raise EvodbError(f"cannot read {name} as a workbook: {error}") from None
    check_size(name, sheet.height - 1, sheet.width)
    top, _ = sheet.start or (0, 0)
    rows = ([_sheet_text(cell) for cell in row] for row in sheet.to_python(preserve_errors=True))
    return arrange(name, enumerate(rows, top + 1), expected, "row", [f"read sheet {sheet.name!r}"])


def _data_sheet(name: str, content: bytes) -> CalamineSheet:
    """The first visible worksheet that holds a table, or else the first that holds anything."""
    workbook = CalamineWorkbook.from_filelike(io.BytesIO(content))
    narrow = []
    for each in workbook.sheets_metadata:
        if each.typ == SheetTypeEnum.WorkSheet and each.visible == SheetVisibleEnum.Visible:
            sheet = workbook.get_sheet_by_name(each.name, load_merged_cells=False)
            if sheet.height > 1 and sheet.width > 1:
                return sheet
            if sheet.height:  # a cover with a column of remarks, or a table of one column
                narrow.append(sheet)
    if not narrow:
        raise EvodbError(f"{name} is empty, or its data is on a hidden sheet; those are not read")
    return narrow[0]


def _sheet_text(cell: Any) -> str:
    """A sheet's columns have no types, so they are read as text is. No digit is lost."""
    if isinstance(cell, float):
        return str(cell).removesuffix(".0")
    if hasattr(cell, "value"):  # an error, such as #DIV/0!
        return cell.value if cell.value and fold(cell.value) in MISSING else "#N/A"
    return str(cell)


def _from_parquet(name: str, content: bytes) -> Table:
    try:
        file = parquet.ParquetFile(pa.BufferReader(content))
        check_size(name, file.metadata.num_rows, file.metadata.num_columns)
        arrow = file.read(use_threads=False)
        # pandas stores a nameless index as a last column, which its users never see.
        indexes = [label for label in arrow.column_names if label.startswith("__index_level")]
        arrow = arrow.drop_columns(indexes)
        columns = [from_arrow(column) for column in arrow.columns]
    except (pa.ArrowException, OSError, ValueError, OverflowError) as error:
        reason = str(error).partition("\n")[0]
        raise EvodbError(f"cannot read {name} as Parquet: {reason}") from None
    return _typed(name, arrow.column_names, columns)


def _from_frame(frame: DataFrame) -> Table:
    if not hasattr(frame, "iloc") or frame.ndim != 2:
        raise EvodbError(f"a table is a path or a pandas DataFrame, not {type(frame).__name__}")
    check_size("the DataFrame", *frame.shape)
    columns = [from_series(series) for _, series in frame.items()]
    return _typed("the DataFrame", list(map(str, frame.columns)), columns)


def _typed(source: str, header: list[str], columns: list[Column]) -> Table:
    if not columns or not len(columns[0]):
        raise EvodbError(f"{source} has no rows of data")
    named = dict(zip(name_columns(source, header), columns, strict=True))
    return Table(source, named, np.arange(1, len(columns[0]) + 1), "row", typed=True)
