"""Whether a search has converged, in a sentence."""

from bisect import bisect_left

import numpy as np

from evodb.audit import fronts
from evodb.events import Round
from evodb.store import summaries
from evodb.store.attempts import scores_as_of
from evodb.store.reader import Reader
from evodb.text import counted

_LATELY = 0.8  # of the generations under the latest fitness, after which gains count as recent
_SLIGHT = 1e-3  # of the best score, or of the hypervolume
_NEGLIGIBLE = 1e-12  # of all that the run has gained
_FEWEST = 5  # generations


def convergence(reader: Reader) -> str:
    record, first = reader.record, reader.scored_from()
    if record.reason in ("target_fitness", "perfect"):
        return "It reached its goal."
    if record.best_id is None:
        return "It has no score."
    if reader.rules().is_recorded:
        return "Another optimiser chose its points, and only that can say whether it has converged."
    if record.generation - first < _FEWEST:
        return "It is too short to tell whether it has converged."
    earlier = first + int(_LATELY * (record.generation - first))
    start, then, now = (_round(reader, each) for each in (first, earlier, record.generation))
    if now.champion_id is None or then.champion_id is None:
        return "It has had too few scores to tell whether it has converged."
    lately = _since(then, now)
    (old_violation, *_), (violation, *_) = (
        scores_as_of(reader, [each.champion_id or 0], each.generation)[0] for each in (then, now)
    )
    if violation:
        verb = "has not fallen" if violation >= old_violation else "is still falling"
        return f"It has found nothing feasible, and the violation {verb} in {lately}."
    if old_violation:
        return f"It is still improving: it became feasible only in {lately}."
    if reader.rules().ranking.settings.evolution.rescore:
        return _of_noisy(reader, then, now, lately)
    if len(reader.rules().ranking.signs) > 1:
        return _of_front(reader, earlier, lately)
    return _of_best(reader, start, then, now, lately)


def _since(then: Round, now: Round) -> str:
    return f"the last {now.evaluations - then.evaluations:,} of {now.evaluations:,} evaluations"


def _round(reader: Reader, generation: int) -> Round:
    return reader.rounds(generation, generation)[-1]


def _crowning(reader: Reader, start: Round, later: Round) -> Round:
    """The first round since `start` whose champion is that of `later`."""
    generations = range(start.generation, later.generation + 1)
    place = bisect_left(
        generations, True, key=lambda each: _round(reader, each).champion_id == later.champion_id
    )
    return _round(reader, generations[place])


def _of_best(reader: Reader, start: Round, then: Round, now: Round, lately: str) -> str:
    assert then.champion_fitness is not None and now.champion_fitness is not None
    before, after = then.champion_fitness, now.champion_fitness
    gain = (before - after) * reader.rules().ranking.signs[0]
    whole = abs((after if start.champion_fitness is None else start.champion_fitness) - after)
    is_visible = gain > 1e-6 * abs(before)  # in the six digits that are shown
    if is_visible and gain > max(_SLIGHT * min(abs(before), whole), _NEGLIGIBLE * whole):
        return f"It is still improving: the best went from {before:.6g} to {after:.6g} in {lately}."
    restarts = [each for each in summaries.restarts(reader) if each > reader.scored_from()]
    tried = f", and it restarted {counted(len(restarts), 'time')}" if restarts else ""
    gained = f"gained only {gain:.2g}" if gain > 0 else "gained nothing"
    if then.champion_id == now.champion_id:
        lately = _since(_crowning(reader, start, then), now)
    return f"It seems to have converged: the best {gained} in {lately}{tried}."


def _of_noisy(reader: Reader, then: Round, now: Round, lately: str) -> str:
    """The best is by its latest score, so the mean over some generations is what tells."""
    span = now.generation - then.generation
    rounds = reader.rounds(max(then.generation - span + 1, reader.scored_from()), now.generation)
    losses = (
        np.array([each.best_fitness for each in rounds], float) * reader.rules().ranking.signs[0]
    )
    before, after = losses[:-span], losses[-span:]
    noise = np.sqrt((np.nanvar(before) + np.nanvar(after)) / span)
    if np.nanmean(before) - np.nanmean(after) > 2 * noise:
        return f"It is still improving: the best scores rose above their noise in {lately}."
    return f"It seems to have converged: the best scores stayed within their noise in {lately}."


def _of_front(reader: Reader, earlier: int, lately: str) -> str:
    signs, last = reader.rules().ranking.signs, reader.record.generation
    then, now = (
        np.reshape([each.fitness for each in fronts.front(reader, at)], (-1, len(signs))) * signs
        for at in (earlier, last)
    )
    if not (len(then) and len(now)):
        return "It has had too few scores to tell whether it has converged."
    # How far a typical point has moved ahead needs no reference point, unlike a hypervolume.
    then, now = (points[:: len(points) // 500 + 1] for points in (then, now))
    extents = np.ptp(np.concatenate((then, now)), axis=0)
    gaps = (then[:, None] - now) / np.where(extents > 0, extents, 1)
    ahead, behind = gaps.max(axis=2).min(axis=0), (-gaps).max(axis=2).min(axis=1)
    if (advance := (ahead.mean() - behind.mean()) / 2) > _SLIGHT:
        return (
            f"It is still improving: the front advanced by {advance:.1%} of its extent in {lately}."
        )
    return f"It seems to have converged: the front hardly advanced in {lately}."
