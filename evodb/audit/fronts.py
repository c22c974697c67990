"""Trade-offs: between several objectives, or between a formula's accuracy and its size."""

from collections.abc import Sequence

import numpy as np

from evodb.audit.answers import Rows
from evodb.audit.individuals import Individual, load
from evodb.errors import EvodbError
from evodb.store.reader import Reader


def front(reader: Reader, generation: int | None = None) -> Rows[Individual]:
    """With several objectives, a generation's feasible members that no other dominates, best
    first by the first objective. For a table, the whole run's best formula of each size that
    beats all smaller ones, smallest first."""
    rules = reader.rules(generation)
    if rules.recipe and generation is None:
        losses, ids = reader.state().front.T
        improves = losses < np.minimum.accumulate(np.append(np.inf, losses))[:-1]
        return load(reader, ids[improves].astype(np.int64))
    if len(rules.ranking.signs) == 1:
        raise EvodbError("a generation has a front only when there are several objectives")
    generation = reader.record.generation if generation is None else generation
    reader.members(generation)  # refuses a generation that the run has not
    found = reader.rows(
        "select individual_id from fronts where run_id = ? and generation = ?", generation
    )
    members = load(reader, sorted(each for (each,) in found), generation)
    return Rows(sorted(members, key=lambda each: tuple(rules.ranking.signs * each.fitness)))


def hypervolume(reader: Reader, reference: Sequence[float], generation: int | None = None) -> float:
    """The volume that a front dominates, up to a reference point in the user's own units."""
    import moocore

    signs = reader.rules(generation).ranking.signs
    if len(signs) == 1 or len(reference) != len(signs):
        raise EvodbError("a hypervolume needs several objectives, and a reference value for each")
    points = np.array([each.fitness for each in front(reader, generation)])
    return float(moocore.hypervolume(points * signs, ref=signs * reference)) if len(points) else 0.0
