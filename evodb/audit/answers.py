"""Answers are plain dataclasses, and lists of them."""

from collections.abc import Iterable
from dataclasses import fields, is_dataclass
from decimal import Decimal
from typing import Any, Generic, TypeVar

import numpy as np

Row = TypeVar("Row")


def as_json(value: Any) -> Any:
    """An answer in the types that JSON has. Fields whose names begin with _ are left out."""
    if value is None or isinstance(value, str | int):
        return value
    if isinstance(value, float):
        return float(value) if np.isfinite(value) else None
    if hasattr(value, "as_json"):
        return value.as_json()
    if is_dataclass(value):
        names = (field.name for field in fields(value) if field.name[0] != "_")
        return {name: as_json(getattr(value, name)) for name in names}
    if isinstance(value, dict):
        return {str(key): as_json(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return list(map(as_json, value))
    if isinstance(value, np.ndarray | np.generic):
        return as_json(value.tolist())
    if isinstance(value, bytes):
        return value.hex()
    if isinstance(value, Decimal):  # Postgres's sums and means of integers
        return int(value) if value == value.to_integral_value() else float(value)
    return str(value)


class Rows(list[Row], Generic[Row]):
    """A list of rows. Their dataclass, `kind`, names the columns even when there is no row."""

    def __init__(self, rows: Iterable[Row] = (), kind: Any = None) -> None:
        super().__init__(rows)
        self.kind = kind

    def to_pandas(self) -> Any:
        """A DataFrame, in which the parts of a nested answer are columns such as `birth.id`."""
        import pandas

        if not self and self.kind:
            return pandas.DataFrame(columns=[field.name for field in fields(self.kind)])
        return pandas.json_normalize(as_json(self), max_level=1)
