"""Scripts for the real pymoo."""

import pickle
import time
from itertools import product

import numpy as np
import pytest
from pymoo.algorithms.moo.moead import MOEAD
from pymoo.algorithms.moo.nsga2 import NSGA2
from pymoo.algorithms.moo.nsga3 import NSGA3
from pymoo.algorithms.soo.nonconvex.de import DE
from pymoo.algorithms.soo.nonconvex.ga import GA
from pymoo.algorithms.soo.nonconvex.pso import PSO
from pymoo.core import variable
from pymoo.core.mixed import MixedVariableGA
from pymoo.core.problem import ElementwiseProblem, Problem
from pymoo.core.repair import Repair
from pymoo.operators.crossover.ox import OrderCrossover
from pymoo.operators.crossover.sbx import SBX
from pymoo.operators.crossover.ux import UniformCrossover
from pymoo.operators.mutation.bitflip import BitflipMutation
from pymoo.operators.mutation.inversion import InversionMutation
from pymoo.operators.mutation.pm import PM
from pymoo.operators.repair.rounding import RoundingRepair
from pymoo.operators.sampling import rnd
from pymoo.optimize import minimize

import evodb
from evodb.integrations.pymoo import Score, record
from tests.integrations.scripts import check_rerun, count
from tests.support.cases import thorough


class Bowls(Problem):
    def __init__(self, n_obj=1, **more):
        super().__init__(n_var=4, n_obj=n_obj, xl=-5, xu=5, **more)

    def _evaluate(self, x, out):
        count(len(x))
        out["F"] = [((x - centre) ** 2).sum(axis=1) for centre in range(self.n_obj)]


class Constrained(ElementwiseProblem):
    def __init__(self):
        super().__init__(n_var=3, n_obj=2, n_ieq_constr=2, n_eq_constr=1, xl=-2, xu=2)

    def _evaluate(self, x, out):
        count()
        out["F"], out["G"], out["H"] = [x @ x, x[0]], [x[1] - 1, x[2] - 1], max(x[0] - 1, 0)
        out["violation"], out["half"] = x[0], x / 2


class Zeros(Problem):
    def _evaluate(self, x, out):
        count(len(x))
        out["F"] = (~x).sum(axis=1)


class Tour(ElementwiseProblem):
    def _evaluate(self, x, out):
        count()
        out["F"] = np.abs(np.diff(np.arange(8)[x])).sum()


class FirstOff(Repair):
    def _do(self, problem, x, **named):
        x[:, 0] = False
        return x


class Design(ElementwiseProblem):
    def __init__(self):
        variables = {
            "lid": variable.Binary(),
            "metal": variable.Choice(options=["tin", "zinc"]),
            "ribs": variable.Integer(bounds=(0, 9)),
            "width": variable.Real(bounds=(0, 5)),
        }
        super().__init__(vars=variables)

    def _evaluate(self, x, out):
        count()
        out["F"] = x["lid"] + len(x["metal"]) + x["ribs"] + x["width"]


def bits():
    operators = {"crossover": UniformCrossover(prob=0.7), "mutation": BitflipMutation()}
    return GA(10, rnd.BinaryRandomSampling(), **operators, repair=FirstOff())


def integers():
    rounded = {"vtype": float, "repair": RoundingRepair(), "eta": 3}
    return GA(10, rnd.IntegerRandomSampling(), crossover=SBX(**rounded), mutation=PM(**rounded))


def orders():
    sampling = rnd.PermutationRandomSampling()
    return GA(10, sampling, crossover=OrderCrossover(), mutation=InversionMutation())


def solved(problem, algorithm, **more):
    result = minimize(problem, algorithm, ("n_gen", 4), seed=1, **more)
    return [each.tolist() for each in result.pop.get("X", "F", "G", "H", "half", "violation")]


DIRECTIONS = np.linspace([0, 1], [1, 0], 8)
USUAL = {"SBX", "PM"}
CASES = {
    "GA": (Bowls, lambda: GA(10), "reals", USUAL),
    "NSGA2": (Constrained, lambda: NSGA2(10), "reals", USUAL),
    "NSGA3": (lambda: Bowls(2), lambda: NSGA3(DIRECTIONS), "reals", USUAL),
    "MOEAD": (lambda: Bowls(2), lambda: MOEAD(DIRECTIONS, 4), "reals", USUAL),
    "DE": (Bowls, lambda: DE(20), "reals", {"DE", "PM"}),
    "PSO": (Bowls, lambda: PSO(10), "reals", set()),
    "integers": (Bowls, integers, "integers", USUAL),
    "bits": (lambda: Zeros(12), bits, "bits", {"UniformCrossover", "BitflipMutation", "FirstOff"}),
    "orders": (
        lambda: Tour(n_var=8),
        orders,
        "permutation",
        {"OrderCrossover", "InversionMutation"},
    ),
    "mixed": (
        Design,
        lambda: MixedVariableGA(10),
        "mixed",
        {"UX", "BFM", "ChoiceRandomMutation"} | USUAL,
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_a_script_ends_as_it_would_have(case):
    new_problem, new_algorithm, kind, operators = CASES[case]

    def recorded():
        problem, algorithm = new_problem(), new_algorithm()
        with record(problem, algorithm, name="mine") as objective:
            result = solved(problem, algorithm)
        return result, objective.run

    run = check_rerun(lambda: solved(new_problem(), new_algorithm()), recorded)
    assert run.encoding.kind == kind
    assert {each.operator for each in run.operators()} == operators
    assert bool(run.individual(run.individuals).parents) == bool(operators)
    assert run.origin()
    assert case != "NSGA2" or "SBX" in run.report().read_text()


def test_the_parents_are_those_that_gave_the_child_its_values():
    problem = Bowls()
    algorithm = GA(20, crossover=UniformCrossover(prob=0.6), mutation=PM(prob=0))
    algorithm.mating.eliminate_duplicates.do = lambda children, *others: children
    with record(problem, algorithm) as objective:
        minimize(problem, algorithm, ("n_gen", 2), seed=3)
    run = objective.run
    owners = {value: id for id in range(1, 21) for value in run.individual(id).genome}
    children = [run.individual(id) for id in range(21, 41)]
    for child in children:
        assert set(child.parents) == {owners[value] for value in child.genome}
        crossed = ["UniformCrossover"] * (len(child.parents) - 1)
        assert run.lineage(child.id)[-1].operators == crossed
    assert {len(child.parents) for child in children} == {1, 2}


def test_the_parents_of_a_trial_vector_give_it():
    problem, algorithm = Bowls(), DE(8, variant="DE/rand/1/bin", CR=1, F=0.01, prob_mut=0)
    with record(problem, algorithm) as objective:
        minimize(problem, algorithm, ("n_gen", 2), seed=1)
    run = objective.run
    vectors = {id: run.individual(id).genome for id in range(1, 9)}
    for target in vectors:
        child = run.individual(target + 8)
        used = [
            {target, a, b, c}
            for a, b, c in product(vectors, repeat=3)
            if np.allclose(vectors[a] + 0.01 * (vectors[b] - vectors[c]), child.genome)
        ]
        assert child.parents[0] == target and set(child.parents) in used


@pytest.mark.parametrize("new_problem", [Constrained, thorough(lambda: Bowls(2))])
def test_a_result_from_the_pool_is_the_plain_one_and_pickles_without_evodb(new_problem):
    problem, algorithm, evaluate = new_problem(), NSGA2(10), Problem.evaluate
    with record(problem, algorithm, workers=2) as objective:
        result = minimize(problem, algorithm, ("n_gen", 4), seed=1, save_history=True)
        assert b"evodb" not in pickle.dumps(result)
    assert Problem.evaluate is evaluate
    assert result.pop.get("X").tolist() == solved(problem, algorithm)[0]
    for each in result.pop:
        assert any(
            np.array_equal(each.X, one.genome) and np.isclose(one.violation, each.CV[0])
            for one in objective.run.stream(list(range(1, 41)))
        )


def test_a_time_out_has_the_worst_of_everything():
    class Slow(ElementwiseProblem):
        def _evaluate(self, x, out):
            time.sleep(x[0])
            out["F"], out["G"] = 1, -1

    problem = Slow(n_var=1, n_ieq_constr=1, xl=0, xu=60)
    with record(problem, timeout=2):
        scores, constraints = problem.evaluate(np.array([[0.0], [60.0]]))
    assert scores.tolist() == [[1], [np.inf]] and constraints.tolist() == [[-1], [np.inf]]


def test_an_edit_of_the_problem_is_noticed_and_can_be_forked(monkeypatch):
    problem = Bowls()
    with record(problem, name="mine") as objective:
        solved(problem, GA(10), verbose=True)
    with record(problem, name="mine"):
        solved(problem, GA(10), verbose=True)
    assert objective.run.replay(recompute=True, score=Score(Bowls())).rescored == 40
    monkeypatch.setattr(Bowls, "_evaluate", lambda self, x, out: out.update(F=x[:, 0]))
    with pytest.raises(evodb.EvodbError, match="Bowls"), record(Bowls(), name="mine"):
        pass
    assert evodb.fork(Score(Bowls()), at=3, evaluations=100).best.fitness < -3


def test_a_problem_without_bounds_needs_a_genome():
    with pytest.raises(evodb.EvodbError, match="genome="), record(Tour(n_var=8)):
        pass
    with record(problem := Tour(n_var=8), genome=evodb.Permutation(8)):
        assert problem.evaluate(np.arange(8)) == 7
