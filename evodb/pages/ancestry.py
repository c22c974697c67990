"""An individual's ancestors as a graph: its main line, their mates, and whatever is expanded."""

from collections import defaultdict
from itertools import pairwise

import numpy as np

from evodb.arrays import spread
from evodb.audit.individuals import Individual, load
from evodb.audit.lineage import Descent, lineage
from evodb.errors import require
from evodb.pages import individual, loci, words
from evodb.pages.blocks import Block, Chart, Text, action
from evodb.pages.charts import Options, axis, chart, opening, series
from evodb.pages.operators import palette
from evodb.pages.place import Address, Place
from evodb.pages.style import GREY, INK, RED, scale

_STEPS, _LATEST, _MOST_OPEN, _MOST_PICKED = 50, 10, 200, 60
_OTHER, _SEVERAL, _COPY = "other parent", "several operators", "a copy"
_STROKES: dict[str, Options] = {
    "line": {"width": 2},
    "skips": {"width": 2, "dash": "dot"},
    _OTHER: {"width": 1, "color": "#cdd4dd"},
}

Edges = dict[str, list[tuple[int, int]]]  # by stroke: from an ancestor to a descendant


def _chosen(steps: list[Descent], sign: float) -> list[int]:
    """The places of all steps or, of a long line, its founder, its records and its last steps."""
    if len(steps) <= _STEPS:
        return list(range(len(steps)))
    losses = sign * np.array([step.first_objective for step in steps], float)
    violations = np.array([step.violation for step in steps])
    # Until the line is feasible, a record is a lower violation.
    losses = np.where(violations > 0, np.nan, losses)
    is_record = np.zeros(len(steps), bool)
    for each in (losses, violations):
        is_record |= each < np.fmin.accumulate(np.append(np.inf, each))[:-1]
    records = np.flatnonzero(is_record)
    records = records[spread(len(records), _STEPS - _LATEST - 1)]
    return sorted({0, *records.tolist(), *range(len(steps) - _LATEST, len(steps))})


def graph(place: Place) -> list[Block]:
    reader, own, steps = place.reader, place.individual, place.remembered(lineage)
    places, opened = _chosen(steps, reader.rules().ranking.signs[0]), place.address.numbers("open")
    require(len(opened) <= _MOST_OPEN, f"at most {_MOST_OPEN} ancestors can be expanded")
    line = list(dict.fromkeys([*(steps[each].id for each in places), own.id]))
    marked = list(dict.fromkeys(id for _, id, _, _ in loci.events(loci.picked(place))))
    marked = [marked[each] for each in spread(len(marked), _MOST_PICKED)]
    known = {each.id: each for each in load(reader, [*line, *opened, *marked])}
    edges: Edges = defaultdict(list)
    for (earlier, later), gap in zip(pairwise(line), [*np.diff(places), 1], strict=False):
        edges["line" if gap == 1 else "skips"].append((earlier, later))
    for id in dict.fromkeys([*line, *opened]):
        parents = known[id].parents if id in opened else known[id].parents[1:]
        edges[_OTHER] += [(parent, id) for parent in parents]
    known |= {it.id: it for it in load(reader, [id for id, _ in edges[_OTHER] if id not in known])}

    said = [f"Changes along its line of first parents: {len(steps) - 1:,}."]
    if len(places) < len(steps):
        said.append(f"{len(places) - 1} are drawn, records and the last; dotted lines skip others.")
    if steps[0].restart:
        said.append(f"Its founder was drawn at a restart, in generation {steps[0].generation}.")
    if refitted := reader.scored_from():
        said.append(f"Those that left before generation {refitted} have an earlier fitness.")
    said.append("A cross has no score, or one far off the chart.")
    if not place.opened:
        said.append("Click an ancestor to see it, and to add its parents. ")
    reset = action("Fold them all.", place.address.changed(open=None, at=None)) if opened else ""
    return [_chart(place, known, line, edges, marked), Text(" ".join(said), reset)]


def _chart(
    place: Place, known: dict[int, Individual], line: list[int], edges: Edges, marked: list[int]
) -> Chart:
    reader, opened = place.reader, place.address.numbers("open")
    sign, colours = reader.rules().ranking.signs[0], palette(reader)
    scores = [score for it in known.values() if (score := it.first_objective) is not None] or [0.0]
    losses, scaled = [sign * score for score in scores], scale(scores)
    limit = max(losses) if scaled == "log" else _axis_limit(losses)
    off_axis = {
        id
        for id, it in known.items()
        if it.first_objective is None or sign * it.first_objective > limit
    }
    heights = {
        id: sign * limit if id in off_axis else it.first_objective for id, it in known.items()
    }

    def strokes(kind: str) -> Options:
        ids = [id for pair in edges[kind] for id in (*pair, None)]
        x, y = [id and known[id].generation for id in ids], [id and heights[id] for id in ids]
        return series("", GREY, x, y, line=_STROKES[kind])

    def target(id: int) -> str:
        if place.opened:  # a report cannot expand
            return place.target(id)
        return place.address.changed(open=",".join(map(str, dict.fromkeys([*opened, id]))), at=id)

    def dots(kind: str, colour: str, ids: list[int], size: int, **marker: object) -> Options:
        marker = {
            "line": {"color": GREY if colour == "white" else "white", "width": 1.5},
            "size": [size + 6 * (id == line[-1]) for id in ids],
            "symbol": ["x" if id in off_axis else "circle" for id in ids],
            "opacity": 1,
        } | marker
        captions = (f"individual {id}, {words.caption(known[id])}" for id in ids)
        x, y = [known[id].generation for id in ids], [heights[id] for id in ids]
        return series(
            kind, colour, x, y, "markers", marker=marker, **opening(map(target, ids), captions)
        )

    kinds: dict[str, list[int]] = defaultdict(list)
    for id in line:
        causes = words.causes(known[id])
        kinds[_SEVERAL if len(causes) > 1 else causes[0] if causes else _COPY].append(id)
    traces = list(map(strokes, edges))
    if others := [id for id in known if id not in line]:
        traces.append(dots(_OTHER, "white", others, 8))
    traces += [
        dots(kind, (colours | {_SEVERAL: INK}).get(kind, GREY), ids, 11)
        for kind, ids in kinds.items()
    ]
    if marked:
        traces.append(
            dots("on the picked path", RED, marked, 18, symbol="circle-open", line={"width": 2})
        )
    up = axis(words.fitness_title(reader), type=scaled)
    return chart("Ancestry", traces, axis("born in generation"), up, 380, dragmode="pan")


def _axis_limit(losses: list[float]) -> float:
    """The worst loss that a linear axis has room for, so that one wild score cannot flatten it."""
    usual = float(np.quantile(losses, 0.8))
    return min(max(losses), usual + 6 * (usual - min(losses) or np.inf))


def ancestor(place: Place) -> list[Block]:
    """The one that was clicked."""
    if not (id := place.address.number("at")):
        return []
    own = Place(place.database, Address.parse(place.target(id)), place.memory, opened=place.reader)
    title = Text(
        "Individual ",
        place.link(id),
        f", born in generation {own.individual.generation}",
        tone="heading",
    )
    return [title, *individual.birth(own)]
