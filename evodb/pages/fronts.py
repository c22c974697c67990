"""The trade-offs that a run found: of accuracy against size, or between its objectives."""

from itertools import combinations

import numpy as np

from evodb.arrays import spread
from evodb.audit.fronts import front, front_rows
from evodb.errors import require
from evodb.pages import words
from evodb.pages.blocks import Block, Details, Field, Form, Table, Text
from evodb.pages.charts import axis, chart, opening, series
from evodb.pages.place import Place
from evodb.pages.style import BLUE, GREEN, ORANGE, scale

_POINTS, _CELLS, _PAIRS = 2000, 60_000, 6
_STAR = {"symbol": "star", "size": 14}


def sizes(place: Place) -> list[Block]:
    reader = place.reader
    rows = front_rows(reader, front(reader))
    held_out = "expected on new rows" if rows[0].is_estimate else "held-out rows"
    nodes, texts = [it.nodes for it in rows], [it.formula.text(6) for it in rows]
    links, line = opening([place.target(it.id) for it in rows], texts), {"shape": "hv"}
    train, other = [it.fitness for it in rows], [it.held_out for it in rows]
    best = next(it for it in rows if it.id == reader.record.best_id)
    own = opening([place.target(best.id)], [best.formula.text(6)])
    traces = [
        series("training rows", BLUE, nodes, train, "lines+markers", line=line, **links),
        series(held_out, GREEN, nodes, other, "markers", **links),
        series("best", ORANGE, [best.nodes], [best.fitness], "markers", marker=_STAR, **own),
    ]
    name = words.fitness_title(reader).removeprefix("training ")
    blocks: list[Block] = [chart("Sizes", traces, axis("nodes"), axis(name, type=scale(train)))]
    if best is not rows[-1]:
        said = "Longer formulas fit the training rows better than the best, but not by enough to "
        blocks.append(Text(said + "pay for their size under size pressure."))
    cells = [(place.link(it.id), it.nodes, it.fitness, it.held_out, it.formula) for it in rows]
    return [*blocks, Table(("id", "nodes", "training rows", held_out, "formula"), cells)]


def objectives(place: Place) -> list[Block]:
    reader, generation = place.reader, place.address.number("generation")
    directions, last = reader.settings.problem.directions, reader.record.generation
    require(len(directions) > 1, "a run with one objective has no front")
    first, names = reader.scored_from(), words.objective_titles(reader)
    if generation is not None and generation > last:  # the slider's last place
        generation = None
    members = front(reader, generation)
    whose = "The whole run" if generation is None else f"Generation {generation}"
    at = last + 1 if generation is None else generation
    slider = Field(
        "generation", "Generation; the last place is the whole run", at, "slider", (first, last + 1)
    )
    blocks: list[Block] = [Form(place.address.path, [slider])]
    shown = [members[each] for each in spread(len(members), _POINTS)]
    said = f"{whose} has {len(members):,} feasible solutions that no other dominates."
    blocks.append(Text(said, f" {len(shown):,} are shown." if len(shown) < len(members) else ""))
    values = np.reshape([each.fitness for each in shown], (-1, len(names))).T
    links = opening([place.target(it.id) for it in shown], map(words.caption, shown))
    titles = list(map(words.with_direction, names, directions, strict=False))
    pairs = list(combinations(range(len(names)), 2))
    if len(pairs) > _PAIRS:  # each objective is still drawn
        pairs = [(k, (k + 1) % len(names)) for k in range(0, len(names), 2)]
    for x, y in pairs:
        trace = series("front", BLUE, values[x], values[y], "markers", **links)
        blocks.append(
            chart(f"{names[y]} against {names[x]}", [trace], axis(titles[x]), axis(titles[y]), 340)
        )
    if not shown:
        return blocks
    variables = [{"formula": it.formula} if it.formula else it.parameters for it in shown]
    keys = ["formula"] if shown[0].formula else reader.genome.parameter_names
    listed = keys[: max(10, _CELLS // len(shown))]
    rows = [
        (place.link(each.id), *each.fitness, *map(own.get, listed))
        for each, own in zip(shown, variables, strict=True)
    ]
    cut = f", with the first {len(listed):,} of {len(keys):,} values" if listed != keys else ""
    return [
        *blocks,
        Details(f"Its members{cut}", [Table(("id", *names, *listed), rows, exact=True)]),
    ]
