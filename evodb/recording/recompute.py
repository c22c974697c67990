"""Score a run's individuals again during replay, and tell rounding from a real difference."""

from collections.abc import Callable

import numpy as np

from evodb.arrays import Flags, Floats, first_true
from evodb.errors import DamageError
from evodb.events import FITNESS, Status, Task, is_failure
from evodb.recording import platform
from evodb.recording.pending import open_task
from evodb.recording.replay import Replayed, ReplayedRound, replay
from evodb.store.reader import Reader

_SAME_MACHINE, _OTHER_MACHINE = 1e-9, 1e-6  # relative tolerances
# A formula such as sin(exp(40*x)) magnifies the last digit without bound, and so does the fit of
# nearly equal genes. A changed metric or table moves far more scores than this share.
_UNSTABLE_SHARE = 0.1


def recompute(reader: Reader, to: int | None, score: Callable[[Task], Floats]) -> Replayed:
    rescoring = _Rescoring(reader, score)
    result = replay(reader, to, rescoring.visit)
    if rescoring.unstable > _UNSTABLE_SHARE * rescoring.count:
        raise rescoring.first_unstable
    result.rescored, result.rounded = rescoring.count, rescoring.rounded
    return result


class _Rescoring:
    first_unstable: DamageError

    def __init__(self, reader: Reader, score: Callable[[Task], Floats]) -> None:
        self.reader, self.score = reader, score
        self.count = self.rounded = self.unstable = 0
        self.same_machine = platform.made_only_here(reader)
        self.on_table = reader.rules().recipe is not None

    def visit(self, replayed: ReplayedRound) -> None:
        reader, brood, attempts = self.reader, replayed.builder.brood, replayed.attempts
        generation, state = brood.generation, replayed.builder.state
        other_streams = reader.rules(generation).ranking.settings.seed != reader.record.seed
        if generation < reader.scored_from() or (other_streams and not self.on_table):
            return  # a fork inherited it from a run with another fitness or seed
        everyone = open_task(state, np.arange(len(state.population)), brood)
        answered = ~is_failure(attempts.statuses) & (attempts.statuses != Status.IMPORTED)
        task = everyone[everyone.ids.searchsorted(attempts.ids[answered])]
        self.count += len(task)
        self._compare(task, self.score(task), attempts.scores[answered])

    def _compare(self, task: Task, now: Floats, then: Floats) -> None:
        close = np.isclose(now, then, rtol=_SAME_MACHINE, atol=0, equal_nan=True)
        differs = ~np.asarray(close.all(axis=1))
        if not self.same_machine and differs.any():
            self.rounded += int(differs.sum())
            differs &= ~self._nearly_equal(now, then)
        if (row := first_true(differs)) is None:
            return
        scores = (
            f"{float(now[row, FITNESS])!r} now, and {float(then[row, FITNESS])!r} in the record"
        )
        error = DamageError(task.generation, int(task.ids[row]), f"its fitness is {scores}")
        if self.same_machine or not self.on_table:
            raise error
        if not self.unstable:
            self.first_unstable = error
        self.unstable += int(differs.sum())

    def _nearly_equal(self, now: Floats, then: Floats) -> Flags:
        """Near a perfect score, all that is left of a number is rounding."""
        if self.on_table:  # other weights may give the same error
            now, then = now[:, FITNESS, None], then[:, FITNESS, None]
        floor = max(1e6 * self.reader.rules().ranking.tolerance, 0 if self.on_table else 1e-12)
        close = np.isclose(now, then, rtol=_OTHER_MACHINE, atol=floor, equal_nan=True)
        return np.asarray(close.all(axis=1))
