"""`strategy = "auto"`: chooses by genome, objectives and budget, and never by the clock."""

import math
from dataclasses import dataclass

from evodb.config.defaults import GENETIC_KEYS
from evodb.config.dotted import overridden
from evodb.config.request import Request
from evodb.genomes.base import Genome
from evodb.settings import Named, Settings, Tree, parse_settings
from evodb.strategies.base import dear_budget
from evodb.usercode.inputs import Inputs

AUTO = "auto"

_MODELLED_GENES = 100
_FEW_VALUES = 10  # whole numbers with fewer to choose from are often mere labels


@dataclass(frozen=True)
class Choice:
    strategy: Named
    population: int | None = None  # or else the strategy's own default


def resolved(tree: Tree, genome: Genome, request: Request) -> Tree:
    """`tree` with the choice made, and with the keys that it filled listed under `chosen`."""
    settings, evolution = parse_settings(tree), tree["evolution"]
    if settings.problem.data or any(request.given(key) is not None for key in GENETIC_KEYS):
        return overridden(tree, {"evolution.strategy": "genetic"})
    choice = _choice(settings, genome, request, has_population="population" in evolution)
    filled = {"strategy": choice.strategy, "population": choice.population, "distinct": True}
    chosen = [key for key in filled if key == "strategy" or key not in evolution]
    values = {f"evolution.{key}": filled[key] for key in chosen}
    return overridden(tree, values | {"evolution.chosen": chosen})


def undone(tree: Tree) -> Tree:
    """A stored run's settings as they were before `auto` chose."""
    chosen = tree["evolution"].get("chosen")
    if not chosen:
        return tree
    blanks = dict.fromkeys(f"evolution.{key}" for key in (*chosen, "chosen"))
    return overridden(tree, blanks | dict.fromkeys(GENETIC_KEYS) | {"evolution.strategy": AUTO})


def _choice(settings: Settings, genome: Genome, request: Request, has_population: bool) -> Choice:
    objectives, budget = len(settings.problem.directions), settings.stop.evaluations
    if objectives > 3:
        return Choice("nsga3")
    steady = has_population or _counts_generations(settings)
    if objectives == 1 and _has_reals(genome) and _returns_equalities(settings, request):
        return _for_numbers(settings, genome, steady, has_equalities=True)
    if budget and budget <= _most_for_surrogate(settings, genome):
        return Choice("surrogate")
    if objectives == 3 and genome.kind == "reals":
        return Choice("nsga3")
    if objectives > 1 or genome.kind == "gep":
        return Choice("genetic", min(max(round(math.sqrt(budget)), 10), 100) if budget else None)
    if not _is_numeric(genome):
        return Choice({"name": "adaptive", "growth": 1.0 if steady else 2.0})
    return _for_numbers(settings, genome, steady, has_equalities=False)


def _counts_generations(settings: Settings) -> bool:
    """Where users count in generations, or score a batch at a time, each generation is as large."""
    told = not (settings.problem.function or settings.problem.command)
    counted = settings.stop.generations is not None or settings.evolution.restart_after > 0
    return told or counted or settings.stop.stall is not None


def _has_reals(genome: Genome) -> bool:
    if genome.kind not in ("reals", "mixed"):
        return False
    low, high, continuous, _ = genome.scales.T
    return bool(continuous[low < high].any())


def _returns_equalities(settings: Settings, request: Request) -> bool:
    """The choice comes before any call, so it goes by whether the code has that key."""
    code = [request.function("problem.function")] if settings.problem.function else []
    command, folder = settings.problem.command or [], request.base("problem.command")
    return bool(code or command) and Inputs(code, command, folder, []).mentions("equalities")


def _most_for_surrogate(settings: Settings, genome: Genome) -> int:
    """Its model gains soonest and bears noise best, but other searches end closer."""
    if genome.kind not in ("reals", "integers", "mixed") or genome.length > _MODELLED_GENES:
        return 0
    if len(settings.problem.directions) > 1 or not _is_numeric(genome):
        return 1000
    return min(20 * genome.length, 200) if genome.kind == "reals" else 200


def _for_numbers(settings: Settings, genome: Genome, steady: bool, has_equalities: bool) -> Choice:
    stop, is_dear = settings.stop, dear_budget(settings) is not None
    shared = {"growth": 1.0 if steady else 2.0, "screening": is_dear}
    if stop.diversity is not None:  # the other phases of `hybrid` keep their children close
        return Choice({"name": "cmaes", **shared}, None if is_dear else 100)
    has_room = stop.evaluations is None or stop.evaluations >= 6 * genome.length
    descents = {"descent": has_room and not steady, "descent_share": 0.3 if is_dear else 0.0}
    if has_equalities and not steady:
        descents["projection"] = True
    # Under `stall`, a few small generations without a gain would end a run that has hardly begun.
    population = min(100, stop.evaluations // 20) if stop.stall and stop.evaluations else 0
    return Choice({"name": "hybrid", **shared, **descents}, population if population > 20 else None)


def _is_numeric(genome: Genome) -> bool:
    """Whether a search can take the genome for a point in space."""
    if genome.kind not in ("reals", "integers", "mixed"):
        return False
    low, high, continuous, _ = genome.scales.T
    free = (low < high).nonzero()[0]
    graded = continuous[free].any() or (high - low).max() >= _FEW_VALUES
    return bool(graded and set(free.tolist()) <= set(genome.ordered.tolist()))
