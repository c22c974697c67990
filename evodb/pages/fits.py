"""A formula against its table."""

import numpy as np

from evodb.arrays import Floats, spread
from evodb.audit.assessment import Assessment
from evodb.audit.models import Model
from evodb.pages.blocks import Block, Chart, Table, Text
from evodb.pages.charts import axis, bars, chart, opening, series, upright
from evodb.pages.place import Place
from evodb.pages.style import BLUE, GREY, ORANGE, scale
from evodb.text import brief

_POINTS, _BINS = 1000, 40
_PARTS = {"train": "training rows", "test": "held-out rows"}

Parts = dict[str, tuple[Floats, Floats]]  # the target and the outputs of each part of the table


def fit(place: Place) -> list[Block]:
    assessment = Assessment(place.reader, place.individual)
    model, train = assessment.model, assessment.tables["train"]
    parts = {
        _PARTS[part]: (rows.target, model.outputs(rows.inputs))
        for part, rows in assessment.tables.items()
    }
    scores = {_PARTS[part]: each for part, each in assessment.scores().items()}
    scores["expected on new rows"] = assessment.expected_scores()
    lines = [(name, *each.values()) for name, each in scores.items()]
    blocks: list[Block] = [Table(("", *scores[_PARTS["train"]]), lines)]
    if undefined := sum(int((~np.isfinite(outputs)).sum()) for _, outputs in parts.values()):
        blocks.append(Text(f"The formula is not finite in {undefined:,} rows.", tone="warning"))
    if not (labels := model.columns.labels):
        if len(train.target) > _POINTS:
            blocks.append(Text(f"At most {_POINTS:,} rows of each part are drawn."))
        return [_scatter(place, model, parts), *blocks]
    confusions = []
    for name, (target, outputs) in parts.items():
        counts = np.zeros((len(labels), len(labels)), np.int64)
        np.add.at(counts, (target.astype(int), model.classes(outputs)), 1)
        confusions += [
            (f"{it} ({name})", *row) for it, row in zip(labels, counts.tolist(), strict=True)
        ]
    blocks.append(Table(("actual", *(f"predicted {each}" for each in labels)), confusions))
    return [_histograms(model, *parts[_PARTS["train"]]), *blocks] if len(labels) == 2 else blocks


def _scatter(place: Place, model: Model, parts: Parts) -> Chart:
    targets = np.concatenate([target for target, _ in parts.values()])
    ends, kind = [targets.min(), targets.max()], scale(targets) if model.is_relative else "linear"
    traces = [series("", GREY, ends, ends, line={"width": 1})]
    for (part, (target, outputs)), colour in zip(parts.items(), (BLUE, ORANGE), strict=False):
        rows, marker = spread(len(target), _POINTS), {"size": 5, "opacity": 0.6}
        links = opening([place.target(place.individual.id)] * len(rows))
        traces.append(
            series(part, colour, target[rows], outputs[rows], "markers", marker=marker, **links)
        )
    name = brief(model.columns.target, width=30)
    return chart(
        "Fit", traces, axis(f"actual {name}", type=kind), axis(f"predicted {name}", type=kind)
    )


def _histograms(model: Model, target: Floats, outputs: Floats) -> Chart:
    """One for each class. The outermost bars take in the outliers."""
    finite, threshold = np.isfinite(outputs), model.problem.threshold
    low, high = np.quantile(np.append(outputs[finite], threshold), (0.01, 0.99))
    edges = np.linspace(min(low, threshold - 0.5), max(high, threshold + 0.5), _BINS + 1)
    edges += threshold - edges[np.abs(edges - threshold).argmin()]  # no bar straddles the threshold
    traces, named = [], zip(model.columns.labels or (), (BLUE, ORANGE), strict=True)
    for number, (name, colour) in enumerate(named):
        values = outputs[finite & (target == number)].clip(edges[0], edges[-1])
        middles, counts = (edges[1:] + edges[:-1]) / 2, np.histogram(values, edges)[0]
        traces.append(bars(str(name), colour, middles, counts, opacity=0.7))
    layout = {"barmode": "overlay", "bargap": 0.05, "shapes": [upright(threshold, "threshold")]}
    return chart("Fit", traces, axis("the formula's value"), axis("training rows"), 280, **layout)
