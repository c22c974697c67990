"""Columns of dates, as days after 1970-01-01."""

from datetime import UTC, datetime, timedelta

import numpy as np

from evodb.arrays import Floats
from evodb.tables.cells import MISSING_NUMBER, fold, tidy
from evodb.tables.numeric import sample
from evodb.tables.table import TEXT, Table

ISO = "ISO 8601"
_DAYS = (
    *("%Y/%m/%d", "%d/%m/%Y", "%m/%d/%Y", "%d/%m/%y", "%m/%d/%y", "%d.%m.%Y", "%d-%m-%Y"),
    *("%m-%d-%Y", "%d %b %Y", "%d %B %Y", "%d-%b-%Y", "%d-%b-%y", "%b %d, %Y", "%B %d, %Y"),
)
_TIMES = ("", " %H:%M", " %H:%M:%S", " %I:%M %p", " %I:%M:%S %p")
FORMATS = (ISO, *(day + time for day in _DAYS for time in _TIMES))
EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


def is_dated(table: Table, name: str) -> bool:
    """Whether most of a column is dates."""
    cells = sample(table, name)[:9] if table.columns[name].dtype == TEXT else []
    return sum(bool(_formats(cell)) for cell in cells) > len(cells) / 2


def read_dates(table: Table, name: str, usual: str | None = None) -> tuple[Floats, str]:
    """The days, with NaN for missing cells, and their format. `usual` settles an ambiguity."""
    cells = table.texts(name)
    present = [cell for cell in dict.fromkeys(cells) if fold(cell) not in MISSING_NUMBER]
    if not present:
        return np.full(len(cells), np.nan), ISO
    readings: dict[str, dict[str, float]] = {form: {} for form in _formats(present[0])}
    for cell in present:
        for form in list(readings):
            if (days := _days(cell, form)) is None:
                del readings[form]
            else:
                readings[form][cell] = days
        if not readings:
            problem = "is not a date like the others; fix it or ignore the column"
            raise table.bad_cell(name, cells.index(cell), problem)
    form = usual if usual in readings else next(iter(readings))
    for cell, days in readings[form].items():
        if form != usual and any(other[cell] != days for other in readings.values()):
            problem = "could be day first or month first; write YYYY-MM-DD or ignore the column"
            raise table.bad_cell(name, cells.index(cell), problem)
    return np.array([readings[form].get(cell, np.nan) for cell in cells]), form


def day_text(days: float) -> str:
    return (EPOCH + timedelta(days)).date().isoformat()


def _formats(cell: str) -> list[str]:
    if not any(map(str.isdigit, cell)):  # spares compiling every format for plain words
        return []
    if _days(cell, ISO) is not None:
        return [ISO]
    alike = (form for form in FORMATS if form.count(":") == cell.count(":"))
    return [form for form in alike if _days(cell, form) is not None]


def _days(cell: str, form: str) -> float | None:
    text = tidy(cell)
    try:
        moment = datetime.fromisoformat(text) if form == ISO else datetime.strptime(text, form)
    except ValueError:
        return None
    return (moment.replace(tzinfo=moment.tzinfo or UTC) - EPOCH) / timedelta(1)
