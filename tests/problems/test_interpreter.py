"""Scores on a table against a literal, recursive reading of each chromosome."""

import numpy as np
import pytest

import evodb
from evodb.encodings import parse_genome
from evodb.gep.graph import Graph
from evodb.gep.interpreter import BLOCK, Interpreter
from evodb.gep.intervals import HIGH, LOW, NODES, UNSAFE, survey
from evodb.gep.primitives import PRIMITIVES
from tests.support.karva import OWN, chromosome_value, gene_values

EDGES = [0.0, 1.0, -1.0, 0.5, -2.0, 3.0, 1e-300, -1e300, 710.0, np.inf, -np.inf, np.nan]
EXACT = ["+", "-", "*", "/", "sqrt", "square", "abs", "neg", "min", "max", "if", "not", "and"]
TEXTBOOK = {"scaling": False, "size_pressure": 0, "pole_penalty": 0, "tune_constants": False}
TEXTBOOK |= {"products": False, "snap": False, "max_nodes": 0, "never_nested": []}


def interpreted(gep, genomes, columns, threads=1):
    graph = Graph(gep)
    interpreter = Interpreter(columns, [(columns.shape[1], 1.0)], threads)
    values = interpreter.values(graph, graph.linked(graph.genes(genomes)))
    interpreter.close()
    return values


def literal(gep, genomes, columns):
    inputs = dict(zip(gep.terminals, columns, strict=True))
    return np.array([chromosome_value(gep, genome, inputs) for genome in genomes])


@pytest.mark.parametrize("name", PRIMITIVES)
def test_each_primitive_on_edge_values(name):
    gep = evodb.GEP([name], list("abc"), head=1, genes=1)
    genomes = gep.parse([name, *"abc"][: gep.length])[None]
    columns = np.reshape(np.meshgrid(EDGES, EDGES, EDGES), (3, -1))
    expected = literal(gep, genomes, columns)
    np.testing.assert_allclose(interpreted(gep, genomes, columns), expected, rtol=1e-14)
    np.testing.assert_array_equal(gep.decode(genomes)[0](*columns), expected[0])


@pytest.mark.parametrize("constants", [0, 3])
@pytest.mark.parametrize(
    "linker", [name for name, each in PRIMITIVES.items() if each.arity == 2] + ["gap"]
)
def test_random_chromosomes_under_each_linker(linker, constants):
    functions = [*EXACT, "protected_div", "protected_sqrt", *OWN]
    gep = evodb.GEP(functions, ["a", "b"], 5, 3, linker, constants)
    rng = np.random.default_rng(0)
    genomes, columns = gep.random(rng, 40), rng.integers(-4, 5, (2, 30)) / 2
    expected = literal(gep, genomes, columns)
    np.testing.assert_allclose(interpreted(gep, genomes, columns), expected, rtol=1e-12)
    formulas = [formula(*columns) for formula in gep.decode(genomes)]
    np.testing.assert_allclose(formulas, expected, rtol=1e-12)


@pytest.fixture
def eager_threads(monkeypatch):
    monkeypatch.setattr("evodb.gep.interpreter._THREADED", 0)


@pytest.mark.usefixtures("eager_threads")
@pytest.mark.parametrize("rows", [1, 7, BLOCK - 1, BLOCK, BLOCK + 1, 17 * BLOCK + 3])
@pytest.mark.parametrize("threads", [1, 3])
def test_any_number_of_rows_and_threads(rows, threads):
    gep = evodb.GEP([*EXACT, *OWN], ["a", "b"], 5, 2, constants=2)
    rng = np.random.default_rng(rows)
    genomes, columns = gep.random(rng, 30), rng.normal(size=(2, rows))
    expected = literal(gep, genomes, columns)
    np.testing.assert_array_equal(interpreted(gep, genomes, columns, threads), expected)


def test_ranges_hold_every_sampled_value():
    gep = evodb.GEP(list(PRIMITIVES), ["a", "b"], 4, 1, constants=2)
    rng, safe = np.random.default_rng(0), 0
    for lows, highs in [([0.5, 1], [2, 9]), ([-3, 0], [2, 0.5]), ([-9, -1], [-1, 1])]:
        genomes, graph = gep.random(rng, 1000), Graph(gep)
        roots = graph.genes(genomes)[:, 0]
        facts = survey(graph.nodes[: graph.count], *np.array([lows, highs], float))[roots]
        columns = np.reshape(np.meshgrid(*np.linspace(lows, highs, 21).T), (2, -1))
        trusted = facts[:, UNSAFE] == 0
        values = literal(gep, genomes[trusted], columns)
        slack = 1e-9 * (1 + abs(values).max(axis=1))
        assert (values.min(axis=1) + slack >= facts[trusted, LOW]).all()
        assert (values.max(axis=1) - slack <= facts[trusted, HIGH]).all()
        assert facts[:, NODES].tolist() == [formula.size for formula in gep.decode(genomes)]
        safe += trusted.sum()
    assert 1500 < safe < 3000


def founders(target, inputs, **settings):
    """A run's founders, with each one's genes as the literal evaluator computes them."""
    shape = {"functions": ["+", "-", "*", "/", "sqrt"], "head": 4, "genes": 3, "constants": 2}
    settings = shape | TEXTBOOK | {"population": 60, "generations": 0, "seed": 1} | settings
    run = evodb.fit(inputs, target, **settings)
    gep = parse_genome(run.settings["genome"])
    named = dict(zip(gep.terminals, inputs.T, strict=True))
    return [(each, gene_values(gep, gep.parse(each.genome), named)) for each in run.population()]


def ratio(part, whole):
    return part / whole if whole else 0


def counts(outputs, target):
    said, true = outputs >= 0.5, target == 1
    return [(a & b).sum() for a in (said, ~said) for b in (true, ~true)]  # TP, FP, FN, TN


def selection_range(errors, limit, precision):
    return sum(max(0, limit - (0 if error <= precision else error)) for error in errors)


REGRESSION = [
    ("mse", lambda p, t: np.mean((p - t) ** 2)),
    ("rmse", lambda p, t: np.mean((p - t) ** 2) ** 0.5),
    ("mae", lambda p, t: np.mean(abs(p - t))),
    ("relative_mse", lambda p, t: np.mean(((p - t) / t) ** 2)),
    ("r2", lambda p, t: 1 - np.sum((p - t) ** 2) / np.sum((t - t.mean()) ** 2)),
    ("squared_correlation", lambda p, t: np.corrcoef(p, t)[0, 1] ** 2 if np.ptp(p) else 0),
    ({"name": "hits", "precision": 1}, lambda p, t: np.sum(abs(p - t) <= 1)),
    (
        {"name": "hits", "precision": 0.3, "relative": True},
        lambda p, t: np.sum(abs(p / t - 1) <= 0.3),
    ),
    (
        {"name": "selection_range", "range": 3, "precision": 0.5},
        lambda p, t: selection_range(abs(p - t), 3, 0.5),
    ),
    (
        {"name": "selection_range", "range": 80, "precision": 10, "relative": True},
        lambda p, t: selection_range(100 * abs(p / t - 1), 80, 10),
    ),
    (evodb.Metric(lambda p, t: abs(p - t).max(), "minimize"), lambda p, t: abs(p - t).max()),
]
CLASSIFICATION = {
    "hits": lambda tp, fp, fn, tn: tp + tn,
    "hits_with_penalty": lambda tp, fp, fn, tn: tp + tn if tp and tn else 0,
    "sensitivity_specificity": lambda tp, fp, fn, tn: tp / (tp + fn) * tn / (tn + fp),
    "ppv_npv": lambda tp, fp, fn, tn: ratio(tp, tp + fp) * ratio(tn, tn + fn),
    "balanced_accuracy": lambda tp, fp, fn, tn: (tp / (tp + fn) + tn / (tn + fp)) / 2,
}
INPUTS = np.random.default_rng(0).uniform(0.1, 3, (BLOCK + 40, 2))
TARGET = INPUTS[:, 0] * INPUTS[:, 1] - 1.5 + np.random.default_rng(1).normal(0, 0.3, len(INPUTS))
CLASSES = (TARGET > 1.5) * 1


def check_scores(scored, metric):
    viable = 0
    for individual, genes in scored:
        with np.errstate(all="ignore"):
            outputs = sum(genes)
        if np.isfinite(outputs).all():
            viable += 1
            assert individual.fitness == pytest.approx(metric(outputs), rel=1e-9, abs=1e-12)
        else:
            assert (individual.fitness, individual.status) == (None, "invalid")
    assert 0 < viable < len(scored)


@pytest.mark.parametrize(("fitness", "metric"), REGRESSION)
def test_each_regression_metric(fitness, metric):
    check_scores(founders(TARGET, INPUTS, fitness=fitness), lambda p: metric(p, TARGET))


@pytest.mark.parametrize(("fitness", "metric"), CLASSIFICATION.items())
def test_each_classification_metric(fitness, metric):
    scored = founders(CLASSES, INPUTS, fitness=fitness, classify=True)
    check_scores(scored, lambda outputs: metric(*counts(outputs, CLASSES)))


def test_balanced_mse_counts_each_class_equally():
    check_scores(
        founders(CLASSES, INPUTS, fitness="balanced_mse", classify=True),
        lambda p: (np.mean(p[CLASSES == 0] ** 2) + np.mean((p[CLASSES == 1] - 1) ** 2)) / 2,
    )


@pytest.mark.parametrize("offset", [0, 1e6])
@pytest.mark.parametrize("linker", ["+", "*"])
def test_scaling_is_least_squares(linker, offset):
    target = TARGET + offset
    for individual, genes in founders(target, INPUTS, scaling=True, fitness="mse", linker=linker):
        with np.errstate(all="ignore"):
            terms = genes if linker == "+" else [genes[0] * genes[1] * genes[2]]
        usable = [term for term in terms if np.isfinite(term).all()]
        matrix = np.column_stack([np.ones(len(target)), *usable])
        matrix /= np.maximum(abs(matrix).max(axis=0), 1e-300)
        least = np.mean((matrix @ np.linalg.lstsq(matrix, target, rcond=1e-9)[0] - target) ** 2)
        assert individual.fitness == pytest.approx(least, rel=1e-6)
        assert np.mean((individual.phenotype(*INPUTS.T) - target) ** 2) == pytest.approx(least)


@pytest.mark.usefixtures("eager_threads")
@pytest.mark.parametrize("fitness", ["mse", "mae"])
def test_threads_change_no_score_in_any_bit(fitness):
    inputs = np.random.default_rng(0).uniform(0.1, 3, (20 * BLOCK + 1, 2))
    target, scores = np.sin(inputs).prod(axis=1), []
    for workers in (1, 3):
        settings = {"population": 60, "generations": 2, "seed": 1, "fitness": fitness}
        run = evodb.fit(inputs, target, workers=workers, **settings)
        scores.append([(each.fitness, each.weights) for each in run.population()])
    assert scores[0] == scores[1]


def test_protection_is_one_switch_and_shows_in_the_formula():
    inputs, start = np.array([[0.0], [-4.0], [1.0]]), ["x0/x0 + sqrt(x0) + log(x0)"]
    target = np.array([1, 3 + np.log(4), 2])
    settings = {"functions": ["/", "sqrt", "log"], "genes": 3, "constants": 0, "start": start}
    settings |= TEXTBOOK | {"generations": 0, "seed": 1}
    assert evodb.fit(inputs, target, **settings).individual(1).fitness is None
    protected = evodb.fit(inputs, target, protected=True, **settings).individual(1)
    assert protected.fitness == pytest.approx(0)
    assert str(protected.phenotype).count("protected_") == 3
