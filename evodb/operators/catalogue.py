"""From the `[operators]` table to operators."""

from collections.abc import Mapping
from typing import Any

from evodb.errors import EvodbError, unknown
from evodb.genomes.base import Genome
from evodb.operators import borrowing, grafting, mutation, ordering, rearrangement, recombination
from evodb.operators.base import OPERATORS, Variation
from evodb.operators.custom import Custom, CustomBlend
from evodb.operators.protocol import Operator
from evodb.settings import parse

# Importing these modules is what lists their operators in OPERATORS.
__all__ = [
    "OPERATORS",
    "borrowing",
    "grafting",
    "mutation",
    "ordering",
    "rearrangement",
    "recombination",
]


def parse_operators(
    table: Mapping[str, Any], genome: Genome, own: Mapping[str, Operator]
) -> dict[str, Variation]:
    """The operators in order, by name. `own` holds the user's, whose entries have a `use` key."""
    operators: dict[str, Variation] = {}
    for name, entry in table.items():
        parameters = dict(entry) if isinstance(entry, dict) else {"rate": entry}
        where = f"operators.{name}."
        if parameters.pop("use", None):
            operators[name] = _custom(name, own[name], parameters)
        elif name in OPERATORS:
            operators[name] = parse(parameters, OPERATORS[name], where)
        elif isinstance(entry, str):
            raise EvodbError(
                f"operators.{name} is an instance of evodb.Operator or, in a file, "
                '{ use = "model.py:Mine" }'
            )
        else:
            raise unknown("key", f"operators.{name}", (f"operators.{known}" for known in OPERATORS))
        if reason := operators[name].misfit(genome):
            raise EvodbError(f"operators.{name} does not suit this {genome.kind} genome: {reason}")
    return operators


def _custom(name: str, operator: Any, parameters: dict[str, Any]) -> Variation:
    if not isinstance(operator, Operator) or operator.parents not in (1, 2):
        raise EvodbError(f"operators.{name} is not an evodb.Operator of 1 or 2 parents")
    if not (hasattr(operator, "draw") and hasattr(operator, "apply")):
        raise EvodbError(f"operators.{name} needs the methods draw and apply")
    if name == "repair":
        raise EvodbError("the name operators.repair is kept for problem.repair")
    rate = parse({"rate": operator.rate} | parameters, Variation, f"operators.{name}.").rate
    return (CustomBlend if operator.blends else Custom)(rate, operator, name)
