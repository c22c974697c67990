"""Trade-offs: between several objectives, or between a formula's accuracy and its size."""

import logging
from collections.abc import Sequence

import numpy as np

from evodb.audit.answers import Rows
from evodb.audit.individuals import Individual, load
from evodb.audit.states import state_as_opened
from evodb.errors import EvodbError
from evodb.floats import as_floats
from evodb.store import summaries
from evodb.store.fronts import whole_front
from evodb.store.reader import Reader


def front(reader: Reader, generation: int | None = None) -> Rows[Individual]:
    """With several objectives, the feasible individuals that no other dominates, best first by the
    first objective: distinct ones of the whole run, or else a generation's members. For a table,
    the whole run's best formula of each size that beats all smaller ones, smallest first."""
    rules = reader.rules(generation)
    if rules.recipe and generation is None:
        losses, ids = state_as_opened(reader).front.T
        improves = losses < np.minimum.accumulate(np.append(np.inf, losses))[:-1]
        return load(reader, ids[improves].astype(np.int64))
    if len(rules.ranking.signs) == 1:
        raise EvodbError("a generation has a front only when there are several objectives")
    if generation is None:
        members = load(reader, whole_front(reader))
    else:
        reader.require_generation(generation)
        members = load(reader, summaries.front_ids(reader, generation), generation)
    return Rows(sorted(members, key=lambda each: tuple(rules.ranking.signs * each.fitness)))


def hypervolume(reader: Reader, reference: Sequence[float], generation: int | None = None) -> float:
    """The volume that a front dominates, up to a reference point in the user's own units.

    Where the exact volume would take long it is estimated, and a warning says so.
    """
    from evodb.audit import volumes  # moocore is slow to import

    signs = reader.rules(generation).ranking.signs
    corner = as_floats(reference, "the reference values")
    if len(signs) == 1 or corner.shape != signs.shape or not np.isfinite(corner).all():
        raise EvodbError("a hypervolume needs several objectives, and a reference value for each")
    points = np.reshape([each.fitness for each in front(reader, generation)], (-1, len(signs)))
    sides = np.unique((corner - points) * signs, axis=0)
    sides = sides[(sides > 0).all(axis=1)]
    if len(sides) <= 1:
        return float(sides.prod(axis=1).sum())
    if volumes.can_be_exact(sides):
        return volumes.exact_volume(sides)
    logging.getLogger("evodb").warning(
        "The hypervolume is an estimate: %d points in %d objectives are too many to be exact.",
        *sides.shape,
    )
    return volumes.estimated_volume(sides)
