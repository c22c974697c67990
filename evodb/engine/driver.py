"""The loop: open a generation, score it, close it. One driver writes a run."""

import logging
import re
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np

from evodb.engine.compiling import compiler_watch
from evodb.engine.experiment import Experiment
from evodb.engine.generation import OpenGeneration
from evodb.engine.progress import Progress
from evodb.engine.search import Search
from evodb.engine.signals import Signals
from evodb.engine.stopping import Stopper
from evodb.events import Results
from evodb.record.fold import all_scores, fold
from evodb.store.reader import Reader
from evodb.store.writer import Writer

Observer = Callable[[Progress], None]


@dataclass
class Ending(Exception):
    """Why a driver stopped. `detail` is the user's traceback, or the like."""

    status: str
    reason: str
    detail: str = ""
    signal: int | None = None


class Driver:
    """Continues the run of `reader`, which this process has claimed, from wherever it stands."""

    def __init__(self, experiment: Experiment, reader: Reader, observer: Observer | None) -> None:
        self.experiment, self.reader, self.record = experiment, reader, reader.record
        self.observer, self.rules, self.signals = observer, reader.rules(), Signals()
        self.evaluation, self.state = experiment.settings.evaluation, reader.state()
        self.stopper = Stopper(reader, experiment.ranking)
        steps = list(reader.steps.values())[len(reader.steps) - len(experiment.operators) :]
        self.pipeline = list(zip(steps, experiment.operators.values(), strict=True))
        name = re.sub(r"[^\w.-]", "_", self.record.name).lstrip(".")
        self.executor, self.width = experiment.executor(
            experiment.request.folder / "attempts" / name
        )
        self.open = OpenGeneration.stored(self._search(), reader, self.width)
        self.notes: list[tuple[str, str]] = []  # to log, once the run does go on
        self.ending = Ending("waiting", "for scores")
        self.own_rule_met = False
        self._main = threading.get_ident()
        # Having freed a block this large, glibc keeps smaller ones for the next generation
        # instead of handing them back to the kernel, to be faulted in again.
        np.empty(30 << 20, np.uint8)

    def _search(self) -> Search:
        return Search(self.experiment, self.rules, self.state)

    @contextmanager
    def running(self) -> Iterator[None]:
        """Commit whatever happens inside. An `Ending` is caught, and kept as `ending`."""
        experiment, record = self.experiment, self.record
        record.status, record.reason = "running", None
        objectives = len(experiment.ranking.signs)
        with self.signals:
            self.reader.database.transact(self._announce)
            self.writer = Writer(self.reader.database, record, experiment.genome, objectives)
            try:
                with compiler_watch(self.writer.discount):
                    yield
            except Ending as ending:
                self.ending = ending
            except KeyboardInterrupt:
                self.ending = Ending("interrupted", "a signal", signal=self.signals.received or 2)
            except BaseException as error:
                self.ending = Ending("failed", f"{type(error).__name__}: {error}"[:1000])
                raise
            finally:
                self._shut_down()

    def _announce(self) -> None:
        self.record.heartbeat = time.time()
        self.record.save(self.reader.database)
        for note in self.notes:
            self.record.note(self.reader.database, *note)

    def _shut_down(self) -> None:
        record, ending = self.record, self.ending
        self.signals.interruptible = False
        record.status, record.reason = ending.status, ending.reason
        record.cpu_seconds = self.stopper.cpu_seconds()
        if self.executor:
            self.executor.close()
        record.fingerprint = self.experiment.fingerprint.after_run(record.fingerprint)
        self.writer.close((ending.status, ending.reason))

    def run(self) -> Ending:
        evolution, workers = self.experiment.settings.evolution, self.evaluation.workers
        children = evolution.children or 2
        if (
            evolution.survivors == "steady_state"
            and children < workers
            and not self.experiment.table
        ):
            notice = "Each step has %d children, so %d workers stay idle; see evolution.children."
            logging.getLogger("evodb").warning(notice, children, workers - children)
        with self.running():
            if self.experiment.stop_when and self.stopper.recent and not self.open:
                with self.signals.guard():
                    self.own_rule_met = bool(self.experiment.stop_when(self._progress()))
            while True:
                opened = self.open or self.begin()
                if self.executor:
                    self._score(opened)
                elif opened.unscored.any():
                    break
                self.close(opened)
        return self.ending

    def check(self) -> None:
        """End the run if a stop rule says so."""
        if self.own_rule_met:
            raise Ending("finished", "stop_when")
        if rule := self.stopper.reached(self.state, self.writer.seconds):
            raise Ending("finished", rule)

    def begin(self) -> OpenGeneration:
        self.check()
        if self.signals.received:
            raise KeyboardInterrupt
        search = self._search()
        with self.signals.guard():
            builder = search.breed(self.pipeline)
        self.writer.add_brood(builder.brood)
        self.open = OpenGeneration(search, builder, self.width)
        return self.open

    def report(self, results: Results) -> None:
        assert self.open
        # A signal must not come between the generation's books and the writer's.
        shielded = threading.get_ident() == self._main and self.signals.interruptible
        if shielded:
            self.signals.interruptible = False
        self.writer.add_results(self.open.task.generation, *self.open.enter(results))
        if self.writer.short_of_room:
            raise Ending("paused", "the database's disk is nearly full; make room, then resume")
        if shielded:
            self.signals.allow_interrupts()

    def _score(self, opened: OpenGeneration) -> None:
        assert self.executor
        while task := opened.due(self.evaluation.retries):
            self.signals.allow_interrupts()
            self.executor.score(task, self.report)
            self.signals.interruptible = False
        if failed := opened.outage(self.evaluation.pause_above):
            if opened.task.generation == 0:
                raise Ending("failed", "every founder failed", opened.message)
            reason = (
                f"{failed} of {len(opened.task)} evaluations failed in generation "
                f"{opened.task.generation}; resume tries them again, and with "
                "evaluation.pause_above = 1 goes on without them"
            )
            raise Ending("paused", reason, opened.message)

    def close(self, opened: OpenGeneration) -> None:
        experiment, search, ids = self.experiment, opened.search, opened.task.ids
        stay = search.survivors(all_scores(self.state, ids, opened.scores))
        events = (opened.builder, ids, opened.scores, stay, search.returns)
        self.state, closing = fold(experiment.genome, self.rules, *events)
        self.writer.add_closing(closing, self.state)
        self.open = None
        if not closing.round.kept:
            if self.state.draws > experiment.settings.evolution.redraws:
                reason = f"no founder was viable in {self.state.draws} draws"
                raise Ending(
                    "failed", f"{reason} (all were culled, or scored None, NaN or infinity)"
                )
            return
        self.stopper.recent.append(closing.round)
        if self.observer or experiment.callback or experiment.stop_when:
            progress = self._progress()
            with self.signals.guard():
                for listener in filter(None, (self.observer, experiment.callback)):
                    listener(progress)
                self.own_rule_met = bool(experiment.stop_when and experiment.stop_when(progress))

    def _progress(self) -> Progress:
        seconds, written = self.writer.seconds, self.writer.size - self.writer.initial_size
        done = max(self.stopper.spent(self.state, seconds).values(), default=None)
        facts = (self.stopper.recent[-1], self.state, self.experiment.genome)
        return Progress(self.record.name, seconds, done, written, *facts)
