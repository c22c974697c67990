"""From a request and the defaults to an experiment. Everything is checked before a run begins."""

import math
import secrets
from dataclasses import replace
from typing import Any

from evodb.config import auto, defaults, tables
from evodb.config.auto import AUTO
from evodb.config.dotted import overridden
from evodb.config.experiment import Experiment
from evodb.config.request import Request
from evodb.encodings import parse_genome
from evodb.errors import require, unknown
from evodb.evaluation.children import refuse_reimport
from evodb.genomes.base import Genome
from evodb.gep.primitives import Primitive
from evodb.operators.base import Variation
from evodb.operators.catalogue import parse_operators
from evodb.operators.custom import Repair
from evodb.problems.base import Problem
from evodb.problems.command import CommandProblem
from evodb.problems.external import ExternalProblem
from evodb.problems.function import FunctionProblem
from evodb.problems.recorded import RecordedProblem
from evodb.problems.table.data import TrainingData
from evodb.settings import RECORDED, Named, Settings, Tree, is_own, parse_settings, split_named
from evodb.strategies.base import BuiltIn, Ingredients, Strategy
from evodb.strategies.catalogue import STRATEGIES
from evodb.strategies.decisions import REPAIR
from evodb.strategies.novelty import NOVELTY
from evodb.strategies.recorded import Recorded

MAX_LOCI = 100_000_000  # in one population
MAX_OPERATORS = 100


def new_experiment(request: Request) -> Experiment:
    unsaid = {"seed": secrets.randbits(31), "evolution.strategy": AUTO}
    experiment = build(defaults.filled(request.file, unsaid), request)
    experiment.seeds()  # one that does not fit is refused before anything is recorded
    return experiment


def build(tree: Tree, request: Request, data: TrainingData | None = None) -> Experiment:
    """`tree` holds the settings so far, and `request` the code. Without `data`, a table is read."""
    refuse_reimport()
    # `--set operators.x=…` changes one rate, so it applies once the defaults are known.
    rates = {key: rate for key, rate in request.overrides.items() if key.startswith("operators.")}
    others = {key: value for key, value in request.overrides.items() if key not in rates}
    if others.get("evolution.strategy") == AUTO and tree["evolution"].get("chosen"):
        del others["evolution.strategy"]  # the choice has been made
    tree = overridden(tree, others | request.located())
    given = parse_settings(tree).problem
    sources = [each for each in (given.data, given.function, given.command) if each is not None]
    require(len(sources) <= 1, "a problem has one of data, function and command, not several")
    if given.data is not None:
        data = data or tables.read_data(given, request)
        tree = tables.completed(tree, data, request)
    else:
        require(given.direction, 'direction is missing: "minimize" or "maximize"')
    primitives = request.code("problem.primitives") if given.primitives else ()
    all_primitives = all(isinstance(each, Primitive) for each in primitives)
    require(all_primitives, "each of problem.primitives must name an evodb.Primitive")
    genome = parse_genome(tree.get("genome", {}), primitives)
    settings = _settings(tree, rates, genome, request)
    _check(settings, genome)

    problem = _problem(settings, genome, data, request)
    strategy, search_code = _strategy(settings, genome, problem, request)
    taken = settings.evolution.distinct and NOVELTY in strategy.step_effects()
    require(not taken, f"the step name {NOVELTY!r} is kept for evolution.distinct")
    repair = None
    if settings.problem.repair:
        search_code[REPAIR] = request.function("problem.repair")
        repair = Repair(1.0, search_code[REPAIR], settings.problem.batch)
    return Experiment(
        request=request,
        settings=settings,
        genome=genome,
        data=data,
        problem=problem,
        strategy=strategy,
        repair=repair,
        search_code=search_code,
        stop_when=request.optional_function("stop.stop_when"),
        callback=request.optional_function("stop.callback"),
    )


def amended(experiment: Experiment, **sections: Any) -> Experiment:
    """The same experiment with some settings changed, as in `seed=2` or `stop={"stall": 9}`."""
    overrides = dict(experiment.request.overrides)
    for name, value in sections.items():
        if isinstance(value, dict):
            overrides |= {f"{name}.{key}": each for key, each in value.items()}
        else:
            overrides[name] = value
    return build(experiment.tree, replace(experiment.request, overrides=overrides), experiment.data)


def uses_operators(strategy: Named) -> bool:
    return _is_built_in(strategy) and _built_in(strategy).uses_operators


def _is_built_in(strategy: Named) -> bool:
    return not is_own(strategy) and strategy != RECORDED


def _built_in(strategy: Named) -> type[BuiltIn]:
    name, _ = split_named(strategy)
    if name not in STRATEGIES:
        raise unknown("strategy", name, [AUTO, *STRATEGIES])
    return STRATEGIES[name]


def _settings(tree: Tree, rates: Tree, genome: Genome, request: Request) -> Settings:
    if tree.get("operators") is None:
        tree["operators"] = defaults.operators(genome, request.tuned)
    tree = defaults.filled(tree, defaults.for_search(parse_settings(tree), request.tuned))
    if tree["evolution"].get("strategy") == AUTO:
        tree = auto.resolved(tree, genome, request)
    tree = defaults.filled(tree, _strategy_defaults(parse_settings(tree), genome))
    settings = parse_settings(overridden(tree, rates | {"genome": genome.stored_form()}))
    if uses_operators(settings.evolution.strategy):
        return settings
    for key in defaults.GENETIC_KEYS:
        require(not request.given(key), f'{key} is for the strategy "genetic"')
    bare = dict.fromkeys(defaults.GENETIC_KEYS) | {"operators": {}, "genome": settings.genome}
    return parse_settings(overridden(tree, bare))


def _strategy_defaults(settings: Settings, genome: Genome) -> Tree:
    if not _is_built_in(named := settings.evolution.strategy):
        return {}
    kind = _built_in(named)
    population = kind.default_population(settings, genome)
    return {"evolution.population": population, **kind.default_settings}


def _check(settings: Settings, genome: Genome) -> None:
    problem, evolution = settings.problem, settings.evolution
    largest_brood = max(evolution.population, evolution.children or 0, len(evolution.start))
    require(
        largest_brood * genome.length <= MAX_LOCI,
        f"a population has at most {MAX_LOCI:,} loci in all",
    )
    require(
        len(settings.operators or ()) <= MAX_OPERATORS,
        f"there are at most {MAX_OPERATORS} operators",
    )
    require(
        not (evolution.rescore and (problem.deterministic or problem.data)),
        "a deterministic fitness needs no evolution.rescore",
    )
    if evolution.asynchronous:
        require(not problem.data, "a table is scored a generation at a time, not asynchronously")
        require(
            not evolution.rescore and evolution.elite_interval == 1,
            "an asynchronous run can have neither evolution.rescore nor evolution.elite_interval",
        )
    require(
        evolution.reuse is None or genome.kind != "gep", "formulas cannot be reused; see start_from"
    )
    if names := problem.objectives:
        fitting = len(set(names)) == len(names) == len(problem.directions) and not problem.data
        require(fitting, "problem.objectives has a different name for each direction")
        reserved = ("fitness", "constraints", "equalities", "violation")
        require(set(names).isdisjoint(reserved), f"no objective is called {' or '.join(reserved)}")
    penalties = (evolution.size_pressure, evolution.pole_penalty, evolution.early_pressure)
    require(
        problem.data or not (problem.scaling or any(penalties)),
        "scaling, and the pressures and penalties on formulas, are for a table",
    )
    require(settings.genome.get("terminals", True), "genome.terminals is missing")
    require(
        not _holds_nan(settings.genome), "NaN cannot be stored in a genome's settings; use None"
    )


def _holds_nan(value: Any) -> bool:
    if isinstance(value, dict | list):
        return any(map(_holds_nan, value.values() if isinstance(value, dict) else value))
    return isinstance(value, float) and math.isnan(value)


def _problem(
    settings: Settings, genome: Genome, data: TrainingData | None, request: Request
) -> Problem:
    dask = request.objects.get("evaluation.dask", request.given("evaluation.dask"))
    if data:
        require(dask is None, "a table is scored in this process; use workers, not dask")
        return tables.problem(settings, genome, data, request)
    if settings.problem.function:
        kind = RecordedProblem if settings.evolution.strategy == RECORDED else FunctionProblem
        return kind(settings, genome, request.function("problem.function"), dask)
    if settings.problem.command:
        command, folder = request.require("problem.command"), request.base("problem.command")
        return CommandProblem(settings, genome, command, folder, dask)
    return ExternalProblem(settings, genome)


def _strategy(
    settings: Settings, genome: Genome, problem: Problem, request: Request
) -> tuple[Strategy, dict[str, Any]]:
    """The strategy, and the user's own code that is part of it."""
    if settings.evolution.strategy == RECORDED:
        require(genome.kind != "gep", "an outside optimiser's formulas cannot be recorded")
        return Recorded(), {}
    if is_own(settings.evolution.strategy):
        own = _instance(request.code("evolution.strategy"))
        _check_own_strategy(own)
        return own, {"evolution.strategy": own}
    name, parameters = split_named(settings.evolution.strategy)
    operators, own_operators = _operators(settings, genome, problem, request)
    return STRATEGIES[name](Ingredients(settings, genome, parameters, operators)), own_operators


def _check_own_strategy(own: Any) -> None:
    require(isinstance(own, Strategy), "a strategy of your own is a subclass of evodb.Strategy")
    require(type(own).propose is not Strategy.propose, "a strategy needs the method propose")
    steps = own.steps
    named = isinstance(steps, list | tuple) and all(isinstance(step, str) for step in steps)
    require(named and steps, 'a strategy names its steps, as in steps = ["nudge"]')
    require(len(steps) <= MAX_OPERATORS, f"a strategy has at most {MAX_OPERATORS} steps")
    require(REPAIR not in steps, f"the step name {REPAIR!r} is kept for problem.repair")


def _operators(
    settings: Settings, genome: Genome, problem: Problem, request: Request
) -> tuple[dict[str, Variation], dict[str, Any]]:
    table = dict(settings.operators or {})
    if settings.problem.tune_constants:
        table.setdefault("tune_constants", defaults.TUNING_RATE)
    if settings.problem.polish:
        if settings.problem.products:
            table.setdefault("fit_factors", defaults.FACTORS_RATE)
        table.setdefault("polish", 1.0)
    own = {
        name: _instance(request.code(f"operators.{name}.use"))
        for name, entry in table.items()
        if isinstance(entry, dict) and "use" in entry
    }
    operators = parse_operators(table, genome, own)
    for operator in operators.values():
        if operator.needs_table:
            problem.bind(operator)
    return operators, own


def _instance(code: Any) -> Any:
    return code() if isinstance(code, type) else code
