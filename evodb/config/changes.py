"""What differs between a stored run and what the user has now."""

from dataclasses import dataclass, replace
from typing import Any

from evodb.config import auto, building, defaults
from evodb.config.dotted import differences, flattened, overridden
from evodb.config.experiment import Experiment
from evodb.config.request import Request
from evodb.config.tables import TABLE_KEYS
from evodb.problems.table.data import TrainingData
from evodb.settings import BUDGETS, Tree, is_own, parse_settings, plain
from evodb.store.reader import Reader

_SOURCES = ("problem.data", "problem.function", "problem.command")

# These say where things are, not what they are; fingerprints stand for them.
_PLACES = ("data", "test", "function", "command", "depends_on", "repair", "primitives")
_FREE = (
    "name",
    "evolution.chosen",
    "evaluation.",
    "stop.callback",
    "stop.stop_when",
    *(f"problem.{key}" for key in _PLACES),
)

# Under other values of these, a stored score would be another, or would rank otherwise.
_SCORING = (
    "problem.",
    "evolution.size_pressure",
    "evolution.pole_penalty",
    "evolution.pole_margin",
)
_NOT_SCORING = (
    "problem.objectives",
    "problem.tune_constants",
    "problem.polish",
    "problem.batch",
    "problem.deterministic",
)

# A run that was stored by 0.1.0 lacks these, and `fit` now sets them.
_NEWER_KEYS = (
    "evolution.pole_margin",
    *(f"problem.{key}" for key in ("weights_by", "products", "snap", "polish")),
    *(f"problem.{key}" for key in ("max_nodes", "never_nested")),
)

# A fork that sets one of these has `auto` choose again, unless it names a strategy.
_RECONSIDERED = tuple(
    f"{key}."
    for key in (
        "evolution.strategy",
        "evolution.population",
        "evolution.asynchronous",
        "problem.direction",
        *defaults.GENETIC_KEYS,
    )
)


@dataclass(frozen=True)
class Changes:
    """The keys in which two complete settings would make different searches, or stop apart."""

    values: Tree  # the new ones, by key

    @classmethod
    def between(cls, old: Tree, new: Tree) -> Changes:
        found = differences(_placeless(old), _placeless(new))
        return cls({key: value for key, value in found.items() if not key.startswith(_FREE)})

    @property
    def keys(self) -> list[str]:
        return list(self.values)

    @property
    def stop_rules(self) -> Tree:
        """The new values of the stop rules that changed, by their bare names."""
        rules = (key for key in self.values if key.startswith("stop."))
        return {key.removeprefix("stop."): self.values[key] for key in rules}

    @property
    def of_search(self) -> list[str]:
        return [key for key in self.values if not key.startswith("stop.")]

    @property
    def of_reuse(self) -> bool:
        return self.values.get("evolution.reuse") is not None

    @property
    def of_genome(self) -> list[str]:
        return [key for key in self.values if key.startswith("genome.") and key != "genome.weights"]

    @property
    def of_scoring(self) -> list[str]:
        return [key for key in self.values if key.startswith(_SCORING) and key not in _NOT_SCORING]


def _placeless(tree: Tree) -> Tree:
    """The settings spelled out, without the places of the user's own code."""
    whole = plain(parse_settings(tree))
    blanks: Tree = {
        f"operators.{name}.use": None
        for name, entry in whole["operators"].items()
        if isinstance(entry, dict) and "use" in entry
    }
    if is_own(whole["problem"]["fitness"]):
        blanks["problem.fitness"] = None
    if is_own(whole["evolution"]["strategy"]):
        blanks["evolution.strategy"] = None
    return overridden(whole, blanks)


def names_a_fitness(request: Request) -> bool:
    """Whether the request has a table, a function or a command."""
    return any(request.given(key) for key in _SOURCES)


def holds_out_anew(request: Request) -> bool:
    return request.overrides.get("problem.test") is not None


def continued(
    reader: Reader,
    request: Request,
    seconds: float = 0,
    ended_by: str | None = None,
    forking: bool = False,
) -> Experiment:
    """The stored run, with this request's code, options and edits to the experiment file.

    The run has taken `seconds` so far, and was `ended_by` a stop rule if it has finished.
    """
    record, tree = reader.record, reader.record.settings
    if not building.uses_operators(reader.settings.evolution.strategy):
        tree = overridden(tree, dict.fromkeys(defaults.GENETIC_KEYS))  # a fork may want defaults
    # A key that the run was stored without keeps the value that it ran with, not a new run's.
    if reader.settings.problem.data:
        ran_with = dict(flattened(plain(reader.settings)))
        tree = overridden(tree, {key: ran_with[key] for key in _NEWER_KEYS})
    edits = _edits(reader, request)
    asked = edits | request.overrides
    if forking and reader.rules().is_recorded:  # evodb's own search takes over
        own = dict.fromkeys(("evolution.asynchronous", "evolution.population", "stop.generations"))
        tree = overridden(tree, own | {"evolution.strategy": auto.AUTO})
    if forking and any(f"{key}.".startswith(_RECONSIDERED) for key in asked):
        tree = auto.undone(tree)
    if forking and any(key.startswith("genome") for key in asked):
        tree = _for_new_genome(tree, asked, reader)
    tree = overridden(tree, edits | _stale_rules(request.overrides, ended_by))
    # A hook that is not given again is gone.
    tree = overridden(
        tree, {key: request.given(key) for key in ("stop.stop_when", "stop.callback")}
    )
    if names_a_fitness(request):  # a problem has only one
        tree = overridden(tree, {key: request.given(key) for key in _SOURCES})
    if asked.get("problem.noise", "auto") not in ("auto", reader.settings.problem.noise):
        tree = overridden(tree, {"problem.fitness": request.given("problem.fitness")})
    metric = record.settings["problem"]["fitness"]
    if asked.get("problem.fitness", metric) != metric:  # these go with the metric
        keys = ("problem.threshold", "problem.weights_by", "problem.noise")
        tree = overridden(tree, {key: request.given(key) for key in keys})
    overrides = dict(request.overrides)
    if isinstance(limit := overrides.get("stop.max_seconds"), int | float) and limit > 0:
        overrides["stop.max_seconds"] = limit + seconds  # a time limit counts from now
    request = replace(request, overrides=overrides)
    reread = any(key in asked or request.given(key) for key in TABLE_KEYS)
    train = reader.dataset() if tree["problem"].get("data") and not reread else None
    data = TrainingData(train, reader.dataset("test")) if train else None
    return building.build(tree, request, data)


def _for_new_genome(tree: Tree, asked: Tree, reader: Reader) -> Tree:
    """Without what suited only the old genome, if this is another."""
    genome = overridden(tree, asked)["genome"]
    if reader.genome.kind == "gep" or repr(genome) == repr(tree["genome"]):
        return tree
    stale = dict.fromkeys(f"evolution.{key}" for key in ("start", "start_from", "assume"))
    if tree.get("operators") == defaults.operators(reader.genome, tuned=False):
        stale["operators"] = None
    return overridden(auto.undone(tree), stale)


def _edits(reader: Reader, request: Request) -> Tree:
    """What was changed in the experiment file since the run last read it."""
    edits = differences(reader.record.file_settings, request.file) if request.file else {}
    edits.pop("name", None)
    if "genome.kind" in edits:  # the keys of one kind are not those of another
        edits = {key: value for key, value in edits.items() if not key.startswith("genome.")}
        edits["genome"] = request.file.get("genome", {})
    if any(key.startswith("stop.") for key in edits):  # an edited section replaces the stored one
        edits = {key: value for key, value in edits.items() if not key.startswith("stop.")}
        edits["stop"] = request.file.get("stop", {})
    return edits


def _stale_rules(asked: Tree, ended_by: str | None) -> dict[str, Any]:
    """A new stop rule replaces the budgets, and the rule that has been met."""
    rules = [key for key, value in asked.items() if key.startswith("stop.") and value is not None]
    if not set(rules) - {"stop.callback", "stop.epsilon", "stop.perfect"}:
        return {}
    stale: dict[str, Any] = {}
    if any(f"stop.{budget}" in rules for budget in BUDGETS):
        stale = {f"stop.{budget}": None for budget in BUDGETS}
    if ended_by in (*BUDGETS, "target_fitness", "stall", "diversity"):
        stale[f"stop.{ended_by}"] = None
    return stale


def stop_rule_changes(old: Tree, new: Tree) -> str:
    """In words for the run's notes; empty if there are none."""
    rules = differences({"stop": old["stop"]}, {"stop": new["stop"]})
    return ", ".join(f"{key} = {value}" for key, value in rules.items())
