"""What the pages hold, through their JSON twins, against the Python API and literal definitions."""

import io
import re
from pathlib import Path
from urllib.parse import quote

import moocore
import numpy as np
import pandas as pd
import pytest

import evodb
from evodb.audit.families import families
from evodb.pages import console, progress
from tests.pages.runs import MARKUP, evolve, fit, of_kind, rows, series, sphere, warnings

PAGES = ("", "/individuals", "/individuals/best", "/individuals/1", "/ancestry/best")
MIXED = evodb.Mixed({"a": evodb.Real(0, 1), "b": evodb.Choice([MARKUP, "=1+1", None])})


def test_the_charts_hold_the_runs_own_figures(serve, db, table):
    run = fit(
        table, db=db, test=0.25, genes=2, head=6, operators={"mutation": 0.04}, noise="additive"
    )
    site, history = serve(db), run.history()
    panels = site.panels("/runs/1")
    for name, column in {"run's best": "champion_fitness", "mean": "mean_fitness"}.items():
        assert series(panels["fitness"], name)["y"] == [row[column] for row in history]
    opened = [address for address, _ in series(panels["fitness"], "run's best")["customdata"]]
    assert opened == [f"/runs/1/individuals/{row['champion_id']}" for row in history]
    assert series(panels["diversity"], "diversity")["y"] == [row["diversity"] for row in history]
    for name, scores in zip(("training rows", "held-out rows"), run.scores().values(), strict=True):
        points = series(panels["fit"], name)
        assert np.mean(np.subtract(points["x"], points["y"]) ** 2) == pytest.approx(scores["mse"])
    assert "training mse (lower is better)" in panels["headline"][0]["facts"]
    credited = [[it.operator, it.applied, it.improved] for it in run.operators() if it.applied]
    assert [row[:3] for row in rows(panels["credit"])] == credited
    slept = [each.dormant_generations for each in run.mutations() if each.effective]
    heights = np.sum([it["y"] for it in of_kind(panels["sleep"], "chart")[0]["figure"]["data"]], 0)
    assert heights.tolist() == np.bincount(np.ceil(np.log2(slept)).astype(int)).tolist()
    assert [row[0] for row in rows(panels["sleep"])] == [
        str(it.individual_id) for it in run.wakings(10)[1]
    ]
    front = rows(site.panels("/runs/1/front")["sizes"])
    assert [row[-1] for row in front] == [str(each.formula) for each in run.front]


def test_a_ticked_run_is_not_taken_for_the_repeats_of_its_name(serve):
    for name, population in (("x", 10), ("x.1", 12)):
        evolve(sphere, evodb.Reals(2, -1, 1), name=name, population=population)
    differences = rows(serve().panels("/compare?run=1&run=2")["differences"])
    assert ["evolution.population", 10, 12] in differences


@pytest.mark.parametrize(
    ("genome", "score", "settings"),
    [
        (evodb.Bits(1500), lambda x: int(x.sum()), {"population": 6, "generations": 6}),
        (evodb.Bits(16, numbers=2, low=-1, high=1), sphere, {"strategy": "islands"}),
        (evodb.Integers(5, -9, 9), sphere, {"rescore": True}),
        (evodb.Reals(3, -1, 1), sphere, {"asynchronous": True}),
        (evodb.Permutation(8), lambda x: int(x @ np.arange(8)), {"survivors": "steady_state"}),
        (MIXED, lambda x: x["a"], {}),
        (evodb.GEP(terminals=["a"], functions=["+", "*"]), lambda f: abs(f(2.0) - 77), {}),
    ],
    ids=["bits", "islands", "noisy", "asynchronous", "permutation", "mixed", "gep"],
)
def test_every_kind_of_run_has_every_page(serve, genome, score, settings):
    run, site = evolve(score, genome, **settings), serve()
    for page in (*PAGES, "/ancestry/best?loci=0,1&open=30&at=30"):
        assert not warnings(site.panels(f"/runs/1{page}")), page
    assert MARKUP not in run.report().read_text("utf-8")
    assert f"individual {run.best.id}," in run._repr_html_()


def test_a_recorded_optimiser_has_every_page(serve):
    with evodb.record(sphere, evodb.Reals(2, -1, 1), direction="minimize", name="it") as objective:
        for batch in np.random.default_rng(0).uniform(-1, 1, (4, 10, 2)):
            objective.map(batch)
    site = serve()
    assert not [each for page in PAGES for each in warnings(site.panels(f"/runs/1{page}"))]


def test_an_individual_has_its_parents_children_changes_and_files(serve, db):
    def score(x, folder):
        (folder / "log.txt").write_text("done")
        return sphere(x)

    run = evolve(score, evodb.Reals(3, -1, 1), strategy="genetic", generations=5, db=db)
    site, everyone = serve(db), list(run.stream(list(range(1, run.individuals + 1))))
    for each in everyone[::17]:
        panels = site.panels(f"/runs/1/individuals/{each.id}")
        assert panels["facts"][0]["facts"]["fitness"] == repr(each.fitness)
        assert [row[2] for row in rows(panels["facts"])] == each.genome.tolist()
        listed = [int(it["text"]) for it in panels["children"][0]["parts"] if isinstance(it, dict)]
        assert listed == [child.id for child in everyone if each.id in child.parents]
        assert of_kind(panels["attempts"], "code")[0]["text"] == str(run.files(each.id)[0])
        if each.parents:
            values = everyone[each.parents[0] - 1].parameters
            for table in of_kind(panels["birth"], "table"):
                assert all(before != after for _, before, after in table["rows"])
                assert {name for name, _, _ in table["rows"]} <= set(values)
    assert "no individual 999" in warnings(site.panels("/runs/1/individuals/999"))[0]


def test_the_table_is_sorted_filtered_and_downloaded_as_pandas_would(serve, monkeypatch):
    monkeypatch.setattr("evodb.audit.pedigree._STRETCH", 37)
    frame, site = evolve(lambda x: x["a"], MIXED).to_pandas(), serve()

    def ids(query):
        return [int(row[0]) for row in rows(site.panels(f"/runs/1/individuals?{query}")["table"])]

    assert ids("page=2") == frame.sort_values(["fitness", "id"]).id[50:100].tolist()
    falling = frame.sort_values(["b", "id"], ascending=[False, True])
    assert ids("sort=-b") == falling.id[:50].tolist()
    where, kept = quote("a < 0.3, b != =1+1"), frame[(frame.a < 0.3) & (frame.b != "=1+1")]
    assert ids(f"sort=-id&where={where}") == kept.id[::-1][:50].tolist()
    found = pd.read_csv(io.StringIO(site.get("/runs/1/individuals?format=csv")[1]))
    assert found.a.tolist() == pytest.approx(frame.a.tolist(), rel=1e-14)
    assert "'=1+1" in set(found.b)
    assert "nearest is 'fitness'" in warnings(site.panels("/runs/1/individuals?sort=fitnes"))[0]
    assert "such as" in warnings(site.panels("/runs/1/individuals?where=what"))[0]


def test_a_picked_part_has_the_path_that_blame_gives(serve):
    genome = evodb.GEP(terminals=["a"], head=5)
    run = evolve(lambda formula: abs(formula(2.0) - 77.7), genome, generations=25)
    each = next(
        it for it in run.population() if any(b.effective and b.woke_id for b in run.blame(it.id))
    )
    woken = next(it for it in run.blame(each.id) if it.effective and it.woke_id)
    panels = serve().panels(f"/runs/1/ancestry/{each.id}?loci={woken.locus}")
    slept = woken.woke_generation - woken.written_generation
    assert rows(panels["path"])[0][2:7] == [
        woken.writer,
        str(woken.written_id),
        woken.written_generation,
        slept,
        woken.woke_operator,
    ]
    steps = [(int(row[1]), row[2]) for row in rows(panels["path"], 1)]
    assert steps[0] == (woken.written_id, "written, asleep") and (woken.woke_id, "woken") in steps
    assert {id for id, what in steps if what == "carried"} == {
        it.individual_id for it in woken.carriers
    }
    assert len(series(panels["graph"], "on the picked path")["x"]) == len({id for id, _ in steps})


def test_a_family_is_all_whose_first_parents_lead_to_its_head():
    run = evolve(
        sphere,
        evodb.Reals(3, -1, 1),
        strategy="genetic",
        generations=30,
        restart_after=8,
        restart_gain=0.9,
    )
    first_parent = {it.id: it.parents[:1] for it in run.stream(list(range(1, run.individuals + 1)))}

    def descends(id, head, born_by_then):
        """Children that the head had before it was picked have lines of their own."""
        if id <= born_by_then:
            return id == head
        return any(descends(parent, head, born_by_then) for parent in first_parent[id])

    generations, found = families(run.reader)
    assert len(found) > 5
    for family in found:
        for place in range(family.first, len(generations), 3):
            members = run.member_ids(int(generations[place]))
            born_by_then = max(run.member_ids(int(generations[family.first])))
            share = np.mean([descends(it, family.id, born_by_then) for it in members])
            assert family.shares[place] == share
        for branch in family.branches:
            assert descends(branch.id, family.id, family.id)
            assert (branch.low >= family.low - 1e-12).all()
            assert (branch.high <= family.high + 1e-12).all()
    assert all(each.shares[each.first] == 1 / 20 for each in found)


def test_several_objectives_have_a_hypervolume_and_fronts_with_their_variables(serve):
    directions = dict.fromkeys(("cost", "mass", "drag"), "minimize")
    run = evolve(lambda x: [sphere(x - k) for k in np.eye(3)], evodb.Reals(3, 0, 2), directions)
    site = serve()
    blocks = site.panels("/runs/1")["hypervolume"]
    corner = np.array(re.search(r"corner at \((.*?)\)", blocks[1]["parts"][0])[1].split(","), float)
    exact = [
        moocore.hypervolume([it.fitness for it in run.front_at(g)], ref=corner) for g in (6, 12)
    ]
    drawn = series(blocks, "hypervolume")["y"]
    assert drawn[6] / drawn[12] == pytest.approx(exact[0] / exact[1], rel=0.01)
    for query, members in (("", run.front), ("?generation=3", run.front_at(3))):
        front = site.panels(f"/runs/1/front{query}")["front"]
        assert rows(front) == [[str(it.id), *it.fitness, *it.genome] for it in members]
        assert len(of_kind(front, "chart")) == 3


def test_workers_use_adds_up_to_the_time_in_evaluations(serve, db):
    run = evolve(lambda x: sum(range(20_000)) * sphere(x), evodb.Reals(2, -1, 1), db=db)
    busy = series(serve(db).panels("/runs/1")["workers"], "busy")
    spent = sum(busy["y"]) * (busy["x"][1] - busy["x"][0])
    assert spent == pytest.approx(run.to_pandas().seconds.sum())


def test_a_long_run_is_thinned_and_keeps_its_ends(serve, monkeypatch):
    monkeypatch.setattr(progress, "_POINTS", 20)
    run = evolve(sphere, evodb.Reals(30, -1, 1), generations=300, strategy="genetic")
    site, steps = serve(), run.lineage()
    generations = series(site.panels("/runs/1")["diversity"], "diversity")["x"]
    assert (len(generations), generations[0], generations[-1]) == (20, 0, 300)
    traces = site.panels("/runs/1/ancestry/best")["graph"][0]["figure"]["data"]
    line = (it for it in traces if it["meta"]["name"] not in ("", "other parent"))
    ids = {int(address.rpartition("at=")[2]) for it in line for address, _ in it["customdata"]}
    assert {steps[0].id, run.best.id} <= ids and len(ids) <= 51 < len(steps)


def test_the_console_has_the_cookbooks_queries():
    page = (Path(__file__).parents[2] / "docs" / "cookbook.md").read_text("utf-8")
    found = re.findall(
        r"^## ([^\n]+)\n(?:(?!^## ).)*?```sql\n(.*?)\n```", page, re.DOTALL | re.MULTILINE
    )
    assert console.cookbook() == dict(found)


def test_the_console_only_reads_links_ids_and_stops_in_time(serve, db, monkeypatch):
    run, site = evolve(sphere, evodb.Reals(2, -1, 1), db=db), serve(db)

    def answer(query):
        return {"answer": site.panels(f"/sql?query={quote(query)}")["answer"]}

    cells = of_kind(answer("select id, best_id, seed from runs")["answer"], "table")[0]["rows"][0]
    assert [it["address"] for it in cells[:2]] == ["/runs/1", f"/runs/1/individuals/{run.best_id}"]
    assert not warnings(answer(console.cookbook()["The main line"]))
    for harmful in ("delete from births", "select pg_sleep(1)", "select 1; drop table births"):
        assert "sql" in warnings(answer(harmful))[0].lower()
    monkeypatch.setattr(console, "SECONDS", 0.3)
    endless = "with recursive n(k) as (select 1 union all select k + 1 from n) select max(k) from n"
    assert "stopped after 0.3 seconds" in warnings(answer(endless))[0]
    assert run.replay().state.generation == 12


def test_scores_of_an_earlier_fitness_pass_for_no_better(serve):
    evolve(sphere, evodb.Reals(2, -1, 1), strategy="genetic")
    fork = evodb.fork(lambda x: sphere(x) + 100, at=5, generations=8)
    panels = serve().panels("/runs/2/individuals")
    assert rows(panels["table"])[0][3] == fork.best.fitness
    assert min(series(panels["parameters"], "feasible")["y"]) >= 100


def test_a_filter_takes_values_and_names_as_they_are_shown(serve):
    genes = {"a=b": evodb.Integer(0, 1), "c": evodb.Choice([False, None, "x, y"])}
    frame, site = evolve(lambda x: 1.0, evodb.Mixed(genes), distinct=False).to_pandas(), serve()
    kept = {
        "c = false": frame.c.eq(False),
        'a=b = 1, c = "x, y"': frame["a=b"].eq(1) & frame.c.eq("x, y"),
    }
    for where, holds in kept.items():
        found = rows(site.panels(f"/runs/1/individuals?sort=id&where={quote(where)}")["table"])
        assert [int(row[0]) for row in found] == frame.id[holds][:50].tolist() != []
