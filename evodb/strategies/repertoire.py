"""The operators among which the adaptive strategy chooses."""

from evodb.genomes.base import Genome
from evodb.operators.base import Variation
from evodb.operators.borrowing import CycleCrossover, InverOver, PathCrossover
from evodb.operators.mutation import BitExchange, PointMutation, Polynomial
from evodb.operators.ordering import OrderCrossover
from evodb.operators.rearrangement import Insertion, Inversion, Swap
from evodb.operators.recombination import Blend, TwoPoint, Uniform

_LONGEST_BLOCK = 32


def crossovers(genome: Genome) -> dict[str, Variation]:
    if genome.kind == "permutation":
        return {
            "inver_over": InverOver(1),
            "path": PathCrossover(1),
            "cycle": CycleCrossover(1),
            "order": OrderCrossover(1),
        }
    if _has_numbers(genome):
        return {"uniform": Uniform(1), "blend": Blend(1)}
    return {"uniform": Uniform(1), "two_point": TwoPoint(1)}


def mutations(genome: Genome) -> dict[str, Variation]:
    """One of each set takes long steps, so that it seldom runs out of new genomes."""
    if genome.kind == "permutation":
        blocks = range(4, min(max(4, genome.length // 2), _LONGEST_BLOCK) + 1)
        return {
            "inversion": Inversion(1),
            "insertion": Insertion(1),
            "swap": Swap(1),
            "block_insertion": Insertion(1, list(blocks)),
        }
    each = 1 / max(2, len(genome.mutable))
    redrawing: dict[str, Variation] = {
        "mutation": PointMutation(each),
        "strong_mutation": PointMutation(min(0.5, 3 * each)),
    }
    if genome.kind == "bits":
        return redrawing | {"bit_exchange": BitExchange(1)}
    return redrawing | {"polynomial": Polynomial(each)} if _has_numbers(genome) else redrawing


def _has_numbers(genome: Genome) -> bool:
    return genome.kind != "bits" and len(genome.ordered) > 0
