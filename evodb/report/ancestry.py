"""The winner's line of descent as a graph, with the mates that gave it material."""

from collections import defaultdict
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from evodb.audit.individuals import Individual, load
from evodb.audit.lineage import Descent, lineage
from evodb.report.charts import Chart, axis, chart, hovers, label, scatter
from evodb.report.chromosomes import genes
from evodb.report.search import fitness_title
from evodb.report.style import GREY, INK, scale, spread
from evodb.store.reader import Reader
from evodb.text import brief

_STEPS, _LATEST = 50, 10
_MATE, _SEVERAL, _COPY = "other parent", "several operators", "neutral births"
_STROKES = {
    "line": {"color": GREY, "width": 2},
    "skips": {"color": GREY, "width": 2, "dash": "dot"},
    _MATE: {"color": "#cdd4dd", "width": 1},
}


class Point(NamedTuple):
    x: float
    individual: Individual


def _chosen(steps: list[Descent], sign: float) -> list[int]:
    """The places of all steps or, of a long line, its founder, its records and its last steps."""
    if len(steps) <= _STEPS:
        return list(range(len(steps)))
    scores = [step.first_objective for step in steps]
    losses = sign * np.array(scores, float)
    records = np.flatnonzero(losses < np.fmin.accumulate(np.append(np.inf, losses))[:-1])
    records = records[spread(len(records), _STEPS - _LATEST - 1)]
    return sorted({0, *records.tolist(), *range(len(steps) - _LATEST, len(steps))})


def _cause(individual: Individual) -> list[str]:
    return individual.operators() if individual.parents else ["founder"]


def _kind(causes: list[str]) -> str:
    """The entry in the legend for an individual with these causes."""
    if not causes:
        return _COPY
    return causes[0] if len(causes) == 1 else _SEVERAL


def ancestry(reader: Reader, best: Individual, colours: dict[str, str]) -> dict[str, Any]:
    steps, sign = lineage(reader, best.id), reader.rules().ranking.signs[0]
    places = _chosen(steps, sign)
    line = load(reader, list(dict.fromkeys([*(steps[place].id for place in places), best.id])))
    parents = {each.id: each for each in load(reader, [p for one in line for p in one.parents])}
    points = [Point(number, each) for number, each in enumerate(line)]
    edges: dict[str, list[tuple[Point, Point]]] = defaultdict(list)
    kinds: dict[str, list[Point]] = defaultdict(list)
    for number, pair in enumerate(pairwise(points)):
        skips = number + 1 < len(places) and places[number + 1] > places[number] + 1
        edges["skips" if skips else "line"].append(pair)
    for number, each in enumerate(line):
        # A winner that is only a copy of the line's last step comes after `places`.
        causes = _cause(each) if number < len(places) else []
        kinds[_kind(causes)].append(points[number])
        for mate in each.parents[1:]:
            beside = Point(number - 0.5, parents[mate])
            kinds[_MATE].append(beside)
            edges[_MATE].append((beside, points[number]))
    shown = {each.id: each for some in kinds.values() for _, each in some}
    first_parents = load(reader, [each.parents[0] for each in shown.values() if each.parents])
    copied = {each.id: each for each in first_parents}
    return {
        "chart": _graph(reader, line, kinds, edges, colours),
        "steps": len(steps) - 1,
        "drawn": len(places) - 1,
        "restart": steps[0].restart and steps[0].generation,
        "refitted": reader.scored_from(),
        "individuals": [
            (each, genes(reader, each, copied[each.parents[0]] if each.parents else None))
            for each in shown.values()
        ],
    }


def _graph(
    reader: Reader,
    line: list[Individual],
    kinds: dict[str, list[Point]],
    edges: dict[str, list[tuple[Point, Point]]],
    colours: dict[str, str],
) -> Chart:
    sign = reader.rules().ranking.signs[0]
    everyone = (each.first_objective for some in kinds.values() for _, each in some)
    scores = [score for score in everyone if score is not None]
    losses, scaled = [sign * score for score in scores], scale(scores)
    limit = max(losses) if scaled == "log" else _axis_limit(losses)

    def off_axis(individual: Individual) -> bool:
        return individual.first_objective is None or sign * individual.first_objective > limit

    def height(individual: Individual) -> float | None:
        return sign * limit if off_axis(individual) else individual.first_objective

    def strokes(kind: str) -> Chart:
        xs = [x for start, end in edges[kind] for x in (start.x, end.x, None)]
        ys = [
            y
            for start, end in edges[kind]
            for y in (height(start.individual), height(end.individual), None)
        ]
        return scatter("", xs, ys, line=_STROKES[kind], hoverinfo="skip", showlegend=False)

    def diameter(kind: str, individual: Individual) -> int:
        if kind == _MATE:
            return 8
        return 18 if individual is line[-1] else 12

    def dots(kind: str, points: list[Point]) -> Chart:
        xs, members = zip(*points, strict=True)
        marker = {
            "color": (colours | {_SEVERAL: INK, _MATE: "white"}).get(kind, GREY),
            "line": {"color": GREY if kind == _MATE else "white", "width": 1.5},
            "size": [diameter(kind, each) for each in members],
            "symbol": ["x" if off_axis(each) else "circle" for each in members],
            "opacity": 1,
        }
        ids, texts = [each.id for each in members], list(map(_hover, members))
        ys = list(map(height, members))
        return scatter(kind, xs, ys, "markers", marker=marker, customdata=ids, **hovers(texts))

    traces = list(map(strokes, edges))
    traces += [dots(kind, kinds[kind]) for kind in sorted(kinds, key=lambda kind: kind != _MATE)]
    ticks = list(range(0, len(line), 1 + len(line) // 18))
    generations = [str(line[tick].generation) for tick in ticks]
    along = axis("born in generation", tickvals=ticks, ticktext=generations, showgrid=False)
    return chart(traces, along, axis(fitness_title(reader), type=scaled), 360)


def _axis_limit(losses: list[float]) -> float:
    """The worst loss that a linear axis has room for, so that one wild score cannot flatten it."""
    usual = float(np.quantile(losses, 0.8))
    return min(max(losses), usual + 6 * (usual - min(losses) or np.inf))


def _hover(individual: Individual) -> str:
    return label(
        f"individual {individual.id}, generation {individual.generation}",
        f"fitness {brief(individual.fitness)}",
        " + ".join(_cause(individual)) or "a copy",
        brief(individual.formula or individual.listed, 3, 70),
    )
