"""The loop: open a generation, score it, close it. One driver writes a run."""

import logging
import re
import signal
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass

import numpy as np

from evodb.config.experiment import Experiment
from evodb.engine.calls import CallBudget, refill
from evodb.engine.compiling import compiler_watch
from evodb.engine.generation import OpenGeneration
from evodb.engine.progress import Progress
from evodb.engine.signals import Signals
from evodb.engine.stopping import Stopper
from evodb.evaluation.cache import Cached
from evodb.evaluation.executors import Executor
from evodb.events import Results
from evodb.recording.fold import all_scores
from evodb.recording.recorder import Recorder
from evodb.state import State
from evodb.store import summaries
from evodb.store.reader import Reader
from evodb.store.runs import Note, RunStatus
from evodb.store.writer import CommitAbandoned
from evodb.strategies.decisions import Breeding, Decisions
from evodb.strategies.seen import Seen

Observer = Callable[[Progress], None]

EDIT_ACCEPTED = "edit accepted"  # the kind of a note

_REASON_LENGTH = 1000
_UNGUARDED = nullcontext()  # where none of the user's code runs


@dataclass
class Ending(Exception):
    """Why a driver stopped. `detail` is the user's traceback, or the like."""

    status: RunStatus
    reason: str
    detail: str = ""
    signal: int | None = None


class Driver:
    """Continues the run of `reader`, which this process has claimed, from wherever it stands.

    `notes` are logged once the run does go on.
    """

    def __init__(
        self,
        experiment: Experiment,
        reader: Reader,
        observer: Observer | None = None,
        notes: Sequence[Note] = (),
    ) -> None:
        self.experiment, self.reader, self.record = experiment, reader, reader.record
        self.observer, self.notes = observer, notes
        self.evaluation, self.width = experiment.settings.evaluation, experiment.problem.width
        stop, problem = experiment.settings.stop, experiment.problem
        cap = stop.evaluations if problem.caps_calls else None
        self.calls = CallBudget(reader, problem, cap) if cap else None
        self.signals, self.stopper = Signals(), Stopper(reader, stop, self.calls)
        self.state: State = reader.checkpointed_state()
        distinct = experiment.settings.evolution.distinct
        self.breeding = Breeding(
            strategy=experiment.strategy,
            genome=experiment.genome,
            rules=reader.rules(),
            steps=experiment.steps(1 + summaries.last_step(reader, reader.rules().generation - 1)),
            seeds=experiment.seeds,
            repair=experiment.repair,
            seen=Seen.in_run(reader, self.state.next_id) if distinct else None,
        )
        self.open = OpenGeneration.stored(Decisions(self.breeding, self.state), reader, self.width)
        if self.open:
            self.breeding.remember(self.open.builder.brood)
        folder_name = re.sub(r"[^\w.-]", "_", self.record.name).lstrip(".")
        attempts_folder = experiment.request.folder / "attempts" / folder_name
        self.executor = experiment.problem.executor(attempts_folder)
        if self.calls and isinstance(self.executor, Cached) and not self._code_was_edited():
            born = int(self.open.task.ids[-1]) if self.open else 0
            refill(self.executor, reader, max(born, self.state.next_id - 1))
        self.ending = Ending(RunStatus.WAITING, "for scores")
        self._own_rule_met = False
        self._main_thread = threading.get_ident()
        # Having freed a block this large, glibc keeps smaller ones for the next generation
        # instead of handing them back to the kernel, to be faulted in again.
        np.empty(30 << 20, np.uint8)

    def _code_was_edited(self) -> bool:
        """If so, the scores on record may not be those that the function gives now."""
        just_now = any(note.kind == EDIT_ACCEPTED for note in self.notes)
        return just_now or bool(summaries.note_details(self.reader, [EDIT_ACCEPTED]))

    @property
    def bytes_written(self) -> int:
        writer = self.recorder.writer
        return writer.size - writer.initial_size

    def run(self) -> Ending:
        self._warn_of_idle_workers()
        with self.running():
            if self.experiment.stop_when and self.stopper.latest and not self.open:
                with self.signals.guard():
                    self._own_rule_met = bool(self.experiment.stop_when(self._progress()))
            while True:
                opened = self.open or self.begin()
                if self.executor:
                    self._score(opened, self.executor)
                elif opened.unscored.any():
                    break
                self.close(opened)
        return self.ending

    def _warn_of_idle_workers(self) -> None:
        children, workers = self.experiment.strategy.step_size, self.evaluation.workers
        if children and children < workers and self.experiment.problem.scores_in_processes:
            key = "children" if self.experiment.settings.operators else "population"
            notice = "Each step has %d children, so %d workers stay idle; see evolution.%s."
            logging.getLogger("evodb").warning(notice, children, workers - children, key)

    @contextmanager
    def running(self) -> Iterator[None]:
        """Commit whatever happens inside. An `Ending` is caught, and kept as `ending`."""
        signals = self.signals
        self.recorder = Recorder(
            self.reader, self.state, self.notes, lambda: bool(signals.received)
        )
        with signals:
            try:
                with compiler_watch(self.recorder.writer.discount):
                    yield
            except Ending as ending:
                self.ending = ending
            except (KeyboardInterrupt, CommitAbandoned):
                self.ending = self._interrupted()
            except BaseException as error:
                if not signals.caused(error):
                    reason = f"{type(error).__name__}: {error}"[:_REASON_LENGTH]
                    self.ending = Ending(RunStatus.FAILED, reason)
                    raise
                self.ending = self._interrupted()
            finally:
                self._shut_down()

    def _interrupted(self, detail: str = "") -> Ending:
        number = self.signals.received or signal.SIGINT
        return Ending(RunStatus.INTERRUPTED, "a signal", detail, number)

    def _shut_down(self) -> None:
        record = self.record
        self.signals.interruptible = False
        record.cpu_seconds = self.stopper.cpu_seconds()
        if self.executor:
            self.executor.close()
        record.fingerprint = self.experiment.fingerprint.after_run(record.fingerprint)
        if not self.ending.signal and (problem := self.reader.database.displaced()):
            self.ending = Ending(RunStatus.PAUSED, problem)
        try:
            self.recorder.finish(self.ending.status, self.ending.reason)
        except CommitAbandoned as error:
            self.ending = self._interrupted(f"{error}.")
            record.status, record.reason = self.ending.status, self.ending.reason

    def begin(self) -> OpenGeneration:
        """Breed the next generation, unless a stop rule or a signal ends the run."""
        if self._own_rule_met:
            raise Ending(RunStatus.FINISHED, "stop_when")
        if rule := self.stopper.reached(self.state, self.recorder.writer.seconds):
            raise Ending(RunStatus.FINISHED, rule)
        if self.signals.received:
            raise KeyboardInterrupt
        with self.signals.guard() if self.experiment.search_code else _UNGUARDED:
            decisions = Decisions(self.breeding, self.state)
            if self.calls and not decisions.fit_within(self.calls.left):
                raise Ending(RunStatus.FINISHED, "evaluations")
            builder = decisions.breed()
        self.recorder.born(builder)
        self.open = OpenGeneration(decisions, builder, self.width)
        return self.open

    def report(self, results: Results) -> None:
        assert self.open
        # A signal must not come between the generation's books and the recorder's.
        shielded = threading.get_ident() == self._main_thread and self.signals.interruptible
        if shielded:
            self.signals.interruptible = False
        numbers, awaited = self.open.enter(results)
        self.recorder.scored(numbers, awaited)
        if self.calls:
            self.calls.count(awaited)
        if obstacle := self.recorder.writer.obstacle:
            raise Ending(RunStatus.PAUSED, obstacle)
        if shielded:
            self.signals.allow_interrupts()

    def _score(self, opened: OpenGeneration, executor: Executor) -> None:
        while task := opened.due(self.evaluation.retries, self.calls.left if self.calls else None):
            self.signals.allow_interrupts()
            executor.score(task, self.report)
            self.signals.interruptible = False
        if not opened.outage(self.evaluation.pause_above, self._out_of_calls()):
            return
        if opened.task.generation == 0:
            raise Ending(RunStatus.FAILED, "every founder failed", opened.message)
        reason = (
            f"{opened.failed.sum()} of {len(opened.task)} evaluations failed in generation "
            f"{opened.task.generation}; resume tries them again, and with "
            "evaluation.pause_above = 1 goes on without them"
        )
        raise Ending(RunStatus.PAUSED, reason, opened.message)

    def _out_of_calls(self) -> bool:
        return self.calls is not None and not self.calls.left

    def close(self, opened: OpenGeneration) -> None:
        decisions, builder, ids = opened.decisions, opened.builder, opened.task.ids
        latest = all_scores(self.state, ids, opened.scores)
        stay, memory = decisions.survivors(builder.brood, latest)
        closing = self.recorder.close(
            builder,
            ids=ids,
            scores=opened.scores,
            latest=latest,
            stay=stay,
            returns=decisions.returns,
            memory=memory,
        )
        self.state, self.open = self.recorder.state, None
        if closing.round.kept:
            self.stopper.add(self.state, closing)
            self._tell_listeners()
        elif not decisions.may_draw(self.state.draws) or self._out_of_calls():
            reason = (
                f"no founder was viable in {self.state.draws} draws "
                "(all were culled, or scored None, NaN or infinity); "
                "give a known solution in evolution.start, or more evolution.redraws"
            )
            raise Ending(RunStatus.FAILED, reason)

    def _tell_listeners(self) -> None:
        callback, stop_when = self.experiment.callback, self.experiment.stop_when
        if not (self.observer or callback or stop_when):
            return
        progress = self._progress()
        with self.signals.guard():
            for listener in filter(None, (self.observer, callback)):
                listener(progress)
            self._own_rule_met = bool(stop_when and stop_when(progress))

    def _progress(self) -> Progress:
        assert self.stopper.latest
        seconds = self.recorder.writer.seconds
        return Progress(
            run=self.record.name,
            seconds=seconds,
            done=max(self.stopper.spent(self.state, seconds).values(), default=None),
            bytes_written=self.bytes_written,
            _round=self.stopper.latest,
            _state=self.state,
            _genome=self.experiment.genome,
        )
