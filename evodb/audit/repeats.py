"""A run as one trial of an experiment: how its best score went, and whether it succeeded."""

from dataclasses import dataclass, field

import numpy as np

from evodb.arrays import Floats, Ints
from evodb.store import summaries
from evodb.store.reader import Reader


@dataclass(frozen=True)
class Trial:
    """`best_fitness` is None without a feasible score, and `success` without a target.

    Evaluations count to the end of a generation, and a fork's include those that it inherited.
    """

    run: str
    seed: int
    status: str
    target: float | None
    success: bool | None
    best_fitness: float | None
    evaluations: int
    evaluations_to_target: int | None
    diversity: float | None
    _spent: Ints = field(repr=False)
    _losses: Floats = field(repr=False)

    def losses_at(self, evaluations: Ints) -> Floats:
        """The champion's score, to minimise; inf while there is none, and level after the end."""
        return np.append(np.inf, self._losses)[self._spent.searchsorted(evaluations, "right")]


def trial(reader: Reader, target: float | None) -> Trial:
    """Without `target`, success is the run's own target_fitness or a perfect score."""
    record, ranking = reader.record, reader.rules().ranking
    sign = float(ranking.signs[0])
    rows = summaries.feasible_progress(reader)
    spent = np.array([row.evaluations for row in rows], np.int64)
    losses = np.fmin(np.array([row.best for row in rows], float) * sign, np.inf)
    goals = [(target, 0.0)]
    if target is None:
        goals = [(reader.settings.stop.target_fitness, 0.0), (ranking.ideal, ranking.tolerance)]
    bar, target = max(
        ((goal * sign + slack, goal) for goal, slack in goals if goal is not None),
        default=(-np.inf, None),
    )
    reached = spent[losses <= bar]
    evaluations, diversity, best = rows[-1] if rows else (0, None, None)
    changes = losses != np.append(np.nan, losses)[:-1]
    return Trial(
        run=record.name,
        seed=record.seed,
        status=record.status,
        target=target,
        success=None if target is None else bool(len(reached)),
        best_fitness=best,
        evaluations=evaluations,
        evaluations_to_target=int(reached[0]) if len(reached) else None,
        diversity=diversity,
        _spent=spent[changes],
        _losses=losses[changes],
    )
