"""Columns of dates, as days after 1970-01-01."""

import re
from datetime import UTC, datetime, timedelta

import numpy as np

from evodb.arrays import Floats
from evodb.tables.bulk import iso_days
from evodb.tables.cells import MISSING_NUMBER, fold, tidy
from evodb.tables.numeric import is_numeric, only_missing_left, sample
from evodb.tables.packed import PackedText
from evodb.tables.table import TEXT, Table, distinct

ISO = "ISO 8601"
_DAYS = (
    *("%Y/%m/%d", "%d/%m/%Y", "%m/%d/%Y", "%d/%m/%y", "%m/%d/%y", "%d.%m.%Y", "%d-%m-%Y"),
    *("%m-%d-%Y", "%d %b %Y", "%d %B %Y", "%d-%b-%Y", "%d-%b-%y", "%b %d, %Y", "%B %d, %Y"),
    *("%Y-%m-%d", "%Y.%m.%d", "%Y年%m月%d日"),
)
# A month or a quarter stands for its first day.
_MONTHS = (
    *("%Y-%m", "%Y/%m", "%m/%Y", "%m-%Y", "%m.%Y", "%YM%m", "%Y年%m月", "%b %Y", "%B %Y", "%b-%Y"),
    *("%B-%Y", "%b/%Y", "%b%Y", "%b. %Y", "%B, %Y", "%Y %b", "%Y %B", "%Y-%b", "%b-%y"),
)
_MONTH_YEARS = range(1600, 2300)  # outside these, 4711-02 is a code
_QUARTERS = (
    re.compile(r"(?P<year>\d{4})[-/ ]?Q(?P<quarter>[1-4])"),
    re.compile(r"Q(?P<quarter>[1-4])[-/ ]?(?P<year>\d{4})"),
)
_DOTTED_MONTH = re.compile(r"(0[1-9]|1[0-2])\.\d{4}")
_TIMES = ("", " %H:%M", " %H:%M:%S", " %I:%M %p", " %I:%M:%S %p")
FORMATS = (ISO, *(day + time for day in _DAYS for time in _TIMES), *_MONTHS)
EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


def is_dated(table: Table, name: str) -> bool:
    """Whether most of a column is dates."""
    cells = sample(table, name) if table.columns[name].dtype == TEXT else []
    if cells and is_numeric(table, name):
        return _are_dotted_months(cells)
    first = cells[:9]
    dates = [cell for cell in first if _formats(cell) and not _is_season(cell)]
    return len(dates) > len(first) / 2


def _are_dotted_months(cells: list[str]) -> bool:
    """Whether cells such as 03.2024 are months. A number would have no leading zero."""
    texts = list(map(tidy, cells))
    return any(text.startswith("0") for text in texts) and all(
        _DOTTED_MONTH.fullmatch(text) and _days(text, "%m.%Y") is not None for text in texts
    )


def _is_season(cell: str) -> bool:
    """Whether a cell such as 2010-11 may name two years in a row."""
    match = re.fullmatch(r"(?P<first>\d{4})[-/](?P<second>\d\d)", tidy(cell))
    return match is not None and (int(match["first"]) + 1) % 100 == int(match["second"])


def read_dates(table: Table, name: str, usual: str | None = None) -> tuple[Floats, str]:
    """The days, with NaN for missing cells, and their format. `usual` settles an ambiguity."""
    column = table.columns[name]
    if isinstance(column, PackedText) and all(
        _formats(it) == [ISO] for it in sample(table, name)[:1]
    ):
        values = iso_days(column)
        if only_missing_left(column, values):
            return values, ISO
    cells, indexes = distinct(column)
    present = [cell for cell in cells if fold(cell) not in MISSING_NUMBER]
    if not present:
        return np.full(len(column), np.nan), ISO
    readings: dict[str, dict[str, float]] = {form: {} for form in _formats(present[0])}
    for cell in present:
        for form in list(readings):
            if (days := _days(cell, form)) is None:
                del readings[form]
            else:
                readings[form][cell] = days
        if not readings:
            problem = "is not a date like the others; fix it or ignore the column"
            raise table.bad_cell(name, table.texts(name).index(cell), problem)
    form = usual if usual in readings else next(iter(readings))
    for cell, days in readings[form].items():
        if form != usual and any(other[cell] != days for other in readings.values()):
            problem = "could be day first or month first; write YYYY-MM-DD or ignore the column"
            raise table.bad_cell(name, table.texts(name).index(cell), problem)
    return np.array([readings[form].get(cell, np.nan) for cell in cells])[indexes], form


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
        if form in _MONTHS:
            moment = datetime.strptime(_as_month(text), form)
        else:
            moment = datetime.fromisoformat(text) if form == ISO else datetime.strptime(text, form)
    except ValueError:
        return None
    if form in _MONTHS and moment.year not in _MONTH_YEARS:
        return None
    return (moment.replace(tzinfo=moment.tzinfo or UTC) - EPOCH) / timedelta(1)


def _as_month(text: str) -> str:
    """The text as `strptime` can read it, which knows neither quarters nor Sept."""
    for pattern in _QUARTERS:
        if match := pattern.fullmatch(text):
            return f"{match['year']}-{3 * int(match['quarter']) - 2}"
    return re.sub(r"\bSept\b", "Sep", text)
