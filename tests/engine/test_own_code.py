"""Users' operators, repairs, primitives, metrics, stop rules and callbacks."""

from pathlib import Path

import numpy as np
import pytest

import evodb
from benchmarks.histories import history
from tests.support.small_runs import everyone

DIGITS = evodb.Integers(6, 0, 999)
MIXED = evodb.Mixed(
    {"x": evodb.Real(0, 1), "n": evodb.Integer(1, 9), "kind": evodb.Choice(["a", "b", None])}
)


def evolve(score=np.sum, genome=DIGITS, **settings):
    usual = {"direction": "maximize", "population": 12, "generations": 3, "seed": 1}
    return evodb.evolve(score, genome, **usual | settings)


def families(run):
    """Each varied child, with the genomes of its parents."""
    born = {each.id: each for each in everyone(run)}
    found = [
        (each, [born[id].genome for id in each.parents])
        for each in born.values()
        if each.operations
    ]
    assert found
    evodb.open().run().replay()  # with none of the user's code
    return found


class Rotate(evodb.Operator):
    rate = 1.0

    def draw(self, rng, genomes):
        return None

    def apply(self, genomes, drawn):
        return np.roll(genomes, 1, axis=1)


class Reset(Rotate):
    def draw(self, rng, genomes):
        return rng.integers(1000, size=len(genomes))

    def apply(self, genomes, values):
        genomes[:, 2] = values
        return genomes


class LookUp(Rotate):
    def apply(self, genomes, drawn):
        return np.arange(1000)[::-1][genomes]


class Weave(evodb.Operator):
    rate, parents = 1.0, 2

    def draw(self, rng, first, second):
        return np.arange(first.shape[1]) % 2 == 1

    def apply(self, first, second, odd):
        return np.where(odd, second, first), np.where(odd, first, second)


class Average(Weave):
    blends = True

    def apply(self, first, second, odd):
        return (2 * first + second) // 3, (2 * second + first) // 3


def test_an_operator_that_moves_values_is_traced_to_the_founder():
    run = evolve(operators={"rotate": Rotate()}, elites=0)
    for child, (parent,) in families(run):
        assert child.genome.tolist() == np.roll(parent, 1).tolist()
        assert [each.operator for each in child.operations] == ["rotate"]
    blame = run.blame(run.individuals)
    assert {each.written_id for each in blame} == {run.lineage(run.individuals)[0].id}
    assert [each.written_locus for each in blame] == [3, 4, 5, 0, 1, 2]


def test_an_operator_that_writes_values_is_blamed_for_them():
    run = evolve(operators={"reset": Reset()}, elites=0)
    for child, (parent,) in families(run):
        assert np.flatnonzero(child.genome != parent).tolist() == [2]
    writers = [each.written_id for each in run.blame(run.individuals)]
    assert writers.pop(2) == run.individuals
    assert max(writers) <= 12


def test_an_operator_that_cannot_work_on_labels_still_replays():
    for child, (parent,) in families(evolve(operators={"look up": LookUp()})):
        assert (child.genome + parent == 999).all()


@pytest.mark.parametrize("survivors", [{}, {"survivors": "steady_state", "children": 1}])
@pytest.mark.parametrize(
    ("operator", "rule"),
    [
        (Weave(), lambda own, other: np.where([0, 1] * 3, other, own)),
        (Average(), lambda own, other: (2 * own + other) // 3),
    ],
)
def test_an_operator_of_two_parents_gives_both_as_parents(operator, rule, survivors):
    found = families(evolve(operators={"mine": operator}, **survivors))
    assert any(len(parents) == 2 for _, parents in found)
    for child, parents in found:
        assert child.genome.tolist() == rule(parents[0], parents[-1]).tolist()


def test_an_operators_rate_can_be_given_with_it():
    run = evolve(operators={"rotate": Rotate(rate=0.25)}, population=400, generations=1)
    assert sum(bool(each.operations) for each in run.population()) == pytest.approx(100, abs=25)


def test_an_own_operator_on_chromosomes_makes_mutations():
    class Terminate(Rotate):
        def apply(self, genomes, drawn):
            genomes[:, -1] = 5  # b, after the four functions and a
            return genomes

    genome = evodb.GEP(terminals=["a", "b"], head=3, genes=2)
    run = evolve(lambda formula: formula(1, 2), genome, operators={"mine": Terminate()})
    assert all(child.genome[-1] == "b" for child, _ in families(run))
    assert evodb.open().sql("select distinct locus, new_value, operator from mutations") == [
        {"locus": 13, "new_value": "b", "operator": "mine"}
    ]


def returning(function):
    return type("Mine", (Rotate,), {"apply": lambda self, genomes, drawn: function(genomes)})()


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"operators": {"mine": returning(lambda genomes: genomes + 1000)}}, "outside 0"),
        ({"operators": {"mine": returning(lambda genomes: genomes + 0.5)}}, "not valid"),
        ({"operators": {"mine": returning(lambda genomes: None)}}, "must return"),
        ({"operators": {"mine": evodb.Operator()}}, "needs the methods"),
        ({"operators": {"mine": Rotate}}, "instance of evodb.Operator"),
        ({"operators": {"repair": Rotate()}}, "kept for"),
        ({"repair": lambda genome: None}, "must return"),
        ({"repair": lambda genome: genome[genome > 500]}, "must return"),
        ({"repair": lambda genome: -genome}, "outside 0"),
        ({"genome": MIXED, "repair": lambda genes: genes | {"kind": "z"}}, "kind is one of"),
    ],
)
def test_code_that_spoils_genomes_is_named(settings, message):
    with pytest.raises(evodb.EvodbError, match=message):
        evolve(**settings)


@pytest.mark.parametrize("batch", [False, True])
def test_a_repair_is_recorded_and_the_stored_genome_is_the_one_scored(batch):
    run = evolve(
        lambda genomes: genomes @ np.arange(6),
        repair=lambda genomes: np.sort(genomes, axis=-1),
        operators={"mutation": 0.3},
        batch=batch,
    )
    for each in everyone(run):
        assert (np.diff(each.genome) >= 0).all()
        assert each.fitness == each.genome @ np.arange(6)
    last = {(child.origin, child.operations[-1].operator) for child, _ in families(run)}
    assert {("drawn", "repair"), ("bred", "repair")} <= last


def test_a_mixed_genome_is_repaired_and_scored_as_a_dict():
    def repair(genes):
        return genes | {"n": 1} if genes["kind"] is None else genes

    run = evolve(lambda genes: genes["x"] + genes["n"], MIXED, repair=repair)
    found = [each.genome for each in everyone(run)]
    assert {genes["n"] for genes in found if genes["kind"] is None} == {1}
    assert {tuple(map(type, genes.values()))[:2] for genes in found} == {(float, int)}


def test_a_callback_sees_each_generation_as_it_is_recorded():
    seen = []

    def callback(progress):
        assert progress.fitness.tolist() == progress.phenotypes.sum(axis=1).tolist()
        assert progress.best_fitness == progress.best_phenotype.sum()
        seen.append((progress.generation, progress.best_id, progress.ids.tolist()))

    run = evolve(callback=callback)
    assert seen == [
        (number, row["champion_id"], [each.id for each in run.population(number)])
        for number, row in enumerate(run.history())
    ]


def test_a_function_scores_formulas_that_call_a_users_primitive():
    a, b = np.random.default_rng(0).uniform(1, 5, (2, 20))
    hypot = evodb.Primitive("hypot", 2, np.hypot)
    run = evolve(
        lambda formula: np.abs(formula(a=a, b=b) - a * np.hypot(a, b)).max(),
        evodb.GEP(["+", "*", hypot], ["a", "b"], head=3, genes=1),
        direction="minimize",
        population=50,
        generations=200,
        target_fitness=0,
    )
    assert run.best.formula(3, 4) == 15
    assert "hypot(" in str(evodb.open().run().best.formula)
    with pytest.raises(evodb.EvodbError, match="primitives="):
        evodb.open().run().best.formula(3, 4)
    assert evodb.open().run(primitives=[hypot]).best.formula(3, 4) == 15


def test_a_bare_function_is_neither_a_primitive_nor_a_metric(table):
    with pytest.raises(evodb.EvodbError, match=r"evodb\.Primitive"):
        evodb.GEP(["+", np.hypot], ["a"])
    with pytest.raises(evodb.EvodbError, match=r"evodb\.Metric"):
        evodb.fit(table, "y", fitness=np.subtract)
    with pytest.raises(evodb.EvodbError, match="one number"):
        evodb.fit(table, "y", fitness=evodb.Metric(np.subtract, "minimize"))


MODEL = """
from pathlib import Path
import numpy as np
import evodb

class Rotate(evodb.Operator):
    def draw(self, rng, genomes):
        return rng.integers(1, 3)
    def apply(self, genomes, places):
        return np.roll(genomes, places, axis=1)

def score(genome, rng):
    return genome @ np.arange(6) + rng.random()

def repair(genome):
    return genome // 2 * 2

def enough(progress):
    return progress.generation == 5

def log(progress):
    with Path("log").open("a") as file:
        print(progress.generation, file=file)

hypot = evodb.Primitive("hypot", 2, np.hypot)
worst = evodb.Metric(lambda predictions, target: abs(predictions - target).max(), "minimize")
"""


def test_an_experiment_file_gives_the_history_that_python_does(cli):
    Path("model.py").write_text(MODEL)
    Path("own.toml").write_text("""
        seed = 1
        genome = { kind = "integers", n = 6, low = 0, high = 999 }
        evolution.population = 12
        operators = { mutation = 0.2, rotate = { use = "model.py:Rotate", rate = 0.5 } }
        stop = { generations = 50, stop_when = "model.py:enough", callback = "model.py:log" }
        [problem]
        function = "model.py:score"
        repair = "model.py:repair"
        direction = "maximize"
        """)
    assert cli("run", "own.toml", "--name", "file", "--json")["reason"] == "stop_when"
    assert Path("log").read_text().split() == list("012345")
    exec(MODEL, model := {})
    operators = {"mutation": 0.2, "rotate": model["Rotate"](0.5)}
    evolve(model["score"], repair=model["repair"], operators=operators, generations=5)
    assert history(None) == history(None, "file")


def test_an_experiment_file_names_a_metric_and_a_primitive(cli, table):
    Path("model.py").write_text(MODEL)
    Path("own.toml").write_text("""
        seed = 1
        genome = { functions = ["hypot"], head = 2, genes = 1 }
        stop.generations = 3
        [problem]
        data = "table.csv"
        target = "y"
        fitness = "model.py:worst"
        primitives = ["model.py:hypot"]
        """)
    cli("run", "own.toml")
    run = evodb.open().run(primitives=[evodb.Primitive("hypot", 2, np.hypot)])
    *inputs, target = np.loadtxt(table, delimiter=",", skiprows=1).T
    errors = [abs(each.formula(*inputs) - target).max() for each in run.population()]
    assert [each.fitness for each in run.population()] == pytest.approx(errors)
    assert run.best.fitness == pytest.approx(min(errors))
