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
    SPANNING_EFFECTS,
    START,
    STOP,
    TARGET,
    VIOLATION,
    Brood,
    Closing,
    Detail,
    Effect,
    Operations,
    Results,
    has_score,
)
from evodb.genomes.base import Genome
from evodb.state import State
from evodb.store.columns import Blobs, Tables, by_column
from evodb.store.sharing import GeneStock
from evodb.store.weights import packed_weights

join = np.concatenate


class Attempts(NamedTuple):
    """Results, with the generation in which they came and the number of each attempt."""

    generation: int
    numbers: Ints
    results: Results


def entry_type(effect: Effect, genome: Genome) -> np.dtype[Any]:
    """How one listed locus of an operation is packed. A source is stored plus one."""
    parts = [("locus", narrowest(genome.length - 1)), ("value", genome.stored_type)]
    if effect == Effect.MAP:
        parts.append(("source", narrowest(2 * genome.length)))
    return np.dtype(parts)


def founder_checksums(packed: Array, parent_ids: Ints) -> Ints:
    """No operation can rebuild a founder, so a checksum vouches for it. Others get 0."""
    checksums = np.zeros(len(packed), np.int64)
    for row in (parent_ids <= 0).nonzero()[0]:
        checksums[row] = crc32(packed[row].data) >> 1
    return checksums


def birth_rows(broods: Sequence[Brood], stock: GeneStock | None) -> Tables:
    """Of broods whose genomes are packed."""
    sizes = [len(brood.genomes) for brood in broods]
    parent_ids = join([brood.parent_ids[:size] for brood, size in zip(broods, sizes, strict=True)])
    packed = join([brood.genomes for brood in broods])
    further = join([brood.further_parents for brood in broods])
    births = {
        "id": broods[0].first_id + np.arange(len(packed)),
        "generation": np.repeat([brood.generation for brood in broods], sizes),
        "parent_id": parent_ids,
        "second_parent_id": join([brood.second_parent_ids for brood in broods]),
        "checksum": founder_checksums(packed, parent_ids),
        "genome": stock.shared(broods[0].first_id, packed) if stock else Blobs.of_rows(packed),
    }
    parents = dict(zip(("child_id", "parent_id"), further.T, strict=True))
    return {"births": births, "further_parents": parents, **_annotation_rows(broods)}


def _annotation_rows(broods: Sequence[Brood]) -> Tables:
    noted = [(brood, name) for brood in broods for name in sorted(brood.annotations)]
    if not noted:
        return {}
    ids = join([brood.ids for brood, _ in noted])
    names = np.array([name for _, name in noted], object)
    names = names.repeat([len(brood.genomes) for brood, _ in noted])
    values = join([brood.annotations[name] for brood, name in noted])
    order = ids.argsort(kind="stable")
    order = order[~np.isnan(values[order])]
    columns = {"individual_id": ids[order], "name": names[order].tolist(), "value": values[order]}
    return {"birth_annotations": columns}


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
    if effect in SPANNING_EFFECTS:
        return np.empty(0, np.uint8), np.zeros(count, np.int64)
    if effect == Effect.MASK:
        masks = join([batch.masks for batch in batches])
        return masks.ravel(), np.full(count, masks.shape[1])
    entries = np.empty(sum(len(batch.loci) for batch in batches), entry_type(effect, genome))
    entries["locus"] = join([batch.loci for batch in batches])
    entries["value"] = join([batch.values for batch in batches])
    if effect == Effect.MAP:
        entries["source"] = join([batch.sources for batch in batches]) + 1
    # Each batch has one more offset than operations, so there is a seam after each.
    seams = np.cumsum([len(batch.offsets) for batch in batches[:-1]], dtype=np.int64) - 1
    lengths: Ints = np.delete(np.diff(join([batch.offsets for batch in batches])), seams)
    return entries.view(np.uint8), lengths * entries.itemsize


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
        "microseconds": np.ceil(seconds * 1e6).astype(np.int64),  # 0 means that nothing was called
        "weights": packed_weights(scores[:, FITNESS + objectives :]),
    }
    scored, further = has_score(statuses), objectives - 1
    others = {
        "individual_id": ids[scored].repeat(further),
        "generation": generations[scored].repeat(further),
        "objective": np.tile(np.arange(1, objectives), int(scored.sum())),
        "value": scores[scored, FITNESS + 1 : FITNESS + objectives].ravel(),
    }
    messages, measurements, details = [], [], []
    for generation, numbers, results in batches:
        if results.messages:
            number = dict(zip(results.ids.tolist(), numbers.tolist(), strict=True))
            messages += [
                (id, generation, number[id], text) for id, text in results.messages.items()
            ]
        measurements += [(id, generation, name, value) for id, name, value in results.measurements]
        details += [(generation, *each) for each in results.details]
    return {
        "attempts": attempts,
        "further_objectives": others,
        "messages": by_column(("individual_id", "generation", "attempt", "message"), messages),
        "measurements": by_column(("individual_id", "generation", "name", "value"), measurements),
        "attempt_details": by_column(("generation", *Detail._fields), details),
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
        "arrivals": listed([closing.arrivals for closing in closings]),
        "fronts": listed([closing.front for closing in closings]),
    }
    return tables | _mutation_rows(closings, genome) if genome.has_silent_loci else tables


def _mutation_rows(closings: Sequence[Closing], genome: Genome) -> Tables:
    individual, locus, step, old, new, coding = join([each.mutations for each in closings]).T
    loci = locus.astype(np.int64)
    old_codes, new_codes = genome.value_codes(loci, old), genome.value_codes(loci, new)
    mutated = {
        "individual_id": individual.astype(np.int64),
        "locus": loci,
        "step": step.astype(np.int64),
        "coding": coding.astype(np.int64),
        "old_code": old_codes,
        "new_code": new_codes,
        "old_constant": np.where(old_codes < 0, old, np.nan),
        "new_constant": np.where(new_codes < 0, new, np.nan),
    }
    names = ("expressed_id", "expressed_locus", "mutated_id", "locus", "step")
    activations = join([closing.activations for closing in closings])
    return {"mutated_loci": mutated, "woken_loci": dict(zip(names, activations.T, strict=True))}


def state_rows(state: State) -> Tables:
    """The rows that stand for the present, and are replaced as the run goes on."""
    members = id_ranges(state.population.ids, entered=state.population.entered)
    return {"members": members, "checkpoints": {"state": [state.dump()]}}
