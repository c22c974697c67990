"""Trade-offs: between several objectives, or between a formula's accuracy and its size."""

import logging
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import compress

import numpy as np

from evodb.arrays import Floats
from evodb.audit.answers import Rows
from evodb.audit.individuals import Individual, load
from evodb.audit.models import Model
from evodb.audit.states import state_as_opened
from evodb.audit.uncertainty import expected_scores
from evodb.errors import EvodbError
from evodb.floats import as_floats
from evodb.gep.formula import Formula
from evodb.store import summaries
from evodb.store.fronts import whole_front
from evodb.store.reader import Reader
from evodb.tables.dataset import Dataset
lazy from evodb.audit import volumes

_MOST_FORMULAS = 12
_CLEAR = 0.02  # the share of its error by which a formula must beat a shorter one


def front(reader: Reader, generation: int | None = None) -> Rows[Individual]:
    """With several objectives, the feasible individuals that no other dominates, best first by the
    first objective: distinct ones of the whole run, or else a generation's members. For a table,
    the run's best, and a few formulas that clearly beat all shorter ones, shortest first."""
    rules = reader.rules(generation)
    if rules.recipe and generation is None:
        return _formulas(reader)
    if len(rules.ranking.signs) == 1:
        raise EvodbError("a generation has a front only when there are several objectives")
    if generation is None:
        members = load(reader, whole_front(reader))
    else:
        reader.require_generation(generation)
        members = load(reader, summaries.front_ids(reader, generation), generation)
    return Rows(sorted(members, key=lambda each: tuple(rules.ranking.signs * each.fitness)))


def _nodes(individual: Individual) -> int:
    return individual.formula.size if individual.formula else 0


def _formulas(reader: Reader) -> Rows[Individual]:
    ranking, best = reader.rules().ranking, reader.record.best_id
    losses, ids = state_as_opened(reader).front.T
    improves = losses < np.minimum.accumulate(np.append(np.inf, losses))[:-1]
    wanted = dict.fromkeys([*filter(None, [best]), *ids[improves].astype(np.int64).tolist()])

    def loss(each: Individual) -> float:
        """How far it is from a perfect score, if there is one."""
        distance = ranking.signs[0] * (each.fitness - (ranking.ideal or 0.0))
        return float(
            distance if ranking.ideal is None else max(distance, ranking.tolerance, 1e-300)
        )

    def gain(shorter: Individual, longer: Individual) -> float:
        return (loss(shorter) - loss(longer)) / (abs(loss(shorter)) or 1)

    kept: list[Individual] = []
    feasible = (it for it in load(reader, list(wanted)) if not it.violation or it.id == best)
    for each in sorted(feasible, key=lambda it: (_nodes(it), it.id != best, loss(it))):
        is_longer = not kept or _nodes(each) > _nodes(kept[-1])
        if each.id == best or (
            is_longer and (not kept or gain(min(kept, key=loss), each) > _CLEAR)
        ):
            kept.append(each)
    while len(kept) > _MOST_FORMULAS:
        steps = (place for place in range(1, len(kept)) if kept[place].id != best)
        del kept[min(steps, key=lambda place: gain(kept[place - 1], kept[place]))]
    # One that is longer than the best stays only if its gain should hold on new rows.
    winner = next((place for place, each in enumerate(kept) if each.id == best), len(kept))
    if kept[winner + 1 :] and (train := reader.dataset()):
        expected = [_held_out(Model(reader, each), train, None) for each in kept[winner:]]
        losses = ranking.signs[0] * np.array(expected, float)
        is_worse = losses >= np.fmin.accumulate(np.append(np.nan, losses))[:-1]
        kept[winner:] = compress(kept[winner:], ~is_worse)
    return Rows(kept)


def _held_out(model: Model, train: Dataset, test: Dataset | None) -> float | None:
    with suppress(EvodbError):  # it may call a primitive whose code was not given
        if model.metric and test:
            return model.scores(test.inputs, test.target, test.weights)[model.metric.name]
        if model.metric:
            expected = expected_scores(model, train)[model.metric.name]
            return None if np.isnan(expected) else expected
    return None


@dataclass(frozen=True)
class FrontRow:
    """`held_out` is the fitness on the test rows or, if there are none, an estimate of it. It is
    None if it would take code of the user's."""

    id: int
    nodes: int
    fitness: float
    held_out: float | None
    is_estimate: bool
    formula: Formula


def front_rows(reader: Reader, members: Sequence[Individual]) -> Rows[FrontRow]:
    """`members` are the front of a run on a table."""
    train, test, rows = reader.dataset(), reader.dataset("test"), Rows[FrontRow](kind=FrontRow)
    assert train
    for each in members:
        model = Model(reader, each)
        held_out = _held_out(model, train, test)
        rows.append(
            FrontRow(each.id, _nodes(each), each.fitness, held_out, not test, model.formula)
        )
    return rows


def reference_point(reference: Sequence[float], objectives: int) -> Floats:
    corner = as_floats(reference, "the reference values")
    if objectives == 1 or corner.shape != (objectives,) or not np.isfinite(corner).all():
        raise EvodbError("a hypervolume needs several objectives, and a reference value for each")
    return corner


def hypervolume(members: Sequence[Individual], corner: Floats, signs: Floats) -> float:
    """The volume that a front dominates, up to a reference point in the user's own units.

    Where the exact volume would take long it is estimated, and a warning says so.
    """
    points = np.reshape([each.fitness for each in members], (-1, len(signs)))
    return volume_of((corner - points) * signs)


def volume_of(sides: Floats, quick: bool = False) -> float:
    """Of boxes with these sides and a common corner. If it is to be `quick`, as for a chart, an
    estimate is taken sooner, and without a warning."""
    sides = np.unique(sides[(sides > 0).all(axis=1)], axis=0)
    if len(sides) <= 1:
        return float(sides.prod(axis=1).sum())
    if volumes.can_be_exact(sides) and not (quick and sides.shape[1] > 5):
        return volumes.exact_volume(sides)
    if not quick:
        logging.getLogger("evodb").warning(
            "The hypervolume is an estimate: %d points in %d objectives are too many to be exact.",
            *sides.shape,
        )
    return volumes.estimated_volume(sides)
