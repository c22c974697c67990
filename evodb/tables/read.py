"""Any source as a table. Each reader is imported only when a source needs it."""

import io
import os
from collections.abc import Collection
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from evodb.arrays import Array
from evodb.errors import EvodbError
from evodb.tables.delimited import read_rows
from evodb.tables.layout import arrange, name_columns
from evodb.tables.limits import MAX_BYTES, check_size
from evodb.tables.table import TEXT, Table

if TYPE_CHECKING:
    from pandas import DataFrame

Source: TypeAlias = "str | os.PathLike[str] | DataFrame"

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
    return arrange(name, read_rows(name, content, notes), expected, "line", notes)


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
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        workbook = CalamineWorkbook.from_filelike(io.BytesIO(content))
        sheets = (
            workbook.get_sheet_by_name(each, load_merged_cells=False)
            for each in workbook.sheet_names
        )
        # A cover sheet with only a column of remarks is not data.
        sheet = next((each for each in sheets if each.height > 1 and each.width > 1), None)
        sheet = sheet or workbook.get_sheet_by_index(0, load_merged_cells=False)
    except CalamineError as error:
        raise EvodbError(f"cannot read {name} as a workbook: {error}") from None
    check_size(name, sheet.height - 1, sheet.width)
    first = sheet.start[0] + 1 if sheet.start else 1
    rows = ([_cell_text(cell) for cell in row] for row in sheet.to_python())
    return arrange(name, enumerate(rows, first), expected, "row", [f"read sheet {sheet.name!r}"])


def _cell_text(cell: object) -> str:
    """A sheet's columns have no types, so they are read as text is. No digit is lost."""
    return str(cell).removesuffix(".0") if isinstance(cell, float) else str(cell)


def _from_parquet(name: str, content: bytes) -> Table:
    import pyarrow as pa
    from pyarrow import parquet

    def convert(column: Any) -> Array:
        kind = column.type
        if pa.types.is_integer(kind) or pa.types.is_floating(kind):
            return np.asarray(column, np.float64)
        if pa.types.is_boolean(kind) and not column.null_count:
            return np.asarray(column, np.bool_)
        return np.array(["" if cell is None else str(cell) for cell in column.to_pylist()], TEXT)

    try:
        file = parquet.ParquetFile(pa.BufferReader(content))
        check_size(name, file.metadata.num_rows, file.metadata.num_columns)
        arrow = file.read(use_threads=False)
        # pandas stores a nameless index as a last column, which its users never see.
        arrow = arrow.drop_columns([n for n in arrow.column_names if n.startswith("__index_level")])
        columns = [convert(column) for column in arrow.columns]
    except (pa.ArrowException, OSError) as error:
        reason = str(error).partition("\n")[0]
        raise EvodbError(f"cannot read {name} as Parquet: {reason}") from None
    return _typed(name, arrow.column_names, columns)


def _from_frame(frame: "DataFrame") -> Table:
    def convert(series: Any) -> Array:
        if series.dtype.kind in "iuf":
            return np.asarray(series.to_numpy(np.float64, na_value=np.nan))
        if series.dtype.kind == "b" and not series.hasnans:
            return np.asarray(series, np.bool_)
        cells = zip(series.tolist(), series.isna().tolist(), strict=True)
        return np.array(["" if missing else str(cell) for cell, missing in cells], TEXT)

    if not hasattr(frame, "iloc") or frame.ndim != 2:
        raise EvodbError(f"a table is a path or a pandas DataFrame, not {type(frame).__name__}")
    check_size("the DataFrame", *frame.shape)
    columns = [convert(series) for _, series in frame.items()]
    return _typed("the DataFrame", list(map(str, frame.columns)), columns)


def _typed(source: str, header: list[str], columns: list[Array]) -> Table:
    if not columns or not len(columns[0]):
        raise EvodbError(f"{source} has no rows of data")
    named = dict(zip(name_columns(source, header), columns, strict=True))
    return Table(source, named, np.arange(1, len(columns[0]) + 1), "row", typed=True)
