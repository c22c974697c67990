"""Every encoding, from its table in the settings."""

from collections.abc import Sequence

from evodb.errors import EvodbError
from evodb.genomes.base import Genome
from evodb.genomes.mixed import Mixed
from evodb.genomes.vectors import Bits, Integers, Permutation, Reals
from evodb.gep.chromosome import GEP
from evodb.gep.primitives import PRIMITIVES, Primitive
from evodb.settings import Tree, parse_named

KINDS: dict[str, type[Genome]] = {
    str(kind.__struct_config__.tag): kind
    for kind in (Bits, Integers, Reals, Permutation, Mixed, GEP)
}


def parse_genome(table: Tree, primitives: Sequence[Primitive] = ()) -> Genome:
    """The genome that `table` describes, with the code of the user's own `primitives`."""
    if "kind" not in table:
        raise EvodbError(f"genome.kind is missing; it is one of {', '.join(KINDS)}")
    table = {"name" if key == "kind" else key: value for key, value in table.items()}
    own = {
        primitive.name: primitive for primitive in primitives if primitive.name not in PRIMITIVES
    }
    if own and isinstance(table.get("functions"), list):
        names = [
            entry["name"] if isinstance(entry, dict) else entry for entry in table["functions"]
        ]
        table["functions"] = list(map(own.get, names, table["functions"], strict=False))
    return parse_named(table, KINDS, "genome")
