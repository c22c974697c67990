"""The keys of an experiment file, as typed values."""

import json
import re
from collections.abc import Mapping
from os import PathLike
from typing import Annotated, Any, Literal, get_args

import msgspec
from msgspec import Meta, Struct, field

from evodb.errors import EvodbError, unknown

MAX_POPULATION = 1_000_000
RECORDED = "recorded"  # the strategy of a run that an outside optimiser steers
IN_PYTHON = "<python>"  # stands in the settings for an object

Direction = Literal["minimize", "maximize"]
Survivors = Literal["generational", "steady_state", "plus"]
_CHOICES = {"direction": Direction, "survivors": Survivors}
Count = Annotated[int, Meta(ge=0, le=2**62)]
Positive = Annotated[int, Meta(ge=1, le=2**62)]
Share = Annotated[float, Meta(ge=0, le=1)]
Amount = Annotated[float, Meta(ge=0, le=1e300)]
Duration = Annotated[float, Meta(gt=0, le=1e12)]
Number = Annotated[float, Meta(ge=-1e308, le=1e308)]
File = str | PathLike[str]
Tree = dict[str, Any]
Named = str | Tree  # "mse", or { name = "hits", precision = 0.01 }


class ProblemSettings(Struct):
    """Pickled estimators hold one, field by field, so new fields go at the end."""

    # A table.
    data: str | None = None
    target: str | int | None = None
    features: list[str] = []
    ignore: list[str] = []
    classify: bool = False
    threshold: Number = 0.5
    test: str | Annotated[float, Meta(gt=0, lt=1)] | None = None
    fitness: Named | None = None
    scaling: bool = False
    tune_constants: bool = False
    # The user's own code; with neither of the first two, scores come from `tell`.
    function: str | None = None
    command: Annotated[list[str], Meta(min_length=1)] | None = None
    direction: Direction | Annotated[list[Direction], Meta(min_length=1, max_length=50)] | None = (
        None
    )
    batch: bool = False
    deterministic: bool = False
    depends_on: list[str] = []
    repair: str | None = None
    primitives: list[str] = []
    objectives: list[Annotated[str, Meta(min_length=1, max_length=200)]] = []  # their names
    weights_by: Literal["squares", "metric"] = "squares"  # a new run on a table has "metric"
    noise: Literal["auto", "additive", "multiplicative"] = "auto"
    sample_weight: str | None = None  # a column
    products: bool = False
    snap: bool = False
    polish: bool = False
    max_nodes: Annotated[int, Meta(ge=0, le=1_000_000)] = 0  # 0 is no limit
    never_nested: Annotated[list[list[str]], Meta(max_length=60)] = []
    units: dict[str, str] = {}
    dimensionless_constants: bool = False

    @property
    def directions(self) -> list[Direction]:
        return [self.direction] if isinstance(self.direction, str) else self.direction or []


Problem = ProblemSettings  # the name under which 0.1.0's pickled estimators look for it


class Evolution(Struct):
    strategy: Named = "genetic"  # for a run that was stored without one; a new run has "auto"
    population: Annotated[int, Meta(ge=2, le=MAX_POPULATION)] = 100
    selection: Named = "tournament"
    survivors: Survivors = "generational"
    children: Annotated[int, Meta(ge=1, le=MAX_POPULATION)] | None = None
    elites: Count = 1
    elite_interval: Positive = 1
    rescore: bool = False
    cull_past: Number | None = None
    cull_illegal: bool = False
    redraws: Annotated[int, Meta(ge=0, le=10_000)] = 3
    size_pressure: Amount = 0.0
    early_pressure: Share = 0.0
    pole_penalty: Amount = 0.0
    restart_after: Count = 0
    restart_gain: Share = 0.01
    start: list[Any] = []
    start_from: str | int | None = None
    reuse: str | int | None = None
    assume: Tree = {}
    distinct: bool = False
    asynchronous: bool = False
    chosen: list[Literal["strategy", "population", "distinct"]] = []  # by `auto`
    pole_margin: Amount = 0.0


class Evaluation(Struct):
    workers: Annotated[int, Meta(ge=1, le=4096)] = 1
    timeout: Duration | None = None
    retries: Annotated[int, Meta(ge=0, le=1000)] = 0
    pause_above: Share = 0.5
    dask: str | None = None
    keep_free: Amount | None = None  # GB


class Stop(Struct):
    generations: Count | None = None
    evaluations: Positive | None = None
    max_seconds: Duration | None = None
    cpu_seconds: Duration | None = None
    target_fitness: Number | None = None
    stall: Positive | None = None
    epsilon: Amount = 0.0
    diversity: Share | None = None
    perfect: bool = True
    stop_when: str | None = None
    callback: str | None = None


BUDGETS = ("generations", "evaluations", "max_seconds", "cpu_seconds")


class Settings(Struct):
    seed: Annotated[int, Meta(ge=0, le=2**63 - 1)] = 0
    name: Annotated[str, Meta(min_length=1, max_length=200)] | None = None
    problem: ProblemSettings = field(default_factory=ProblemSettings)
    genome: Tree = {}
    evolution: Evolution = field(default_factory=Evolution)
    operators: Tree | None = None
    evaluation: Evaluation = field(default_factory=Evaluation)
    stop: Stop = field(default_factory=Stop)


SECTIONS: dict[str, type[Struct]] = {
    "problem": ProblemSettings,
    "evolution": Evolution,
    "evaluation": Evaluation,
    "stop": Stop,
}

# Each key's name is unique across the sections, so Python takes it as a keyword.
KEYS = {
    name: f"{section}.{name}"
    for section, kind in SECTIONS.items()
    for name in kind.__struct_fields__
    if name != "chosen"  # evodb's own note
} | {name: name for name in ("seed", "name", "operators")}


def parse[Parsed: Struct](tree: Mapping[str, Any], kind: type[Parsed], where: str) -> Parsed:
    """Check `tree` against `kind`. An error names the key, under the prefix `where`."""
    for name in tree:
        if name not in kind.__struct_fields__:
            if kind in (Settings, *SECTIONS.values()) and name in KEYS:
                raise EvodbError(f"unknown key '{where}{name}'; the nearest is {KEYS[name]!r}")
            raise unknown("key", where + name, [where + known for known in kind.__struct_fields__])
    try:
        return msgspec.convert(tree, kind)
    except msgspec.ValidationError as error:
        reason, _, path = str(error).partition(" - at `$.")
        reason = re.sub(r" \| null|`", "", reason[0].lower() + reason[1:])
        if "enum" in reason and (name := path.rstrip("`").partition("[")[0]) in _CHOICES:
            reason += f"; it is one of {', '.join(get_args(_CHOICES[name]))}"
        raise EvodbError(f"{(where + path.rstrip('`')).rstrip('.')}: {reason}") from None


def parse_settings(tree: Mapping[str, Any]) -> Settings:
    for section, kind in SECTIONS.items():
        if isinstance(tree.get(section), dict):
            parse(tree[section], kind, f"{section}.")
    return parse(tree, Settings, "")


def is_own(named: Any) -> bool:
    """Whether the name of a metric or a strategy stands for the user's code."""
    return isinstance(named, str) and (named == IN_PYTHON or ":" in named)


def split_named(named: Named) -> tuple[str, Tree]:
    """The name and the parameters of `"mse"` or `{ name = "hits", precision = 0.01 }`."""
    parameters = {"name": named} if isinstance(named, str) else dict(named)
    return str(parameters.pop("name", "")), parameters


def parse_named[Parsed: Struct](
    named: Named, kinds: Mapping[str, type[Parsed]], key: str
) -> Parsed:
    """One of `kinds`, chosen by name, with its parameters."""
    name, parameters = split_named(named)
    if name not in kinds:
        raise unknown(key, name, kinds)
    return parse(parameters, kinds[name], f"{key}.")


def plain(value: Any) -> Any:
    """A value as JSON would hold it; NumPy's numbers become Python's and paths become text."""
    simple = msgspec.to_builtins(
        value, enc_hook=lambda odd: odd.tolist() if hasattr(odd, "tolist") else str(odd)
    )
    return json.loads(json.dumps(simple))  # tuples become lists


def to_json(tree: Mapping[str, Any]) -> str:
    """JSON that databases can read. It has no infinity, but 1e999 parses as that."""
    text_or_infinity = r'("(?:[^"\\]|\\.)*")|Infinity'
    text = json.dumps(tree)
    if "Infinity" not in text:
        return text
    return re.sub(text_or_infinity, lambda found: found[1] or "1e999", text)
