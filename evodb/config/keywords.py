"""From Python's keywords to the keys of an experiment file."""

from collections.abc import Iterable, Mapping
from os import PathLike
from typing import Any

from evodb.config.foreign import unknown_keyword
from evodb.config.request import Request
from evodb.errors import EvodbError
from evodb.genomes.base import Genome
from evodb.genomes.options import in_fixed_order
from evodb.gep.chromosome import GEP
from evodb.gep.primitives import Primitive
from evodb.operators.catalogue import OPERATORS
from evodb.operators.protocol import Operator
from evodb.settings import IN_PYTHON, KEYS, plain

# The genome's keys are keywords too, so that `fit` can take `genes=8`.
_GENOME = {name: f"genome.{name}" for name in GEP.__struct_fields__ if name != "terminals"}
_KEYWORDS = KEYS | _GENOME | {"score": "problem.function"}
_OBJECTS = (
    "function",
    "repair",
    "stop_when",
    "callback",
    "dask",
    "data",
    "test",
    "sample_weight",
    "fitness",
    "strategy",
)


def request(keywords: Mapping[str, Any], tuned: bool = False) -> Request:
    """Each keyword is the name of a key. Objects are kept apart from what can be stored.

    `experiment` names a file, whose settings the other keywords override.
    """
    made = Request.read(keywords.get("experiment"), {})
    made.tuned = tuned
    for name, value in keywords.items():
        if value is None or name == "experiment":
            continue
        if name == "genome":
            _genome(made, value)
        elif name == "operators":
            _operators(made, value)
        elif name == "functions":
            made.overrides["genome.functions"] = _primitives(made, value)
        elif name == "primitives":
            _primitives(made, value)
        elif name == "direction" and isinstance(value, Mapping):
            _setting(made, "objectives", list(value))
            _setting(made, name, list(value.values()))
        elif name in _KEYWORDS:
            _setting(made, name, value)
        elif name in OPERATORS:
            raise EvodbError(f"an operator's rate goes in operators={{{name!r}: ...}}")
        else:
            raise unknown_keyword(name, _KEYWORDS)
    return made


def _setting(made: Request, name: str, value: Any) -> None:
    key = _KEYWORDS[name]
    if key.partition(".")[2] in _OBJECTS and not isinstance(value, str | float | dict | PathLike):
        made.objects[key], value = value, IN_PYTHON
    elif name == "start_from" and hasattr(value, "reader"):  # a Run, of any database
        made.start_from, value = value.reader, value.name
    elif name == "reuse" and hasattr(value, "reader"):
        made.objects[key], value = value.reader, value.name
    elif name == "reuse" and not isinstance(value, str | int | PathLike):
        made.objects[key], value = value, IN_PYTHON
    elif name == "depends_on" and isinstance(value, str | PathLike):
        value = [value]
    made.overrides[key] = plain(value)


def _genome(made: Request, genome: Any) -> None:
    if not isinstance(genome, Genome):
        raise EvodbError(
            f"a genome is evodb.Bits(n), evodb.Reals(n, low, high) or the like, not {genome!r}"
        )
    made.overrides = {"genome": genome.stored_form()} | made.overrides
    _primitives(made, genome.own_primitives)


def _primitives(made: Request, functions: Any) -> list[Any]:
    """Note the user's own among `functions`, and return all of their names."""
    if not isinstance(functions, Iterable):
        raise EvodbError(f"functions and primitives are lists, not {functions!r}")
    functions = list(in_fixed_order(functions))
    if own := [each for each in functions if isinstance(each, Primitive)]:
        made.objects["problem.primitives"], made.overrides["problem.primitives"] = own, [IN_PYTHON]
    return [each.name if isinstance(each, Primitive) else each for each in functions]


def _operators(made: Request, operators: Any) -> None:
    if not isinstance(operators, Mapping):
        raise EvodbError('operators is a dict, such as {"mutation": 0.01, "mine": Mine()}')
    table = made.overrides["operators"] = {}
    for name, entry in operators.items():
        if isinstance(entry, Operator):
            made.objects[f"operators.{name}.use"] = entry
            entry = {"use": IN_PYTHON, "rate": entry.rate}
        table[name] = plain(entry)
