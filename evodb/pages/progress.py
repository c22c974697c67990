"""How the search went: fitness or hypervolume, diversity, and families."""

from typing import Any

import numpy as np

from evodb.arrays import Floats, spread
from evodb.audit.convergence import convergence
from evodb.audit.families import families
from evodb.audit.fronts import volume_of
from evodb.audit.individuals import load
from evodb.pages import words
from evodb.pages.blocks import Block, Text
from evodb.pages.charts import Options, axis, chart, opening, series, upright
from evodb.pages.place import Place
from evodb.pages.style import BLUE, GREEN, GREY, ORANGE, PALETTE, scale
from evodb.store import summaries
from evodb.store.reader import Reader

_POINTS, _LABELLED, _MARKED = 400, 6, 100  # generations and restarts that a chart has room for
_FRONTS, _MEMBERS = 40, 300  # whose hypervolume is drawn, and of each


def _marks(reader: Reader) -> list[Options]:
    restarts = summaries.restarts(reader)
    text = "restart" if len(restarts) <= _LABELLED else ""
    marks = [upright(each - 0.5, text) for each in restarts if len(restarts) <= _MARKED]
    for rules in reader.all_rules[1:]:
        marks.append(
            upright(rules.generation - 0.5, "fork, new fitness" if rules.rescore else "fork")
        )
    return marks


def _sampled(reader: Reader) -> list[Any]:
    return summaries.sampled_generations(reader, spread(reader.record.generation + 1, _POINTS))


def _column(rows: list[Any], name: str) -> Floats:
    return np.array([getattr(row, name) for row in rows], float)


def fitness(place: Place) -> list[Block]:
    reader, rows = place.reader, _sampled(place.reader)
    generations, champion, best, mean = (
        _column(rows, name)
        for name in ("generation", "champion_fitness", "best_fitness", "mean_fitness")
    )
    mode, thin = "lines" if len(rows) > 1 else "markers", {"line": {"width": 1}}
    bests, champions = (
        opening(place.target(getattr(row, name)) for row in rows)
        for name in ("best_id", "champion_id")
    )
    leaders = np.append(champion, best)
    fits = _fits_beside(leaders, mean)
    traces = [
        series("mean", GREY, generations, mean, mode, visible=fits, **thin, **bests),
        series("generation's best", ORANGE, generations, best, mode, **thin, **bests),
        series("run's best", BLUE, generations, champion, mode, line={"shape": "hv"}, **champions),
    ]
    up = axis(
        words.fitness_title(reader), type=scale(np.append(leaders, mean) if fits else leaders)
    )
    marks, notes = _marks(reader), [convergence(reader)]
    if reader.settings.evolution.size_pressure:
        notes.append("The best can get worse, when a shorter formula wins under size pressure.")
    if any(not mark["label"]["text"] for mark in marks):
        notes.append("Dotted lines are restarts.")
    if not fits:
        notes.append("The mean is far from the best; its button shows it.")
    return [chart("Fitness", traces, axis("generation"), up, shapes=marks), Text(" ".join(notes))]


def _fits_beside(leaders: Floats, mean: Floats) -> bool:
    """Whether the best would still be legible: one wild formula makes a mean of 1e30."""
    together = np.append(leaders, mean)
    if np.isnan(leaders).all():
        return True
    if scale(together) == "log":
        leaders, together = np.log(leaders), np.log(together)
    whole, part = (np.nanmax(each) / 2 - np.nanmin(each) / 2 for each in (together, leaders))
    return bool(whole / 3 <= part or not part)


def hypervolume(place: Place) -> list[Block]:
    reader, first = place.reader, place.reader.scored_from()
    generations = (first + spread(reader.record.generation + 1 - first, _FRONTS)).tolist()
    signs, fronts = reader.rules().ranking.signs, []
    for done, generation in enumerate(generations):
        reader.progress(done / len(generations))
        ids = np.array(summaries.front_ids(reader, generation), np.int64)
        members = load(reader, ids[spread(len(ids), _MEMBERS)], generation)
        fronts.append(np.reshape([each.fitness for each in members], (-1, len(signs))) * signs)
    if not any(map(len, fronts)):
        return [Text(convergence(reader))]
    # The first fronts are often far worse than all others, and would flatten the curve.
    later = np.concatenate([each for each in fronts if len(each)][-max(1, len(fronts) * 3 // 4) :])
    extents = np.where(np.ptp(later, axis=0) > 0, np.ptp(later, axis=0), 1.0) * 1.1
    corner = later.min(axis=0) + extents
    volumes = [volume_of((corner - each) / extents, quick=True) for each in fronts]
    links = opening(f"{place.within('front')}?generation={each}" for each in generations)
    trace = series("hypervolume", BLUE, generations, volumes, "lines+markers", **links)
    up = axis("hypervolume (higher is better)", rangemode="tozero")
    point = ", ".join(f"{each:.4g}" for each in corner * signs)
    said = f"The share of a box, with its worst corner at ({point}), that each front dominates."
    figure = chart("Hypervolume", [trace], axis("generation"), up, shapes=_marks(reader))
    return [figure, Text(f"{convergence(reader)} {said}")]


def diversity(place: Place) -> list[Block]:
    rows = _sampled(place.reader)
    x, y = _column(rows, "generation"), _column(rows, "diversity")
    links = opening(place.target(row.best_id) for row in rows)
    mode = "lines" if len(rows) > 1 else "markers"
    trace = series("diversity", GREEN, x, y, mode, line={"width": 1}, **links)
    up, marks = axis("diversity", rangemode="tozero"), _marks(place.reader)
    said = "The mean distance between two genomes, from 0 to 1."
    return [chart("Diversity", [trace], axis("generation"), up, shapes=marks), Text(said)]


def muller(place: Place) -> list[Block]:
    generations, found = families(place.reader)
    outline, traces, dots = np.append(generations, generations[::-1]), [], []
    for number, family in enumerate(found):
        colour, edges = PALETTE[number % len(PALETTE)], np.append(family.low, family.high[::-1])
        shown = np.append(family.span, family.span[::-1])
        fill: Options = {
            "fill": "toself",
            "fillcolor": colour,
            "line": {"color": "white", "width": 0.5},
        }
        traces.append(series("", colour, outline[shown], edges[shown].round(4), **fill))
        middle = (family.low[family.first] + family.high[family.first]) / 2
        dots.append((generations[family.first], middle, place.target(family.id), family.peak))
    if not dots:
        return [Text("No family has yet grown.")]
    x, y, addresses, peaks = zip(*dots, strict=True)
    links = opening(addresses, (f"its line was at most {it:.0%} of the population" for it in peaks))
    marker = {"size": 7, "line": {"color": "black", "width": 1}}
    traces.append(
        series(
            "head of a family", "white", x, y, "markers", marker=marker, cliponaxis=False, **links
        )
    )
    along = axis("generation", range=[generations[0], generations[-1]], showgrid=False)
    up = axis("share of the population", range=[0, 1], tickformat=".0%", showgrid=False)
    said = (
        "A band is one individual, the dot, and all who descend from it from then on, through "
        "first parents. "
        "It lies within the family that it came from. Only the largest families are drawn."
    )
    return [chart("Families", traces, along, up, plot_bgcolor="#e4e8ee"), Text(said)]
