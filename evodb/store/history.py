"""From rows back to events, a stretch of generations at a time."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from evodb.arrays import Array, Floats, Ints, ranges, starts
from evodb.events import (
    FITNESS,
    PARTNER,
    POLE,
    ROW,
    SIZE,
    VIOLATION,
    Brood,
    Effect,
    Operations,
    Round,
    Status,
)
from evodb.store.database import Blobs
from evodb.store.reader import DamageError, Reader
from evodb.store.rows import entry_type, founder_checksums

_STRETCH = 20_000  # individuals, or fewer if they are long
_BIRTHS = ("id", "generation", "parent_id", "second_parent_id", "checksum")
_EDITS = ("individual_id", "partner_id", "start", "stop", "target", "boundary", "expressed", "step")
_ATTEMPTS = ("individual_id", "generation", "attempt", "status", "size", "pole")


def read(
    reader: Reader, table: str, kinds: Mapping[str, type], low: int, high: int
) -> dict[str, Any]:
    """Columns of the rows whose key, the first of `kinds`, is from `low` to `high`."""
    key = next(iter(kinds))
    source = f"{table} where run_id = ? and {key} between ? and ?"
    return reader.database.columns(kinds, source, reader.record.id, low, high)


def in_order(columns: dict[str, Any], *keys: str) -> dict[str, Any]:
    """The rows sorted by `keys`, as they nearly always are already."""
    rising, level = False, True
    for key in keys:
        steps = np.diff(columns[key])
        rising, level = rising | (level & (steps > 0)), level & (steps == 0)
    if np.all(rising | level):
        return columns
    order = np.lexsort([columns[key] for key in reversed(keys)])
    return {name: column.take(order) for name, column in columns.items()}


def stretches(reader: Reader, first: int, last: int) -> Iterator[list[Round]]:
    """The rounds of generations `first` to `last`, in groups that fit in memory."""
    limit = min(_STRETCH, 4_000_000 // reader.genome.length)
    group: list[Round] = []
    for start in range(first, last + 1, 2000):
        for closed in reader.rounds(start, min(start + 1999, last)):
            full = group and (closed.first_id - group[0].first_id >= limit or len(group) >= 2000)
            if full and closed.generation > group[-1].generation:
                yield group
                group = []
            group.append(closed)
    if group:
        yield group


def operation_batches(reader: Reader, low: int, high: int) -> list[Operations]:
    """The operations on individuals `low` to `high`, by step, with ids for rows and partners."""
    edits = read(reader, "edits", dict.fromkeys(_EDITS, int) | {"data": bytes}, low, high)
    edits = in_order(edits, "individual_id")
    sites, batches = np.column_stack([edits[name] for name in _EDITS[:-1]]), []
    for step in np.unique(edits["step"]).tolist():
        rows = (edits["step"] == step).nonzero()[0]
        batches.append(unpacked(reader, step, sites[rows], edits["data"].take(rows)))
    return batches


def _damage(reader: Reader, individual: int, problem: str) -> DamageError:
    sql = "select max(generation) from rounds where run_id = ? and first_id <= ?"
    return DamageError(reader.rows(sql, int(individual))[0][0], int(individual), problem)


def unpacked(reader: Reader, step: int, sites: Ints, data: Blobs) -> Operations:
    """Operations from their sites and their stored data."""
    if step not in reader.steps:
        raise _damage(reader, sites[0, ROW], f"it has an operation of the unknown step {step}")
    operations = Operations(reader.steps[step].effect, sites, step=step)
    kind, width = entry_type(operations.effect, reader.genome), -(-reader.genome.length // 8)
    listed = operations.effect > Effect.MASK
    whole = data.lengths == width * (operations.effect == Effect.MASK)
    for row in (data.lengths % kind.itemsize if listed else ~whole).nonzero()[0]:
        raise _damage(reader, sites[row, ROW], "the data of its operation has the wrong length")
    if listed:
        entries = data.flat().view(kind)
        operations.offsets = starts(data.lengths // kind.itemsize)
        operations.loci = entries["locus"].astype(np.int64)
        operations.values = entries["value"].astype(reader.genome.dtype)
        if operations.effect == Effect.MAP:
            operations.sources = entries["source"].astype(np.int64) - 1
    elif operations.effect == Effect.MASK:
        operations.masks = data.flat().reshape(len(sites), width).copy()
    return operations


def broods(reader: Reader, spans: list[tuple[int, int, int]]) -> list[Brood]:
    """The broods of consecutive (generation, first id, size), with their genomes as stored."""
    generations, firsts, sizes = np.array(spans).T
    low, high = int(firsts[0]), int(firsts[-1] + sizes[-1] - 1)
    births = read(reader, "births", dict.fromkeys(_BIRTHS, int) | {"genome": bytes}, low, high)
    births = in_order(births, "id")
    genomes = _genomes(reader, births, np.arange(low, high + 1), generations.repeat(sizes))
    links = read(reader, "further_parents", {"child_id": int, "parent_id": int}, low, high)
    further = np.column_stack(list(in_order(links, "child_id", "parent_id").values()))
    edges = np.append(firsts, high + 1)
    cuts, found = further[:, 0].searchsorted(edges).tolist(), []
    for k, (generation, first, size) in enumerate(spans):
        rows = slice(first - low, first - low + size)
        parents = births["second_parent_id"][rows], further[cuts[k] : cuts[k + 1]]
        found.append(
            Brood(generation, first, births["parent_id"][rows], genomes[rows], [], *parents)
        )
    for batch in operation_batches(reader, low, high):
        cuts = batch.sites[:, ROW].searchsorted(edges).tolist()
        first = firsts.repeat(np.diff(cuts))
        partner = batch.sites[:, PARTNER].copy()
        donors = (partner > 0) & (partner < first)
        batch.sites[:, ROW] -= first
        batch.sites[:, PARTNER] = np.where(donors, 1, np.where(partner, partner - first, -1))
        for k, brood in enumerate(found):
            if cuts[k] < cuts[k + 1]:
                brood.operations.append(batch[cuts[k] : cuts[k + 1]])
                if len(brood.parent_ids) == 1 and donors[cuts[k]]:
                    brood.parent_ids = np.append(brood.parent_ids, partner[cuts[k]])
    return found


def _genomes(reader: Reader, births: dict[str, Any], ids: Ints, generations: Ints) -> Array:
    genome, stored = reader.genome, births["genome"]
    if len(births["id"]) != len(ids):
        raise _damage(reader, np.setdiff1d(ids, births["id"])[0], "its birth is missing")
    width = genome.pack(np.zeros((1, genome.length), genome.dtype)).shape[1]
    for row in ((stored.lengths != width) | (births["generation"] != generations)).nonzero()[0]:
        raise _damage(reader, ids[row], "its birth has the wrong generation or length of genome")
    packed = stored.flat().reshape(len(ids), width)
    for row in (founder_checksums(packed, births["parent_id"]) != births["checksum"]).nonzero()[0]:
        raise _damage(reader, ids[row], "this founder's genome does not match its checksum")
    return genome.unpack(packed) if len(ids) else np.empty((0, genome.length), genome.dtype)


@dataclass(slots=True)
class LatestAttempts:
    """The last attempt at each of some individuals in one generation."""

    ids: Ints
    attempts: Ints
    statuses: Ints
    scores: Floats

    def __getitem__(self, rows: Array) -> "LatestAttempts":
        return LatestAttempts(*(getattr(self, name)[rows] for name in self.__slots__))

    def __add__(self, other: "LatestAttempts") -> "LatestAttempts":
        pairs = ((getattr(self, name), getattr(other, name)) for name in self.__slots__)
        return LatestAttempts(*map(np.concatenate, pairs))


def verdicts(reader: Reader, low: int, high: int) -> dict[int, LatestAttempts]:
    """By generation, every scoring of individuals `low` to `high`."""
    kinds = dict.fromkeys(_ATTEMPTS, int) | {"fitness": float, "violation": float, "weights": bytes}
    found = in_order(read(reader, "attempts", kinds, low, high), "generation", *_ATTEMPTS[:3:2])
    ids, generations, attempts, statuses = (found[name] for name in _ATTEMPTS[:4])
    last = np.ones(len(ids), bool)
    last[:-1] = (ids[1:] != ids[:-1]) | (generations[1:] != generations[:-1])
    for row in (attempts != np.where(np.roll(last, 1), 1, np.roll(attempts, 1) + 1)).nonzero()[0]:
        raise DamageError(int(generations[row]), int(ids[row]), "one of its attempts is missing")
    further = None
    by_generation = {}
    ends = [rules.generation for rules in reader.all_rules[1:]] + [np.inf]
    for rules, end in zip(reader.all_rules, ends, strict=True):
        rows = (last & (generations >= rules.generation) & (generations < end)).nonzero()[0]
        if not len(rows):
            continue
        objectives, weights = len(rules.ranking.signs), found["weights"].take(rows)
        for row in (weights.lengths != weights.lengths[0] // 8 * 8).nonzero()[0]:
            raise _damage(reader, ids[rows[row]], "its weights have the wrong length")
        scores = np.full((len(rows), FITNESS + objectives + weights.lengths[0] // 8), np.nan)
        for column, name in {
            VIOLATION: "violation",
            SIZE: "size",
            POLE: "pole",
            FITNESS: "fitness",
        }.items():
            scores[:, column] = found[name][rows]
        scores[:, FITNESS + objectives :] = weights.flat().copy().view("<f8").reshape(len(rows), -1)
        if objectives > 1:
            kinds = {"individual_id": int, "generation": int, "objective": int, "value": float}
            further = further or read(reader, "further_objectives", kinds, low, high)
            further = in_order(further, "generation", "individual_id", "objective")
            mine = (further["generation"] >= rules.generation) & (further["generation"] < end)
            scored = statuses[rows] <= Status.CACHED
            if mine.sum() != scored.sum() * (objectives - 1):
                raise _damage(reader, low, "an objective's value is missing, here or soon after")
            values = further["value"][mine].reshape(-1, objectives - 1)
            scores[scored, FITNESS + 1 : FITNESS + objectives] = values
        columns = ids[rows], attempts[rows], statuses[rows], scores
        numbers, cuts = np.unique(generations[rows], return_index=True)
        for number, start, stop in zip(numbers.tolist(), cuts, [*cuts[1:], len(rows)], strict=True):
            by_generation[number] = LatestAttempts(*(column[start:stop] for column in columns))
    return by_generation


def moves(reader: Reader, first: int, last: int) -> tuple[dict[int, Ints], dict[int, Ints]]:
    """By generation, the ids that left the population, and those that returned to it."""
    stays = read(
        reader, "stays", dict.fromkeys(("exited", "first_id", "last_id"), int), first, last
    )
    stays = in_order(stays, "exited", "first_id")
    counts = (stays["last_id"] - stays["first_id"] + 1).clip(0, 2_000_000)
    returns = read(reader, "returns", {"generation": int, "individual_id": int}, first, last)
    returns = in_order(returns, "generation", "individual_id")

    def grouped(generations: Ints, ids: Ints) -> dict[int, Ints]:
        cuts = generations.searchsorted(np.arange(first, last + 2)).tolist()
        return {first + k: ids[cuts[k] : cuts[k + 1]] for k in range(last + 1 - first)}

    exits = grouped(stays["exited"].repeat(counts), ranges(stays["first_id"], counts))
    return exits, grouped(returns["generation"], returns["individual_id"])
