"""The front of a whole run, from all its stored scores."""

import numpy as np
lazy import moocore

from evodb.arrays import NO_INTS, Ints
from evodb.store import scores
from evodb.store.reader import Reader

_STRETCH = 100_000


def whole_front(reader: Reader) -> Ints:
    """The feasible individuals that no other dominates by its latest score under the latest
    fitness. Of those with one phenotype, only the first is given."""
    signs = reader.rules().ranking.signs
    ids, points = NO_INTS, np.empty((0, len(signs)))
    for low in range(1, reader.last_born + 1, _STRETCH):
        reader.progress(low / reader.last_born)
        high = min(low + _STRETCH - 1, reader.last_born)
        latest = scores.latest_scorings(reader, low, high)
        rows = latest["individual_id"] - low
        fitness, scored_in = np.full(high + 1 - low, np.nan), np.full(high + 1 - low, -1)
        fitness[rows], scored_in[rows] = latest["fitness"], latest["generation"]
        counts = (latest["violation"] == 0) & (latest["generation"] >= reader.scored_from())
        rows = rows[counts & ~np.isnan(latest["fitness"])]
        found = scores.objectives_of(reader, low, fitness, scored_in)[rows, : len(signs)] * signs
        ids, points = np.append(ids, rows + low), np.concatenate((points, found))
        if len(ids):
            kept = moocore.is_nondominated(points, keep_weakly=True)
            ids, points = ids[kept], points[kept]
    first_of_kind: dict[object, int] = {}
    for id, genome in zip(ids.tolist(), reader.genomes(ids), strict=True):
        first_of_kind.setdefault(reader.genome.identity(genome), id)
    return np.array(list(first_of_kind.values()), np.int64)
