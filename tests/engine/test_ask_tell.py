"""Scores that come from outside, in parts and in any order."""

import csv
import io
import json
import random
from pathlib import Path

import openpyxl
import pytest

import evodb
from benchmarks.histories import history
from tests.support.cases import thorough
from tests.support.small_runs import edit, everything, evolve, ones, sql, write_experiment


@pytest.fixture
def lab(cli):
    """A run that waits for the scores of its ten founders."""
    write_experiment()
    edit("it.toml", 'function = "model.py:score"\n', "")
    assert "evodb ask" in cli("run", "it.toml", "--seed", 1, "--generations", 2)


def told():
    return dict(sql("evodb.sqlite", "select individual_id, fitness from evaluations"))


def two_objectives(bits):
    return bits.sum(), bits[:9].sum()


def constrained(bits):
    return {"fitness": bits.sum(), "violation": bits[:3].sum(), "mass": 2}


@pytest.mark.parametrize(
    ("db", "score", "settings"),
    [
        ("sqlite", ones, {}),
        ("sqlite", ones, {"survivors": "steady_state"}),
        ("sqlite", ones, {"rescore": True, "elites": 2}),
        ("sqlite", two_objectives, {"direction": ["maximize", "minimize"]}),
        thorough("sqlite", constrained, {}),
        ("postgres", constrained, {"rescore": True, "elites": 2}),
        thorough("postgres", two_objectives, {"direction": ["maximize", "minimize"]}),
    ],
    indirect=["db"],
)
def test_the_history_is_that_of_a_managed_run(db, score, settings):
    assert evolve(db, None, generations=2, **settings).status == "waiting"
    while waiting := evodb.ask(db=db):
        some = random.Random(0).sample(waiting, min(6, len(waiting)))
        run = evodb.tell({each.id: score(each.phenotype) for each in some}, db=db)
    assert run.status == "finished"
    run.replay()
    evolve(db, score, generations=2, **settings)
    assert history(db, 1) == history(db, 2)


def test_a_refusal_applies_nothing_and_a_repeat_is_harmless(db):
    evolve(db, None)
    evodb.tell({1: 5, 2: None}, db=db)
    before = everything(db)
    for wrong, reason in [
        ((11, 1), "has not asked for individual 11"),
        ((1, 6), "1 already has another score"),
        ((2, 6), "2 already has another score"),
        ((3, 2), "3 already has another score"),
        ((4, "good"), "expected a number"),
        ((4, [1, 2]), "expected a number"),
        (("4", 1), "not an id"),
    ]:
        with pytest.raises(evodb.EvodbError, match=reason):
            evodb.tell([(3, 1), wrong], db=db)
    with pytest.raises(evodb.EvodbError, match="scores go with their ids"):
        evodb.tell(0.5, db=db)
    assert everything(db) == before
    evodb.tell([(1, 5), (2, None), (3, 1), (3, 1)], db=db)
    assert [each.id for each in evodb.ask(db=db)] == list(range(4, 11))


def test_a_fork_under_another_fitness_is_told_its_members_scores_again():
    evolve(None, None, generations=0)
    evodb.tell(dict.fromkeys(range(1, 11), 5))
    evodb.fork(at=0, direction="minimize", generations=1)
    evodb.tell({1: 7, 2: 3})
    assert [each.id for each in evodb.ask()] == list(range(3, 11))
    run = evodb.tell(dict.fromkeys(range(2, 11), 3) | {9: 2})
    assert (run.status, run.best.id, run.best.fitness) == ("finished", 9, 2)


@pytest.mark.parametrize("rule", [{"target_fitness": 9}, {"stop_when": lambda now: now.best_id}])
def test_those_under_way_when_a_rule_is_met_can_still_be_told(rule):
    code = {"stop_when": rule.get("stop_when")}
    evolve(None, None, asynchronous=True, population=3, **rule)
    for scores in ({1: 9}, {2: 11}, {3: 1}, {3: 1}):
        run = evodb.tell(scores, **code)
    assert (run.status, run.individuals, run.best.fitness) == ("finished", 3, 11)
    assert run.reason in rule


def test_a_managed_run_takes_no_scores():
    evolve(None)
    before = everything("evodb.sqlite")
    with pytest.raises(evodb.EvodbError, match="fitness of its own"):
        evodb.tell({1: 1})
    assert everything("evodb.sqlite") == before


def test_sheets_go_out_and_come_back(lab, cli):
    assert cli("ask") == cli("ask")
    while rows := list(csv.DictReader(io.StringIO(cli("ask")))):
        for row in rows[::-1][:6]:  # the others stay empty
            row["fitness"] = sum(int(row[f"x{locus}"]) for locus in range(30))
        with Path("scores.csv").open("w", newline="") as file:
            sheet = csv.DictWriter(file, rows[0])
            sheet.writeheader()
            sheet.writerows(rows)
        assert cli("tell", "scores.csv", "--json")["recorded"] == min(6, len(rows))
    assert cli("tell", "scores.csv", "--json")["recorded"] == 0
    evolve("managed.sqlite", generations=2)
    assert history("evodb.sqlite") == history("managed.sqlite")
    cli("resume", "--generations", 3)
    assert cli("ask", "--json")["generation"] == 3


def test_json_comes_back_in_each_shape(lab, cli):
    asked = cli("ask", "--json")
    asked["individuals"][0]["fitness"] = 1.5
    for scores in (asked, [{"id": 2, "fitness": 2.5, "mass": 9}], {"3": 3.5, "4": None}):
        cli("tell", "-", stdin=json.dumps(scores))
    assert told() == {1: 1.5, 2: 2.5, 3: 3.5, 4: None}
    assert sql("evodb.sqlite", "select name, value from measurements") == [("mass", 9)]


@pytest.mark.parametrize(
    "sheet",
    [
        "id,fitness\n1,0.5\n2,\n3,nan\n".encode("utf-16"),
        b"\xef\xbb\xbfID;Fitness;Remark\r\n3;NaN;spilt\r\n1;0,5;fine\r\n;;\r\n",
        b"id,fitness\n,-\n1,0.5\n3,nan\n",
        b"fitness\tid\n5e-1\t1.0\nnan\t3\n",
    ],
)
def test_sheets_as_people_save_them(lab, cli, sheet):
    Path("scores.csv").write_bytes(sheet)
    cli("tell", "scores.csv")
    assert told() == {1: 0.5, 3: None}


def test_a_bad_sheet_gets_one_line(lab, cli):
    for sheet, reason in [
        ("", "empty"),
        ("id,score\n1,2\n", "fitness"),
        ("id,fitness\n1,2\n2,good\n", "good"),
        ("id,fitness\n1,2\n2.5,1\n", "not an id"),
        ("id,fitness\n1,2\n99,1\n", "individual 99"),
        ('[{"id": 1, "fitness": 2}, {"fitness": 3}]', "JSON like"),
        ('[{"id": 1, "score": 2}]', "fitness"),
        ('{"1": 2, "1": 3}', "two values"),
        ('{"1": 2', "JSON like"),
    ]:
        (line,) = cli("tell", "-", stdin=sheet, code=1).splitlines()
        assert reason in line, sheet
        assert not told(), sheet


@pytest.mark.parametrize("form", ["csv", "json"])
def test_a_sheet_is_refused_by_another_run(cli, form):
    for name in ("first", "second"):
        evodb.evolve(None, evodb.Bits(3), direction="maximize", population=2, name=name)
    sheet = cli("ask", "--run", "first", "--format", form)
    filled = sheet.replace(",\n", ",1\n").replace('"genome"', '"fitness": 1, "genome"')
    assert "for run 'first', not 'second'" in cli("tell", "-", stdin=filled, code=1)
    assert cli("tell", "-", "--run", "first", "--json", stdin=filled)["recorded"] == 2


@pytest.mark.parametrize("error", ["#DIV/0!", "#N/A", "#SPILL!"])
@pytest.mark.parametrize("name", ["scores.csv", "scores.xlsx"])
def test_an_error_cell_is_no_score(lab, cli, error, name):
    rows = [["id", "fitness", "violation"], [1, 0.5, 0], [2, error, 0], [3, None, 0], [4, 1, error]]
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    for cell in ("B3", "C5"):
        book.active[cell].data_type = "e"
    book.save("scores.xlsx")
    with Path("scores.csv").open("w", newline="") as file:
        csv.writer(file).writerows(rows)
    cli("tell", name)
    assert told() == {1: 0.5, 2: None, 4: None}


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_json_as_other_programs_write_it(lab, cli, encoding):
    scores = [{"id": "1", "fitness": 1}, {"id": 2.0, "fitness": 2}]
    Path("scores.json").write_text(json.dumps(scores), encoding)
    cli("tell", "scores.json")
    assert told() == {1: 1, 2: 2}


@pytest.mark.parametrize("columns", ["Cost,loss", "fitness_2,fitness_1"])
def test_a_sheet_has_the_objectives_names_and_keeps_remarks(cli, columns):
    genome = evodb.Mixed({"cost": evodb.Real(0, 1), "kind": evodb.Choice(["a", "b"])})
    evodb.evolve(None, genome, direction={"loss": "minimize", "cost": "minimize"}, population=4)
    assert cli("ask").splitlines()[0] == "id,generation,run,gene cost,kind,loss,cost"
    sheet = f"id,kind,{columns},remark,constraint_0\n1,a,2,1,cloudy,0.5\n2,b,4,3,,\n"
    cli("tell", "-", stdin=sheet)
    first, second = evodb.open().run().stream([1, 2])
    assert first.objectives == {"loss": 1, "cost": 2} and first.measurements == {"remark": "cloudy"}
    assert (first.violation, second.violation, second.measurements) == (0.5, 0, {})
