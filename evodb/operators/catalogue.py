"""From the `[operators]` table to operators."""

from collections.abc import Mapping
from typing import Any

from evodb.errors import EvodbError, unknown
from evodb.genomes.base import Genome
from evodb.operators import grafting, mutation, ordering, rearrangement, recombination
from evodb.operators.base import OPERATORS, Variation
from evodb.operators.custom import Custom
from evodb.operators.protocol import Operator
from evodb.settings import parse

# Importing these modules is what lists their operators in OPERATORS.
__all__ = ["grafting", "mutation", "ordering", "rearrangement", "recombination"]


def parse_operators(
    table: Mapping[str, Any], genome: Genome, own: Mapping[str, Operator]
) -> dict[str, Variation]:
    """The operators in order, by name. `own` holds the user's, whose entries have a `use` key."""
    operators: dict[str, Variation] = {}
    for name, entry in table.items():
        parameters = dict(entry) if isinstance(entry, dict) else {"rate": entry}
        where = f"operators.{name}."
        if parameters.pop("use", None):
            if not isinstance(own[name], Operator) or own[name].parents not in (1, 2):
                raise EvodbError(f"operators.{name} is not an evodb.Operator of 1 or 2 parents")
            rate = parse({"rate": own[name].rate} | parameters, Variation, where).rate
            operators[name] = Custom(rate, own[name], name)
        elif name in OPERATORS:
            operators[name] = parse(parameters, OPERATORS[name], where)
        else:
            raise unknown("key", where[:-1], (f"operators.{known}" for known in OPERATORS))
        if reason := operators[name].misfit(genome):
            raise EvodbError(f"operators.{name} does not suit this {genome.kind} genome: {reason}")
    return operators
