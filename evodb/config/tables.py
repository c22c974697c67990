"""The settings of a run on a table, many of which follow from the table itself."""

from itertools import chain
from typing import Any, cast

from evodb.config import defaults
from evodb.config.dotted import overridden
from evodb.config.request import Request
from evodb.errors import require, unknown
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
    def given(name: str, setting: Any) -> Any:
        """An object that an earlier call gave in Python is not in the settings."""
        key = f"problem.{name}"
        is_lost = setting == IN_PYTHON and key not in request.objects
        require(not is_lost, f"to read the table again, give {name} again too")
        return request.objects.get(key, setting)

    source, held_out = given("data", problem.data), given("test", problem.test)
    weights = given("sample_weight", problem.sample_weight)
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


def problem(
    settings: Settings, genome: Genome, data: TrainingData, request: Request
) -> TableProblem:
    known = [*PRIMITIVES, *(primitive.name for primitive in genome.own_primitives)]
    for name in chain.from_iterable(settings.problem.never_nested):
        if name not in known:
            raise unknown("function", name, known)
    metric = _metric(settings.problem.fitness or "", request)
    return TableProblem(settings, cast(GEP, genome), data, metric)


def _metric(fitness: Named, request: Request) -> TableMetric:
    if not is_own(fitness):
        return parse_named(fitness, METRICS, "problem.fitness")
    metric = request.code("problem.fitness")
    fits = isinstance(metric, Metric) and metric.direction in ("minimize", "maximize")
    require(fits, 'a metric of your own is an evodb.Metric(function, "minimize")')
    return OwnMetric(metric)
