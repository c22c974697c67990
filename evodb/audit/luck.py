"""What the best of a noisy run is worth, without the luck that made it the best."""

from typing import NamedTuple

import numpy as np

from evodb.store import lookups
from evodb.store.reader import Reader

_FEWEST, _MOST = 10, 200  # generations that are looked at, if a fifth of the run is more or fewer


class Estimate(NamedTuple):
    mean: float
    standard_error: float

    def __str__(self) -> str:
        return f"{self.mean:.4g} ± {self.standard_error:.2g}"


def expected_fitness(reader: Reader) -> Estimate | None:
    """The mean of the scores that the best of each recent generation got in the next one.

    The best is chosen for its score, which is thus too good. Its next score had no part in that
    choice. None unless the run rescores, and has one objective.
    """
    ranking = reader.rules().ranking
    if not ranking.settings.evolution.rescore or len(ranking.signs) > 1:
        return None
    first, last = reader.scored_from(), reader.record.generation
    span = min(max((last - first) // 5, _FEWEST), _MOST)
    rounds = reader.rounds(max(last - span, first), last - 1)
    retests = {(each.best_id, each.generation + 1) for each in rounds if each.best_id}
    rows = lookups.fitness_rows(reader, sorted({individual for individual, _ in retests}))
    scores = [
        row.fitness
        for row in rows
        if (row.individual_id, row.generation) in retests and row.fitness is not None
    ]
    if len(scores) < 2:
        return None
    return Estimate(float(np.mean(scores)), float(np.std(scores, ddof=1) / np.sqrt(len(scores))))
