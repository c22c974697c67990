"""The keywords of `evolve`, `fit` and the rest, typed. docs/reference.md says what each means."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal, TypedDict

from evodb.engine.progress import Progress
from evodb.genomes.base import Genome
from evodb.gep.primitives import Primitive
from evodb.operators.protocol import Operator
from evodb.problems.table.metrics import Metric
from evodb.run import Run
from evodb.settings import Direction, File, Named, Survivors
from evodb.strategies.base import Strategy


class SearchKeywords(TypedDict, total=False):
    """Those that every problem has."""

    name: str | None
    seed: int | None
    strategy: Named | Strategy | type[Strategy] | None
    population: int | None
    distinct: bool | None
    operators: Mapping[str, float | Mapping[str, Any] | Operator] | None
    selection: Named | None
    survivors: Survivors | None
    children: int | None
    elites: int | None
    elite_interval: int | None
    cull_past: float | None
    cull_illegal: bool | None
    redraws: int | None
    restart_after: int | None
    restart_gain: float | None
    start: Sequence[Any] | None
    start_from: str | int | Run | None
    repair: Callable[[Any], Any] | str | None
    primitives: Sequence[Primitive] | None
    depends_on: File | Sequence[File] | None
    workers: int | None
    keep_free: float | None
    generations: int | None
    evaluations: int | None
    max_seconds: float | None
    cpu_seconds: float | None
    target_fitness: float | None
    stall: int | None
    epsilon: float | None
    diversity: float | None
    stop_when: Callable[[Progress], object] | str | None
    callback: Callable[[Progress], object] | str | None


class EvolveKeywords(SearchKeywords, total=False):
    command: Sequence[str] | None
    objectives: Sequence[str] | None
    batch: bool | None
    deterministic: bool | None
    reuse: Any  # a file, a DataFrame, a Run, or a run's name
    assume: Mapping[str, Any] | None
    rescore: bool | None
    asynchronous: bool | None
    timeout: float | None
    retries: int | None
    pause_above: float | None
    dask: Any  # a scheduler's address, or a distributed.Client


class FitKeywords(SearchKeywords, total=False):
    features: Sequence[Any] | None
    ignore: Sequence[Any] | None
    classify: bool | None
    threshold: float | None
    test: Any  # a share, a file, a DataFrame, or a pair of arrays
    fitness: Named | Metric | None
    scaling: bool | None
    weights_by: Literal["squares", "metric"] | None
    noise: Literal["auto", "additive", "multiplicative"] | None
    sample_weight: Any  # a column's name, or a number for each row
    products: bool | None
    snap: bool | None
    polish: bool | None
    max_nodes: int | None
    never_nested: Sequence[Sequence[str]] | None
    units: Mapping[str, str] | None
    dimensionless_constants: bool | None
    tune_constants: bool | None
    size_pressure: float | None
    early_pressure: float | None
    pole_penalty: float | None
    pole_margin: float | None
    perfect: bool | None
    functions: Sequence[str | Primitive] | None
    head: int | None
    genes: int | None
    linker: str | None
    constants: int | None
    constant_range: tuple[float, float] | None
    protected: bool | None
    weights: Mapping[str, float] | None


class RecordKeywords(TypedDict, total=False):
    name: str | None
    seed: int | None  # of the `rng` argument
    objectives: Sequence[str] | None
    depends_on: File | Sequence[File] | None
    batch: bool | None
    deterministic: bool | None
    workers: int | None
    keep_free: float | None
    timeout: float | None
    retries: int | None
    dask: Any


class AnyKeywords(EvolveKeywords, FitKeywords, total=False):
    """For a stored run or an experiment file, which may be of either kind."""

    genome: Genome | None
    data: Any
    target: str | int | None
    direction: Direction | Sequence[Direction] | None


def spelled_out[Function: Callable[..., Any]](keywords: type) -> Callable[[Function], Function]:
    """Show a function's `**settings` one by one, as `help` and notebooks need them."""

    def decorate(function: Function) -> Function:
        signature = inspect.signature(function)
        *parameters, _ = signature.parameters.values()
        parameters += (
            inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=kind)
            for name, kind in keywords.__annotations__.items()
        )
        function.__signature__ = signature.replace(parameters=parameters)  # type: ignore[attr-defined]
        return function

    return decorate
