"""The settings of a run on a table, many of which follow from the table itself."""

from typing import Any, cast

from evodb.config import defaults
from evodb.config.dotted import overridden
from evodb.config.request import Request, is_own
from evodb.errors import require
from evodb.genomes.base import Genome
from evodb.gep.chromosome import GEP
from evodb.problems.table.data import TrainingData, load_data
from evodb.problems.table.metrics import METRICS, Metric, OwnMetric, TableMetric
from evodb.problems.table.problem import TableProblem
from evodb.settings import Named, ProblemSettings, Settings, Tree, parse_named

TABLE_KEYS = tuple(
    f"problem.{key}" for key in ("data", "target", "features", "ignore", "classify", "test")
)


def has_classes(fitness: Any, classify: bool) -> bool:
    """Whether the target is two classes, as the user says or as the metric implies."""
    named = isinstance(fitness, str | dict) and not is_own(fitness)
    return classify or (named and parse_named(fitness, METRICS, "problem.fitness").classes)


def read_data(problem: ProblemSettings, request: Request) -> TrainingData:
    source = request.objects.get("problem.data", problem.data)
    held_out = request.objects.get("problem.test", problem.test)
    return load_data(source, held_out, problem, has_classes(problem.fitness, problem.classify))


def completed(tree: Tree, data: TrainingData, request: Request) -> Tree:
    """`tree`, with the defaults for this table, and with the facts that it and the metric give."""
    columns = data.train.columns
    tree = defaults.for_table(tree, data.train, request.tuned)
    require(tree["genome"]["kind"] == "gep", 'a table is fitted by genome.kind = "gep"')
    metric = _metric(tree["problem"]["fitness"], request)
    if metric.classes:
        require(columns.labels, f"the fitness {metric.name} needs problem.classify = true")
    metric.check(data.train.target)
    direction = metric.metric.direction if isinstance(metric, OwnMetric) else metric.direction
    facts = {"problem.direction": direction, "problem.classify": bool(columns.labels)}
    return overridden(tree, facts | {"genome.terminals": columns.names})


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
