"""How the search went: fitness and diversity, the operators' work, and sleeping mutations."""

from collections import Counter, defaultdict
from typing import Any

import numpy as np

from evodb.arrays import Floats
from evodb.audit.credit import RULE, operator_credit
from evodb.audit.mutations import fate_counts
from evodb.report.charts import axis, bars, chart, label, scatter, upright
from evodb.report.style import BLUE, GREEN, GREY, ORANGE, RED, scale, spread
from evodb.store import summaries
from evodb.store.reader import Reader

_POINTS, _RESTARTS = 1000, 12  # that a chart has room for


def fitness_title(reader: Reader) -> str:
    problem = reader.settings.problem
    name = problem.fitness.get("name") if isinstance(problem.fitness, dict) else problem.fitness
    name = "first objective" if len(problem.directions) > 1 else name or "fitness"
    return f"{name} ({'lower' if problem.directions[0] == 'minimize' else 'higher'} is better)"


def progress(reader: Reader) -> dict[str, Any]:
    chosen = spread(reader.record.generation + 1, _POINTS)
    rows = summaries.sampled_generations(reader, chosen)
    generations, champion, best, mean, diversity = (
        np.array([getattr(row, name) for row in rows], float)
        for name in ("generation", "champion_fitness", "best_fitness", "mean_fitness", "diversity")
    )
    mode = "lines" if len(generations) > 1 else "markers"
    leaders = np.append(champion, best)
    fits = _fits_beside(leaders, mean)
    traces = [
        scatter("mean", generations, mean, mode, line={"color": GREY, "width": 1}),
        scatter("generation's best", generations, best, mode, line={"color": ORANGE, "width": 1}),
        scatter("run's best", generations, champion, mode, line={"color": BLUE, "shape": "hv"}),
    ]
    traces[0]["visible"] = fits or "legendonly"
    kind = scale(np.append(leaders, mean) if fits else leaders)
    forks = [
        upright(each.generation - 0.5, "fork, new fitness" if each.rescore else "fork")
        for each in reader.all_rules[1:]
    ]
    restarts = summaries.restarts(reader)
    if len(restarts) <= _RESTARTS:
        forks += [upright(generation - 0.5, "restart") for generation in restarts]
    variety = scatter("diversity", generations, diversity, mode, line={"color": GREEN, "width": 1})
    along, layout = axis("generation"), {"shapes": forks, "hovermode": "x unified"}
    return {
        "fitness": chart(traces, along, axis(fitness_title(reader), type=kind), 300, **layout),
        "diversity": chart([variety], along, axis("diversity", rangemode="tozero"), 300, **layout),
        "sampled": len(chosen) if len(chosen) <= reader.record.generation else None,
        "mean_hidden": not fits,
    }


def _fits_beside(leaders: Floats, mean: Floats) -> bool:
    """Whether the best would still be legible: one wild formula makes a mean of 1e30."""
    together = np.append(leaders, mean)
    if np.isnan(leaders).all():
        return True
    if scale(together) == "log":
        leaders, together = np.log(leaders), np.log(together)
    whole, part = (np.nanmax(each) / 2 - np.nanmin(each) / 2 for each in (together, leaders))
    return bool(whole / 3 <= part or not part)


def operators(reader: Reader) -> dict[str, Any] | None:
    credits = [each for each in operator_credit(reader) if each.applied]
    if not credits:
        return None
    names = [label(each.operator) for each in credits]
    traces = [
        bars(outcome, [getattr(each, outcome) / each.applied for each in credits], names, colour)
        | {"orientation": "h"}
        for outcome, colour in (("improved", GREEN), ("neutral", "#d5dbe3"), ("harmed", RED))
    ]
    across = axis("share of its operations", tickformat=".0%", hoverformat=".1%", range=[0, 1])
    down = axis(type="category", autorange="reversed", dtick=1)
    outcomes = chart(traces, across, down, 80 + 28 * len(credits), barmode="stack", bargap=0.35)
    return {"chart": outcomes, "credits": credits, "rule": RULE}


def sleep(reader: Reader, colours: dict[str, str]) -> dict[str, Any]:
    counts: dict[str, Counter[int]] = defaultdict(Counter)
    for step, slept, count in summaries.sleep_counts(reader):
        bar = (slept - 1).bit_length()  # most wake soon, so each bar doubles
        counts[reader.steps[step].operator][bar] += count
    powers = range(1 + max((max(each) for each in counts.values()), default=0))
    spans = [f"{2**k // 2 + 1:,}–{2**k:,}" if k > 1 else str(2**k) for k in powers]
    traces = [
        bars(operator, spans, [counted[k] for k in powers], colours[operator])
        for operator, counted in sorted(counts.items())
    ]
    along, up = axis("generations asleep", type="category", dtick=1), axis("mutations that counted")
    times = chart(traces, along, up, barmode="stack", showlegend=True) if traces else None
    effective = sum(each.total() for each in counts.values())
    return {"chart": times, "fates": fate_counts(reader), "effective": effective}


def failures(reader: Reader) -> list[tuple[Any, ...]]:
    """The commonest failures: status, message and count."""
    return summaries.commonest_failures(reader, limit=5) if reader.record.failures else []
