import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import evodb
from evodb.report import search

MARKUP = '<b>x</b><a href="#">&amp;'
CLOSER = "</script><i>{{ 7 * 7 }} %{x} $y$"


def charts(path):
    found = re.findall(r'data-chart="(\w+)">(.*?)</script>', Path(path).read_text("utf-8"))
    return {name: json.loads(figure) for name, figure in found}


def trace(chart, name):
    return next(each for each in chart["data"] if each["name"] == name)


def sphere(x):
    return float(x @ x)


def evolve(score, genome, direction="minimize", **settings):
    settings = {"population": 20, "generations": 12, "seed": 1} | settings
    return evodb.evolve(score, genome, direction=direction, **settings)


def fit(data, target="y", **settings):
    return evodb.fit(data, target, **{"population": 40, "generations": 25, "seed": 1} | settings)


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    program = shutil.which("chromium") or shutil.which("chromium-browser")
    if not program:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("Chromium is not installed")
    with sync_playwright() as playwright:
        flags = ["--disable-gpu", "--disable-quic"]
        yield playwright.chromium.launch(executable_path=program, args=flags)


@pytest.fixture
def view(browser):
    """Open a run's report. No page may log anything, or ask for anything but itself."""
    page, complaints = browser.new_page(), []
    page.on("console", lambda message: complaints.append(message.text))
    page.on("pageerror", complaints.append)
    page.on("request", lambda it: it.is_navigation_request() or complaints.append(it.url))

    def opened(run):
        page.goto(run.report().resolve().as_uri())
        page.wait_for_selector("body.drawn")
        assert page.locator(".chart").count() == page.locator(".js-plotly-plot").count()
        return page

    yield opened
    page.close()
    assert not complaints


def test_the_charts_hold_the_runs_own_figures(cli, db, table):
    run = fit(table, db=db, test=0.25, genes=2, head=6, operators={"mutation": 0.04})
    assert cli("report", "--db", db, "--json") == {"run": run.name, "output": "report.html"}
    drawn, history = charts("report.html"), run.history()
    for name, column in {"run's best": "champion_fitness", "mean": "mean_fitness"}.items():
        assert trace(drawn["fitness"], name)["y"] == [row[column] for row in history]
    assert drawn["diversity"]["data"][0]["y"] == [row["diversity"] for row in history]
    for part, scores in run.scores().items():
        points = trace(drawn["fit"], part)
        assert np.mean(np.subtract(points["x"], points["y"]) ** 2) == pytest.approx(scores["mse"])
    staircase = trace(drawn["sizes"], "best of its size")
    assert (np.diff(staircase["x"]) > 0).all() and (np.diff(staircase["y"]) < 0).all()
    shares = [each.improved / each.applied for each in run.operators() if each.applied]
    assert trace(drawn["operators"], "improved")["x"] == shares
    slept = [each.dormant_generations for each in run.mutations() if each.effective]
    heights = np.sum([each["y"] for each in drawn["sleep"]["data"]], axis=0)
    assert heights.tolist() == np.bincount(np.ceil(np.log2(slept)).astype(int)).tolist()
    ids = {id for each in drawn["ancestry"]["data"] for id in each.get("customdata", [])}
    assert {step.id for step in run.lineage()} <= ids <= {each.id for each in run.ancestors()}


def test_hovering_names_an_ancestor_and_clicking_shows_it(view, table):
    run = fit(table)
    page, founder = view(run), run.lineage()[0]
    assert page.inner_text(".individual:visible h3") == f"Individual {run.best.id}"
    kinds = [each["name"] for each in charts("report.html")["ancestry"]["data"]]
    dots = page.locator("#ancestry .scatterlayer .trace").nth(kinds.index("founder"))
    dots.locator(".point").first.hover(force=True)
    assert f"individual {founder.id}, generation" in page.text_content("#ancestry .hovertext")
    dots.locator(".point").first.click(force=True)
    assert founder.formula.text(4) in page.inner_text(f"#individual-{founder.id}:visible")
    assert page.locator(".individual:visible").count() == 1

    assert run.best.formula.text(6) in page.inner_text("#solution")
    cells = page.eval_on_selector_all(
        "#chromosome .cell", "cells => cells.map(it => [it.className, it.title])"
    )
    for (classes, title), locus in zip(cells, run.blame(), strict=True):
        assert ("silent" not in classes, "woken" in classes) == (
            locus.effective,
            bool(locus.counted_id),
        )
        assert f"written by {locus.writer} in individual {locus.written_id}," in title


def test_users_text_stays_text_and_a_classifier_has_its_confusions(view):
    import pandas

    x = np.linspace(-1, 1, 30)
    frame = pandas.DataFrame({"<i>a</i>": x, CLOSER: np.where(x > 0.3, MARKUP, "<u>no</u>")})
    run = fit(frame, CLOSER, classify=True, name=CLOSER, generations=3)
    page = view(run)
    assert page.inner_text("h1") == CLOSER
    assert CLOSER in page.inner_text("#solution")
    assert "<i>a</i>" in page.locator("#tree text").all_text_contents()
    assert set(page.locator("#fit .legendtext").all_text_contents()) == {MARKUP, "<u>no</u>"}
    page.locator("#sizes .point").last.hover(force=True)
    assert "<i>a</i>" in page.text_content("#sizes .hovertext")
    assert not page.locator("main b, main u, main a[href], main i:not(.legend i)").count()
    counts = list(map(int, page.locator("#confusion td").all_inner_texts()))
    assert (sum(counts), counts[0] + counts[3]) == (30, (run.predict(frame) == frame[CLOSER]).sum())
    assert "<i>" not in run._repr_html_() and "&lt;i&gt;a" in run._repr_html_()


@pytest.mark.parametrize("count", [2, 3])
def test_several_objectives_have_their_front(view, count):
    run = evolve(
        lambda x: [sphere(x - k) for k in range(count)], evodb.Reals(3, 0, 2), ["minimize"] * count
    )
    marks = view(run).locator("#front .point").count()
    assert marks == len(run.front) * (1 if count == 2 else count)
    if count == 2:
        points = trace(charts("report.html")["front"], "front")
        assert np.transpose([points["x"], points["y"]]).tolist() == [e.fitness for e in run.front]


@pytest.mark.parametrize(
    ("genome", "score"),
    [
        (evodb.Bits(1500), lambda x: int(x.sum())),
        (evodb.Bits(16, numbers=2, low=-1, high=1), sphere),
        (evodb.Integers(5, -9, 9), sphere),
        (evodb.Permutation(8), lambda x: int(x @ np.arange(8))),
        (evodb.Mixed({"a": evodb.Real(0, 1), "b": evodb.Choice([MARKUP, None])}), lambda x: x["a"]),
        (evodb.GEP(terminals=["a"], functions=["+", "*"]), lambda f: abs(f(2.0) - 77)),
    ],
    ids=["bits", "numbers", "integers", "permutation", "mixed", "gep"],
)
def test_every_kind_of_genome_has_a_report(genome, score):
    run = evolve(score, genome)
    text = run.report().read_text("utf-8")
    assert {"fitness", "diversity", "ancestry", "operators"} <= set(charts("report.html"))
    assert text.count('title="locus ') == min(genome.length, 1200)
    assert MARKUP not in text
    assert f"individual {run.best.id}," in run._repr_html_()


def test_a_fork_with_failures_and_no_feasible_winner_says_so(view):
    def troubled(x):
        if x[0] > 0.6:
            raise RuntimeError(MARKUP)
        return {"fitness": -sphere(x), "violation": 1 + abs(x[1])}

    evolve(sphere, evodb.Reals(3, -1, 1), name="source", generations=2)
    run = evodb.fork(troubled, at=0, generations=6, direction="maximize", pause_above=1.0)
    page = view(run)
    assert "forked from source at generation 0" in page.inner_text("header")
    assert "No feasible individual" in page.inner_text(".warning")
    assert f"error: RuntimeError: {MARKUP}" in page.inner_text("#failures")
    assert "fork, new fitness" in page.text_content("#fitness")


def test_a_waiting_run_is_reported_before_and_after_its_first_scores(view):
    run = evolve(None, evodb.Reals(2, -1, 1))
    assert "no best individual yet" in view(run).inner_text(".warning")
    assert "no score yet" in run._repr_html_()
    run = evodb.tell({each.id: sphere(each.phenotype) for each in evodb.ask()})
    page = view(run)
    assert "waiting" in page.inner_text("header")
    assert page.locator("#ancestry .point").count() == 1


def test_a_formula_whose_primitive_is_not_at_hand_is_shown_but_not_computed():
    x = np.linspace(1, 2, 20)[:, None]
    wave = evodb.Primitive("wave", 1, np.sinh)
    fit(x, np.sinh(x[:, 0]), functions=["+", wave], constants=0, generations=3)
    assert "It cannot be drawn" in evodb.open().run().report().read_text("utf-8")


def test_a_long_run_is_thinned_and_keeps_its_ends(monkeypatch):
    monkeypatch.setattr(search, "_POINTS", 20)
    run = evolve(sphere, evodb.Reals(30, -1, 1), generations=300, strategy="genetic")
    drawn, steps = charts(run.report()), run.lineage()
    generations = drawn["diversity"]["data"][0]["x"]
    assert (len(generations), generations[0], generations[-1]) == (20, 0, 300)
    kinds = (each for each in drawn["ancestry"]["data"] if each["name"] != "other parent")
    ids = {id for each in kinds for id in each.get("customdata", [])}
    assert {steps[0].id, run.best.id} <= ids and len(ids) <= 51 < len(steps)


def test_only_an_earlier_report_is_replaced(cli):
    evolve(sphere, evodb.Reals(2, -1, 1), name="first")
    cli("report", "-o", "page.html")
    evolve(sphere, evodb.Reals(2, -1, 1), name="second")
    cli("report", "--output", "page.html")
    assert "<h1>second</h1>" in Path("page.html").read_text("utf-8")
    Path("mine.html").write_text("<!doctype html><p>mine")
    Path("empty.log").touch()
    for name in ("evodb.sqlite", "mine.html", "empty.log"):
        before = Path(name).read_bytes()
        assert "choose another name" in cli("report", "-o", name, code=1)
        assert Path(name).read_bytes() == before
    assert "choose another name" in cli("report", "-o", ".", code=1)
    assert "no folder" in cli("report", "-o", "missing/page.html", code=1)


def test_other_commands_do_not_import_the_charting_libraries():
    heavy = {"plotly", "matplotlib", "jinja2", "scipy"}
    code = f"import sys, evodb.cli.main, evodb.run; sys.exit(bool({heavy} & set(sys.modules)))"
    subprocess.run([sys.executable, "-c", code], check=True)
