"""A formula against its table, and the trade-offs that a run found."""

from typing import Any

import numpy as np

from evodb.arrays import Floats, Ints
from evodb.audit.fronts import front
from evodb.audit.individuals import Individual
from evodb.audit.models import Model
from evodb.errors import EvodbError
from evodb.report.charts import Chart, axis, bars, chart, hovers, label, scatter, upright
from evodb.report.search import fitness_title
from evodb.report.style import BLUE, GREY, INK, ORANGE, scale, spread
from evodb.store.reader import Reader
from evodb.text import brief

_POINTS = 2000
_BINS = 40

Parts = dict[str, tuple[Floats, Floats]]  # the target and the outputs, of "train" and "test"


def fit(reader: Reader, best: Individual) -> dict[str, Any]:
    model = Model(reader, best)
    tables = {part: rows for part in ("train", "test") if (rows := reader.dataset(part))}
    try:
        parts = {part: (rows.target, model.outputs(rows.inputs)) for part, rows in tables.items()}
    except EvodbError as error:  # it calls a primitive that is not in the database
        return {"trouble": str(error)}
    found: dict[str, Any] = {
        "scores": {
            part: model.scores(rows.inputs, rows.target, rows.weights)
            for part, rows in tables.items()
        },
        "undefined": sum(int((~np.isfinite(outputs)).sum()) for _, outputs in parts.values()),
    }
    if not model.columns.labels:
        sampled = any(len(rows.target) > _POINTS for rows in tables.values())
        return found | {"chart": _scatter(model, parts), "sampled": _POINTS if sampled else None}
    confusions = {
        part: _confusion(target, model.classes(outputs), len(model.columns.labels))
        for part, (target, outputs) in parts.items()
    }
    histogram = _classes(model, *parts["train"]) if len(model.columns.labels) == 2 else None
    return found | {"chart": histogram, "confusions": confusions}


def _confusion(target: Floats, predicted: Ints, classes: int) -> Ints:
    """Counts, with a row for each actual class and a column for each predicted one."""
    counts = np.zeros((classes, classes), np.int64)
    np.add.at(counts, (target.astype(int), predicted), 1)
    return counts


def _scatter(model: Model, parts: Parts) -> Chart:
    targets = np.concatenate([target for target, _ in parts.values()])
    ends = [targets.min(), targets.max()]
    traces = [scatter("exact", ends, ends, line={"color": GREY, "width": 1}, hoverinfo="skip")]
    for (part, (target, outputs)), colour in zip(parts.items(), (BLUE, ORANGE), strict=False):
        rows = spread(len(target), _POINTS)
        marker = {"color": colour, "size": 5, "opacity": 0.6}
        traces.append(scatter(part, target[rows], outputs[rows], "markers", marker=marker))
    name = brief(model.columns.target, width=30)
    return chart(traces, axis(f"actual {name}"), axis(f"predicted {name}"))


def _classes(model: Model, target: Floats, outputs: Floats) -> Chart:
    """A histogram for each class. The outermost bars take in the outliers."""
    finite, threshold = np.isfinite(outputs), model.problem.threshold
    low, high = np.quantile(np.append(outputs[finite], threshold), (0.01, 0.99))
    edges = np.linspace(min(low, threshold - 0.5), max(high, threshold + 0.5), _BINS + 1)
    edges += threshold - edges[np.abs(edges - threshold).argmin()]  # no bar straddles the threshold
    traces = []
    for number, (name, colour) in enumerate(
        zip(model.columns.labels or (), (BLUE, ORANGE), strict=True)
    ):
        values = outputs[finite & (target == number)].clip(edges[0], edges[-1])
        middles, counts = (edges[1:] + edges[:-1]) / 2, np.histogram(values, edges)[0]
        traces.append(bars(brief(name, width=30), middles, counts, colour, opacity=0.7))
    layout = {"barmode": "overlay", "bargap": 0.05, "shapes": [upright(threshold, "threshold")]}
    return chart(traces, axis("the formula's value"), axis("training rows"), 300, **layout)


def _hover(individual: Individual, *lines: str) -> str:
    return label(f"individual {individual.id}", f"fitness {brief(individual.fitness)}", *lines)


def sizes(reader: Reader, best: Individual) -> Chart:
    """Accuracy against size, with the winner marked."""
    members = front(reader)

    def points(name: str, some: list[Individual], mode: str, **style: Any) -> Chart:
        nodes = [each.formula and each.formula.size for each in some]
        texts = [_hover(each, brief(each.formula, 3, 70)) for each in some]
        return scatter(name, nodes, [each.fitness for each in some], mode, **hovers(texts), **style)

    traces = [
        points("best of its size", members, "lines+markers", line={"color": BLUE, "shape": "hv"}),
        points("winner", [best], "markers", marker={"symbol": "star", "size": 14, "color": ORANGE}),
    ]
    kind = scale([each.fitness for each in members])
    return chart(traces, axis("nodes, once simplified"), axis(fitness_title(reader), type=kind))


def objectives(reader: Reader) -> dict[str, Any]:
    """The whole run's front: a scatter for two objectives, and parallel axes for more."""
    members, directions = front(reader), reader.settings.problem.directions
    shown = [members[place] for place in spread(len(members), _POINTS)]
    if not shown:
        return {"count": 0}
    values = np.array([each.fitness for each in shown]).T
    titles = [f"objective {k} ({direction})" for k, direction in enumerate(directions, 1)]
    if len(directions) == 2:
        texts = [_hover(each, brief(each.formula or each.listed, 3, 70)) for each in shown]
        points = scatter("front", values[0], values[1], "markers", marker={"color": BLUE})
        figure = chart([points | hovers(texts)], axis(titles[0]), axis(titles[1]), 380)
        return {"count": len(members), "chart": figure}
    # Plotly's own parallel coordinates need WebGL. A gap after each member breaks the line.
    low, high = values.min(axis=1, keepdims=True), values.max(axis=1, keepdims=True)
    heights = np.vstack(((values - low) / np.where(high > low, high - low, 1), values[:1] * np.nan))
    places = [*range(len(titles)), None] * len(shown)
    texts = [text for each in shown for text in [_hover(each)] * len(heights)]
    style = {"line": {"color": BLUE, "width": 1}, "marker": {"color": INK, "size": 4}}
    lines = scatter("front", places, heights.T.ravel(), "lines+markers", opacity=0.5, **style)
    ticks = [
        label(title, f"{least:.4g} to {most:.4g}")
        for title, least, most in zip(titles, low.ravel(), high.ravel(), strict=True)
    ]
    along = axis(tickvals=list(range(len(titles))), ticktext=ticks)
    up = axis(tickvals=[0, 1], ticktext=["lowest", "highest"])
    return {"count": len(members), "chart": chart([lines | hovers(texts)], along, up, 380)}
