"""Answers in the user's own words: trials, parameters, importance, the front and convergence."""

import math

import numpy as np
import pandas as pd
import pytest

import evodb
from evodb import Choice, Integer, Real
from evodb.audit.selecting import Selection
from evodb.audit.trials import Trials
from tests.support.small_runs import evolve

SPACE = evodb.Mixed(
    {
        "C": Real(1e-3, 1e3, log=True),
        "kernel": Choice(["rbf", "<poly>", "linear"]),
        "gamma": Real(1e-5, 1, log=True, when={"kernel": ["rbf", "<poly>"]}),
        "depth": Integer(1, 10),
        "junk": Real(-1, 1),
    }
)


def tuning(values):
    if values["junk"] < -0.9:
        raise RuntimeError
    loss = (math.log10(values["C"]) - 1) ** 2 - 0.3 * values["depth"]
    loss += values["kernel"] == "linear"
    return {"fitness": loss, "constraints": {"size": values["depth"] - 6}, "note": "fine", "ms": 2}


def tuned(db=None, **settings):
    usual = {"direction": "minimize", "seed": 1, "population": 20, "generations": 8, "db": db}
    return evodb.evolve(tuning, SPACE, strategy="genetic", **usual | settings)


def test_the_table_of_trials_is_what_each_individual_says(db, monkeypatch):
    monkeypatch.setattr("evodb.audit.trials._LOCI", 900)  # so that it crosses stretches
    run = tuned(db)
    rows, frame = run.trials(), run.to_pandas()
    assert list(frame) == list(rows[0]) and len(frame) == run.individuals
    assert list(frame)[:6] == ["id", "generation", "status", "fitness", "violation", "seconds"]
    for row, each in zip(rows, run.stream(frame["id"].tolist()), strict=True):
        assert (row["status"], row["fitness"]) == (each.status, each.fitness)
        assert {name: row[name] for name in SPACE.genes} == {"gamma": None} | each.parameters
        assert (row["size"], row["note"]) == (
            each.constraints.get("size"),
            each.measurements.get("note"),
        )
    assert frame["gamma"].dtype == float and frame["gamma"].isna().any()
    assert frame["fitness"].isna().any() and (frame["violation"] > 0).any()
    ranked = frame.dropna(subset="fitness").sort_values(["violation", "fitness"], kind="stable")
    assert [row["id"] for row in run.trials(top=10)] == ranked["id"].tolist()[:10]
    with evodb.open(db) as store:
        seen = pd.DataFrame(store.sql("select * from trials order by id"))
    assert seen["status"].tolist() == frame["status"].tolist()
    np.testing.assert_array_equal(seen["fitness"].astype(float), frame["fitness"])


def test_a_gene_that_is_named_as_a_column_loses_neither():
    genome = evodb.Mixed({"fitness": Real(5, 6), "id": Integer(100, 200)})
    run = evodb.evolve(lambda _: 1.0, genome, direction="minimize", evaluations=5)
    row = run.trials()[0]
    assert (row["id"], row["fitness"]) == (1, 1.0)
    assert (row["genome.fitness"], row["genome.id"]) == tuple(run.individual(1).genome.values())


GENOMES = [
    SPACE,
    evodb.Reals(4, [-1e300, -1, 0, 0], [1e300, 1, 1e-310, 1e-5]),
    evodb.Integers(3, -70_000, 70_000),
    evodb.Integers(3, -5, 5),
    evodb.Bits(11),
    evodb.Bits(12, numbers=2, low=-1, high=3),
    evodb.Bits(12, numbers=2, low=-1, high=3, gray=True),
    evodb.Permutation(300),
    evodb.Mixed(
        {
            "step": Real(0, 1, step=0.1),
            "fine": Real(1, 2, step=1e-4),
            "units": Integer(1, 4096, log=True),
            "flag": Choice([None, 2.5, "it's"]),
            "deep": Integer(0, 3, when={"flag": [2.5]}),
            "deeper": Real(0, 1, when={"deep": [1, 2]}),
        }
    ),
]


def test_sql_decodes_every_parameter_as_python_does(db):
    for genome in GENOMES:
        few = {
            "population": 3 if genome.length > 99 else 30,
            "generations": 0,
            "strategy": "genetic",
        }
        run = evodb.evolve(lambda _: 0, genome, direction="minimize", seed=1, db=db, **few)
        with evodb.open(db) as store:
            rows = store.sql(f"select * from parameters where run_id = {run.id}")
        found = {(row["individual_id"], row["name"]): row for row in rows}
        members = run.population()
        expected = {(it.id, name): value for it in members for name, value in it.parameters.items()}
        assert found.keys() == expected.keys() and len(rows) == len(found)
        for key, value in expected.items():
            if isinstance(value, int | float):
                assert found[key]["value"] == pytest.approx(value, rel=1e-14, abs=0)
            else:
                assert (found[key]["value"], found[key]["label"]) == (None, str(value))


def test_importance_finds_what_matters_and_ignores_the_rest():
    def score(x):
        return 3 * x[0] + x[2] ** 2, x[1]

    genome, settings = evodb.Reals(4, -1, 1), {"population": 600, "generations": 0, "seed": 1}
    run = evodb.evolve(score, genome, direction=["minimize"] * 2, **settings)
    shares, linear, square = run.importance(), 3, 4 / 45  # the variances of the two terms
    assert list(shares)[:2] == ["x0", "x2"] and sum(shares.values()) == pytest.approx(1)
    assert shares["x0"] == pytest.approx(linear / (linear + square), abs=0.02)
    assert shares["x1"] + shares["x3"] < 0.005
    assert run.importance(objective=1)["x1"] > 0.99
    assert next(iter(tuned().importance())) == "C"


def test_an_individuals_shares_are_each_terms_part_of_its_gain():
    weights = np.array([1, 5, 0.2])

    def score(x):
        return weights @ x**2

    run = evodb.evolve(
        score, evodb.Reals(3, -2, 2), direction="minimize", strategy="cmaes", generations=12, seed=1
    )
    found = run.origin()
    terms = weights * (found.birth.genome**2 - found.parent.genome**2)
    expected = dict(zip(("x0", "x1", "x2"), terms / terms.sum(), strict=True))
    assert run.importance("best", ablate=True, score=score) == pytest.approx(expected)
    assert run.importance("best") == pytest.approx(expected, abs=1e-3)
    with pytest.raises(evodb.EvodbError, match="is a founder"):
        run.importance(1)


def test_the_front_is_the_whole_runs_and_has_no_repeats(db, monkeypatch):
    def score(x):
        return {"fitness": [x[0] + x[2], x[1] - x[0] ** 2], "constraints": [x[0] - 25]}

    monkeypatch.setattr("evodb.store.fronts._STRETCH", 70)
    settings = {"population": 8, "generations": 40, "seed": 1, "strategy": "genetic", "db": db}
    run = evodb.evolve(score, evodb.Integers(3, 0, 30), direction=["minimize"] * 2, **settings)
    everyone = run.stream(list(range(1, run.individuals + 1)))
    points = {tuple(it.genome): np.array(it.fitness) for it in everyone if not it.violation}
    expected = [
        genome
        for genome, own in points.items()
        if not any((other <= own).all() and (other < own).any() for other in points.values())
    ]
    assert sorted(tuple(each.genome) for each in run.front) == sorted(expected)
    assert len(expected) > len(run.front_at(40))


@pytest.mark.parametrize(
    ("score", "generations", "verdict"),
    [
        (np.sum, 2, "too short to tell"),
        (np.sum, 12, "is still improving"),
        (lambda bits: bits[0], 30, "converged: the best gained nothing in the last 870 of 900"),
        (lambda bits: {"fitness": 1, "violation": 1}, 12, "nothing feasible"),
    ],
)
def test_convergence_is_a_sentence(score, generations, verdict):
    settings = {"population": 30, "generations": generations, "seed": 1, "strategy": "genetic"}
    run = evodb.evolve(score, evodb.Bits(400), direction="maximize", **settings)
    assert verdict in run.convergence == run.summary()["convergence"]
    assert run.convergence in run._repr_html_()


def test_results_show_themselves_and_text_stays_text():
    run = tuned(start=[{"C": 1, "kernel": "<poly>", "gamma": 0.1, "depth": 2, "junk": 0}])
    first = run.individual(1)
    assert "C = 1, kernel = <poly>, gamma = 0.1, depth = 2, junk = 0" in repr(first)
    for answer in (first, run.trials(), run.population(0), run.blame(1)):
        assert "&lt;poly&gt;" in answer._repr_html_() and "<poly>" not in answer._repr_html_()
    assert "Produced by" in run.origin()._repr_html_()


def test_the_commands_use_the_users_names(cli):
    run = tuned()
    assert cli("trials", "--json")["trials"] == run.trials()
    assert cli("trials", "--top", 3, "--json")["trials"] == run.trials(top=3)
    assert len(cli("trials", "--top", 40).splitlines()) == 41
    assert cli("importance", "--json")["importance"] == run.importance()
    assert "C " in cli("importance")
    change = run.lineage()[-1].changes[0]
    assert change.after == run.best.parameters.get(change.name)
    assert str(change) in cli("lineage") and change.name in cli("importance", "best")
    assert "locus" not in cli("origin") + cli("blame")
    assert "objective" in cli("importance", "--objective", "speed", code=1)


@pytest.mark.parametrize("seed", [2, 3, 4])
def test_importance_sees_equal_parameters_in_a_short_run(seed):
    run = evodb.evolve(
        np.sum, evodb.Reals(4, 0, 1), direction="minimize", evaluations=20, seed=seed
    )
    variances = run.to_pandas()[["x0", "x1", "x2", "x3"]].var()
    assert run.importance() == pytest.approx(dict(variances / variances.sum()), abs=0.1)


def test_shares_that_the_record_cannot_tell_are_refused():
    def score(x):
        return ((x - 0.3) ** 2).sum()

    run = evodb.evolve(
        score, evodb.Bits(16, numbers=2), direction="minimize", generations=6, seed=1
    )
    with pytest.raises(evodb.EvodbError, match="cannot tell these changes apart"):
        run.importance("best")
    assert sum(run.importance("best", ablate=True, score=score).values()) == pytest.approx(1)


def test_those_who_wait_for_a_score_are_trials_too():
    evodb.evolve(None, evodb.Reals(2, 0, 1), direction="minimize", population=4, seed=1)
    evodb.tell({1: 5.0, 3: 4.0})
    run = evodb.open().run()
    assert [row["status"] for row in run.trials()] == ["ok", "unscored", "ok", "unscored"]
    with pytest.raises(evodb.EvodbError, match="too few scores"):
        run.importance()


def test_the_history_of_a_fork_is_under_its_own_fitness():
    usual = {"direction": "minimize", "population": 10, "generations": 5, "seed": 1}
    evodb.evolve(lambda x: x @ x, evodb.Reals(2, -1, 1), **usual)
    fork = evodb.fork(lambda x: 100 + (x[0] - 0.5) ** 2, at=5, generations=15)
    scores = [each.individual.fitness for each in fork.origins()]
    assert scores == sorted(scores, reverse=True) and scores[-1] == fork.best_fitness


def test_an_infeasible_step_says_so(cli):
    def score(x):
        return {"fitness": x.sum(), "constraints": {"room": 20 - x.prod()}}

    evodb.evolve(score, evodb.Reals(2, 0, 3), direction="minimize", evaluations=40, seed=1)
    assert all("(infeasible by 11)" in cli(command) for command in ("lineage", "origin"))


def test_a_measurement_that_is_called_formula_is_kept_beside_the_formula():
    def score(formula):
        return {"fitness": formula.size, "formula": "my own"}

    genome = evodb.GEP(functions=["+", "*"], terminals=["a"])
    run = evodb.evolve(score, genome, direction="minimize", population=4, generations=0)
    (row,) = run.trials(top=1)
    assert row["measurements.formula"] == "my own"
    assert row["formula"].text() == run.individual(row["id"]).formula.text()


def test_a_filter_finds_text_that_looks_like_a_number():
    space = evodb.Mixed({"norm": Choice(["1", "2", "inf", "max"]), "x": Real(0, 1)})
    run = evolve(None, lambda values: values["x"], space, generations=1)
    frame, trials = run.to_pandas(), Trials(run.reader)
    for text in ("1", "inf", "max"):
        ids = frame["id"][frame["norm"] == text].tolist()
        assert ids
        assert Selection(trials, f"norm = {text}").first(99, "id", False)[0] == ids
        others = Selection(trials, f"norm != {text}").first(99, "id", False)[0]
        assert sorted(ids + others) == frame["id"].tolist()
