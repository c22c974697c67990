"""From rows back to births, operations and exits, a stretch of generations at a time."""

from collections.abc import Iterator, Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from sqlalchemy import Column, Select, Table, bindparam, exists, func, select

from evodb.arrays import Array, Ints, first_true, ranges, starts
from evodb.errors import DamageError
from evodb.events import LISTING_EFFECTS, PARTNER, ROW, Brood, Effect, Operations, Round
from evodb.settings import MAX_POPULATION
from evodb.state import State
from evodb.store import schema
from evodb.store.columns import Blobs, in_order
from evodb.store.reader import Reader
from evodb.store.rows import entry_type, founder_checksums
from evodb.store.schema import of_run
from evodb.store.sharing import DamagedGenome

_STRETCH_INDIVIDUALS, _STRETCH_LOCI, _STRETCH_ROUNDS = 20_000, 4_000_000, 2000
_BIRTH = ("id", "generation", "parent_id", "second_parent_id", "checksum", "genome")

# The columns of `edits` that make `Operations.sites`, in its order.
SITE = ("individual_id", "partner_id", "start", "stop", "target", "boundary", "expressed")

_BORN_IN = select(func.max(schema.rounds.c.generation)).where(
    of_run(schema.rounds), schema.rounds.c.first_id <= bindparam("individual")
)
_LAST_BORN = select(func.max(schema.births.c.id)).where(of_run(schema.births))
_ANNOTATIONS = select(schema.birth_annotations).where(
    of_run(schema.birth_annotations),
    schema.birth_annotations.c.individual_id.between(bindparam("low"), bindparam("high")),
)


class Span(NamedTuple):
    """The ids of one brood."""

    generation: int
    first_id: int
    size: int


def read(
    reader: Reader, table: str, names: Sequence[str], low: int, high: int, closed_only: bool = False
) -> dict[str, Any]:
    """Columns of the rows whose key, the first of `names`, is from `low` to `high`.

    `closed_only` leaves out generations after the reader's record.
    """
    statement = _range_of(table, tuple(names), closed_only)
    return reader.columns(statement, low=int(low), high=int(high), last=reader.record.generation)


@cache
def _range_of(name: str, names: tuple[str, ...], closed_only: bool) -> Select[Any]:
    table: Table = schema.metadata.tables[name]
    inside = table.c[names[0]].between(bindparam("low"), bindparam("high"))
    statement = select(*(table.c[each] for each in names)).where(of_run(table), inside)
    return statement.where(table.c.generation <= bindparam("last")) if closed_only else statement


def stretches(reader: Reader, first: int, last: int) -> Iterator[list[Round]]:
    """The rounds of generations `first` to `last`, in groups that fit in memory."""
    limit = min(_STRETCH_INDIVIDUALS, _STRETCH_LOCI // reader.genome.length)
    group: list[Round] = []
    for start in range(first, last + 1, _STRETCH_ROUNDS):
        for closed in reader.rounds(start, min(start + _STRETCH_ROUNDS - 1, last)):
            if group and closed.generation > group[-1].generation:
                individuals = closed.first_id - group[0].first_id
                if individuals >= limit or len(group) >= _STRETCH_ROUNDS:
                    yield group
                    group = []
            group.append(closed)
    if group:
        yield group


def genomes_between(reader: Reader, low: int, high: int) -> Iterator[tuple[int, Array]]:
    """The genomes of individuals `low` to `high`, in groups, each with its first id."""
    size = max(1, min(_STRETCH_INDIVIDUALS, _STRETCH_LOCI // reader.genome.length))
    for first in range(low, high + 1, size):
        ids = np.arange(first, min(first + size, high + 1))
        births = in_order(read(reader, "births", _BIRTH, first, ids[-1]), "id")
        yield first, _genomes(reader, births, ids, births["generation"])


def damage(reader: Reader, individual: int, problem: str) -> DamageError:
    """The error for an individual whose generation is not at hand."""
    ((generation,),) = reader.rows(_BORN_IN, individual=int(individual))
    return DamageError(generation or 0, int(individual), problem)


def _operation_batches(reader: Reader, low: int, high: int) -> list[Operations]:
    """The operations on individuals `low` to `high`, by step, with ids for rows and partners."""
    edits = in_order(read(reader, "edits", (*SITE, "step", "data"), low, high), "individual_id")
    sites, batches = np.column_stack([edits[name] for name in SITE]), []
    for step in np.unique(edits["step"]).tolist():
        rows = (edits["step"] == step).nonzero()[0]
        batches.append(unpacked(reader, step, sites[rows], edits["data"].take(rows)))
    return batches


def unpacked(reader: Reader, step: int, sites: Ints, data: Blobs) -> Operations:
    """Operations from their sites and their stored data."""
    if step not in reader.steps:
        raise damage(reader, sites[0, ROW], f"it has an operation of the unknown step {step}")
    effect, genome = reader.steps[step].effect, reader.genome
    entry, mask_bytes = entry_type(effect, genome), (genome.length + 7) // 8
    if effect in LISTING_EFFECTS:
        misfits = data.lengths % entry.itemsize != 0
    else:
        misfits = data.lengths != (mask_bytes if effect == Effect.MASK else 0)
    if (row := first_true(misfits)) is not None:
        raise damage(reader, sites[row, ROW], "the data of its operation has the wrong length")
    operations = Operations(effect, sites, step=step)
    if effect in LISTING_EFFECTS:
        entries = data.flat().view(entry)
        operations.offsets = starts(data.lengths // entry.itemsize)
        operations.loci = entries["locus"].astype(np.int64)
        operations.values = entries["value"].astype(genome.dtype)
        if effect == Effect.MAP:
            operations.sources = entries["source"].astype(np.int64) - 1
    elif effect == Effect.MASK:
        operations.masks = data.flat().reshape(len(sites), mask_bytes).copy()
    return operations


def broods(reader: Reader, spans: list[Span]) -> list[Brood]:
    """Consecutive broods, with their genomes as stored and without their annotations."""
    generations, firsts, sizes = np.array(spans).T
    low, high = int(firsts[0]), int(firsts[-1] + sizes[-1] - 1)
    births = in_order(read(reader, "births", _BIRTH, low, high), "id")
    genomes = _genomes(reader, births, np.arange(low, high + 1), generations.repeat(sizes))
    links = read(reader, "further_parents", ("child_id", "parent_id"), low, high)
    links = in_order(links, "child_id", "parent_id")
    further = np.column_stack((links["child_id"], links["parent_id"]))
    edges = np.append(firsts, high + 1)
    cuts, found = links["child_id"].searchsorted(edges).tolist(), []
    for k, span in enumerate(spans):
        rows = slice(span.first_id - low, span.first_id - low + span.size)
        brood = Brood(
            span.generation,
            span.first_id,
            parent_ids=births["parent_id"][rows],
            genomes=genomes[rows],
            operations=[],
            second_parent_ids=births["second_parent_id"][rows],
            further_parents=further[cuts[k] : cuts[k + 1]],
        )
        found.append(brood)
    for batch in _operation_batches(reader, low, high):
        _share_out(batch, found, edges)
    return found


def _share_out(batch: Operations, broods: list[Brood], edges: Ints) -> None:
    """Give each brood its part of one step's operations, with rows in place of ids."""
    cuts = batch.sites[:, ROW].searchsorted(edges).tolist()
    first = edges[:-1].repeat(np.diff(cuts))
    partner = batch.sites[:, PARTNER].copy()
    donors = (partner > 0) & (partner < first)
    batch.sites[:, ROW] -= first
    # A donor stands in the row after its only child.
    batch.sites[:, PARTNER] = np.where(donors, 1, np.where(partner, partner - first, -1))
    for k, brood in enumerate(broods):
        if cuts[k] < cuts[k + 1]:
            brood.operations.append(batch[cuts[k] : cuts[k + 1]])
            if len(brood.parent_ids) == 1 and donors[cuts[k]]:
                brood.parent_ids = np.append(brood.parent_ids, partner[cuts[k]])


def _genomes(reader: Reader, births: dict[str, Any], ids: Ints, generations: Ints) -> Array:
    genome, stored = reader.genome, births["genome"]
    if len(births["id"]) != len(ids):
        raise damage(reader, np.setdiff1d(ids, births["id"])[0], "its birth is missing")
    if not len(ids):
        return np.empty((0, genome.length), genome.dtype)
    if (row := first_true(births["generation"] != generations)) is not None:
        raise damage(reader, ids[row], "its birth has the wrong generation")
    try:
        packed = reader.packed(ids, stored)
    except DamagedGenome as error:
        raise damage(reader, error.individual, "its genome has the wrong length or genes") from None
    changed = founder_checksums(packed, births["parent_id"]) != births["checksum"]
    if (row := first_true(changed)) is not None:
        raise damage(reader, ids[row], "this founder's genome does not match its checksum")
    return genome.unpack(packed)


def annotate(reader: Reader, broods: list[Brood]) -> None:
    """Give consecutive broods their annotations."""
    if not reader.database.has(schema.birth_annotations):
        return
    firsts = [brood.first_id for brood in broods]
    high = firsts[-1] + len(broods[-1].genomes) - 1
    rows = reader.rows(_ANNOTATIONS, low=firsts[0], high=high)
    places = np.searchsorted(firsts, [row.individual_id for row in rows], "right") - 1
    for place, (_, individual, name, value) in zip(places.tolist(), rows, strict=True):
        brood = broods[place]
        if name not in brood.annotations:
            brood.annotations[name] = np.full(len(brood.genomes), np.nan)
        brood.annotations[name][individual - brood.first_id] = value


def last_born(reader: Reader) -> int:
    ((last,),) = reader.rows(_LAST_BORN)
    return int(last or 0)


def open_brood(reader: Reader, state: State) -> Brood:
    """Those who were born after `state`, who may be none."""
    size = min(max(last_born(reader) + 1 - state.next_id, 0), MAX_POPULATION)
    found = broods(reader, [Span(state.generation + 1, state.next_id, size)])
    annotate(reader, found)
    return found[0]


def moves(reader: Reader, first: int, last: int) -> tuple[dict[int, Ints], dict[int, Ints]]:
    """By generation, the ids that left the population, and those that returned to it."""
    stays = read(reader, "stays", ("exited", "first_id", "last_id"), first, last)
    stays = in_order(stays, "exited", "first_id")
    counts = (stays["last_id"] - stays["first_id"] + 1).clip(0, 2 * MAX_POPULATION)
    exits = stays["exited"].repeat(counts), ranges(stays["first_id"], counts)
    return _grouped(*exits, first, last), _ids_by_generation(reader, "returns", first, last)


def arrivals(reader: Reader, first: int, last: int) -> dict[int, Ints]:
    """By generation, the ids whose scores an asynchronous run took in."""
    if not any(rules.is_asynchronous for rules in reader.all_rules):
        return {}
    return _ids_by_generation(reader, "arrivals", first, last)


def _ids_by_generation(reader: Reader, table: str, first: int, last: int) -> dict[int, Ints]:
    names = ("generation", "individual_id")
    rows = in_order(read(reader, table, names, first, last), *names)
    return _grouped(rows["generation"], rows["individual_id"], first, last)


def _grouped(generations: Ints, ids: Ints, first: int, last: int) -> dict[int, Ints]:
    cuts = generations.searchsorted(np.arange(first, last + 2)).tolist()
    return {first + k: ids[cuts[k] : cuts[k + 1]] for k in range(last + 1 - first)}


def strays(reader: Reader, table: Table, last_id: int) -> bool:
    """Whether a table has rows of individuals after `last_id`, or of generations not yet closed."""
    by_generation = _first_key(table).name == table.info.get("generation")
    last = reader.record.generation
    if table.name in ("rounds", "stays", "arrivals"):  # an unviable draw has rows in these
        last = max(last, 0)
    low, high = (0, last) if by_generation else (1, last_id)
    return any(reader.rows(_outside(table), low=low, high=high)[0])


def _first_key(table: Table) -> Column[Any]:
    _, key, *_ = table.primary_key
    return key


@cache
def _outside(table: Table) -> Select[bool, bool]:
    rows, key = exists().where(of_run(table)), _first_key(table)
    return select(rows.where(key < bindparam("low")), rows.where(key > bindparam("high")))
