"""All the runs of a database, and some side by side."""

from itertools import cycle

import numpy as np

from evodb.arrays import spread
from evodb.audit.compare import compare
from evodb.errors import require
from evodb.pages import words
from evodb.pages.blocks import Block, Field, Form, Link, Share, Table, Text, Tick, action
from evodb.pages.charts import axis, chart, opening, series
from evodb.pages.place import Place
from evodb.pages.style import PALETTE, scale
from evodb.store import summaries
from evodb.store.reader import Reader
from evodb.store.runs import RunRecord, RunStatus, list_runs
from evodb.text import brief

PAGE_ROWS = 50
_MOST_COMPARED, _POINTS = 40, 200
_COLUMNS = ("run", "status", "progress", "best", "generation", "individuals", "seconds", "began")


def _row(record: RunRecord) -> list[object]:
    done, home = words.share_done(record), f"/runs/{record.id}"
    best = record.best_id and Link(
        brief(record.best_fitness), f"{home}/individuals/{record.best_id}"
    )
    counts = (max(record.generation, 0), record.individuals, round(record.seconds, 1))
    began = record.created.replace("T", " ").replace("+00:00", " UTC")
    share = None if done is None else Share(done)
    return [
        Link(record.name, home),
        brief(words.status(record), width=40),
        share,
        best,
        *counts,
        began,
    ]


def paging(place: Place, total: int, noun: str) -> Text:
    page = place.address.number("page") or 1
    first, last = (page - 1) * PAGE_ROWS + 1, min(page * PAGE_ROWS, total)
    said = f"{first:,} to {last:,} of {total:,} {noun}. " if first <= last else f"No {noun}. "
    earlier = action("Previous", place.address.changed(page=page - 1)) if page > 1 else ""
    later = action("Next", place.address.changed(page=page + 1)) if last < total else ""
    return Text(said, earlier, " ", later)


def listing(place: Place) -> list[Block]:
    """Live runs come first, and then the latest."""
    wanted, page = place.address.text("name"), place.address.number("page") or 1
    records = [it for it in list_runs(place.database) if wanted.casefold() in it.name.casefold()]
    records.sort(key=lambda it: (it.status != RunStatus.RUNNING, -it.id))
    rows = [[Tick("run", it.id), *_row(it)] for it in records[(page - 1) * PAGE_ROWS :][:PAGE_ROWS]]
    return [
        Form("/", [Field("name", "Name holds", wanted)], "Filter"),
        Form("/compare", [], "Compare the ticked runs", [Table(("", *_COLUMNS), rows)]),
        paging(place, len(records), "runs"),
    ]


def _compared(place: Place) -> list[Reader]:
    ids = place.address.numbers("run")
    require(0 < len(ids) <= _MOST_COMPARED, f"tick from 1 to {_MOST_COMPARED} runs to compare")
    return [Reader.by_id(place.database, id) for id in ids]


def curves(place: Place) -> list[Block]:
    readers, traces = _compared(place), []
    for reader, colour in zip(readers, cycle(PALETTE)):
        record, first = reader.record, reader.scored_from()
        generations = first + spread(max(record.generation + 1 - first, 0), _POINTS)
        rows = [it for it in summaries.sampled_generations(reader, generations) if it.champion_id]
        x, y = [row.evaluations for row in rows], [row.champion_fitness for row in rows]
        links = opening(f"/runs/{record.id}/individuals/{row.champion_id}" for row in rows)
        mode = "lines" if len(rows) > 1 else "markers"
        traces.append(series(record.name, colour, x, y, mode, line={"shape": "hv"}, **links))
    kind = scale(np.concatenate([each["y"] for each in traces]))
    titles = set(map(words.fitness_title, readers))
    title = titles.pop() if len(titles) == 1 else "each run's own fitness"
    best = chart("The best so far", traces, axis("evaluations"), axis(title, type=kind), 360)
    return [best, Table(_COLUMNS, [_row(each.record) for each in readers])]


def differences(place: Place) -> list[Block]:
    # By id, since the name x would stand for the repeats x.1, x.2 and so on.
    comparison = compare(place.database, [each.record.id for each in _compared(place)], None)
    groups = comparison.groups
    warnings: list[Block] = [Text(each, tone="warning") for each in comparison.warnings]
    rows = [[key, *(it.settings[key] for it in groups)] for key in groups[0].settings]
    table = Table(["setting", *(it.name for it in groups)], rows)
    return [*warnings, table if rows else Text("They differ at most in their seeds.")]
