"""Many individuals at once: as a table, and as parameters against fitness."""

from typing import Any

import numpy as np

from evodb.arrays import spread
from evodb.audit.importance import importance
from evodb.audit.selecting import Selection
from evodb.audit.trials import Trials
from evodb.errors import require, unknown
from evodb.pages import words
from evodb.pages.blocks import Block, Field, Form, Link, Table, Text, action
from evodb.pages.charts import axis, bars, chart, label, opening, series
from evodb.pages.place import Place
from evodb.pages.runs import PAGE_ROWS, paging
from evodb.pages.style import BLUE, GREY, scale
from evodb.text import brief

_COLUMNS, _LAST_PAGE = 30, 200
_POINTS, _STRETCHES, _CHARTS, _BARS = 1500, 100, 4, 15


def filtering(place: Place) -> list[Block]:
    example = ["generation > 10, status = ok"]
    where = Field("where", "Only those where", place.address.text("where"), options=example)
    return [Form(place.address.path, [where], "Filter")]


def table(place: Place) -> list[Block]:
    address, trials = place.address, Trials(place.reader)
    maximizes = place.reader.settings.problem.directions[0] == "maximize"
    sort, where = (
        address.text("sort", "-fitness" if maximizes else "fitness"),
        address.text("where"),
    )
    page, by = address.number("page") or 1, sort.removeprefix("-")
    require(page <= _LAST_PAGE, f"there are at most {_LAST_PAGE} pages; filter, or download them")
    ids, total = Selection(trials, where).first(page * PAGE_ROWS, by, sort.startswith("-"))
    found = trials.with_formulas(list(trials.rows_of(ids[(page - 1) * PAGE_ROWS :])))
    names = list(dict.fromkeys([*trials.names[:_COLUMNS], by]))
    if place.reader.settings.problem.data:  # its formulas are not timed one by one
        names = [name for name in names if name != "seconds"]

    def heading(name: str) -> Link:
        arrow = "" if name != by else " ▼" if sort.startswith("-") else " ▲"
        return Link(
            name + arrow, address.changed(sort=f"-{name}" if sort == name else name, page=None)
        )

    extra = ["formula"] if place.reader.genome.kind == "gep" else []
    rows = [(place.link(row["id"]), *(row[name] for name in names[1:] + extra)) for row in found]
    download = action(
        "Download them as CSV, in the order of ids.",
        address.changed(sort=None, page=None, format="csv"),
    )
    cut = f"These are {_COLUMNS} of {len(trials.names):,} columns. " * (
        len(trials.names) > _COLUMNS
    )
    if first := place.reader.scored_from():
        cut += f"Those that left before generation {first} have the scores of an earlier fitness. "
    return [
        Table([*map(heading, names), *extra], rows),
        paging(place, total, "individuals"),
        Text(cut, download),
    ]


def _sample(trials: Trials, names: list[str]) -> dict[str, Any]:
    """Columns of all individuals, or of stretches that are spread over the run."""
    last, size = trials.reader.last_born, _POINTS // _STRETCHES
    spans = [(1, last)]
    if last > _POINTS:
        spans = [(low + 1, low + size) for low in spread(last - size + 1, _STRETCHES).tolist()]
    parts = [trials.between(*span) for span in spans]
    current = [trials.are_current(part["id"]) for part in parts]
    kept = np.concatenate(current)
    return {name: np.concatenate([part[name] for part in parts])[kept] for name in names}


def parameters(place: Place) -> list[Block]:
    reader, trials = place.reader, Trials(place.reader)
    shares, chosen = importance(reader), place.address.text("parameter")
    if chosen and chosen not in shares:
        raise unknown("parameter", chosen, shares)
    top = list(shares)[:_BARS]
    trace = bars(
        "importance", BLUE, [shares[it] for it in top], list(map(label, top)), orientation="h"
    )
    across = axis(f"share of how {words.fitness_name(reader)} varied", tickformat=".0%")
    down = axis(type="category", autorange="reversed", dtick=1)
    choice = Field("parameter", "Also draw", chosen, "choice", ["", *list(shares)[:1000]])
    blocks: list[Block] = [
        chart("Importance", [trace], across, down, 70 + 22 * len(top)),
        Text("The shares describe only where the search looked."),
        Form(place.address.path, [choice]),
    ]
    names = list(dict.fromkeys([*filter(None, [chosen]), *top[:_CHARTS]]))
    own = dict(zip(reader.genome.parameter_names, trials.parameter_columns, strict=True))
    sample = _sample(trials, ["id", "fitness", "violation", *map(own.__getitem__, names)])
    up = axis(words.fitness_title(reader), type=scale(sample["fitness"]))
    for name in names:
        values, traces = sample[own[name]].tolist(), []
        is_numeric = all(it is None or type(it) in (int, float) for it in values)
        x = np.array(
            values if is_numeric else [label(brief(it, width=30)) for it in values], object
        )
        for kind, colour, rows in (
            ("feasible", BLUE, sample["violation"] == 0),
            ("infeasible", GREY, sample["violation"] > 0),
        ):
            links = opening(map(place.target, sample["id"][rows].tolist()))
            style = {"marker": {"size": 5, "opacity": 0.6}, **links}
            if rows.any():
                traces.append(
                    series(kind, colour, x[rows], sample["fitness"][rows], "markers", **style)
                )
        along = axis(name, type=scale(np.array(values, float)) if is_numeric else "category")
        blocks.append(chart(f"Fitness against {name}", traces, along, up, 260))
    if reader.last_born > _POINTS:
        blocks.append(Text(f"{_POINTS:,} individuals from all over the run are drawn."))
    return blocks
