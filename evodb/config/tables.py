"""The settings of a run on a table, many of which follow from the table itself."""

from typing import Any, cast

from evodb.config import defaults
from evodb.config.dotted import overridden
from evodb.config.request import Request
from evodb.errors import EvodbError, require, unknown
from evodb.genomes.base import Genome
from evodb.gep.chromosome import GEP
from evodb.gep.primitives import PRIMITIVES
from evodb.problems.table.data import TrainingData, load_data
from evodb.problems.table.metrics import METRICS, Metric, OwnMetric, TableMetric
from evodb.problems.table.problem import TableProblem
from evodb.settings import (
    IN_PYTHON,
    Named,
    ProblemSettings,
    Settings,
    Tree,
    is_own,
    parse_named,
    parse_settings,
)

TABLE_KEYS = tuple(
    f"problem.{key}"
    for key in ("data", "target", "features", "ignore", "classify", "test", "sample_weight")
)


def has_classes(fitness: Any, classify: bool) -> bool:
    """Whether the target is classes, as the user says or as the metric implies."""
    named = isinstance(fitness, str | dict) and not is_own(fitness)
    return classify or (named and parse_named(fitness, METRICS, "problem.fitness").classes)


def read_data(problem: ProblemSettings, request: Request) -> TrainingData:
    source = request.objects.get("problem.data", problem.data)
    held_out = request.objects.get("problem.test", problem.test)
    weights = request.objects.get("problem.sample_weight", problem.sample_weight)
    if isinstance(weights, str) and weights == IN_PYTHON:
        raise EvodbError("to read the table again, give sample_weight again too")
    classify = has_classes(problem.fitness, problem.classify)
    return load_data(source, held_out, weights, problem, classify)


def completed(tree: Tree, data: TrainingData, request: Request) -> Tree:
    """`tree`, with the defaults for this table, and with the facts that it and the metric give."""
    columns = data.train.columns
    tree = defaults.for_table(tree, data.train, request.tuned)
    require(tree["genome"]["kind"] == "gep", 'a table is fitted by genome.kind = "gep"')
    metric = _metric(tree["problem"]["fitness"], request)
    if metric.classes:
        require(columns.labels, f"the fitness {metric.name} needs problem.classify = true")
    _check(parse_settings(tree), metric, len(columns.labels or ()))
    metric.check(data.train.target)
    direction = metric.metric.direction if isinstance(metric, OwnMetric) else metric.direction
    facts = {"problem.direction": direction, "problem.classify": bool(columns.labels)}
    return overridden(tree, facts | {"genome.terminals": columns.names})


def _check(settings: Settings, metric: TableMetric, classes: int) -> None:
    problem, is_named = settings.problem, not isinstance(metric, OwnMetric)
    if classes > 2:
        suitable = ", ".join(name for name, kind in METRICS.items() if kind.many_classes)
        require(metric.many_classes, f"for {classes} classes the fitness is one of {suitable}")
        is_sum = problem.scaling and settings.genome.get("linker", "+") == "+"
        require(is_sum, f"{classes} classes need problem.scaling, and the linker +")
    if problem.noise != "auto":
        require(not classes, "problem.noise is for a target of numbers, not of classes")
        agrees = not is_named or metric.is_relative == (problem.noise == "multiplicative")
        require(
            agrees, f"the fitness does not suit {problem.noise} noise; give only one of the two"
        )
    require(is_named or not problem.sample_weight, "a metric of your own takes no row weights")
    require(problem.units or not problem.dimensionless_constants, "problem.units is missing")
    for name in (name for group in problem.never_nested for name in group):
        if name not in PRIMITIVES and not problem.primitives:
            raise unknown("function", name, PRIMITIVES)


def problem(
    settings: Settings, genome: Genome, data: TrainingData, request: Request
) -> TableProblem:
    metric = _metric(settings.problem.fitness or "", request)
    return TableProblem(settings, cast(GEP, genome), data, metric)


def _metric(fitness: Named, request: Request) -> TableMetric:
    if not is_own(fitness):
        return parse_named(fitness, METRICS, "problem.fitness")
    metric = request.code("problem.fitness")
    fits = isinstance(metric, Metric) and metric.direction in ("minimize", "maximize")
    require(fits, 'a metric of your own is an evodb.Metric(function, "minimize")')
    return OwnMetric(metric)
