"""Rebuild a run from its founders and operations, and hold every stored row against the result."""

from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from typing import Any
from zipfile import BadZipFile

import numpy as np

from evodb.arrays import Floats, Ints
from evodb.engine.experiment import Experiment
from evodb.engine.generation import stored_brood
from evodb.events import FITNESS, SIZE, Brood, Closing, Round, Status, Task
from evodb.gep.chromosome import GEP
from evodb.problems.table.data import Table
from evodb.record.brood import BroodBuilder
from evodb.record.fold import CHECKED, fold
from evodb.settings import MAX_POPULATION
from evodb.state import State
from evodb.store import history, rows
from evodb.store.reader import DamageError, Reader
from evodb.store.writer import state_rows, summarise
from evodb.usercode.fingerprint import TABLE_LABEL


@dataclass
class Replayed:
    state: State = field(default_factory=State)
    operations: int = 0
    rescored: int = 0


def replay(
    reader: Reader,
    to: int | None = None,
    experiment: Experiment | None = None,
) -> Replayed:
    """Raises DamageError at the first event that disagrees. With `experiment`, also rescores."""
    if to is not None:
        reader.members(to)  # refuses a generation that the run has not
    with experiment.scorer() if experiment else nullcontext() as score:
        replaying = _Replay(reader, score)
        try:
            return replaying.run(to)
        except DamageError:
            raise
        except (ValueError, TypeError, AttributeError, LookupError, BadZipFile) as error:
            # Rows can be malformed in more ways than are worth a message each.
            generation = min(replaying.result.state.generation + 1, reader.record.generation)
            problem = f"a row here or later cannot be read ({type(error).__name__}: {error})"
            raise DamageError(generation, None, problem) from error


class _Replay:
    def __init__(self, reader: Reader, score: Callable[[Task], Floats] | None) -> None:
        self.reader, self.score, self.result = reader, score, Replayed()
        self.ahead: dict[
            int, history.LatestAttempts
        ] = {}  # rescorings, read with their individuals

    def run(self, to: int | None) -> Replayed:
        reader, result = self.reader, self.result
        last = reader.record.generation if to is None else to
        for stretch in history.stretches(reader, 0, last):
            self._stretch(stretch)
            reader.progress((result.state.generation + 1) / (last + 1))
        if result.state.generation != last:
            raise DamageError(result.state.generation + 1, None, "its record is missing")
        if to is None:
            self._check_open()
            self._check_description()
            if last >= 0:
                self._check_present()
        return result

    def _stretch(self, stretch: list[Round]) -> None:
        reader, first, last = self.reader, stretch[0], stretch[-1]
        try:
            self._check_sequence(stretch)
            broods = history.broods(
                reader, [(each.generation, each.first_id, each.births) for each in stretch]
            )
            verdicts = history.verdicts(reader, first.first_id, last.first_id + last.births - 1)
        except DamageError as error:
            # Something earlier in the stretch may disagree too, and the first is to be named.
            blamed = min(error.generation or 0, last.generation)
            if earlier := [each for each in stretch if each.generation < blamed]:
                self._stretch(earlier)
            raise
        for generation, found in verdicts.items():
            self.ahead[generation] = (
                self.ahead[generation] + found if generation in self.ahead else found
            )
        exits, returns = history.moves(reader, first.generation, last.generation)
        closings: list[Closing] = []
        try:
            for stored, brood in zip(stretch, broods, strict=True):
                closings.append(
                    self._round(stored, brood, exits[stored.generation], returns[stored.generation])
                )
        finally:
            if closings and closings[-1].round.kept:
                self._check_derived(closings)

    def _check_sequence(self, stretch: list[Round]) -> None:
        """Ids are read by the ranges that rounds give, so these are checked first."""
        generation, next_id = self.result.state.generation + 1, self.result.state.next_id
        for stored in stretch:
            follows = (stored.generation, stored.first_id) == (generation, next_id)
            if not (follows and 0 <= stored.births <= MAX_POPULATION):
                raise DamageError(generation, None, "its record is missing, or has the wrong ids")
            generation, next_id = generation + bool(stored.kept), next_id + stored.births

    def _round(self, stored: Round, brood: Brood, exits: Ints, returns: Ints) -> Closing:
        reader, state, generation = self.reader, self.result.state, stored.generation
        builder = BroodBuilder.regrown(reader.genome, state, brood, reader.steps)
        grown, ids = builder.brood, brood.ids
        if not np.array_equal(grown.further_parents, brood.further_parents):
            raise DamageError(
                generation, None, "its further parents are not those of its operations"
            )
        for row in (grown.second_parent_ids != brood.second_parent_ids).nonzero()[0]:
            raise DamageError(
                generation, int(ids[row]), "its parents are not those of its operations"
            )
        verdicts = self._verdicts(stored, ids)
        everyone = np.concatenate((state.population.ids, ids))
        stay = np.ones(len(everyone), bool)
        if generation == 0:  # its exits are those of every draw
            exits = exits[(exits >= stored.first_id) & (exits < stored.first_id + stored.births)]
        stay[everyone.searchsorted(exits).clip(0, len(everyone) - 1)] = False
        if len(verdicts.ids) > len(ids) and not np.isin(verdicts.ids, everyone).all():
            raise DamageError(generation, None, "it scored an individual that was not alive")
        events = (builder, verdicts.ids, verdicts.scores, stay, returns)
        self.result.state, closing = fold(reader.genome, reader.rules(generation), *events)
        _compare(stored, closing.round)
        self.result.operations += sum(len(operations.sites) for operations in brood.operations)
        if self.score:
            self._rescore(state, grown, verdicts)
        return closing

    def _verdicts(self, stored: Round, ids: Ints) -> history.LatestAttempts:
        found, generation = self.ahead.pop(stored.generation, None), stored.generation
        if found and not stored.kept:  # the later draws of an unviable start wait their turn
            mine = found.ids <= ids[-1]
            found, self.ahead[generation] = found[mine], found[~mine]
        if found is None or not np.array_equal(found.ids[len(found.ids) - len(ids) :], ids):
            missing = ids if found is None else np.setdiff1d(ids, found.ids)
            raise DamageError(
                generation, int(missing[0]) if len(missing) else None, "its evaluation is missing"
            )
        sizes = found.scores[:, SIZE]  # the fold makes room for the largest
        odd = (sizes < 0) | (sizes > 100 * self.reader.genome.length)
        odd |= np.isnan(found.scores[:, FITNESS]) != (found.statuses > Status.CACHED)
        for row in odd.nonzero()[0]:
            raise DamageError(generation, int(found.ids[row]), "its evaluation is impossible")
        return found

    def _rescore(self, state: State, brood: Brood, stored: history.LatestAttempts) -> None:
        assert self.score
        reader, generation = self.reader, brood.generation
        seed = reader.rules(generation).ranking.settings.seed
        if generation < reader.scored_from() or (
            seed != reader.record.seed and not reader.rules().recipe
        ):
            return  # inherited from a run with another fitness, or other random streams
        elders = state.population[
            state.population.ids.searchsorted(stored.ids[: len(stored.ids) - len(brood.genomes)])
        ]
        genomes = np.concatenate((elders.genomes, brood.genomes)) if len(elders) else brood.genomes
        scored = stored.statuses < Status.ERROR
        task, again = Task(generation, stored.ids, genomes)[scored], stored.scores.copy()
        again[scored] = self.score(task)
        self.result.rescored += len(task)
        same = np.isclose(again, stored.scores, rtol=1e-9, atol=0, equal_nan=True)
        for row in (~same).nonzero()[0]:
            now, then = float(again[row, FITNESS]), float(stored.scores[row, FITNESS])
            scores = f"{now!r} now, and {then!r} in the record"
            raise DamageError(generation, int(stored.ids[row]), f"its fitness is {scores}")

    def _check_derived(self, closings: list[Closing]) -> None:
        first, last = closings[0].round, closings[-1].round
        ids = (first.first_id, last.first_id + last.births - 1)
        starts = np.array([closing.round.first_id for closing in closings])
        faults = []
        for table, expected in rows.closing_rows(closings, self.reader.genome).items():
            by_id = table.endswith("_loci")
            found = self._difference(
                table,
                expected,
                *(ids if by_id else (first.generation, last.generation)),
            )
            if found is not None:
                generation = (
                    closings[starts.searchsorted(found, "right") - 1].round.generation
                    if by_id
                    else found
                )
                problem = f"its rows in {table} are not those that the events give"
                faults.append(DamageError(generation, found if by_id else None, problem))
        if faults:
            raise min(faults, key=lambda fault: fault.generation)

    def _difference(self, table: str, expected: dict[str, Any], low: int, high: int) -> int | None:
        """The key of the first row in which a table differs from what is expected of it."""
        kinds: dict[str, type] = {
            name: float if column.dtype.kind == "f" else int for name, column in expected.items()
        }
        keys = list(expected)[:2]
        stored = history.in_order(history.read(self.reader, table, kinds, low, high), *keys)
        mine, theirs = expected[keys[0]], stored[keys[0]]
        shared = min(len(mine), len(theirs))
        differs = np.any(
            [stored[name][:shared] != expected[name][:shared] for name in expected], axis=0
        )
        row = int(differs.argmax()) if differs.any() else shared
        return min((int(side[row]) for side in (mine, theirs) if row < len(side)), default=None)

    def _check_open(self) -> None:
        """The generation that was born but not closed, if the run stopped within one."""
        reader, state = self.reader, self.result.state
        if (brood := stored_brood(reader, state)).ids.size:
            BroodBuilder.regrown(reader.genome, state, brood, reader.steps)

    def _check_description(self) -> None:
        reader, genome = self.reader, self.reader.genome
        if isinstance(genome, GEP):
            symbols = reader.rows("select code, name from symbols where run_id = ? order by code")
            if symbols != list(enumerate(rows.symbol_names(genome))):
                raise DamageError(0, None, "the stored symbols are not those of the genome")
        if digests := reader.record.fingerprint.get(TABLE_LABEL):
            train = reader.dataset()
            if not train or Table(train, None).digest() not in digests:
                problem = "the stored training table does not match its fingerprint"
                raise DamageError(reader.scored_from(), None, problem)

    def _check_present(self) -> None:
        reader, state, record = self.reader, self.result.state, self.reader.record
        rebuilt, stored, summary = state.arrays(), reader.state().arrays(), replace(record)
        summarise(summary, state)
        same = all(np.array_equal(rebuilt[name], stored[name], equal_nan=True) for name in rebuilt)
        members = state_rows(state)["members"]
        if (
            not same
            or summary != record
            or self._difference("members", members, 0, 2**62) is not None
        ):
            raise DamageError(
                state.generation, None, "the stored state is not what the events give"
            )


def _compare(stored: Round, rebuilt: Round) -> None:
    if stored == rebuilt:
        return
    for place, kind in enumerate(CHECKED):
        if (
            stored.checksum[4 * place : 4 * place + 4]
            != rebuilt.checksum[4 * place : 4 * place + 4]
        ):
            raise DamageError(stored.generation, None, f"its {kind} do not match their checksum")
    for name, old, new in zip(Round._fields, stored, rebuilt, strict=True):
        # Sums may round otherwise on another machine.
        summed = name in ("mean_fitness", "diversity") and None not in (old, new)
        if old != new and not (summed and np.isclose(old, new, rtol=1e-12, atol=0)):  # type: ignore[arg-type]
            raise DamageError(
                stored.generation, None, f"its {name} is {old!r}; the events give {new!r}"
            )
