"""What differs between a stored run and what the user has now, and whether that may be."""

from typing import Any

from evodb.config.request import Request
from evodb.engine.experiment import Experiment
from evodb.errors import EvodbError
from evodb.problems.table.data import TABLE_KEYS, Table, is_own
from evodb.settings import BUDGETS, Tree, differences, overridden, parse_settings, plain
from evodb.store.reader import Reader
from evodb.store.runs import RunRecord
from evodb.usercode.fingerprint import Comparison, listing

# Where things are, not what they are: fingerprints stand for these.
_PLACES = ("data", "test", "function", "command", "depends_on", "repair", "primitives")
SOURCES = ("problem.data", "problem.function", "problem.command")
_FREE = (
    "name",
    "evaluation.",
    "stop.callback",
    "stop.stop_when",
    *(f"problem.{key}" for key in _PLACES),
)


def changed_settings(old: Tree, new: Tree) -> list[str]:
    """The keys in which two complete settings would make different searches, or stop apart."""

    def placeless(tree: Tree) -> Tree:
        own = (
            name
            for name, entry in tree["operators"].items()
            if isinstance(entry, dict) and "use" in entry
        )
        blanks: Tree = {f"operators.{name}.use": None for name in own}
        if is_own(tree["problem"].get("fitness")):
            blanks["problem.fitness"] = None
        return overridden(plain(parse_settings(tree)), blanks)

    return [key for key in differences(placeless(old), placeless(new)) if not key.startswith(_FREE)]


def compare_code(record: RunRecord, experiment: Experiment) -> Comparison:
    killed = record.status == "running" or record.reason == "its process died"
    return experiment.fingerprint.compare(record.fingerprint, record.heartbeat, killed)


def changed_code(record: RunRecord, experiment: Experiment) -> list[str]:
    """The labels of the code and data that are not as the run knew them."""
    comparison = compare_code(record, experiment)
    comparison.announce()
    return comparison.changed


def continued(reader: Reader, request: Request, seconds: float, ended_by: str | None) -> Experiment:
    """The stored run, with this request's code, options and edits to the experiment file."""
    record = reader.record
    edits = differences(record.file_settings, request.file) if request.file else {}
    edits.pop("name", None)
    if "operators" in edits and edits["operators"] is None:
        edits["operators"] = reader.genome.default_operators()
    asked = edits | request.overrides
    if any(key.startswith("stop.") for key in edits):  # an edited section holds as it is written
        edits = {key: value for key, value in edits.items() if not key.startswith("stop.")}
        edits["stop"] = request.file.get("stop", {})
    tree = overridden(record.settings, edits | _stale_rules(request.overrides, ended_by))
    # A hook that is not given again is gone, and a time limit counts from now.
    tree = overridden(
        tree, {key: request.given(key) for key in ("stop.stop_when", "stop.callback")}
    )
    sources = {key: request.given(key) for key in SOURCES}
    if any(sources.values()):  # a problem has only one
        tree = overridden(tree, sources)
    metric = record.settings["problem"]["fitness"]
    if asked.get("problem.fitness", metric) != metric:  # each metric has its own threshold
        tree = overridden(tree, {"problem.threshold": request.given("problem.threshold")})
    overrides = dict(request.overrides)
    if isinstance(limit := overrides.get("stop.max_seconds"), int | float) and limit > 0:
        overrides["stop.max_seconds"] = limit + seconds
    request = Request(request.file, request.folder, overrides, request.objects)
    reread = any(key in asked or request.given(key) for key in TABLE_KEYS)
    train = reader.dataset() if tree["problem"].get("data") and not reread else None
    return Experiment(tree, request, Table(train, reader.dataset("test")) if train else None)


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


def refuse_changes(record: RunRecord, kind: str, what: list[str], remedy: str = "") -> EvodbError:
    return EvodbError(
        f"run {record.name!r} was made with other {kind} "
        f"({listing(what)}); use `fork` to go on with the change{remedy}"
    )
