"""The peers, recording nothing. Each but Operon returns how many individuals it made.

A child that a peer copies unchanged, and so does not score, still counts as an individual.
"""

import operator
import random
from collections.abc import Callable
from typing import Any

import geppy
import numpy as np
import pygad
from deap import algorithms, base, creator, tools
from pymoo.algorithms.soo.nonconvex.ga import GA
from pymoo.core.problem import Problem
from pymoo.operators.crossover.ox import OrderCrossover
from pymoo.operators.crossover.ux import UniformCrossover
from pymoo.operators.mutation.bitflip import BitflipMutation
from pymoo.operators.mutation.inversion import InversionMutation
from pymoo.operators.sampling.rnd import BinaryRandomSampling, PermutationRandomSampling
from pymoo.optimize import minimize

from .operon import fit_operon
from .workloads import Regression, Vectors

creator.create("Loss", base.Fitness, weights=(-1,))
creator.create("Vector", list, fitness=creator.Loss)
creator.create("Chromosome", geppy.Chromosome, fitness=creator.Loss)

BOUND = 5.12


def seeded(peer: Callable[[], int], seed: int) -> int:
    """A peer that has generators of its own draws their seed from these."""
    random.seed(seed)
    np.random.seed(seed)
    return peer()


def operon(work: Regression, table: Any, workers: int, seed: int) -> tuple[float, float]:
    """Individuals a second, and the mean length of the last generation's programs."""
    fitted = fit_operon(
        *table,
        allowed_symbols="add,sub,mul,div,sin,cos,variable",
        population_size=work.population,
        generations=work.generations,
        max_length=30,
        tournament_size=3,
        objectives=["mse"],
        n_threads=workers,
        random_state=seed,
    )
    return work.population * (fitted["generations"] + 1) / fitted["seconds"], fitted["length"]


def gep(work: Regression, table: Any) -> int:
    inputs, target = table
    columns = list(np.ascontiguousarray(inputs.T))
    symbols = geppy.PrimitiveSet("main", [f"x{k}" for k in range(work.columns)])
    for function in (operator.add, operator.sub, operator.mul, operator.truediv):
        symbols.add_function(function, 2)
    for function in (np.sin, np.cos):
        symbols.add_function(function, 1)

    def loss(chromosome: Any) -> tuple[float]:
        error = np.mean((geppy.compile_(chromosome, symbols)(*columns) - target) ** 2)
        return (error if np.isfinite(error) else np.inf,)

    def chromosome() -> Any:
        return creator.Chromosome(lambda: geppy.Gene(symbols, 10), 3, lambda a, b, c: a + b + c)

    box = geppy.Toolbox()
    box.register("evaluate", loss)
    box.register("select", tools.selTournament, tournsize=3)
    box.register("mut_uniform", geppy.mutate_uniform, pset=symbols, ind_pb=2 / 63, pb=1)
    for move in (geppy.invert, geppy.is_transpose, geppy.ris_transpose, geppy.gene_transpose):
        box.register(f"mut_{move.__name__}", move, pb=0.1)
    box.register("cx_one", geppy.crossover_one_point, pb=0.3)
    box.register("cx_two", geppy.crossover_two_point, pb=0.3)
    box.register("cx_gene", geppy.crossover_gene, pb=0.1)
    with np.errstate(all="ignore"):
        founders = [chromosome() for _ in range(work.population)]
        geppy.gep_simple(founders, box, work.generations, n_elites=1, verbose=False)
    return work.population * (work.generations + 1)


def _invert(tour: list[int]) -> tuple[list[int]]:
    start, stop = sorted(random.sample(range(len(tour) + 1), 2))
    tour[start:stop] = tour[start:stop][::-1]
    return (tour,)


def deap(work: Vectors) -> int:
    length, function, box = work.length, work.function, base.Toolbox()
    box.register("select", tools.selTournament, tournsize=3)
    box.register("evaluate", lambda each: (function(np.array(each)),))
    if work.kind == "bits":
        founders, rates = np.random.randint(0, 2, (work.population, length)), (0.7, 1.0)
        box.register("evaluate", lambda each: (sum(each),))
        box.register("mate", tools.cxUniform, indpb=0.5)
        box.register("mutate", tools.mutFlipBit, indpb=1 / length)
    elif work.kind == "reals":
        founders, rates = np.random.uniform(-BOUND, BOUND, (work.population, length)), (0.9, 1.0)
        bounds = {"low": -BOUND, "up": BOUND}
        box.register("mate", tools.cxSimulatedBinaryBounded, eta=15, **bounds)
        box.register("mutate", tools.mutPolynomialBounded, eta=20, indpb=0.7 / length, **bounds)
    else:
        founders, rates = np.random.rand(work.population, length).argsort(), (0.1, 0.5)
        box.register("mate", tools.cxOrdered)
        box.register("mutate", _invert)
    population = list(map(creator.Vector, founders.tolist()))
    if not work.steady:
        algorithms.eaSimple(population, box, *rates, work.generations, verbose=False)
        return work.individuals
    for each in population:
        each.fitness.values = box.evaluate(each)
    for _ in range(work.generations):
        for child in algorithms.varAnd(box.select(population, 2), box, *rates):
            child.fitness.values = box.evaluate(child)
            losses = [each.fitness.wvalues for each in population]
            population[losses.index(min(losses))] = child
    return work.individuals


def pygad_(work: Vectors) -> int:
    """PyGAD has no SBX and no order crossover, so on reals and tours it does simpler work."""
    function, shape = work.function, (work.population, work.length)
    options: dict[str, Any] = {"crossover_type": "uniform", "mutation_num_genes": 1}
    if work.kind == "bits":
        founders = np.random.randint(0, 2, shape)
        options |= {"gene_type": int, "mutation_by_replacement": True}
        options |= {"random_mutation_min_val": 0, "random_mutation_max_val": 2}
    elif work.kind == "reals":
        founders = np.random.uniform(-BOUND, BOUND, shape)
    else:
        founders = np.random.rand(*shape).argsort()
        options = {"gene_type": int, "crossover_type": None, "mutation_type": "inversion"}
    pygad.GA(
        num_generations=work.generations,
        num_parents_mating=work.population // 2,
        initial_population=founders,
        fitness_func=lambda _, genomes, __: -function(genomes),
        fitness_batch_size=work.population,
        parent_selection_type="tournament",
        suppress_warnings=True,
        random_seed=random.getrandbits(32),
        **options,
    ).run()
    return work.individuals


def pymoo_problem(work: Vectors) -> Problem:
    function = work.function

    class Timed(Problem):
        def _evaluate(self, genomes: Any, out: dict[str, Any], *_: Any, **__: Any) -> None:
            out["F"] = function(genomes)

    return Timed(work.length, xl=-BOUND, xu=BOUND)


def pymoo(work: Vectors) -> int:
    operators = {
        "bits": (BinaryRandomSampling(), UniformCrossover(prob=0.7), BitflipMutation()),
        "permutation": (
            PermutationRandomSampling(),
            OrderCrossover(prob=0.1),
            InversionMutation(0.5),
        ),
    }
    options = dict(
        zip(("sampling", "crossover", "mutation"), operators.get(work.kind, ()), strict=False)
    )
    algorithm = GA(work.population, eliminate_duplicates=False, **options)
    minimize(
        pymoo_problem(work), algorithm, ("n_gen", work.generations + 1), seed=random.getrandbits(32)
    )
    return work.individuals
