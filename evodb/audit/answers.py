"""Answers are plain dataclasses, and lists of them."""

from collections.abc import Iterable
from dataclasses import fields, is_dataclass
from decimal import Decimal
from html import escape
from typing import Any

import numpy as np
lazy import pandas

from evodb.text import brief

_SHOWN_ROWS = 60
_BLANKS: tuple[Any, ...] = (None, [], (), "")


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


class Rows[Row](list[Row]):
    """A list of rows. Their dataclass, `kind`, names the columns even when there is no row."""

    def __init__(self, rows: Iterable[Row] = (), kind: Any = None) -> None:
        super().__init__(rows)
        self.kind = kind

    def to_pandas(self) -> Any:
        """A DataFrame, in which the parts of a nested answer are columns such as `birth.id`."""
        if not self and self.kind:
            return pandas.DataFrame(columns=[field.name for field in fields(self.kind)])
        return pandas.json_normalize(as_json(self), max_level=1)

    def html(self, title: str = "") -> str:
        """The first rows as a table, in which all text stays text."""
        rows = [_cells(each) for each in self[:_SHOWN_ROWS]]
        names = list(dict.fromkeys(name for row in rows for name in row))
        names = [name for name in names if any(row.get(name) not in _BLANKS for row in rows)]
        lines = [f"<caption>{escape(title)}</caption>"] if title else []
        lines.append(_line("th", names))
        lines += [
            _line("td", ["" if row.get(k) in _BLANKS else row[k] for k in names]) for row in rows
        ]
        if len(self) > len(rows) or not rows:
            lines.append(_line("td", [f"{len(self):,} rows"]))
        # The classes keep a notebook from reading a name's dollar signs as mathematics.
        return f'<table class="tex2jax_ignore mathjax_ignore">{"".join(lines)}</table>'

    def _repr_html_(self) -> str:
        return self.html()


def _cells(row: Any) -> dict[str, Any]:
    if hasattr(row, "parameters"):  # an individual
        solution = (
            {"formula": row.formula} if row.formula else dict(list(row.parameters.items())[:20])
        )
        facts = {"id": row.id, "generation": row.generation, "fitness": row.fitness}
        return (
            facts | {"violation": row.violation or None} | {f" {k}": v for k, v in solution.items()}
        )
    cells = row if isinstance(row, dict) else {it.name: getattr(row, it.name) for it in fields(row)}
    return {name: value for name, value in cells.items() if not name.startswith("_")}


def _line(tag: str, cells: list[Any]) -> str:
    texts = (escape(brief(cell, width=200)) for cell in cells)
    return (
        "<tr>" + "".join(f'<{tag} style="text-align: left">{it}</{tag}>' for it in texts) + "</tr>"
    )
