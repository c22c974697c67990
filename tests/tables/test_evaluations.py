"""Earlier evaluations from a table, as `evolve(reuse=...)` takes them."""

import csv
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import evodb
from evodb import Bits, Choice, Integer, Integers, Mixed, Permutation, Real, Reals
from tests.support.small_runs import everyone, sql

PLANE = Reals(2, 0, 5)
SPACE = Mixed(
    {
        "rate": Real(0, 1),
        "kind": Choice(["tree", "-O2", "007"]),
        "depth": Integer(1, 9, when={"kind": "tree"}),
        "cap": Choice([None, 0.5, 2, "auto"]),
        "warm": Choice([True, False]),
        "steps": Permutation(["wash", "dry"]),
        "seed": 7,
    }
)


def reused(source, genome=PLANE, **settings):
    """The imported individuals of a run that starts from a table, or from the text of one."""
    if isinstance(source, str) and "\n" in source:
        Path("old.csv").write_text(source, "utf-8")
        source = "old.csv"
    settings = {"direction": "minimize", "strategy": "genetic", "population": 4} | settings
    count = 1 if isinstance(settings["direction"], str) else len(settings["direction"])
    run = evodb.evolve(lambda _: [9.0] * count, genome, reuse=source, evaluations=2, **settings)
    return [each for each in everyone(run) if each.origin == "imported"]


def facts(individuals):
    return [(each.listed, each.fitness) for each in individuals]


@pytest.mark.parametrize(
    "text",
    [
        "x0,x1,fitness\n1.5,2,0.25\n3,4,1\n",
        "\ufeffMy trials\n\nFitness;X1;X0\n0,25;2;1,5\n;;\n1;4;3\n",
        "x1\tx2\tfitness\n1.5\t2\t0.25\n3\t4\t1\n",
        ",x0,x1,fitness\n0,1.5,2,0.25\n1,1,1,\n2,1,1,nan\n3,1,1,inf\n4,6,1,0\n5,3,4,1\n",
        'id,parents,fitness,genome\n1,[],0.25,"[1.5,2]"\n2,[1],1,"[3,4]"\n',
        "params_x0,params_x1,value,state\n1.5,2,0.25,COMPLETE\n1,1,0,PRUNED\n3,4,1,COMPLETE\n",
    ],
)
def test_tables_as_people_save_them(text):
    found = reused(text)
    assert facts(found) == [([1.5, 2], 0.25), ([3, 4], 1)]
    assert not any(each.measurements for each in found)


@pytest.mark.parametrize("form", ["frame", "csv", "xlsx", "parquet"])
def test_cells_become_the_values_of_genes(form):
    frame = pd.DataFrame(
        {
            "Rate": [0.5, 0.25, 1, 0],
            "kind": ["Tree", "'-O2", "7", "bush"],
            "depth": [3.0, None, None, None],
            "cap": [None, "0.5", "2.0", "auto"],
            "warm": [True, False, True, True],
            "steps": ['["dry", "wash"]', "['wash', 'dry']", '["dry", "wash"]', '["dry", "wash"]'],
            "fitness": [1, 2, 3, 4],
        }
    )
    if form != "frame":
        getattr(frame, "to_excel" if form == "xlsx" else f"to_{form}")(f"old.{form}")
    found = reused(frame if form == "frame" else Path(f"old.{form}"), SPACE)
    assert json.dumps([each.listed for each in found]) == json.dumps(
        [
            [0.5, "tree", 3, None, True, ["dry", "wash"], 7],
            [0.25, "-O2", None, 0.5, False, ["wash", "dry"], 7],
            [1.0, "007", None, 2, True, ["dry", "wash"], 7],
        ]
    )


GENOMES = [
    SPACE,
    PLANE,
    Integers(3, -2, 2),
    Bits(5),
    Bits(8, numbers=2, gray=True),
    Permutation(4),
    Permutation(["a", "b", 3]),
    Mixed({"id": Real(0, 1), "loss": Real(0, 1), "c": Integer(1, 9), "C": Choice([1, 1.0, True])}),
]
GOALS = ["minimize", ["minimize", "maximize"], {"loss": "minimize", "cost": "minimize"}]


@pytest.mark.parametrize("direction", GOALS)
@pytest.mark.parametrize("genome", GENOMES)
def test_a_filled_sheet_and_an_export_come_back_whole(genome, direction):
    evodb.evolve(None, genome, direction=direction, strategy="genetic", population=6, seed=1)
    evodb.ask(sheet="sheet.csv")
    header, *rows = csv.reader(Path("sheet.csv").read_text().splitlines())
    count = 1 if direction == "minimize" else 2
    with Path("sheet.csv").open("w", newline="") as file:
        filled = [row[:-count] + [at, at / 4][:count] for at, row in enumerate(rows)]
        csv.writer(file).writerows([header, *filled])
    first = evodb.tell("sheet.csv")
    first.export("csv", "export.csv")
    for table in ("sheet.csv", "export.csv"):
        found = reused(table, genome, direction=direction)
        assert repr(facts(found)) == repr(facts(everyone(first)[:6]))
        assert not any(each.measurements for each in found)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("saved", [False, True])
@pytest.mark.parametrize(
    ("count", "names"), [(1, []), (1, ["loss"]), (2, []), (2, ["loss", "cost"])]
)
def test_an_optuna_study(count, names, saved):
    optuna = pytest.importorskip("optuna")

    def objective(trial):
        x = trial.suggest_float("value", 0, 1)
        if trial.suggest_categorical("state", ["on", None]):
            trial.suggest_int("number", 1, 9)
        if trial.number == 2:
            raise ZeroDivisionError
        if trial.number == 3 and count == 1:
            trial.report(0, 0)
            raise optuna.TrialPruned
        return [x, -x][:count]

    sampler = optuna.samplers.TPESampler(seed=1, constraints_func=lambda it: [it.number - 5])
    study = optuna.create_study(directions=["minimize"] * count, sampler=sampler)
    if names:
        study.set_metric_names(names)
    study.optimize(objective, 8, catch=ZeroDivisionError)
    study.trials_dataframe().to_csv("study.csv")
    genes = {"value": Real(0, 1), "state": Choice(["on", None])}
    found = reused(
        "study.csv" if saved else study.trials_dataframe(),
        Mixed(genes | {"number": Integer(1, 9, when={"state": "on"})}),
        direction=["minimize"] * count,
        objectives=names,
    )
    complete = [it for it in study.trials if it.state.name == "COMPLETE"]
    assert [(it.genome, np.ravel(it.fitness).tolist(), it.violation) for it in found] == [
        (it.params, it.values, max(0, it.number - 5)) for it in complete
    ]


def test_optunas_named_constraints():
    (found,) = reused("params_x0,params_x1,value,system_attrs_constraints:mass\n1,2,3,0.5\n")
    assert (found.violation, found.constraints) == (0.5, {"mass": 0.5})


def test_constraints_and_measurements():
    header = "x0,x1,loss,Constraint_0,equality_0,mass,by,fitness,seconds"
    first, second = reused(
        f"{header}\n1,1,1,0.5,0,7,Ann,3,1\n2,2,2,-1,0,,,,1\n3,3,3,#DIV/0!,0,1,Bo,,1\n",
        objectives=["loss"],
        assume={},
    )
    assert (first.violation, first.constraints["constraint_0"], second.violation) == (0.5, 0.5, 0)
    assert first.measurements == {"mass": 7, "by": "Ann", "column fitness": 3}
    assert not second.measurements
    (only,) = reused("x0,x1,fitness,constraint_0,violation\n1,1,1,5,0\n")
    assert (only.violation, only.measurements) == (0, {"constraint_0": 5})


def test_a_remark_among_numbers_makes_text(caplog):
    found = reused("x0,x1,fitness,mass\n1,1,1,5\n2,2,2,spilt\n3,3,3,6\n", assume={})
    assert [each.measurements["mass"] for each in found] == ["5", "spilt", "6"]
    assert "line 3: 'spilt' in column 'mass'" in caplog.text


def test_assume_fills_a_new_gene_and_picks_rows_by_a_dropped_one(caplog):
    genome = Mixed({"x": Real(0, 1), "depth": Integer(1, 9)})
    table = "x,Warm,heat,fitness\n0.1,TRUE,20.0,1\n0.2,FALSE,20,2\n0.3,true,30,3\n0.4,1,20,4\n"
    found = reused(table, genome, assume={"depth": 3, "warm": True, "heat": 20})
    assert facts(found) == [([0.1, 3], 1), ([0.4, 3], 4)] and not found[0].measurements
    assert "2 earlier evaluations do not fit" in caplog.text


def test_a_column_among_the_genes_may_be_a_dropped_gene():
    table = "x0,heat,x1,fitness\n1,20,1,1\n2,30,2,2\n3,20,3,3\n"
    with pytest.raises(evodb.EvodbError, match=r"varies heat.*`assume=\{\}`"):
        reused(table)
    assert [each.fitness for each in reused(table, assume={"heat": 20})] == [1, 3]
    assert [each.measurements["heat"] for each in reused(table, assume={})] == [20, 30, 20]


@pytest.mark.parametrize("cells", [(1, 2, 3), ("adam", "sgd", "lion"), (0.5, 0.5, 0.25)])
@pytest.mark.parametrize("place", [0, 3])
def test_a_dropped_gene_is_noticed_wherever_it_stands_and_however_it_looks(cells, place):
    frame = pd.DataFrame({"x0": [1, 2, 3], "x1": [3, 1, 2], "fitness": [4, 5, 6]})
    frame.insert(place, "knob", cells)
    with pytest.raises(evodb.EvodbError, match="varies knob"):
        reused(frame)
    assert [each.fitness for each in reused(frame, assume={"knob": cells[2]})] == [6]


def test_labels_dates_and_constants_are_measurements():
    table = """Trial No.,when,lab,x0,x1,constraint_0,fitness,Notes
8,2026-03-01 09:00,A,1,1,0,1,fine
9,2026-03-01 10:00,A,2,2,-1,,
10,2026-03-02 09:00,A,3,3,-2,3,burnt
"""
    assert [each.measurements["Notes"] for each in reused(table)] == ["fine", "burnt"]


def test_what_was_added_to_a_sheet_is_a_measurement():
    sheet = "id,generation,run,x0,x1,fitness,mass\n1,0,a,1,1,1,5\n2,0,a,2,2,2,6\n"
    assert [each.measurements["mass"] for each in reused(sheet)] == [5, 6]
    with pytest.raises(evodb.EvodbError, match="varies x1"):
        reused(sheet, Mixed({"x0": Real(0, 5)}))


def test_a_pinned_value_needs_no_column():
    assert facts(reused("x0,fitness\n1,2\n", Reals(2, [0, 3], [5, 3]))) == [([1, 3], 2)]


@pytest.mark.parametrize(
    ("text", "settings", "reason"),
    [
        ("x0,x1,loss\n1,2,3\n", {}, r'x0, x1, loss. objectives=\["loss"\]'),
        ("nowhere", {}, "no run 'nowhere' to reuse, and no file"),
        ("1,2,3\n4,5,6\n", {}, "no header"),
        ("x0,fitness\n1,2\n", {}, "no column for x1.*`assume`"),
        ("x1,x2,x3,fitness\n1,2,3,4\n", {}, "no column for x0"),
        ("x0,x1,x2,fitness\n1,2,3,4\n1,2,4,4\n", {}, "varies x2.*`assume`"),
        ("x0,x1,params_k,fitness\n1,2,a,4\n1,2,b,4\n", {}, "varies k.*`assume`"),
        ("k,x0,x1,fitness\n.1,1,2,3\n.2,1,2,4\n", {}, "varies k.*`assume`"),
        ("fitness,k,x0,x1\n1,a,1,2\n2,b,1,2\n3,a,1,2\n", {}, "varies k.*`assume`"),
        ("x0,x1,fitness\n1,2,3\n1,two,3\n", {}, "line 3: 'two' in column 'x1' is not a number"),
        ("x0,x1,fitness\n1,2,3\n1,2,good\n", {}, "line 3: 'good'"),
        ('x0;x1;fitness\n1;2;"1,234"\n', {}, "could be 1.234 or 1234"),
        ("x0,x1,fitness\n1,2,\n", {}, "no row of .* has a score"),
        ("x0,x1,fitness\n1,7,1\n", {}, "no earlier evaluation .* is outside"),
        ("x0,x1,fitness\n1,2,3\n", {"assume": {"heat": 1}}, "'heat', which is no gene"),
        ('fitness,genome\n1,"[1,2]"\n2,"[1,"\n', {}, "line 3.*not a JSON list"),
        ('fitness,genome\n1,"[1,2]"\n2,"[1,null]"\n', {}, "line 3.*not a number"),
        ("k,fitness\n1,1\n", {"genome": Mixed({"k": Choice([1, "1"])})}, "could be the option"),
        (
            "x0,x1,a,fitness_1,fitness_2\n1,2,3,4,5\n",
            {"direction": GOALS[2] | {"a": "minimize"}},
            "loss",
        ),
    ],
)
def test_bad_input_gets_one_line(text, settings, reason):
    with pytest.raises(evodb.EvodbError, match=reason) as raised:
        reused(text, **settings)
    assert "\n" not in str(raised.value)


def test_an_experiment_file_names_a_table_beside_it(cli):
    Path("lab").mkdir()
    Path("lab/old.csv").write_text("x0,loss\n1,0.5\n2,0.25\n")
    Path("lab/it.toml").write_text(
        'problem = { direction = "minimize", objectives = ["loss"] }\n'
        'genome = { kind = "reals", n = 2, low = 0, high = 5 }\n'
        'evolution = { reuse = "old.csv", assume = { x1 = 3 } }\n'
    )
    cli("run", "lab/it.toml", "--evaluations", 4)
    query = "select fitness from evaluations where status = 'imported' order by 1"
    assert sql("evodb.sqlite", query) == [(0.25,), (0.5,)]
