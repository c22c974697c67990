import re
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
from scipy import stats

import evodb
from evodb.audit.compare import wilson


def ones(x):
    return int(x.sum())


def zeros(x):
    return int((1 - x).sum())


def repeat(name, count, score=ones, **settings):
    settings = {"direction": "maximize", "population": 10, "generations": 8} | settings
    return [
        evodb.evolve(score, evodb.Bits(20), name=f"{name}.{seed}", seed=seed, **settings)
        for seed in range(1, count + 1)
    ]


def warned(*names, **options):
    return "\n".join(evodb.open().compare(*names, **options).warnings)


@pytest.mark.parametrize(("successes", "count"), [(0, 1), (0, 30), (7, 20), (30, 30)])
def test_success_rates_have_wilsons_interval(successes, count):
    expected = stats.binomtest(successes, count).proportion_ci(method="wilson")
    assert wilson(successes, count) == pytest.approx((successes / count, *expected))


@pytest.mark.parametrize(
    ("db", "direction", "target"),
    [("sqlite", "maximize", 18), ("postgres", "minimize", 2)],
    indirect=["db"],
)
def test_the_figures_are_those_of_the_histories(db, direction, target):
    runs = repeat("x", 9, direction=direction, db=db, strategy="genetic")  # which some runs fail
    (group,) = evodb.open(db).compare("x", target=target).groups
    sign, bests = -1 if direction == "maximize" else 1, [run.best.fitness for run in runs]
    curves = np.array([[row["champion_fitness"] for row in run.history()] for run in runs])
    spent = np.array([row["evaluations"] for row in runs[0].history()])
    reached = sign * curves <= sign * target
    times = [spent[row][0] for row in reached if row.any()]
    assert 0 < group.successes == len(times) < 9
    assert group.evaluations_to_target == np.median(times)
    assert group.expected_evaluations == (sum(times) + spent[-1] * (9 - len(times))) / len(times)
    assert (group.best_mean, group.best_median) == (np.mean(bests), np.median(bests))
    interval = stats.ttest_1samp(bests, 0).confidence_interval()
    assert (group.best_low, group.best_high) == pytest.approx(interval)
    curve, places = group.curve, group.curve.evaluations.searchsorted(spent)
    lines = np.array([curve.low, curve.median, curve.high])[:, places]
    assert (lines == np.quantile(curves, (0.25, 0.5, 0.75), axis=0)).all()
    assert (curve.reached[places] == reached.mean(axis=0)).all()


def test_runs_are_grouped_by_settings_or_by_name(cli):
    repeat("slow", 2, operators={"mutation": 0.01, "uniform": 0.5})
    repeat("fast", 3, operators={"mutation": 0.1, "uniform": 0.5})
    repeat("turned", 1, operators={"uniform": 0.5, "mutation": 0.1})
    repeat("other", 2, zeros, operators={"mutation": 0.1, "uniform": 0.5})
    groups = cli("compare", "--json")["groups"]
    sizes = {"slow": 2, "fast": 3, "turned.1": 1, "other": 2}
    assert {each["name"]: each["runs"] for each in groups} == sizes
    assert list(groups[0]["settings"]) == ["operators.mutation", "fingerprint", "operator_order"]
    frame = evodb.open().compare("slow", "fast", "fast.2", 1).to_pandas()
    assert frame[["name", "runs", "operators.mutation"]].to_numpy().tolist() == [
        ["slow", 2, 0.01],
        ["fast", 3, 0.1],
        ["fast.2", 1, 0.1],
        ["slow.1", 1, 0.01],
    ]
    text = cli("compare", "slow", "fast")
    assert re.search(r"operators.mutation +0.01 +0.1\n", text) and "give --target" in text
    assert re.search(r"fast +3 +100% \[44%, 100%\]", cli("compare", "fast", "--target", 1))
    assert "unknown run 'fats'" in cli("compare", "fats", code=1)
    assert "finite" in cli("compare", "--target", "nan", code=1)


def test_success_is_the_target_or_else_the_runs_own_or_a_perfect_score():
    repeat("own", 3, target_fitness=15, generations=50)
    x = np.linspace(1, 2, 9)[:, None]
    evodb.fit(x, 3 * x[:, 0], name="exact", population=30, generations=9, seed=1)
    store = evodb.open()
    assert [each.successes for each in store.compare().groups] == [3, 1]
    assert (store.compare("own").target, store.compare("exact").target) == (15, 0)
    assert store.compare("own", target=20).groups[0].successes == 0
    assert "3 of 3 stopped at their own target" in warned("own", target=20)
    assert "different targets" in warned()


def test_an_infeasible_champion_is_no_success_and_has_no_fitness(cli):
    repeat("never", 2, lambda x: {"fitness": 100, "violation": 1})
    late = repeat("late", 1, lambda x: {"fitness": ones(x), "violation": max(17 - ones(x), 0)})
    never, group = evodb.open().compare(target=5, plot="curves.png").groups
    assert (never.successes, never.best_mean) == (0, None) and np.isnan(never.curve.median).all()
    first = next(row for row in late[0].history() if row["champion_fitness"] >= 17)
    assert group.evaluations_to_target == first["evaluations"] > 10
    assert "2 of 2 have no feasible score" in warned()
    assert "[0%, 66%]" in cli("compare", "--target", 5)


def test_scores_from_before_a_fork_changed_the_fitness_do_not_count():
    repeat("high", 1, lambda x: 100 + ones(x))
    evodb.fork(ones, at=3, name="low")
    assert [each.successes for each in evodb.open().compare(target=50).groups] == [1, 0]


def test_it_warns_when_fitness_is_not_comparable(table):
    repeat("ones", 2)
    repeat("bigger", 2, population=12, repair=lambda x: x)
    repeat("zeros", 1, zeros)
    repeat("down", 1, direction="minimize")
    repeat("both", 1, lambda x: (ones(x), zeros(x)), direction=["maximize"] * 2)
    for metric in ("mse", "mae"):
        evodb.fit(table, "y", name=metric, fitness=metric, population=10, generations=0)
    assert not warned("ones", "bigger")
    assert "code or data" in warned("ones", "zeros")
    assert "problem.direction" in warned("ones", "down")
    assert "problem.fitness" in warned("mse", "mae")
    assert "first objective" in warned("both")
    evodb.resume(ones, run="ones.2", generations=9)
    assert "not all have the same settings" in warned("ones")


def test_a_run_with_no_score_can_be_compared(cli):
    repeat("waiting", 2, None)
    assert "have not finished" in warned()
    assert "waiting" in cli("compare", "--target", 1, "--plot", "curves.svg")


def test_a_huge_penalty_does_not_break_the_plot():
    repeat("penalised", 1, lambda x: ones(x) if ones(x) > 15 else -1.7e308)
    evodb.open().compare(plot="curves.png")
    assert Path("curves.png").stat().st_size


def test_the_plot_is_a_picture_that_keeps_names_and_spares_other_files(cli):
    name = r"_$\oops$ <b>"
    repeat(name, 2)
    for _ in range(2):
        cli("compare", "--plot", "curves.svg", "--target", 15)
        cli("compare", "--plot", "curves.png")
    assert Path("curves.png").read_bytes().startswith(b"\x89PNG")
    assert f"{name} (2 runs)" in ElementTree.parse("curves.svg").getroot().itertext()
    Path("mine.png").write_bytes(b"\x89PNG of mine")
    assert "choose another name" in cli("compare", "--plot", "mine.png", code=1)
    assert ".png or .svg" in cli("compare", "--plot", "evodb.sqlite", code=1)


def test_a_run_that_is_named_as_a_group_does_not_replace_it():
    repeat("rate0.1", 2, population=12)
    repeat("rate0", 1)  # the run rate0.1
    for names in ((), ("rate0.1", 3), (3, "rate0.1")):
        groups = evodb.open().compare(*names).groups
        assert {each.name: each.runs for each in groups} == {"rate0.1": 2, "rate0.1 (id 3)": 1}
