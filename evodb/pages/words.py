"""Phrases that several pages share."""

import json
from typing import Any

from evodb.audit.answers import as_json
from evodb.audit.individuals import Individual
from evodb.audit.models import rule_lines
from evodb.settings import split_named
from evodb.store.reader import Reader
from evodb.store.runs import RunRecord, RunStatus
from evodb.text import brief


def fitness_name(reader: Reader) -> str:
    problem = reader.settings.problem
    if problem.data:
        return f"training {split_named(problem.fitness or '')[0]}"
    return (
        objective_titles(reader)[0]
        if problem.objectives or len(problem.directions) > 1
        else "fitness"
    )


def objective_titles(reader: Reader) -> list[str]:
    problem = reader.settings.problem
    return problem.objectives or [f"objective {k + 1}" for k in range(len(problem.directions))]


def with_direction(name: str, direction: str) -> str:
    return f"{name} ({'lower' if direction == 'minimize' else 'higher'} is better)"


def fitness_title(reader: Reader) -> str:
    return with_direction(fitness_name(reader), reader.settings.problem.directions[0])


def status(record: RunRecord) -> str:
    return (
        f"{record.status} ({brief(record.reason, width=200)})" if record.reason else record.status
    )


def share_done(record: RunRecord) -> float | None:
    """Of the budget that is nearest to being spent."""
    if record.status == RunStatus.FINISHED:
        return 1.0
    spent = {"generations": record.generation, "evaluations": record.individuals}
    used = spent | {"max_seconds": record.seconds, "cpu_seconds": record.cpu_seconds}
    limits = record.settings.get("stop", {})
    shares = [value / limits[rule] for rule, value in used.items() if limits.get(rule)]
    return float(min(max(0, *shares), 1)) if shares else None


def solution(reader: Reader, individual: Individual, digits: int | None = None) -> str:
    """The formula or the values, whole. Constants have at least `digits`, or else all."""
    formula, rules = individual.formula, reader.rules(max(individual.scored_in, 0))
    if not formula:
        described: Any = reader.genome.described(individual._row)
        return json.dumps(
            as_json(individual.genome if reader.genome.gene_names else described),
            ensure_ascii=False,
        )
    if not (columns := rules.recipe):
        return formula.text(digits)
    threshold = rules.ranking.settings.problem.threshold
    return "\n".join(rule_lines(formula, columns, threshold, digits, "≥"))


def causes(individual: Individual) -> list[str]:
    return individual.operators() if individual.parents else ["founder"]


def caption(individual: Individual) -> str:
    """What is said under a chart of the point that stands for it."""
    made = " + ".join(causes(individual)) or "a copy"
    formula = f": {individual.formula.text(6)}" if individual.formula else ""
    return f"generation {individual.generation}, {made}{formula}"
