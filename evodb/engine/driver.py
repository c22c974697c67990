"""The loop: open a generation, score it, close it. One driver writes a run."""

import signal
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from pathlib import Path

import numpy as np

from evodb.arrays import NO_INTS, Ints
from evodb.config.experiment import Experiment
from evodb.engine.breeding import breeding_of
from evodb.engine.calls import CallBudget, refill
from evodb.engine.compiling import compiler_watch
from evodb.engine.disk import DiskWatch
from evodb.engine.ending import ASKED_TO_STOP, Ending
from evodb.engine.generation import OpenGeneration
from evodb.engine.idleness import IdlenessWatch
from evodb.engine.pace import AsynchronousPace, Pace
from evodb.engine.progress import Progress
from evodb.engine.signals import Signals
from evodb.engine.stopping import Stopper
from evodb.evaluation.cache import Cached
from evodb.evaluation.executors import Executor
from evodb.events import Results, Settlement
from evodb.recording.brood import BroodBuilder, regrown
from evodb.recording.fold import all_scores
from evodb.recording.recorder import Recorder
from evodb.state import State
from evodb.store import history
from evodb.store.files import RunFiles
from evodb.store.reader import Reader
from evodb.store.runs import Note, RunStatus
from evodb.store.writer import CommitAbandoned
from evodb.strategies.decisions import Decisions, is_interlude

_REASON_LENGTH = 1000
_UNGUARDED = nullcontext()  # where none of the user's code runs


class Driver:
    """Continues the run of `reader`, which this process has claimed, from wherever it stands.

    `notes` are logged once the run does go on.
    """

    def __init__(
        self,
        experiment: Experiment,
        reader: Reader,
        notes: Sequence[Note] = (),
    ) -> None:
        self.experiment, self.reader, self.record = experiment, reader, reader.record
        self.notes, self.status_before = list(notes), reader.record.status
        self.attempts = 0  # that this process has recorded
        self.evaluation, self.width = experiment.settings.evaluation, experiment.problem.width
        stop, problem = experiment.settings.stop, experiment.problem
        cap = stop.evaluations if problem.caps_calls else None
        self.calls = CallBudget(reader, problem, cap) if cap else None
        self.signals, self.stopper = Signals(), Stopper(reader, stop, self.calls)
        self.state: State = reader.checkpointed_state()
        self.breeding = breeding_of(experiment, reader, self.state)
        self.executor = problem.executor(self._attempts_folder())
        pace = AsynchronousPace if reader.rules().is_asynchronous else Pace
        self._pace = pace(experiment.settings, self.executor, self.calls)
        self.open = self._stored_generation()
        self._previous: OpenGeneration | None = None  # the last that this process closed
        if self.calls and isinstance(self.executor, Cached):
            refill(self.executor, reader, self.notes)
        waits = problem.scores_in_processes and not reader.rules().is_asynchronous
        self._idleness = IdlenessWatch(self.executor) if self.executor and waits else None
        self.asked_to_stop = False
        self.ending = Ending(RunStatus.WAITING, "for scores")
        self._own_rule_met = False
        # Having freed a block this large, glibc keeps smaller ones for the next generation
        # instead of handing them back to the kernel, to be faulted in again.
        np.empty(30 << 20, np.uint8)

    def _stored_generation(self) -> OpenGeneration | None:
        """The generation that was open when the run last stopped, if one was."""
        reader, state = self.reader, self.state
        brood = history.open_brood(reader, state)
        if not brood.ids.size:
            return None
        lookup = reader.genomes if reader.rules().is_recorded else None
        builder = regrown(reader.genome, state, brood, reader.steps, lookup)
        self.breeding.remember(builder.brood, state)
        opened = self._pace.generation_type(Decisions(self.breeding, state), builder, self.width)
        opened.recall(reader)
        return opened

    def generation_without_births(self) -> OpenGeneration | None:
        """Those who are due next whether or not anybody is born: the pending, and the members that
        a fork scores again. No brood on record shows such a generation, but it may have attempts.
        """
        decisions = Decisions(self.breeding, self.state, barren=True)
        if not (len(self.state.pending) or len(decisions.rescored)):
            return None
        builder = BroodBuilder(self.reader.genome, self.state, NO_INTS, 0)
        opened = OpenGeneration(decisions, builder, self.width)
        opened.recall(self.reader)
        return opened

    def _attempts_folder(self) -> Path:
        files, parent = RunFiles(self.reader.database, self.record), self.experiment.request.folder
        if self.experiment.problem.uses_folders:
            self.notes += files.make_usable(parent)
        return files.folder or parent

    @property
    def bytes_written(self) -> int:
        writer = self.recorder.writer
        return writer.size - writer.initial_size

    def run(self) -> Ending:
        if self._idleness:
            self._idleness.check_brood(self.experiment.strategy.step_size, self.evaluation.workers)
        with self.running():
            self.advance()
        return self.ending

    def advance(self) -> None:
        """Go on until an `Ending` is raised, or the run must wait to be told scores."""
        while True:
            opened = self.open or self.begin()
            if self.executor:
                self._score(opened, self.executor)
            elif np.count_nonzero(opened.unscored) > self._pace.may_leave(opened):
                return
            self.close(opened)

    @contextmanager
    def running(self) -> Iterator[None]:
        """Commit whatever happens inside. An `Ending` is caught, and kept as `ending`."""
        signals = self.signals
        disk = DiskWatch(
            self.reader, self.evaluation.keep_free, lambda now: self.stopper.spent(self.state, now)
        )
        self.recorder = Recorder(
            self.reader, self.state, self.notes, lambda: bool(signals.received), self._wind_down
        )
        self.recorder.writer.check_disk = disk.check
        with signals:
            try:
                with compiler_watch(
                    self.recorder.writer.discount, self.experiment.problem.polishes
                ):
                    yield
            except Ending as ending:
                self.ending = ending
            except KeyboardInterrupt, CommitAbandoned:
                self.ending = self._interrupted()
            except BaseException as error:
                if not signals.caused(error):
                    reason = f"{type(error).__name__}: {error}"[:_REASON_LENGTH]
                    self.ending = Ending(RunStatus.FAILED, reason)
                    raise
                self.ending = self._interrupted()
            finally:
                self._shut_down()

    def _wind_down(self, at_once: bool) -> None:
        """Another process has asked the run to stop. This is called in the writer's thread."""
        self.asked_to_stop = True
        if self.executor:
            self.executor.wind_down()
        if at_once:
            self.signals.interrupt()

    def _interrupted(self, detail: str = "") -> Ending:
        if self.signals.is_own:
            return Ending(RunStatus.INTERRUPTED, ASKED_TO_STOP, detail)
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
        state, rule = self.state, self._rule_met()
        if not rule and self.signals.received:
            raise KeyboardInterrupt
        if not rule and self.asked_to_stop and not len(state.pending):
            raise Ending(RunStatus.INTERRUPTED, ASKED_TO_STOP)
        with self.signals.guard() if self.experiment.search_code else _UNGUARDED:
            decisions = Decisions(self.breeding, state, barren=bool(rule) or self.asked_to_stop)
            if not rule and not self._pace.fit(decisions):
                rule, decisions = "evaluations", Decisions(self.breeding, state, barren=True)
            if rule and not len(state.pending):  # evaluations that are under way are not wasted
                raise Ending(RunStatus.FINISHED, rule)
            builder = self._breed(decisions)
        imported = decisions.imported
        self.recorder.born(builder.brood, imported.results if imported else None)
        opened = self.open = self._pace.generation_type(decisions, builder, self.width)
        if self._previous:
            opened.follow(self._previous)
        elif len(state.pending) or decisions.is_interlude:  # it may have had no births to store
            opened.recall(self.reader)
        if imported:
            opened.awaited[: len(imported.genomes)] = True
            opened.enter(imported.results)
            if isinstance(self.executor, Cached):
                self.executor.recall(imported.genomes, imported.results)
        return opened

    def _breed(self, decisions: Decisions) -> BroodBuilder:
        if not self.experiment.problem.polishes or decisions.barren:
            return decisions.breed()
        # Scoring may take long, and nothing of the brood is recorded yet.
        self.signals.allow_interrupts()
        with self.signals.guard():
            builder = decisions.breed()
        self.signals.interruptible = False
        return builder

    def _rule_met(self) -> str | None:
        stop_when = self.experiment.stop_when
        if stop_when and self.stopper.latest and not self._previous:  # no answer of it is stored
            with self.signals.guard():
                self._own_rule_met = bool(stop_when(self._progress()))
        if is_interlude(self.breeding, self.state):
            return None
        if self._own_rule_met:
            return "stop_when"
        return self.stopper.reached(self.state, self.recorder.writer.seconds)

    def report(self, results: Results) -> None:
        assert self.open
        with self.signals.deferred():
            self.record_attempts(*self.open.enter(results))

    def record_attempts(self, numbers: Ints, results: Results) -> None:
        self.record.fingerprint = self.experiment.fingerprint.during_run(self.record.fingerprint)
        self.recorder.scored(numbers, results)
        self.attempts += len(numbers)
        if self.calls:
            self.calls.count(results)
        if self._idleness:
            self._idleness.count(results)
        if obstacle := self.recorder.writer.obstacle:
            raise Ending(RunStatus.PAUSED, obstacle)

    def _score(self, opened: OpenGeneration, executor: Executor) -> None:
        pause_above, has_outage = self.evaluation.pause_above, False
        while True:
            task = opened.due(self.evaluation.retries, self.calls.left if self.calls else None)
            if not task:
                has_outage = has_outage or opened.outage(pause_above, self._out_of_calls())
            leave = 0 if has_outage else self._pace.may_leave(opened)
            if not task and np.count_nonzero(opened.awaited) <= leave:
                break
            self.signals.allow_interrupts()
            executor.score(task or opened.task[:0], self.report, leave)
            self.signals.interruptible = False
            if self.asked_to_stop and opened.awaited.any():
                executor.score(opened.task[:0], self.report)
                raise Ending(RunStatus.INTERRUPTED, ASKED_TO_STOP)
        if not has_outage:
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
        decisions, builder, (ids, scores) = opened.decisions, opened.builder, opened.finished()
        latest = all_scores(self.state, ids, scores)
        stay, memory = decisions.survivors(builder.brood, ids, latest)
        settlement = Settlement(ids, scores, latest, stay, decisions.returns)
        closing = self.recorder.close(builder, settlement, memory)
        self.state, self.open, self._previous = self.recorder.state, None, opened
        if self._idleness:
            self._idleness.close_generation()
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
        if not (callback or stop_when):
            return
        progress = self._progress()
        with self.signals.guard():
            if callback:
                callback(progress)
            self._own_rule_met |= bool(stop_when and stop_when(progress))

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
