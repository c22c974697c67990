"""What became of each mutation that was born in a non-coding place."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from evodb.errors import EvodbError
from evodb.gep.chromosome import GEP
from evodb.store.reader import Reader

FATES = ("expressed", "dormant", "lost")


@dataclass(slots=True)
class Mutation:
    """`fate` is "dormant" while a living individual has a copy that was never expressed.

    The fitness before and after is that of the expressing individual's first parent, and its own.
    """

    individual_id: int
    generation: int
    locus: int
    old_value: str
    new_value: str
    fate: str
    expressed_id: int | None = None
    expressed_generation: int | None = None
    expressed_locus: int | None = None
    operator: str | None = None
    dormant_generations: int | None = None
    fitness_before: float | None = None
    fitness_after: float | None = None


def _dormant(reader: Reader) -> set[int]:
    if not isinstance(reader.genome, GEP):
        raise EvodbError("only a GEP genome has non-coding loci; see `blame` and `origin`")
    state = reader.state()
    returning = reader.settings.evolution.elite_interval > 1
    living = state.population + state.archive if returning else state.population
    return set(np.unique(living.tags).tolist()) - {0}


def fate_counts(reader: Reader) -> dict[str, int]:
    dormant, last = len(_dormant(reader)), reader.record.individuals
    sql = "select count(*) from mutated_loci where run_id = ? and individual_id <= ? and coding = 0"
    silent = reader.rows(sql, last)[0][0]
    expressed = reader.rows(
        "select count(*) from woken_loci where run_id = ? and expressed_id <= ?", last
    )[0][0]
    return dict(zip(FATES, (expressed, dormant, silent - expressed - dormant), strict=True))


def mutations(reader: Reader, only: set[tuple[int, int]] | None = None) -> Iterator[Mutation]:
    """All in the order of their births, or just those at these (individual, locus)."""
    dormant, run, last = _dormant(reader), reader.record.id, reader.record.individuals
    among = "> 0" if only is None else f"in ({', '.join(str(id) for id, _ in [(0, 0), *only])})"
    fitness = "(select fitness from individuals f where f.run_id = a.run_id and f.id = {})"
    parent = "(select parent_id from births e where e.run_id = a.run_id and e.id = a.expressed_id)"
    # Both stream in the same order, so neither has to fit in memory.
    _, born = reader.database.query(f"""
        select m.individual_id, b.generation, m.locus, m.old_value, m.new_value
        from mutations m cross join births b
        where m.run_id = {run} and m.individual_id {among} and m.individual_id <= {last}
            and not m.coding and b.run_id = m.run_id and b.id = m.individual_id
        order by m.individual_id, m.locus""")
    _, woken = reader.database.query(f"""
        select mutated_id, locus, expressed_id, generation, expressed_locus, operator,
            dormant_generations, {fitness.format(parent)}, {fitness.format("a.expressed_id")}
        from activations a where run_id = {run} and mutated_id {among} and expressed_id <= {last}
        order by mutated_id, locus""")
    waking = next(woken, None)
    for number, row in enumerate(born):
        key = (row[0], row[2])
        if not number % 10_000:
            reader.progress(row[0] / last)
        if waking and waking[:2] == key:
            found, waking = Mutation(*(*row, "expressed", *waking[2:])), next(woken, None)
        else:
            alive = row[0] * reader.genome.length + row[2] in dormant
            found = Mutation(*(*row, "dormant" if alive else "lost"))
        if only is None or key in only:
            yield found
