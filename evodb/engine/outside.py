"""Records the calls of an outside optimiser, which has the loop."""

import logging
import threading
from collections import defaultdict, deque
from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple, NoReturn

import numpy as np

from evodb.arrays import Array, Floats
from evodb.engine.driver import Driver
from evodb.engine.ending import ASKED_TO_STOP, Ending
from evodb.errors import require
from evodb.events import (
    FAILURES,
    FITNESS,
    DetailKind,
    Results,
    Settlement,
    Status,
    Task,
)
from evodb.recording import calls
from evodb.recording.brood import BroodBuilder
from evodb.recording.calls import Birth, OutsideSteps
from evodb.recording.fold import all_scores
from evodb.store import history
from evodb.store.results import stored_results
from evodb.store.runs import Note, RunStatus
from evodb.strategies.recorded import Recorded

DIVERGED = "diverged"  # the kind of a note
_CALLS_ITSELF = "a recorded function cannot call its own objective; call the plain function there"


class Reply(NamedTuple):
    """The last attempt at an individual."""

    id: int
    status: int
    fitness: float
    answer: str | None  # as `answers.answer_from` takes it
    message: str = ""


def _replies(results: Results) -> list[Reply]:
    answers = {it.individual_id: it.text for it in results.details if it.kind == DetailKind.ANSWER}
    columns = results.ids.tolist(), results.statuses.tolist(), results.scores[:, FITNESS].tolist()
    return [
        Reply(id, status, fitness, answers.get(id), results.messages.get(id, ""))
        for id, status, fitness in zip(*columns, strict=True)
    ]


def _first_suspect(driver: Driver) -> float:
    """If the script last ended with an exception, the first id of the generation that it was in."""
    generation = driver.state.generation
    if driver.status_before != RunStatus.FAILED:
        return np.inf
    if driver.open or generation < 0:
        return driver.state.next_id
    return driver.reader.rounds(generation, generation)[-1].first_id


class OutsideLoop:
    """Use it while `driver` is running. A generation is one batch of calls, or else `population`
    single ones. Each call is written as it is made; only the closing waits for the last."""

    def __init__(self, driver: Driver) -> None:
        self.driver, self.genome, reader = driver, driver.experiment.genome, driver.reader
        self._steps = OutsideSteps(reader.steps.values(), driver.recorder.writer.add_step)
        self._lock, self._main_thread = threading.RLock(), threading.get_ident()
        self._births: list[Birth] = []  # of the open generation
        self._stored: BroodBuilder | None = None  # or its children, from an earlier process
        self._attempts: dict[int, int] = {}  # in the open generation
        self._arrived: dict[int, Floats] = {}
        self._awaited: set[int] = set()
        self._replies: dict[int, Reply] = {}  # that the script has still to be given
        self._unasked: dict[Hashable, deque[int]] = defaultdict(deque)  # ids, by phenotype
        self._raised: set[Hashable] = set()  # phenotypes that are expected to be called anew
        self._first_suspect = _first_suspect(driver)
        self._answered = self._left_on_record = 0
        self._ending: Ending | None = None  # kept, since the optimiser may catch it and go on
        self._is_answering = False
        self._recall()

    def _recall(self) -> None:
        reader, opened = self.driver.reader, self.driver.open
        for results in stored_results(reader):
            self._replies |= {each.id: each for each in _replies(results)}
        for first_id, genomes in history.genomes_between(reader, 1, history.last_born(reader)):
            for id, row in enumerate(genomes, first_id):
                self._offer(id, self.genome.identity(row))
        if opened and opened.builder.founded:
            self._births = list(map(Birth, opened.builder.genomes))
        elif opened:
            self._stored = opened.builder
        if opened := opened or self.driver.generation_without_births():
            for row in opened.attempts.nonzero()[0]:
                id = int(opened.task.ids[row])
                self._attempts[id], self._arrived[id] = (
                    int(opened.attempts[row]),
                    opened.scores[row],
                )
        self.driver.open = None

    def _offer(self, id: int, identity: Hashable) -> None:
        """An exception is raised again from the record, unless it may have ended the script: then
        the call is made anew, and from then on the new one answers."""
        ids = self._unasked[identity]
        if ids and self._has_raised(ids[-1]):
            ids.pop()
            self._left_on_record -= 1
        if self._has_raised(id) and id >= self._first_suspect:
            self._raised.add(identity)
        else:
            ids.append(id)
            self._left_on_record += id in self._replies

    def _has_raised(self, id: int) -> bool:
        return id in self._replies and self._replies[id].status == Status.ERROR

    def replies(self, given: Sequence[Any], births: Sequence[Birth], batch: bool) -> list[Reply]:
        """For each birth, the reply on record or a new one. The function gets what was `given`."""
        with self._lock:
            if self.driver.signals.received:
                raise KeyboardInterrupt
            if self._ending:
                raise self._ending.with_traceback(None)
            require(not self._is_answering, _CALLS_ITSELF)
            try:
                self._is_answering = True
                return self._answer(given, births, batch)
            except Ending as ending:
                self._ending = ending
                raise
            finally:
                self._is_answering = False

    def end(self) -> NoReturn:
        """The script has left its `with` block. It has finished, unless it was cut short."""
        if self.driver.signals.is_more_than_ctrl_c:
            raise KeyboardInterrupt
        if self._ending:
            raise self._ending
        self._close()
        raise Ending(RunStatus.FINISHED, "the script ended")

    def _answer(self, given: Sequence[Any], births: Sequence[Birth], batch: bool) -> list[Reply]:
        signals, is_main = self.driver.signals, threading.get_ident() == self._main_thread
        if self.driver.asked_to_stop:
            raise Ending(RunStatus.INTERRUPTED, ASKED_TO_STOP)
        if is_main:
            signals.interruptible = False
        ids = self._identified(births, batch)
        rows = [row for row, id in enumerate(ids) if id not in self._replies]
        if rows:
            self._score(ids, rows, given, births, is_main)
        if self._is_complete(batch and max(ids, default=0) >= self.driver.state.next_id):
            self._close()
        if is_main:
            signals.allow_interrupts()
        return [self._replies.pop(id) for id in ids]

    def _identified(self, births: Sequence[Birth], batch: bool) -> list[int]:
        """The id of each, on record or newly born."""
        ids = [self._on_record(each.genome) for each in births]
        if not (new := [row for row, id in enumerate(ids) if not id]):
            return ids
        identities = (self.genome.identity(births[row].genome) for row in new)
        if self._left_on_record > 0 and not self._raised.issuperset(identities):
            self._note_divergence()
        for has_parents in (False, True):
            if rows := [row for row in new if bool(births[row].parent_ids) == has_parents]:
                first_id = self._bear([births[row] for row in rows], batch)
                for id, row in enumerate(rows, first_id):
                    ids[row] = id
        return ids

    def _on_record(self, genome: Array) -> int:
        if not self._unasked or not (ids := self._unasked.get(self.genome.identity(genome))):
            return 0
        is_answered = ids[0] in self._replies
        self._answered += is_answered
        self._left_on_record -= is_answered
        return ids.popleft()

    def _note_divergence(self) -> None:
        detail = (
            f"after {self._answered:,} answers from the record, the script asked for something "
            f"else, while {self._left_on_record:,} recorded calls were still unasked"
        )
        notice = "Run %r: %s. It goes on, and still answers from the record where it can."
        logging.getLogger("evodb").warning(notice, self.driver.record.name, detail)
        self.driver.recorder.writer.add_note(Note(DIVERGED, detail))
        self._left_on_record = 0  # so that it is said once

    def _bear(self, births: list[Birth], batch: bool) -> int:
        """Record births, and return the first one's id."""
        driver, parents = self.driver, [id for each in births for id in each.parent_ids]
        is_unlike = self._births and bool(self._births[0].parent_ids) != bool(parents)
        is_too_soon = max(parents, default=0) >= driver.state.next_id
        if self._stored or is_unlike or is_too_soon or (batch and self._births):
            self._close()
        state, first_id = driver.state, driver.state.next_id + len(self._births)
        if parents:
            ahead = state.copy()
            ahead.next_id = first_id
            brood = calls.grown(self.genome, ahead, births, self._steps).brood
        else:
            genomes = np.array([each.genome for each in births])
            brood = calls.founders(state.generation + 1, first_id, genomes)
        driver.recorder.born(brood)
        self._births += births
        return first_id

    def _score(
        self,
        ids: list[int],
        rows: list[int],
        given: Sequence[Any],
        births: Sequence[Birth],
        is_main: bool,
    ) -> None:
        driver, executor = self.driver, self.driver.executor
        assert executor
        for _ in range(1 + driver.evaluation.retries):
            rows.sort(key=ids.__getitem__)
            self._awaited = {ids[row] for row in rows}
            task = Task(
                generation=driver.state.generation + 1,
                ids=np.array([ids[row] for row in rows]),
                genomes=np.array([births[row].genome for row in rows]),
                given=np.fromiter((given[row] for row in rows), object),
            )
            if is_main:
                driver.signals.allow_interrupts()
            executor.score(task, self._report)
            if is_main:
                driver.signals.interruptible = False
            if self._awaited:
                raise Ending(RunStatus.INTERRUPTED, ASKED_TO_STOP)
            if not (rows := [row for row in rows if self._replies[ids[row]].status in FAILURES]):
                break

    def _report(self, results: Results) -> None:
        with self.driver.signals.deferred():
            if not self._awaited.issuperset(results.ids.tolist()):
                results = results[np.isin(results.ids, list(self._awaited))]
            numbers = []
            for reply, scores in zip(_replies(results), results.scores, strict=True):
                self._replies[reply.id], self._arrived[reply.id] = reply, scores
                self._attempts[reply.id] = self._attempts.get(reply.id, 0) + 1
                numbers.append(self._attempts[reply.id])
                self._awaited.remove(reply.id)
            self.driver.record_attempts(np.array(numbers, np.int64), results)

    def _is_complete(self, was_a_batch: bool) -> bool:
        size = self._stored.size if self._stored else len(self._births)
        is_full = was_a_batch or size >= self.driver.experiment.settings.evolution.population
        return is_full and len(self._arrived) >= size

    def _close(self) -> None:
        """Close the open generation, if there is one. Those without an attempt stay pending."""
        driver, state = self.driver, self.driver.state
        if not (self._arrived or (len(state.population) and (self._births or self._stored))):
            return
        builder = self._stored or calls.grown(self.genome, state, self._births, self._steps)
        ids = np.array(sorted(self._arrived), np.int64)
        scores = np.reshape([self._arrived[id] for id in ids.tolist()], (-1, driver.width))
        latest = all_scores(state, ids, scores)
        stay = Recorded.staying(latest, len(state.population), driver.reader.rules().ranking)
        driver.recorder.close(builder, Settlement(ids, scores, latest, stay, ids[:0]), memory={})
        driver.state = driver.recorder.state
        self._births, self._stored, self._attempts, self._arrived = [], None, {}, {}
