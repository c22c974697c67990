"""Scripts for the real DEAP."""

import array
import copy
import math
import pickle
import random
import subprocess
import sys
import time
from functools import partial

import numpy as np
import pytest
from deap import algorithms, base, creator, tools

import evodb
from evodb.integrations.deap import record
from tests.integrations.scripts import check_rerun, count

creator.create("Most", base.Fitness, weights=(1.0,))
creator.create("Both", base.Fitness, weights=(-1.0, -1.0))
creator.create("Listed", list, fitness=creator.Most)
creator.create("Packed", array.array, typecode="b", fitness=creator.Most)
creator.create("Numbers", np.ndarray, fitness=creator.Most)
creator.create("Point", list, fitness=creator.Both)

BITS = evodb.Bits(20)
MINE = {"direction": "maximize", "name": "mine"}


def ones(individual):
    count()
    return (sum(individual),)


def onemax(kind=creator.Listed):
    random.seed(1)
    toolbox = base.Toolbox()
    toolbox.register("evaluate", ones)
    toolbox.register("mate", tools.cxUniform, indpb=0.3)
    toolbox.register("mutate", tools.mutFlipBit, indpb=0.1)
    toolbox.register("select", tools.selTournament, tournsize=3)
    return toolbox, [kind(random.choices((0, 1), k=20)) for _ in range(12)]


def ending(population):
    return [(list(each), each.fitness.values) for each in population], random.getstate()


def simple(toolbox, population):
    best = tools.HallOfFame(2, similar=np.array_equal)
    algorithms.eaSimple(population, toolbox, 0.6, 0.4, 5, halloffame=best, verbose=False)
    return ending([*population, *best])


def with_mu_and_lambda(algorithm, toolbox, population):
    algorithm(population, toolbox, 12, 16, 0.5, 0.4, 4, verbose=False)
    return ending(population)


def by_hand(toolbox, population):
    for _ in range(5):
        for each, fitness in zip(population, map(toolbox.evaluate, population), strict=True):
            each.fitness.values = fitness
        population = pickle.loads(pickle.dumps(population))
        population = list(map(copy.deepcopy, toolbox.select(population, 12)))
        for one, other in zip(population[::2], population[1::2], strict=True):
            toolbox.mate(one, other)
            toolbox.mutate(one)
    return ending(population)


@pytest.mark.parametrize(
    ("loop", "kind"),
    [
        (simple, creator.Listed),
        (simple, creator.Numbers),
        (partial(with_mu_and_lambda, algorithms.eaMuPlusLambda), creator.Packed),
        (partial(with_mu_and_lambda, algorithms.eaMuCommaLambda), creator.Listed),
        (by_hand, creator.Packed),
    ],
)
def test_a_script_ends_as_it_would_have(loop, kind):
    def recorded():
        toolbox, population = onemax(kind)
        before = dict(vars(toolbox))
        with record(toolbox, BITS, **MINE) as objective:
            result = loop(toolbox, population)
        assert vars(toolbox) == before
        return result, objective.run

    run = check_rerun(lambda: loop(*onemax(kind)), recorded)
    assert {each.operator for each in run.operators()} == {"cxUniform", "mutFlipBit"}
    assert all(each.parents for each in run.stream(list(range(13, run.individuals + 1))))
    assert run.origin()


def clipped(function):
    def wrapper(*arguments, **named):
        children = function(*arguments, **named)
        for child in children:
            child[:] = np.clip(child, 0, 1).tolist()
        return children

    return wrapper


def two_distances(point):
    count()
    return math.dist(point, [0, 0, 0]), math.dist(point, [1, 1, 1])


def test_nsga2_with_decorated_operators():
    def script(toolbox):
        random.seed(2)
        population = []
        children = [creator.Point(random.random() for _ in range(3)) for _ in range(12)]
        for _ in range(4):
            for each, fitness in zip(
                children, toolbox.map(toolbox.evaluate, children), strict=True
            ):
                each.fitness.values = fitness
            population = tools.selNSGA2(population + children, 12)
            children = algorithms.varAnd(tools.selTournamentDCD(population, 12), toolbox, 0.9, 1)
        return ending(population)

    def recorded():
        with record(toolbox, evodb.Reals(3, 0, 1), direction=["minimize"] * 2, name="n") as scored:
            result = script(toolbox)
        return result, scored.run

    toolbox = base.Toolbox()
    toolbox.register("evaluate", two_distances)
    toolbox.register("mate", tools.cxBlend, alpha=0.5)
    toolbox.register("mutate", tools.mutGaussian, mu=0, sigma=0.3, indpb=0.5)
    toolbox.decorate("mate", clipped)
    toolbox.decorate("mutate", clipped, tools.History().decorator)
    run = check_rerun(lambda: script(toolbox), recorded)
    assert {each.operator for each in run.operators()} == {"cxBlend", "mutGaussian"}
    assert len(run.front) > 1


def swap_tails(one, other, at):
    one[at:], other[at:] = other[at:], one[at:]
    return one, other


def new_tails(one, other, at):
    return creator.Listed(one[:at] + other[at:]), creator.Listed(other[:at] + one[at:])


def flip(individual, at):
    individual[at] ^= 1
    return (individual,)


@pytest.mark.parametrize("crossover", [swap_tails, new_tails])
def test_the_parents_and_operators_are_those_that_made_the_child(crossover):
    toolbox, _ = onemax()
    toolbox.register("mate", crossover)
    toolbox.register("mutate", flip)
    toolbox.register("clone", lambda each: creator.Listed(each))
    a, b = creator.Listed([0, 0, 0, 0, 1]), creator.Listed([1, 1, 1, 1, 1])
    with record(toolbox, evodb.Bits(5), **MINE) as objective:
        toolbox.map(toolbox.evaluate, [a, b])
        crossed = toolbox.mate(toolbox.clone(a), toolbox.clone(b), at=3)
        toolbox.mutate(crossed[1], at=0)
        untouched, _ = toolbox.mate(toolbox.clone(a), toolbox.clone(b), at=4)
        toolbox.mutate(untouched, at=1)
        swapped, _ = toolbox.mate(toolbox.clone(a), toolbox.clone(b), at=0)
        edited = toolbox.clone(a)
        edited[0] = 1
        toolbox.mutate(edited, at=4)
        stranger = creator.Listed([1, 0, 1, 0, 1])
        toolbox.map(toolbox.evaluate, [*crossed, untouched, swapped, edited])
        toolbox.evaluate(stranger)
    run, name = objective.run, crossover.__name__
    found = [(run.individual(id).parents, run.lineage(id)[-1].operators) for id in range(3, 9)]
    assert found == [
        ([1, 2], [name]),
        ([2, 1], [name, "flip"]),
        ([1], ["flip"]),
        ([2], []),
        ([1], ["other", "flip"]),
        ([], []),
    ]
    assert b"evodb." not in pickle.dumps(edited)
    with record(toolbox, evodb.Bits(5), direction="maximize") as objective:
        toolbox.evaluate(edited)
    assert not objective.run.best.parents


def test_what_is_decorated_in_the_block_stays_so():
    toolbox, (one, *_) = onemax()
    with record(toolbox, BITS, **MINE):
        toolbox.decorate("evaluate", tools.DeltaPenalty(lambda each: each[0] == 0, -1))
        toolbox.decorate("mutate", clipped)
        assert list(toolbox.map(abs, [-1])) == [1]
    one[:] = [0] + [1] * 19
    assert toolbox.evaluate(one) == (19,) and toolbox.mutate(one, indpb=1) == ([1] + [0] * 19,)
    assert toolbox.evaluate(one) == (-1,)


def test_the_pool_takes_a_function_that_uses_the_toolbox():
    expected = simple(*onemax())
    toolbox, population = onemax()
    toolbox.register("evaluate", lambda each: (sum(toolbox.clone(each)),))
    with record(toolbox, BITS, **MINE, workers=2, timeout=60):
        assert simple(toolbox, population) == expected


def test_a_time_out_has_the_worst_fitness():
    toolbox, (one, *_) = onemax()
    toolbox.register("evaluate", lambda each: time.sleep(60))
    with record(toolbox, BITS, **MINE, timeout=0.1):
        assert toolbox.evaluate(one) == (-math.inf,)


def test_a_generator_that_the_toolbox_has_bound_is_used():
    toolbox, (one, *_) = onemax()
    toolbox.register("evaluate", lambda each, rng: (rng.random(),), rng=random.Random(1))
    with record(toolbox, BITS, **MINE):
        assert toolbox.evaluate(one) == (random.Random(1).random(),)
        with pytest.raises(evodb.EvodbError, match="only the individual"):
            toolbox.evaluate(one, rng=None)


SCRIPT = """
import os, random, signal, sys, time
import evodb
assert not {"deap", "pymoo"} & set(sys.modules) and evodb.record
from deap import algorithms, base, creator, tools
from evodb.integrations.deap import record

def ones(individual):
    with open("calls", "a") as file:
        file.write(".")
    if os.path.getsize("calls") == 30:
        with evodb.open() as store:  # a kill may lose what is not yet committed
            for _ in range(400):
                if len(store.sql("select 1 from evaluations")) == 29:
                    break
                time.sleep(0.05)
        os.kill(os.getpid(), signal.SIGKILL)
    return (sum(individual),)

creator.create("Most", base.Fitness, weights=(1.0,))
creator.create("Listed", list, fitness=creator.Most)
random.seed(1)
toolbox = base.Toolbox()
toolbox.register("evaluate", ones)
toolbox.register("mate", tools.cxUniform, indpb=0.3)
toolbox.register("mutate", tools.mutFlipBit, indpb=0.1)
toolbox.register("select", tools.selTournament, tournsize=3)
population = [creator.Listed(random.choices((0, 1), k=20)) for _ in range(12)]
with record(toolbox, evodb.Bits(20), direction="maximize", name="mine"):
    algorithms.eaSimple(population, toolbox, 0.6, 0.4, 5, verbose=False)
print([(list(each), each.fitness.values) for each in population])
"""


def test_a_script_that_was_killed_repeats_only_the_call_that_was_cut(tmp_path):
    (tmp_path / "script.py").write_text(SCRIPT)
    start = partial(subprocess.run, [sys.executable, "script.py"], capture_output=True, text=True)
    assert start().returncode == -9
    again = start()
    assert (again.stdout, again.stderr) == (f"{simple(*onemax())[0][:12]}\n", "")
    run = evodb.open().run()
    assert len((tmp_path / "calls").read_text()) == run.individuals + 1
    run.replay()
    assert "cxUniform" in run.report().read_text()
