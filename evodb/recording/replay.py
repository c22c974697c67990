"""Rebuild a run from its founders and operations, and hold every stored row against the result."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple
from zipfile import BadZipFile

import numpy as np

from evodb.arrays import NO_INTS, Array, Floats, Ints, first_true
from evodb.errors import DamageError
from evodb.events import FITNESS, SIZE, Brood, Closing, Round, Settlement, has_score, is_failure
from evodb.recording import checks
from evodb.recording.brood import BroodBuilder, regrown
from evodb.recording.fold import all_scores, fold
from evodb.settings import MAX_POPULATION
from evodb.state import State
from evodb.store import history
from evodb.store.attempts import LatestAttempts, StoredAttempts
from evodb.store.reader import Reader
from evodb.store.seal import Seal


@dataclass
class Replayed:
    state: State = field(default_factory=State)
    operations: int = 0
    rescored: int = 0
    rounded: int = 0  # of those rescored, how many differ only as another machine rounds
    sealed_from: int | None = 0  # the first generation whose messages and timings were checked


class ReplayedRound(NamedTuple):
    """`builder.state` is the state before the round."""

    builder: BroodBuilder
    attempts: LatestAttempts
    latest: Floats  # the scores of the population, then of the arrivals


def replay(
    reader: Reader,
    to: int | None = None,
    visit: Callable[[ReplayedRound], None] | None = None,
    annotated: bool = False,
) -> Replayed:
    """Raises DamageError at the first event that disagrees. `visit` is shown each round, whose
    brood has its annotations if `annotated`. With `to`, nothing after that generation is read."""
    if to is not None:
        reader.require_generation(to)
    replaying = _Replay(reader, visit, annotated)
    try:
        return replaying.run(to)
    except DamageError:
        raise
    except _UNREADABLE as error:
        if replaying.visiting or getattr(error, "cause", None):  # the record is not at fault
            raise
        # Rows can be malformed in more ways than are worth a message each.
        generation = min(replaying.result.state.generation + 1, reader.record.generation)
        problem = f"a row here or later cannot be read ({type(error).__name__}: {error})"
        raise DamageError(max(generation, 0), None, problem) from error


_UNREADABLE = (ValueError, TypeError, AttributeError, LookupError, OverflowError, BadZipFile)


class _Replay:
    def __init__(
        self, reader: Reader, visit: Callable[[ReplayedRound], None] | None, annotated: bool
    ) -> None:
        self.reader, self.visit, self.annotated = reader, visit, annotated
        self.result, self.visiting = Replayed(), False
        self.seal = Seal()  # of the rows that have been read
        self.failures = 0
        # Attempts are read by individual, so a survivor's later ones wait here for their turn.
        self.ahead: dict[int, LatestAttempts] = {}
        self.arrivals: dict[int, Ints] = {}  # by generation, for the present stretch

    def run(self, to: int | None) -> Replayed:
        reader, result = self.reader, self.result
        stored_seal = checks.stored_seal(reader)
        result.sealed_from = self.seal.first_generation = stored_seal.first_generation
        checks.check_description(reader, stored_seal)
        last = reader.record.generation if to is None else to
        last_begun = max(last, 0)  # generation 0 may have had only unviable draws so far
        for stretch in history.stretches(reader, 0, last_begun):
            self._stretch(stretch)
            reader.progress((result.state.generation + 1) / (last_begun + 1))
        if result.state.generation != last:
            raise DamageError(result.state.generation + 1, None, "its record is missing")
        if to is None:
            checks.check_no_strays(reader, self._open_generation())
            checks.check_present(reader, result.state, self.failures)
            checks.check_details(reader, stored_seal, self.seal)
        return result

    def _stretch(self, stretch: list[Round]) -> None:
        reader, first, last = self.reader, stretch[0], stretch[-1]
        try:
            self._check_sequence(stretch)
            spans = [history.Span(each.generation, each.first_id, each.births) for each in stretch]
            broods = history.broods(reader, spans)
            self._read_attempts(first.first_id, last.first_id + last.births - 1)
        except DamageError as error:
            # Something earlier in the stretch may disagree too, and the first is to be named.
            blamed = min(error.generation, last.generation)
            if earlier := [each for each in stretch if each.generation < blamed]:
                self._stretch(earlier)
            raise
        if self.annotated:
            history.annotate(reader, broods)
        exits, returns = history.moves(reader, first.generation, last.generation)
        self.arrivals = history.arrivals(reader, first.generation, last.generation)
        closings: list[Closing] = []
        try:
            for stored, brood in zip(stretch, broods, strict=True):
                generation = stored.generation
                closings.append(self._round(stored, brood, exits[generation], returns[generation]))
        finally:
            if closings and closings[-1].round.kept:
                checks.check_derived(reader, closings)

    def _check_sequence(self, stretch: list[Round]) -> None:
        """Ids are read by the ranges that rounds give, so these are checked first."""
        generation, next_id = self.result.state.generation + 1, self.result.state.next_id
        for stored in stretch:
            follows = (stored.generation, stored.first_id) == (generation, next_id)
            if not (follows and 0 <= stored.births <= MAX_POPULATION):
                raise DamageError(generation, None, "its record is missing, or has the wrong ids")
            next_id += stored.births
            if stored.kept:
                generation += 1

    def _read_attempts(self, low: int, high: int) -> None:
        stored = StoredAttempts(self.reader, low, high)
        for generation, found in stored.latest().items():
            earlier = self.ahead.get(generation)
            self.ahead[generation] = earlier + found if earlier else found
        self.seal.add("attempts", stored.columns)
        # A fork does not count the failures that it inherited.
        own = stored.columns["generation"] >= self.reader.rules().generation
        self.failures += int(is_failure(stored.columns["status"][own]).sum())

    def _round(self, stored: Round, brood: Brood, exits: Ints, returns: Ints) -> Closing:
        reader, state, generation = self.reader, self.result.state, stored.generation
        builder = regrown(reader.genome, state, brood, reader.steps, self._outsiders(brood))
        arrivals = np.concatenate((state.pending.ids, brood.ids))
        attempts = self._attempts(stored, brood.ids)
        if generation == 0:  # its exits and arrivals are those of every draw
            exits = exits[np.isin(exits, arrivals)]
        if reader.rules(generation).is_asynchronous:
            arrives = np.isin(arrivals, self.arrivals[generation])
            retried = np.isin(attempts.ids, arrivals[~arrives]) & is_failure(attempts.statuses)
            arrivals, attempts = arrivals[arrives], attempts[~retried]
        everyone = np.concatenate((state.population.ids, arrivals))
        if not np.array_equal(attempts.ids, arrivals):
            if len(missing := np.setdiff1d(arrivals, attempts.ids)):
                raise DamageError(generation, int(missing[0]), "its evaluation is missing")
            if not np.isin(attempts.ids, everyone).all():
                raise DamageError(generation, None, "it scored an individual that was not alive")
        order, stay = everyone.argsort(kind="stable"), np.ones(len(everyone), bool)
        stay[order.take(everyone.searchsorted(exits, sorter=order), mode="clip")] = False
        latest = all_scores(state, attempts.ids, attempts.scores)
        settlement = Settlement(attempts.ids, attempts.scores, latest, stay, returns)
        self.result.state, closing = fold(
            reader.genome, reader.rules(generation), builder, settlement
        )
        checks.check_round(stored, closing.round)
        self.result.operations += sum(len(operations.sites) for operations in brood.operations)
        if self.visit:
            self.visiting = True
            self.visit(ReplayedRound(builder, attempts, latest))
            self.visiting = False
        return closing

    def _outsiders(self, brood: Brood) -> Callable[[Ints], Array] | None:
        """An outside optimiser may breed from anyone, so its parents' genomes are looked up."""
        return self.reader.genomes if self.reader.rules(brood.generation).is_recorded else None

    def _attempts(self, stored: Round, ids: Ints) -> LatestAttempts:
        found, generation = self.ahead.pop(stored.generation, None), stored.generation
        if found and not stored.kept:  # the later draws of an unviable start wait their turn
            mine = found.ids <= ids[-1]
            found, self.ahead[generation] = found[mine], found[~mine]
        if found is None:
            if not self.reader.rules(generation).is_asynchronous:
                individual = int(ids[0]) if len(ids) else None
                raise DamageError(generation, individual, "its evaluation is missing")
            width = self.result.state.population.scores.shape[1]
            return LatestAttempts(NO_INTS, NO_INTS, NO_INTS, np.empty((0, width)))
        sizes = found.scores[:, SIZE]  # the fold makes room for the largest
        odd = (sizes < 0) | (sizes > 100 * self.reader.genome.length)
        odd |= np.isnan(found.scores[:, FITNESS]) == has_score(found.statuses)
        if (row := first_true(odd)) is not None:
            raise DamageError(generation, int(found.ids[row]), "its evaluation is impossible")
        return found

    def _open_generation(self) -> int:
        """Check those who were born after the last closed generation. Returns the last id."""
        reader, state = self.reader, self.result.state
        brood = history.open_brood(reader, state)
        last_id = state.next_id + len(brood.genomes) - 1
        if len(brood.genomes):
            regrown(reader.genome, state, brood, reader.steps, self._outsiders(brood))
            self._read_attempts(state.next_id, last_id)
        alive = np.concatenate((state.population.ids, state.pending.ids, brood.ids))
        for generation, found in self.ahead.items():
            asked = np.isin(found.ids, alive if generation == brood.generation else [])
            if (row := first_true(~asked)) is not None:
                problem = "it has an evaluation that the run never asked for"
                raise DamageError(generation, int(found.ids[row]), problem)
        return last_id
