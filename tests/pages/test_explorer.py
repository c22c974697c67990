"""The explorer as a server, and in Chromium."""

import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import pytest

import evodb
from evodb.explorer.server import Explorer
from evodb.pages import catalogue
from tests.pages.runs import evolve, fit, series, sphere
from tests.pages.site import Site
from tests.support.waiting import eventually

FITNESS = "document.querySelector('#fitness .plot')"


def settled(page):
    page.wait_for_selector("body.drawn")
    return page


@contextmanager
def paused_run(db):
    """A live run that waits in generation 10 until the block ends, and then goes on to 30."""
    at_ten, may_go_on = threading.Event(), threading.Event()

    def pause(progress):
        if progress.generation == 10:
            at_ten.set()
            may_go_on.wait()

    settings = {"strategy": "genetic", "generations": 30, "callback": pause, "db": db}
    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(evolve, sphere, evodb.Reals(5, -1, 1), **settings)
        try:
            assert at_ten.wait(120)
            yield running
        finally:
            may_go_on.set()


def test_a_live_run_in_sqlite_is_followed(serve):
    def generations_drawn():
        return series(site.panels("/runs/1")["fitness"], "mean")["x"]

    with paused_run(None):
        site = serve()
        eventually(lambda: "running" in str(site.panels("")["runs"]))
        eventually(lambda: generations_drawn() == list(range(11)))
    eventually(lambda: generations_drawn() == list(range(31)))


@pytest.mark.thorough
def test_a_live_run_is_followed_on_a_phone_without_losing_the_readers_place(serve, visit, postgres):
    with paused_run(postgres) as running:
        url = serve(postgres).url
        assert "running" in visit(url, "phone").inner_text("#runs")
        page = visit(f"{url}/runs/1", "phone")
        page.wait_for_selector("#headline dd:text-is('10')")
        page.wait_for_selector("#fitness .js-plotly-plot")
        page.click("#fitness [data-does=in]")
        page.click("#fitness .legend button:has-text('generation')")
        page.click("#settings summary")
        place = f"[{FITNESS}.layout.xaxis.range, document.querySelector('details').open]"
        before = page.evaluate(place)
    page.wait_for_selector(f"#headline a[href='/runs/1/individuals/{running.result().best_id}']")
    page.wait_for_function(f"{FITNESS}.data[2].x.length === 31")
    assert page.evaluate(place) == before
    assert page.evaluate(f"{FITNESS}.data[1].visible") is False
    assert page.evaluate(f"{FITNESS}.layout.dragmode") is False  # so that a finger scrolls
    for address in ("individuals", "individuals/best", "ancestry/best?loci=1"):
        assert not visit(f"{url}/runs/1/{address}", "phone").locator(".warning:visible").count()


def test_clicks_lead_from_the_winner_back_to_what_made_it(serve, visit, table):
    run, url = fit(table), serve().url
    page = visit(f"{url}/runs/1/ancestry/best")
    page.locator("#graph .scatterlayer .trace").last.locator(".point").first.click(force=True)
    page.wait_for_selector("#ancestor h3")
    id = int(page.url.rpartition("at=")[2])
    assert f"Individual {id}, born in generation" in page.inner_text("#ancestor")
    assert id in [step.id for step in run.lineage()] + [run.best_id]
    page.locator("#genome .tree a").last.click()
    page.wait_for_selector("#path table")
    assert "on the picked path" in settled(page).inner_text("#graph .legend")
    # The address is all that it takes to see the same again.
    text = page.inner_text("#path")
    assert visit(page.url).inner_text("#path") == text

    page = visit(f"{url}/runs/1")
    assert page.evaluate(f"{FITNESS}.layout.dragmode") == "zoom"
    with page.expect_download() as download:
        page.click("#fitness [data-does=svg]")
    assert "run's best" in Path(download.value.path()).read_text("utf-8")
    page.locator("#fitness .plot").press("End")
    page.keyboard.press("Enter")
    page.wait_for_url(f"**/individuals/{run.best_id}")
    assert not settled(page).locator(".warning:visible").count()


@pytest.mark.thorough
def test_runs_are_ticked_and_compared_and_the_forms_work(serve, visit):
    def objectives(x):
        return [sphere(x), sphere(x - 1)]

    runs = [
        evolve(objectives, evodb.Reals(2, -1, 2), ["minimize"] * 2, population=size)
        for size in (10, 20)
    ]
    url = serve().url
    page = visit(url)
    for box in page.locator("#runs input[type=checkbox]").all():
        box.check()
    page.click("text=Compare the ticked runs")
    page.wait_for_selector("#differences td:text-is('evolution.population')")

    page = visit(f"{url}/runs/2/front")
    assert page.locator("#front .point").count() == len(runs[1].front)
    page.click("#front [data-does=table]")
    page.locator("#front [type=range]").press("Home")
    page.wait_for_selector("#front :text('Generation 0 has')")
    assert settled(page).locator("#front .point").count() == len(runs[1].front_at(0))
    assert page.locator("#front .alternative tbody tr").count() == len(runs[1].front_at(0))

    page = visit(f"{url}/runs/2/individuals")
    page.fill("#filter [name=where]", "generation = 0")
    page.keyboard.press("Enter")
    page.wait_for_selector("#table :text('1 to 20 of 20 individuals')")

    page = visit(f"{url}/sql", "phone")
    page.fill("textarea", "select run_id, id from individuals where run_id = 2 and id = 7")
    page.click("button:text-is('Run')")
    page.click("#answer a:text-is('7')")
    page.wait_for_url("**/runs/2/individuals/7")


def test_a_slow_panel_shows_its_progress_and_is_made_once(serve, monkeypatch):
    evolve(sphere, evodb.Reals(2, -1, 1))
    may_finish, calls = threading.Event(), []

    def slow(place):
        calls.append(place.progress(0.4))
        assert may_finish.wait(30)
        return []

    monkeypatch.setitem(catalogue.PAGES, "run", [catalogue.Panel("slow", "", slow)])
    site = serve()
    eventually(lambda: '"progress": 0.4' in site.get("/panels/runs/1")[1])
    may_finish.set()
    assert site.panels("/runs/1") == site.panels("/runs/1") == {"slow": []}
    assert len(calls) == 1


def test_only_loopback_names_are_answered_and_no_other_site_runs_a_query(serve):
    evolve(sphere, evodb.Reals(2, -1, 1))
    site, elsewhere = serve(), {"Sec-Fetch-Site": "cross-site"}
    hosts = ("localhost:1", "[::1]:80", "example.invalid", "127.0.0.1.example.invalid")
    assert [site.get("/", Host=host)[0] for host in hosts] == [200, 200, 400, 400]
    assert site.get("/api/sql?query=select+1", **elsewhere)[0] == 403
    for missing in ("/runs/9", "/api/runs/9", "/what", "/assets/x.js"):
        assert site.get(missing)[0] == 404, missing


def test_a_token_is_needed_where_there_is_one(visit):
    evolve(sphere, evodb.Reals(2, -1, 1), name="kept")
    with Explorer(None, "127.0.0.1", 0, "s3cret-token") as explorer:
        site = Site(explorer.url.partition("?")[0])
        for address in ("/", "/api", "/?token=other", "/?token=%C3%A9"):
            assert site.get(address)[0] == 403, address
        assert site.get("/api", Authorization="Bearer s3cret-token", Host="other")[0] == 200
        page = visit(explorer.url)
        assert "kept" in page.inner_text("#runs") and "token" not in page.url
        page.goto("about:blank")  # or it would complain that the server has gone


@pytest.mark.parametrize(
    ("host", "has_token"), [("localhost", False), ("::1", False), ("0.0.0.0", True)]
)
def test_any_host_but_loopback_gets_a_token(host, has_token, monkeypatch):
    monkeypatch.setattr("evodb.explorer.server.Explorer", lambda *given: given[-1])
    assert bool(evodb.explore(host=host)) == has_token


def test_the_command_prints_its_address_writes_nothing_and_stops():
    fitness = evolve(sphere, evodb.Reals(2, -1, 1)).best.fitness
    before = Path("evodb.sqlite").read_bytes()
    command = [sys.executable, "-m", "evodb", "explore", "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            site = Site(server.stdout.readline().strip())
            facts = site.panels("/runs/1/individuals/best")["facts"][0]["facts"]
            assert facts["fitness"] == repr(fitness)
            with pytest.raises(evodb.EvodbError, match="address already in use"):
                evodb.explore(port=int(site.url.rpartition(":")[2]))
            server.send_signal(signal.SIGINT)
            assert server.wait(60) == 130
        finally:
            server.kill()
    assert Path("evodb.sqlite").read_bytes() == before
