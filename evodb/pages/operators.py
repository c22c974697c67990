"""What the operators did, and the mutations that they woke."""

from collections import Counter, defaultdict
from itertools import pairwise

import numpy as np

from evodb.arrays import spread
from evodb.audit.credit import RULE, credit_by_period
from evodb.audit.mutations import fate_counts, wakings
from evodb.pages.blocks import Block, Table, Text
from evodb.pages.charts import axis, bars, chart, opening
from evodb.pages.place import Place
from evodb.pages.style import GREY, colours
from evodb.store import mutation_rows, summaries
from evodb.store.reader import Reader

_PERIODS, _NAMED = 25, 10


def palette(reader: Reader) -> dict[str, str]:
    founders = {"founder": GREY, "seeded": "#66717f", "imported": "#66717f"}
    return colours(step.operator for step in reader.steps.values()) | founders


def credit(place: Place) -> list[Block]:
    reader, last = place.reader, place.reader.record.generation
    edges = spread(last + 1, _PERIODS + 1)
    totals, by_period = credit_by_period(reader, edges[1:])
    if not any(each.applied for each in totals):
        return [Text("No operator has acted yet.")]
    shares, colour = by_period / by_period.sum(axis=0).clip(1e-9), palette(reader)
    bests = {row.generation: row.best_id for row in summaries.sampled_generations(reader, edges)}
    spans = [f"generations {a + 1} to {b}" for a, b in pairwise(edges)]
    links = opening((place.target(bests.get(each)) for each in edges[1:].tolist()), spans)
    middles, widths = (edges[1:] + edges[:-1] + 1) / 2, np.diff(edges) * 0.95
    traces = [
        bars(each.operator, colour[each.operator], middles, row, width=widths, **links)
        for each, row in zip(totals, shares, strict=True)
        if each.applied
    ]
    up = axis("share of the credit", tickformat=".0%", range=[0, 1])
    names = ("operator", "applied", "improved", "neutral", "harmed", "credit", "new bests")
    rows = [
        (it.operator, it.applied, it.improved, it.neutral, it.harmed, round(it.credit), it.new_best)
        for it in totals
        if it.applied
    ]
    figure = chart("Credit", traces, axis("generation"), up, barmode="stack")
    return [figure, Table(names, rows), Text(RULE)]


def sleep(place: Place) -> list[Block]:
    reader, colour = place.reader, palette(place.reader)
    counts: dict[str, Counter[int]] = defaultdict(Counter)
    for step, slept, count in mutation_rows.sleep_counts(reader):
        bar = (slept - 1).bit_length()  # most wake soon, so each bar doubles
        counts[reader.steps[step].operator][bar] += count
    fates, effective = fate_counts(reader), sum(each.total() for each in counts.values())
    said = Text(
        f"A mutation sleeps while it lies in an unused part of a gene. {effective:,} woke in a "
        f"gene that counted in the formula, and {fates['expressed'] - effective:,} in one that did "
        f"not. {fates['dormant']:,} still sleep, and {fates['lost']:,} were lost."
    )
    if not counts:
        return [said]
    powers = range(1 + max(max(each) for each in counts.values()))
    spans = [f"{2**k // 2 + 1:,}–{2**k:,}" if k > 1 else str(2**k) for k in powers]
    traces = [
        bars(operator, colour[operator], spans, [counted[k] for k in powers])
        for operator, counted in sorted(counts.items())
    ]
    along, up = axis("generations asleep", type="category"), axis("mutations, by what woke them")
    names = ("written in", "locus", "from", "to", "slept", "woke in", "by", "before", "after")
    rows = [
        (
            *(place.link(it.individual_id), it.locus, it.old_value, it.new_value),
            *(it.dormant_generations, place.link(it.expressed_id), it.operator),
            *(it.fitness_before, it.fitness_after),
        )
        for it in wakings(reader, _NAMED)[1]
    ]
    named = Text("Those that woke in the fittest children, with the fitness before and after:")
    return [said, chart("Sleep", traces, along, up, barmode="stack"), named, Table(names, rows)]
