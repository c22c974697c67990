"""How the workers were used, and what failed."""

import numpy as np

from evodb.pages.blocks import Block, Code, Details, Text
from evodb.pages.charts import axis, chart, opening, series
from evodb.pages.place import Place
from evodb.pages.style import BLUE
from evodb.store import summaries
from evodb.text import brief

_PERIODS, _KINDS_OF_FAILURE = 30, 20


def workers(place: Place) -> list[Block]:
    reader = place.reader
    ends, busy, bests = summaries.time_in_calls(reader)
    if not (len(ends) and busy.any() and ends[-1] > 0):
        return [Text("No time in evaluations has been recorded.")]
    edges = np.linspace(0, ends[-1], min(_PERIODS, len(ends)) + 1)
    spent = np.interp(edges, np.append(0, ends), np.append(0, busy.cumsum()))
    rows = ends.searchsorted(edges[1:]).clip(max=len(ends) - 1)
    links = opening(place.target(id) for id in bests[rows].tolist())
    middles, used = (edges[1:] + edges[:-1]) / 2, np.diff(spent) / np.diff(edges)
    trace = series("busy", BLUE, middles, used, "lines+markers", fill="tozeroy", **links)
    up, evaluation = (
        axis("workers in an evaluation", rangemode="tozero"),
        reader.settings.evaluation,
    )
    count = "" if evaluation.dask else f" of {evaluation.workers}"
    said = f"On average {busy.sum() / ends[-1]:.3g}{count} were busy. "
    said += "An evaluation counts in the generation in which it ended."
    return [chart("Workers", [trace], axis("seconds"), up), Text(said)]


def failures(place: Place) -> list[Block]:
    reader, blocks = place.reader, list[Block]()
    kinds = summaries.commonest_failures(reader, _KINDS_OF_FAILURE)
    for status, message, count, first, last in kinds:
        gist = brief((message or "").strip().rpartition("\n")[2], width=120)
        where = Text("First in ", place.link(first), ", and last in ", place.link(last), ".")
        blocks.append(Details(f"{count:,} × {status}: {gist}", [Code(message or ""), where]))
    if (others := reader.record.failures - sum(each[2] for each in kinds)) > 0:
        blocks.append(Text(f"{others:,} more failed in other ways; see the `evaluations` view."))
    return blocks
