"""Steps, pins, conditions and permutations, wherever a run takes or shows a genome."""

import csv
import io
import json
import sys
from pathlib import Path

import pytest

import evodb
from evodb import Choice, Integer, Mixed, Permutation, Real
from tests.support.small_runs import everyone
from tests.support.spaces import SPACE, is_in_space, loss

SEED = {"kernel": "linear", "batch": 32, "trees": 30, "stages": ["dry", "fold", "wash"]}
PINS = {"tag": None, "ratio": 2.5}


def evolve(score=loss, genome=SPACE, **settings):
    usual = {"direction": "minimize", "population": 10, "generations": 4, "seed": 1}
    return evodb.evolve(score, genome, **usual | {"strategy": "genetic"} | settings)


@pytest.mark.parametrize("strategy", ["genetic", "differential"])
def test_a_search_finds_the_best_values_and_replays(strategy):
    run = evolve(strategy=strategy, population=30, generations=25)
    best = run.best.genome
    assert (best["offset"], best["batch"], best["stages"][0]) == (0.3, 32, "dry")
    assert run.replay().state.generation == 25


def test_a_resume_and_a_fork_continue_the_same_history():
    whole = evolve(name="whole", generations=6)
    evolve(name="part", generations=3)
    resumed = evodb.resume(loss, run="part", generations=6)
    forked = evodb.fork(loss, run="whole", at=2)
    for run in (resumed, forked):
        assert run.individual(60).genome == whole.individual(60).genome


def test_an_operation_is_expressed_only_if_it_changed_what_the_function_gets():
    run = evolve(operators={"polynomial": 0.15}, generations=8)
    changed = [each for each in everyone(run) if each.operations]
    for child in changed:
        assert bool(child.operators()) == (child.genome != run.individual(child.parents[0]).genome)
    assert {bool(child.operators()) for child in changed} == {True, False}


def test_the_cache_scores_each_phenotype_once():
    genome = Mixed({"on": Choice([False, True]), "order": Permutation(3, when={"on": True})})
    run = evolve(len, genome, deterministic=True, population=60)
    assert [each.status for each in everyone(run)].count("ok") == 1 + 6


def test_a_starting_solution_may_leave_out_what_is_pinned_or_inactive():
    first = evolve(start=[SEED, SEED | {"degree": 3, "gamma": None}])
    assert first.individual(1).genome == first.individual(2).genome == SEED | PINS
    turned = Mixed(dict(reversed(SPACE.genes.items())) | {"batch": Integer(8, 64, step=8)})
    assert evolve(genome=turned, score=len, start_from=first).individual(1).genome == (
        first.best.genome
    )


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({"batch": 20}, "batch is a whole number from 16 to 64 in steps of 16, not 20"),
        ({"batch": "32"}, "not '32'"),
        ({"kernel": "rbf"}, "gamma needs a value when kernel is 'rbf'"),
        ({"tag": "x"}, "tag is pinned at None"),
        ({"stages": ["dry", "dry", "wash"]}, "stages is an order of 'wash', 'dry', 'fold'"),
        ({"colour": 1}, "no gene 'colour'"),
    ],
)
def test_a_starting_solution_that_does_not_fit_is_refused(change, reason):
    with pytest.raises(evodb.EvodbError, match=reason):
        evolve(start=[SEED | change])


def test_a_repair_that_changes_nothing_leaves_the_history_as_it_was():
    plain, repaired = evolve(), evolve(repair=dict)
    assert [each.genome for each in everyone(repaired)] == [each.genome for each in everyone(plain)]


def test_a_repair_may_reorder_items_and_switch_genes_on():
    def repair(genes):
        return genes | {"kernel": "poly", "stages": sorted(genes["stages"], key="dry".__ne__)}

    run = evolve(repair=repair)
    for each in everyone(run):
        assert is_in_space(each.genome)
        assert (each.genome["kernel"], each.genome["stages"][0]) == ("poly", "dry")
    run.replay()


def test_a_command_gets_the_active_genes():
    script = "import json, sys; print(len(json.load(sys.stdin)))"
    run = evolve(None, command=[sys.executable, "-S", "-c", script], generations=0, population=4)
    assert [each.fitness for each in everyone(run)] == [len(each.genome) for each in everyone(run)]


LAB = """
seed = 1
problem.direction = "minimize"
evolution.population = 8
[genome]
kind = "mixed"
[genome.genes]
solvent = { type = "choice", options = ["water", "ethanol"] }
ph = { type = "real", low = 5, high = 9, step = 0.1, when = { solvent = "water" } }
purity = { type = "integer", low = 70, high = 100, step = 10, when = { solvent = ["ethanol"] } }
grams = 2.5
stages = { type = "permutation", items = ["heat", "stir"] }
"""


def test_a_sheet_has_a_column_for_every_gene(cli):
    Path("lab.toml").write_text(LAB)
    cli("run", "lab.toml")
    header, *lines = cli("ask").splitlines()
    rows = list(csv.DictReader([header, *lines]))
    assert {row["solvent"] for row in rows} == {"water", "ethanol"}
    for row, asked in zip(rows, cli("ask", "--json")["individuals"], strict=True):
        genes = asked["genome"]
        assert (row["ph"], row["purity"]) == (
            str(genes.get("ph", "")),
            str(genes.get("purity", "")),
        )
        assert (row["grams"], json.loads(row["stages"])) == ("2.5", genes["stages"])
    cli("tell", "-", stdin="\n".join([header, *(f"{line}1.5" for line in lines)]))
    for id in range(1, 9):
        shown = cli("show", id, "--json")
        assert shown["fitness"] == 1.5 and "measurements" not in shown


def test_audits_and_exports_give_names_and_values(cli):
    run = evolve(start=[SEED, SEED | {"stages": ["dry", "wash", "fold"], "batch": 64}])
    assert "batch = 32, trees = 30, tag = None, ratio = 2.5, stages = [dry, fold, wash]" in cli(
        "show", 1
    )
    assert [line.split() for line in cli("diff", 1, 2).splitlines()[-3:]] == [
        ["batch", "32", "64"],
        ["place", "of", "wash", "in", "stages", "2", "1"],
        ["place", "of", "fold", "in", "stages", "1", "2"],
    ]
    blamed = {line.split()[0]: line for line in cli("blame", 1).splitlines()}
    assert "(inactive)" in blamed["gamma"] and blamed["batch"].split()[1:3] == ["32", "seeded"]
    exported = next(csv.DictReader(io.StringIO(cli("export", "--format", "csv"))))
    assert (exported["genome.gamma"], exported["genome.batch"]) == ("", "32")
    assert json.loads(exported["genome.stages"]) == SEED["stages"]
    cli("report")
    assert f"stages = [{', '.join(run.best.genome['stages'])}]" in Path("report.html").read_text()


def test_origin_names_the_gene_that_changed(cli):
    genome = Mixed({"x": Real(0, 1, step=0.1), "y": Real(0, 1, when={"x": 1})})
    start, operators = [{"x": 0.3}] * 10, {"polynomial": {"rate": 1, "eta": 1000}}
    evolve(lambda genes: genes["x"], genome, start=start, operators=operators, generations=1)
    assert cli("origin").endswith("polynomial changed\n  x 0.3 → 0.2\n")


def test_a_permutation_of_items_is_a_genome_too():
    def repair(order):
        return sorted(order, key="c".__ne__)

    genome = Permutation(["a", "b", "c", "d"])
    run = evolve(lambda order: order.index("d"), genome, repair=repair, start=[list("abcd")])
    assert run.individual(1).genome == list("cabd") and run.best.genome[:2] == ["c", "d"]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "search",
    [
        {"distinct": True},
        {"strategy": "differential", "distinct": True},
        {"operators": {"sbx": 1, "blend": 1, "gaussian": 1, "polynomial": 1, "mutation": 1}},
    ],
)
@pytest.mark.parametrize(
    ("genome", "pinned"),
    [
        (evodb.Reals(2, [2.5, 0], [2.5, 1]), 2.5),
        (evodb.Integers(2, [7, 0], [7, 9]), 7),
        (evodb.Reals(1, 0, 0), 0),
        (Mixed({"a": "text", "b": Real(2, 2)}), "text"),
    ],
)
def test_a_pinned_value_never_moves(genome, pinned, search):
    run = evolve(len, genome, **search)
    assert {each.listed[0] for each in everyone(run)} == {pinned}
    assert run.replay().state.generation == run.generations
