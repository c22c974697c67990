"""From events to the columns of their tables."""

from collections.abc import Sequence
from typing import Any, NamedTuple
from zlib import crc32

import numpy as np

from evodb.arrays import NO_INTS, Array, Ints, narrowest
from evodb.events import (
    END,
    EXPRESSED,
    FITNESS,
    PARTNER,
    POLE,
    ROW,
    SIZE,
    START,
    STOP,
    TARGET,
    VIOLATION,
    Brood,
    Closing,
    Effect,
    Operations,
    Results,
    Status,
)
from evodb.genomes.base import Genome
from evodb.gep.chromosome import GEP
from evodb.store.database import Blobs, by_column

Tables = dict[str, dict[str, Any]]

join = np.concatenate


class Attempts(NamedTuple):
    """Results, with the generation in which they came and the number of each attempt."""

    generation: int
    numbers: Ints
    results: Results


def entry_type(effect: Effect, genome: Genome) -> np.dtype[Any]:
    """How one listed locus of an operation is packed. A source is stored plus one."""
    parts = [("locus", narrowest(genome.length - 1)), ("value", genome.stored_type)]
    return np.dtype(parts + [("source", narrowest(2 * genome.length))] * (effect == Effect.MAP))


def founder_checksums(packed: Array, parent_ids: Ints) -> Ints:
    """No operation can rebuild a founder, so a checksum vouches for it. Others get 0."""
    checksums = np.zeros(len(packed), np.int64)
    for row in (parent_ids <= 0).nonzero()[0]:
        checksums[row] = crc32(packed[row].data) >> 1
    return checksums


def birth_rows(broods: Sequence[Brood], genome: Genome) -> Tables:
    sizes = [len(brood.genomes) for brood in broods]
    parent_ids = join([brood.parent_ids[:size] for brood, size in zip(broods, sizes, strict=True)])
    packed = genome.pack(join([brood.genomes for brood in broods]))
    further = join([brood.further_parents for brood in broods])
    births = {
        "id": broods[0].first_id + np.arange(len(packed)),
        "generation": np.repeat([brood.generation for brood in broods], sizes),
        "parent_id": parent_ids,
        "second_parent_id": join([brood.second_parent_ids for brood in broods]),
        "checksum": founder_checksums(packed, parent_ids),
        "genome": Blobs.of_rows(packed),
    }
    parents = {"child_id": further[:, 0], "parent_id": further[:, 1]}
    return {"births": births, "further_parents": parents}


def operation_rows(broods: Sequence[Brood], genome: Genome) -> Tables:
    by_step: dict[int, list[tuple[Brood, Operations]]] = {}
    for brood in broods:
        for operations in brood.operations:
            by_step.setdefault(operations.step, []).append((brood, operations))
    if not by_step:
        return {}
    batches = [batch for step in sorted(by_step) for batch in by_step[step]]
    sites = join([operations.sites for _, operations in batches])
    facts = [
        # A partner past the last child is the donor.
        (brood.first_id, len(brood.genomes), brood.parent_ids.item(-1), operations.step)
        for brood, operations in batches
    ]
    counts = [len(operations.sites) for _, operations in batches]
    first_id, size, donor, step = np.array(facts).T.repeat(counts, axis=1)
    partner = sites[:, PARTNER]
    partner = np.where(partner < 0, 0, np.where(partner < size, first_id + partner, donor))
    packed = [_packed([each for _, each in by_step[step]], genome) for step in sorted(by_step)]
    data = Blobs.joined(*map(join, zip(*packed, strict=True)))
    ids = first_id + sites[:, ROW]
    order = ids.argsort(kind="stable")
    edits = {"individual_id": ids[order], "step": step[order], "partner_id": partner[order]}
    places = {
        "start": START,
        "stop": STOP,
        "target": TARGET,
        "boundary": END,
        "expressed": EXPRESSED,
    }
    edits |= {name: sites[order, column] for name, column in places.items()}
    return {"edits": {**edits, "data": data.take(order)}}


def _packed(batches: list[Operations], genome: Genome) -> tuple[Array, Ints]:
    """The data of one step's operations, and how many bytes of it belong to each."""
    effect, count = batches[0].effect, sum(len(batch.sites) for batch in batches)
    if effect < Effect.MASK:
        return np.empty(0, np.uint8), np.zeros(count, np.int64)
    if effect == Effect.MASK:
        masks = join([batch.masks for batch in batches])
        return masks.ravel(), np.full(count, masks.shape[1])
    entries = np.empty(sum(len(batch.loci) for batch in batches), entry_type(effect, genome))
    entries["locus"] = join([batch.loci for batch in batches])
    entries["value"] = join([batch.values for batch in batches])
    if effect == Effect.MAP:
        entries["source"] = join([batch.sources for batch in batches]) + 1
    lengths = np.diff(join([batch.offsets for batch in batches]))  # negative between batches
    return entries.view(np.uint8), lengths[lengths > 0] * entries.itemsize


def attempt_rows(batches: Sequence[Attempts], objectives: int) -> Tables:
    ids = join([batch.results.ids for batch in batches])
    order = ids.argsort(kind="stable")
    counts = [len(batch.numbers) for batch in batches]
    ids, scores = ids[order], join([batch.results.scores for batch in batches])[order]
    generations = np.repeat([batch.generation for batch in batches], counts)[order]
    statuses = join([batch.results.statuses for batch in batches])[order]
    seconds = join([batch.results.seconds for batch in batches])[order]
    attempts = {
        "individual_id": ids,
        "generation": generations,
        "attempt": join([batch.numbers for batch in batches])[order],
        "status": statuses,
        "fitness": scores[:, FITNESS],
        "violation": scores[:, VIOLATION],
        "size": scores[:, SIZE].astype(np.int64),
        "pole": scores[:, POLE].astype(np.int64),
        "microseconds": (seconds * 1e6).astype(np.int64),
        "weights": Blobs.of_rows(scores[:, FITNESS + objectives :].astype("<f8")),
    }
    scored, further = statuses <= Status.CACHED, objectives - 1
    others = {
        "individual_id": ids[scored].repeat(further),
        "generation": generations[scored].repeat(further),
        "objective": np.tile(np.arange(1, objectives), int(scored.sum())),
        "value": scores[scored, FITNESS + 1 : FITNESS + objectives].ravel(),
    }
    messages, measurements = [], []
    for generation, numbers, results in batches:
        if results.messages:
            number = dict(zip(results.ids.tolist(), numbers.tolist(), strict=True))
            messages += [
                (id, generation, number[id], text) for id, text in results.messages.items()
            ]
        measurements += [(id, generation, name, value) for id, name, value in results.measurements]
    return {
        "attempts": attempts,
        "further_objectives": others,
        "messages": by_column(("individual_id", "generation", "attempt", "message"), messages),
        "measurements": by_column(("individual_id", "generation", "name", "value"), measurements),
    }


def id_ranges(ids: Ints, **alike: Ints) -> dict[str, Ints]:
    """Runs of consecutive ids that agree in each of `alike`."""
    edges = np.ones(len(ids) + 1, bool)
    edges[1:-1] = ids[1:] != ids[:-1] + 1
    for values in alike.values():
        edges[1:-1] |= values[1:] != values[:-1]
    first = edges[:-1]
    shared = {name: values[first] for name, values in alike.items()}
    return {"first_id": ids[first], "last_id": ids[edges[1:]], **shared}


def symbol_names(gep: GEP) -> list[str]:
    """What the codes of `mutated_loci` stand for: the symbols, then the Dc indices."""
    return gep.symbols + list(map(str, range(gep.constants)))


def closing_rows(closings: Sequence[Closing], genome: Genome) -> Tables:
    generations = [closing.round.generation for closing in closings]

    def listed(parts: list[Ints]) -> dict[str, Ints]:
        return {
            "generation": np.repeat(generations, list(map(len, parts))),
            "individual_id": join(parts),
        }

    exited, exits = listed([closing.exits for closing in closings]).values()
    entered = join([closing.entered for closing in closings])
    tables: Tables = {
        "stays": {"exited": NO_INTS} | id_ranges(exits, exited=exited, entered=entered),
        "returns": listed([closing.returns for closing in closings]),
        "fronts": listed([closing.front for closing in closings]),
    }
    if isinstance(genome, GEP):
        mutations = join([closing.mutations for closing in closings]).T
        whole = mutations.clip(-1, 2**53).astype(np.int64, order="C")  # constants may be huge
        individual, locus, step, old_code, new_code, coding = whole
        place = locus % genome.layout.gene_length
        constant = place >= genome.layout.constants_start
        shift = (place >= genome.layout.dc_start) * len(genome.symbols)
        tables["mutated_loci"] = {
            "individual_id": individual,
            "locus": locus,
            "step": step,
            "coding": coding,
            "old_code": np.where(constant, -1, old_code + shift),
            "new_code": np.where(constant, -1, new_code + shift),
            "old_constant": np.where(constant, mutations[3], 0),
            "new_constant": np.where(constant, mutations[4], 0),
        }
        names = ("expressed_id", "expressed_locus", "mutated_id", "locus", "step")
        activations = join([closing.activations for closing in closings])
        tables["woken_loci"] = dict(zip(names, activations.T, strict=True))
    return tables
