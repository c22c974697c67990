"""The columns of a Parquet file or a DataFrame, as numbers, truth values or text."""

from contextlib import suppress
from types import NoneType
from typing import Any

import numpy as np
lazy import pyarrow as pa
lazy from pyarrow import compute

from evodb.arrays import Floats
from evodb.tables.packed import TEXT, PackedText, flags_of, pack, values_of
from evodb.tables.table import Column

PACKED_ROWS = 20_000  # a shorter column is not worth pyarrow's import
FIRST_TIME, LAST_TIME = np.datetime64("1000"), np.datetime64("9999")


def from_arrow(column: Any) -> Column:
    kind = column.type
    if pa.types.is_integer(kind) or pa.types.is_floating(kind):
        chunks = column.cast(pa.float64(), safe=False).chunks
        return np.concatenate([np.empty(0), *(_floats(chunk) for chunk in chunks if len(chunk))])
    if pa.types.is_boolean(kind) and not column.null_count:
        return flags_of(column.combine_chunks()) if len(column) else np.empty(0, np.bool_)
    column = column.cast(_in_microseconds(kind), safe=False)
    if len(column) >= PACKED_ROWS and (packed := _packed(column)):
        return packed
    return np.array(["" if cell is None else str(cell) for cell in column.to_pylist()], TEXT)


def from_series(series: Any) -> Column:
    if series.dtype.kind in "iuf":
        return np.asarray(series.to_numpy(np.float64, na_value=np.nan))
    if series.dtype.kind == "b" and not series.hasnans:
        return np.asarray(series, np.bool_)
    if len(series) >= PACKED_ROWS and _holds_strings_or_times(series):
        with suppress(pa.ArrowException, UnicodeError):  # as for a number among the strings
            if packed := _packed(pa.chunked_array(pa.array(series, from_pandas=True))):
                return packed
    cells = zip(series.tolist(), series.isna().tolist(), strict=True)
    return np.array(["" if missing else _frame_text(cell) for cell, missing in cells], TEXT)


def _floats(chunk: Any) -> Floats:
    values = values_of(chunk, np.float64)
    return np.where(flags_of(chunk.is_null()), np.nan, values) if chunk.null_count else values


def _in_microseconds(kind: Any) -> Any:
    """The type without nanoseconds, which Python's own times cannot hold."""
    if pa.types.is_timestamp(kind):
        return pa.timestamp("us")  # in UTC, if it has a zone
    if pa.types.is_time64(kind):
        return pa.time64("us")
    if pa.types.is_duration(kind):
        return pa.duration("us")
    if pa.types.is_list(kind) or pa.types.is_large_list(kind):
        return pa.large_list(_in_microseconds(kind.value_type))
    if pa.types.is_struct(kind):
        return pa.struct([field.with_type(_in_microseconds(field.type)) for field in kind])
    return kind


def _holds_strings_or_times(series: Any) -> bool:
    """pyarrow would also convert objects that `str` spells in a way of their own."""
    values = series.cat.categories if series.dtype == "category" else series
    if values.dtype == object:
        return set(map(type, values.tolist())) <= {str, float, NoneType}
    return values.dtype.kind == "M" or values.dtype.type is str


def _packed(column: Any) -> PackedText | None:
    """Strings, dates or times with no zone, each as `str` spells it. None for anything else."""
    kind = column.type.value_type if pa.types.is_dictionary(column.type) else column.type
    try:
        if pa.types.is_string(kind) or pa.types.is_large_string(kind):
            texts = column.cast(pa.string())
            texts.validate(full=True)  # Parquet does not promise that it is UTF-8
        elif pa.types.is_date32(kind) and _has_ordinary_years(column):
            texts = column.cast(pa.string())
        elif pa.types.is_timestamp(kind) and not kind.tz and _has_ordinary_years(column):
            texts = column.cast(pa.timestamp("us")).cast(pa.string())
            texts = compute.replace_substring(texts, ".000000", "")
        else:
            return None
    except pa.ArrowException:
        return None
    return PackedText(texts.fill_null(pack([""])[0]).chunks)


def _has_ordinary_years(column: Any) -> bool:
    """Whether the years have four digits. Python refuses some others, and pandas respells them."""
    ends = compute.min_max(column.cast(pa.timestamp("us")).cast(pa.int64())).as_py().values()
    return None not in ends and all(
        FIRST_TIME <= np.datetime64(end, "us") < LAST_TIME for end in ends
    )


def _frame_text(cell: object) -> str:
    if isinstance(cell, complex | np.complexfloating) and not cell.imag:
        return str(float(cell.real))
    return "" if cell is np.ma.masked else str(cell)
