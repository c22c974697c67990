"""Each query of docs/cookbook.md, on both databases, against the Python API."""

import re
from collections import Counter, defaultdict
from pathlib import Path

import numpy as np
import pytest

import evodb
from tests.support.small_runs import everyone

PAGE = (Path(__file__).parents[2] / "docs" / "cookbook.md").read_text(encoding="utf-8")


def block(language, text):
    return re.search(f"```{language}\n(.*?)```", text, re.DOTALL)[1]


def formula_answers(run):
    born = {each.id: each for each in everyone(run)}
    populations = [run.population(generation) for generation in range(run.generations + 1)]
    scores = [
        [each.fitness for each in members if each.status != "invalid"] for members in populations
    ]
    lineage = run.lineage()
    line = [born[id] for step in lineage for id in (step.id, *step.copies)]
    last_change = lineage[-1]
    children = Counter(parent for each in born.values() for parent in each.parents)
    # Plain SQL cannot compare with a parent that has no score.
    rescues = Counter(
        operator
        for each in born.values()
        if each.parents and each.fitness is not None and born[each.parents[0]].fitness is None
        for operator in each.operators()
    )
    woken, sleeps = run.mutations(fate="expressed"), defaultdict(list)
    for each in woken:
        sleeps[each.operator].append(each.dormant_generations)
    hundredth = born[100]
    lived = [when for when, members in enumerate(populations) if 100 in [m.id for m in members]]
    return {
        "Progress": [
            (row["generation"], min(fitness), pytest.approx(np.mean(fitness)), row["diversity"])
            for row, fitness in zip(run.history(), scores, strict=True)
        ],
        "Each new best": [
            (best.id, best.generation, best.fitness)
            for best in (origin.individual for origin in run.origins())
        ],
        "A generation's members": [(m.id, m.generation, m.fitness) for m in populations[10]],
        "Ancestry": [(each.id,) for each in run.ancestors()],
        "The main line": [(each.id, each.generation, each.fitness) for each in line],
        "The operator that made the best": [
            (last_change.id, name) for name in last_change.operators
        ],
        "What each operator did": sorted(
            (each.operator, each.applied, each.improved - rescues[each.operator])
            for each in run.operators()
        ),
        "The most children": sorted(children.items(), key=lambda pair: (-pair[1], pair[0]))[:5],
        "The waking of mutations": [
            (
                *(each.individual_id, each.locus, each.old_value, each.new_value),
                *(each.dormant_generations, each.expressed_id, each.operator),
            )
            for each in sorted(woken, key=lambda each: -each.dormant_generations)[:10]
        ],
        "What wakes mutations": [
            (name, len(sleeps[name]), len(sleeps[name]), max(sleeps[name]))
            for name in sorted(sleeps)
        ],
        "An individual's life": [
            (hundredth.generation, "birth"),
            *((hundredth.generation, "operation") for _ in hundredth.operations),
            (hundredth.generation, "evaluation"),
            (lived[-1] + 1, "exit"),
        ],
    }


def wells_answers(run):
    born, spreads = everyone(run), defaultdict(list)
    for each in born:
        if each.measurements:
            spreads[each.generation].append(each.measurements["spread"])
    return {
        "A front": [(each.id, *each.fitness) for each in run.front_at(25)],
        "Measurements": [(when, pytest.approx(np.mean(spreads[when]))) for when in spreads],
        "Failures": [(each.id, "error", each.message) for each in born if each.fitness is None],
    }


def test_each_query_gives_the_answer_of_the_python_api(db, monkeypatch):
    monkeypatch.setenv("EVODB_DB", db)
    preface, *sections = PAGE.split("\n## ")
    exec(block("python", preface), {"__name__": "cookbook"})
    with evodb.open(db) as store:
        answers = formula_answers(store.run(1)) | wells_answers(store.run(2))
        for section in sections:
            title = section.partition("\n")[0]
            rows = [tuple(row.values()) for row in store.sql(block("sql", section))]
            assert rows, title
            assert rows == answers.pop(title), title
    assert not answers


def test_postgres_does_not_take_a_run_that_is_newer_than_its_statistics_for_empty(postgres):
    import psycopg

    settings = {
        "strategy": "genetic",
        "population": 500,
        "generations": 3,
        "seed": 1,
        "db": postgres,
    }
    evodb.evolve(np.sum, evodb.Bits(99), direction="maximize", **settings)
    with psycopg.connect(postgres, autocommit=True) as connection:
        connection.execute("analyze births")
        plan = connection.execute("explain (format json) select id from births where run_id = 2")
        assert plan.fetchone()[0][0]["Plan"]["Plan Rows"] > 1
