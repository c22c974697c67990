"""The report: one HTML file that needs nothing else, and its light summary for a notebook."""

from functools import cache
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from evodb.audit.convergence import convergence
from evodb.audit.individuals import Individual, load
from evodb.config.dotted import flattened
from evodb.report import fits, search
from evodb.report.files import MARK, Destination, writable
from evodb.report.style import GREY, colours
from evodb.report.trees import tree
from evodb.settings import split_named
from evodb.store.reader import Reader
from evodb.text import brief


@cache
def _templates() -> Environment:
    templates = Environment(
        loader=PackageLoader("evodb.report", "assets"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters |= {"brief": brief, "thousands": "{:,.0f}".format}
    return templates


def _facts(reader: Reader) -> dict[str, Any]:
    record = reader.record
    return {
        "run": record,
        "strategy": split_named(reader.settings.evolution.strategy)[0],
        "best": load(reader, [record.best_id])[0] if record.best_id else None,
        "columns": reader.rules().recipe,
        "convergence": convergence(reader),
        "threshold": reader.settings.problem.threshold,
        "fitness_title": search.fitness_title(reader),
    }


def _winner(reader: Reader, best: Individual) -> dict[str, Any]:
    # These modules load Numba, which a notebook's summary does without.
    from evodb.audit.origin import origin
    from evodb.report.ancestry import ancestry
    from evodb.report.chromosomes import chromosome

    palette = colours(step.operator for step in reader.steps.values())
    palette |= {"founder": GREY, "seeded": "#66717f", "imported": "#66717f"}
    has_table, has_objectives = reader.rules().recipe is not None, isinstance(best.fitness, list)
    return {
        "palette": palette,
        "origin": origin(reader, best.id),
        "tree": tree(best.formula) if best.formula else None,
        "fit": fits.fit(reader, best) if has_table else None,
        "sizes": fits.sizes(reader, best) if has_table else None,
        "front": fits.objectives(reader) if has_objectives else None,
        "ancestry": ancestry(reader, best, palette),
        "chromosome": chromosome(reader, best),
        "operators": search.operators(reader),
        "sleep": reader.genome.has_silent_loci and search.sleep(reader, palette),
    }


def write_report(reader: Reader, destination: Destination) -> Path:
    from plotly.offline import get_plotlyjs

    path, facts = writable(destination), _facts(reader)
    settings = flattened(reader.record.settings)
    facts |= {
        "mark": MARK,
        "plotly": get_plotlyjs(),
        "length": reader.genome.length,
        "progress": search.progress(reader) if reader.record.generation >= 0 else None,
        "failures": search.failures(reader),
        "settings": {key: value for key, value in settings if value not in (None, [], {})},
    }
    if facts["best"]:
        facts |= _winner(reader, facts["best"])
    path.write_bytes(_templates().get_template("page.html").render(facts).encode(errors="replace"))
    return path


def notebook_summary(reader: Reader) -> str:
    return _templates().get_template("summary.html").render(_facts(reader))
