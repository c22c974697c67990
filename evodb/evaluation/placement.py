"""Choose where a user's function or command runs."""

from importlib.util import find_spec
from typing import TYPE_CHECKING

from evodb.errors import EvodbError
from evodb.evaluation.command import CommandFitness
from evodb.evaluation.executors import Executor
from evodb.evaluation.scorer import Fitness, Scorer
lazy from evodb.evaluation.cluster import Cluster
lazy from evodb.evaluation.pool import Pool

if TYPE_CHECKING:
    from distributed import Client


def make_executor(
    fitness: Fitness, workers: int, timeout: float | None, dask: str | Client | None
) -> Executor:
    """`timeout` is in seconds for each individual. A Dask cluster has its own count of workers."""
    if dask is not None:
        if not find_spec("distributed"):
            raise EvodbError("Dask is not installed: pip install 'evodb[dask]'")
        return Cluster(fitness, timeout, dask)
    if workers == 1 and timeout is None and not isinstance(fitness, CommandFitness):
        return Scorer(fitness)
    return Pool(fitness, workers, timeout)
