"""The report, in Chromium."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import evodb
from tests.pages.runs import CLOSER, MARKUP, evolve, fit, sphere


@pytest.fixture
def view(visit):
    def opened(run, address="", screen="desktop"):
        return visit(f"{run.report().resolve().as_uri()}#{address}", screen)

    return opened


def shown(page):
    page.wait_for_selector("body.drawn")
    return page.inner_text("main:visible")


def test_clicks_and_keys_lead_to_formulas_ancestors_and_the_paths_of_genes(view, table):
    run = fit(table)
    page, other = view(run, "/runs/1/front"), run.front[1]
    page.click(f"main:visible td a:text-is('{other.id}')")
    page.wait_for_url(f"**/individuals/{other.id}")
    assert repr(other.fitness) in shown(page)
    page.locator("main:visible [data-does=copy]").first.click()
    assert page.evaluate("getSelection().toString()") == f"y = {other.formula}"

    page.evaluate("location.hash = '/runs/1/ancestry/best'")
    page.wait_for_selector("body.drawn main[data-address='/runs/1/ancestry/best']")
    page.locator("main:visible .plot").press("Home")
    id = int(page.inner_text("main:visible figcaption a").split()[-1])
    page.keyboard.press("Enter")
    page.wait_for_url(f"**/individuals/{id}")
    assert id in [each.id for each in run.ancestors()] and "Its birth" in shown(page)
    page.go_back()
    page.locator("main:visible .tree a").last.click()
    page.wait_for_url("**loci=*")
    assert "The way by which it came" in shown(page)


def test_users_text_stays_text_and_a_classifier_has_its_confusions(view):
    x = np.linspace(-1, 1, 30)
    frame = pd.DataFrame({"<i>a</i>": x, CLOSER: np.where(x > 0.3, MARKUP, "<u>no</u>")})
    run = fit(frame, CLOSER, classify=True, name=CLOSER, generations=3)
    page = view(run, screen="phone")
    assert page.inner_text("h1") == CLOSER and CLOSER in page.inner_text("#headline pre")
    assert "<i>a</i>" in page.locator("#winner .tree text").all_text_contents()
    assert set(page.locator("#fit .legend button").all_inner_texts()) == {MARKUP, "<u>no</u>"}
    page.click("#fit [data-does=table]")
    assert MARKUP in page.inner_text("#fit .alternative")
    assert not page.locator("main b, main u, main a[href='#'], main i:not(.legend i)").count()
    counts = list(map(int, page.locator("#fit table").last.locator("td.number").all_inner_texts()))
    assert (sum(counts), counts[0] + counts[3]) == (30, (run.predict(frame) == frame[CLOSER]).sum())
    assert "<i>" not in run._repr_html_() and "&lt;i&gt;a" in run._repr_html_()


@pytest.mark.thorough
def test_a_long_tour_is_whole(view):
    run = evolve(lambda x: int(x[0]), evodb.Permutation(1000), generations=1)
    assert json.loads(view(run).inner_text("#headline pre")) == run.best.listed


@pytest.mark.thorough
def test_a_fork_with_failures_and_no_feasible_winner_says_so(view):
    def troubled(x):
        if x[0] > 0.6:
            raise RuntimeError(MARKUP)
        return {"fitness": -sphere(x), "violation": 1 + abs(x[1])}

    evolve(sphere, evodb.Reals(3, -1, 1), name="source", generations=2)
    page = view(evodb.fork(troubled, at=0, generations=6, direction="maximize", pause_above=1.0))
    assert "forked from source at generation 0" in page.inner_text("#headline")
    assert "No feasible individual" in page.inner_text("#headline .warning")
    assert f"error: RuntimeError: {MARKUP}" in page.inner_text("#failures")
    assert "in troubled" in page.text_content("#failures pre")
    assert "fork, new fitness" in page.text_content("#fitness .plot")


@pytest.mark.thorough
def test_a_waiting_run_is_reported_before_and_after_its_first_scores(view):
    run = evolve(None, evodb.Reals(2, -1, 1))
    assert "no best individual yet" in view(run).inner_text("#headline .warning")
    assert "no score yet" in run._repr_html_()
    run = evodb.tell({each.id: sphere(each.phenotype) for each in evodb.ask()})
    page = view(run, "/runs/1/ancestry/best")
    assert page.locator("main:visible .point").count() == 1
    page.evaluate("location.hash = '/runs/1'")
    page.wait_for_selector("#fitness .js-plotly-plot")
    assert "waiting" in page.inner_text("#headline")


def test_a_formula_whose_primitive_is_not_at_hand_is_shown_but_not_computed():
    x = np.linspace(1, 2, 20)[:, None]
    wave = evodb.Primitive("wave", 1, np.sinh)
    fit(x, np.sinh(x[:, 0]), functions=["+", wave], constants=0, generations=3)
    assert "is your own code" in evodb.open().run().report().read_text("utf-8")


def test_only_an_earlier_report_is_replaced(cli):
    evolve(sphere, evodb.Reals(2, -1, 1), name="first", generations=0)
    cli("report", "-o", "page.html")
    evolve(sphere, evodb.Reals(2, -1, 1), name="second", generations=0)
    cli("report", "--output", "page.html")
    assert "<h1>second</h1>" in Path("page.html").read_text("utf-8")
    Path("mine.html").write_text("<!doctype html><p>mine")
    Path("empty.log").touch()
    for name in ("evodb.sqlite", "mine.html", "empty.log"):
        before = Path(name).read_bytes()
        assert "choose another name" in cli("report", "-o", name, code=1)
        assert Path(name).read_bytes() == before
    assert "choose another name" in cli("report", "-o", ".", code=1)
    assert "its name ends in .html" in cli("report", "-o", "page.pdf", code=1)
    assert "no folder" in cli("report", "-o", "missing/page.html", code=1)


def test_other_commands_do_not_import_the_charting_libraries():
    heavy = {"plotly", "matplotlib", "jinja2", "scipy", "starlette"}
    code = f"import sys, evodb.cli.main, evodb.run; sys.exit(bool({heavy} & set(sys.modules)))"
    subprocess.run([sys.executable, "-c", code], check=True)
