"""The columns of a table that make up scores: objectives, constraints and measurements."""

import ast
import json
import logging
import re
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from evodb.arrays import Flags, Floats
from evodb.errors import EvodbError
from evodb.tables.cells import MISSING, fold
from evodb.tables.numeric import is_numeric, read_numbers
from evodb.tables.spreadsheets import unguarded
from evodb.tables.table import TEXT, Table

Score = dict[str, Any]  # as a fitness function would return it

_CONSTRAINT = re.compile(r"(constraint|equality)_\d+")
_KEYS = {"constraint": "constraints", "equality": "equalities"}
_RESERVED = ("fitness", "violation", *_KEYS.values())
_INFINITE = re.compile(r"\s*[+-]?inf(inity)?\s*", re.IGNORECASE)


def fitness_columns(objectives: int) -> list[str]:
    """What a sheet calls objectives that have no names."""
    return ["fitness"] if objectives == 1 else [f"fitness_{k + 1}" for k in range(objectives)]


def is_constraint(column: str) -> bool:
    return fold(column) == "violation" or bool(_CONSTRAINT.fullmatch(fold(column)))


def is_filled(table: Table, name: str) -> Flags:
    """An empty cell is still to come. One that says "nan" or holds an error is filled."""
    if table.typed:
        return ~np.isnan(read_floats(table, name))
    return np.array([bool(cell.strip()) for cell in table.texts(name)], bool)


def read_floats(table: Table, name: str) -> Floats:
    """As `read_numbers`, but a cell may be infinite, as what a function returns may be."""
    cells = np.asarray(table.columns[name])
    if cells.dtype != TEXT:
        return cells.astype(np.float64)
    is_infinite = np.array([bool(_INFINITE.fullmatch(cell)) for cell in cells.tolist()], bool)
    finite = replace(table, columns={name: np.where(is_infinite, "", cells)})
    try:
        values = read_numbers(finite, name)
    except EvodbError as error:  # only `fit` has a setting to ignore a column
        raise EvodbError(str(error).removesuffix("; fix it or ignore the column")) from None
    values[is_infinite] = cells[is_infinite].astype(np.float64)
    return values


def read_collection(table: Table, name: str, row: int) -> Any:
    """The list or dict in a cell, as JSON or as Python prints it. None if the cell is empty."""
    text = str(table.columns[name][row]).strip()
    if text.startswith(("[", "(", "{")):
        for parse in (json.loads, ast.literal_eval):
            with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
                if isinstance(value := parse(text), list | tuple | dict):
                    return value if isinstance(value, dict) else list(value)
    if fold(text) in MISSING:
        return None
    raise table.bad_cell(name, row, "is not a JSON list, such as [2, 0, 1]")


def full_scores(
    table: Table,
    fitness: Floats,
    taken: Collection[str | None],
    constraints: Mapping[str, str] | None = None,
) -> list[Score]:
    """Each row's score: its `fitness`, and whatever the columns that are not `taken` say.

    `constraints` are further columns of constraints, each with the constraint's name.
    """
    scores: list[Score] = [{"fitness": each} for each in fitness.tolist()]
    violation = table.match("violation")
    has_violation = violation is not None and violation not in taken
    listed = {
        name: (_KEYS[found[1]], found[0])
        for name in table.columns
        if (found := _CONSTRAINT.fullmatch(fold(name)))
    } | {name: ("constraints", label) for name, label in (constraints or {}).items()}
    for name in table.columns:
        if name in taken:
            continue
        if name == violation:
            for row, value in _filled_numbers(table, name):
                scores[row]["violation"] = value
        elif not has_violation and name in listed:
            key, label = listed[name]
            for row, value in _filled_numbers(table, name):
                scores[row].setdefault(key, {})[label] = value
        else:
            label = f"column {name}" if name in _RESERVED else name
            for row, measurement in _measurements(table, name):
                scores[row][label] = measurement
    return scores


def _filled_numbers(table: Table, name: str) -> list[tuple[int, float]]:
    """A cell that is written but unknown, such as #DIV/0!, is NaN, so it is not feasible."""
    values = read_floats(table, name).tolist()
    return [(row, values[row]) for row in np.flatnonzero(is_filled(table, name)).tolist()]


def _measurements(table: Table, name: str) -> Sequence[tuple[int, float | str]]:
    """The rows that have something in a column, each with its number or its text."""
    if is_numeric(table, name):
        try:
            values = read_floats(table, name)
        except EvodbError as error:  # a remark among numbers must not cost the scores
            logging.getLogger("evodb").warning("%s. The column is stored as text.", error)
        else:
            rows = np.flatnonzero(np.isfinite(values))
            return list(zip(rows.tolist(), values[rows].tolist(), strict=True))
    cells = table.texts(name)
    texts = {cell: unguarded(cell.strip()) for cell in set(cells) if fold(cell) not in MISSING}
    return [(row, texts[cell]) for row, cell in enumerate(cells) if cell in texts]
