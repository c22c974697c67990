"""One trial: a run, the drivers that carry it in turn, and the processes around it."""

import os
import random
import shutil
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from unittest.mock import patch

from evodb.cli.main import main as command_line

from evodb.store import writer
from evodb.store.sqlite import files

from . import checks, script
from .experiments import EXPERIMENTS, Experiment, make_live_folder
from .processes import Process

STORES = ("sqlite", "sqlite-network", "postgres")
FIRST, SECOND = "first", "second"  # the names of the runs

_RUN_SEEDS = (1, 2, 3)  # few, since each needs an unbroken run
# What the user's code does about a signal: nothing, catch the exception, or install a handler.
_HABITS = ("yields", "catches", "handles")


class Trial:
    """`folder` is new, and `postgres` is the URL of a new schema. `stack` ends what is left."""

    def __init__(
        self,
        experiment: Experiment,
        store: str,
        rng: random.Random,
        folder: Path,
        postgres: str | None,
        stack: ExitStack,
    ) -> None:
        self.experiment, self.store, self.rng = experiment, store, rng
        self.folder, self.live_folder = folder, make_live_folder(folder)
        self.db = postgres or str(self.live_folder / "runs.sqlite")
        self.landed = Counter[str]()
        self.drivers: list[Process] = []  # of the first run
        self.second_driver: Process | None = None
        self.readers: list[Process] = []
        self._stack = stack
        self._habit = rng.choice(_HABITS)
        self._seen_committed: set[tuple[int, int]] = set()
        self._started = 0
        self._unbroken: dict[str, checks.Record | checks.Tally] = {}
        self._plans: dict[str, tuple[Experiment, int]] = {}  # each with its seed
        # Both files are there from the start, since a run may depend on its whole folder.
        for name, chosen in ((FIRST, experiment), (SECOND, rng.choice(EXPERIMENTS))):
            seed = rng.choice(_RUN_SEEDS)
            chosen.write(self.live_folder, name, seed)
            self._plans[name] = chosen, seed
            self._unbroken[name] = checks.unbroken(chosen, seed)

    @property
    def on_sqlite(self) -> bool:
        return self.store != "postgres"

    @property
    def driver(self) -> Process:
        return self.drivers[-1]

    @property
    def generation(self) -> int:
        """The last that the present driver has closed, or -1."""
        return max(map(int, self.driver.logged("generation")), default=-1)

    @property
    def live(self) -> bool:
        """Whether a driver is at work, and has generations to go."""
        return self.driver.alive and self.generation < self.experiment.generations

    @property
    def has_run(self) -> bool:
        """Whether the first run is sure to be in the database."""
        return any(driver.logged("generation") for driver in self.drivers)

    def note(self, event: str) -> None:
        """For whoever looks into the folder of a trial that failed."""
        with (self.folder / "faults").open("a") as notes:
            print(f"{self.driver.log.name}, generation {self.generation}: {event}", file=notes)

    @contextmanager
    def dawdling(self) -> Iterator[None]:
        (self.folder / "dawdle").touch()
        yield
        (self.folder / "dawdle").unlink()

    def start(self, role: str, work: Callable[[], object]) -> Process:
        self._started += 1
        process = Process(work, self.live_folder, self.folder / f"{self._started}-{role}")
        self._stack.callback(process.end)
        return process

    def start_evodb(self, *arguments: str) -> Process:
        return self._start_user(arguments[0], partial(command_line, [*arguments, "--db", self.db]))

    def start_run(self, name: str) -> Process:
        """Start the run of this name, or go on with it, as a requeued job would."""
        experiment, seed = self._plans[name]
        if experiment.script_workers:
            work = partial(script.recorded, experiment, seed, name, self.db)
            return self._start_user("script", work)
        return self.start_evodb("run", f"{name}.toml")

    def _start_user(self, role: str, work: Callable[[], object]) -> Process:
        # Most drivers commit often, so that more faults land in a commit.
        interval = self.rng.choice([0.01, 0.01, 0.03, writer._INTERVAL])
        return self.start(role, partial(self._as_user, work, interval))

    def _as_user(self, work: Callable[[], object], interval: float) -> None:
        os.environ.update(TRIAL_HABIT=self._habit, TRIAL_DRIVER=str(len(self.drivers)))
        with (
            patch.object(files, "on_network", lambda path: self.store == "sqlite-network"),
            patch.object(writer, "_INTERVAL", interval),
        ):
            work()

    def start_driver(self) -> None:
        # Reading tidies up after a kill, so half of the time that is left to the next driver.
        if self.rng.random() < 0.5 and self.has_run:
            self._seen_committed |= checks.committed_calls(self.db, FIRST)
        if self.rng.random() < 0.5 and self.has_run and not self.experiment.script_workers:
            self.drivers.append(self.start_evodb("resume", f"{FIRST}.toml", "--run", FIRST))
        else:
            self.drivers.append(self.start_run(FIRST))

    def finish(self) -> None:
        """Let the runs end, and check all that they leave."""
        expected = {FIRST: self._unbroken[FIRST]}
        self._check_ending(FIRST, self.driver)
        if self.second_driver:
            self._check_ending(SECOND, self.second_driver)
            expected[SECOND] = self._unbroken[SECOND]
        # The copy comes before any reader closes, which would move the log into the file.
        copy = str(self.folder / "copy.sqlite")
        if self.on_sqlite:
            shutil.copy(self.db, copy)
        (self.folder / "finished").touch()
        for reader in self.readers:
            reader.succeed()
        if self.on_sqlite:
            checks.check_sqlite(self.db)
            checks.check_sqlite(copy)
            checks.check_records(copy, expected)
        checks.check_records(self.db, expected)
        checks.check_replay(self.db)
        self._check_calls()

    def _check_ending(self, name: str, driver: Process) -> None:
        driver.succeed()
        wanted = self._unbroken[name]
        if isinstance(wanted, checks.Tally) and wanted.result:
            is_same = driver.logged("result") == [wanted.result]
            assert is_same, f"the script of run {name} ended otherwise than without evodb"
            assert "asked for something else" not in driver.output, driver.output

    def _check_calls(self) -> None:
        committed = checks.committed_calls(self.db, FIRST)
        lost = self._seen_committed - committed
        assert not lost, f"{len(lost)} committed evaluations were lost"
        latest = dict(sorted(committed))  # a script may ask for a point twice
        for number, driver in enumerate(self.drivers):
            tokens = map(int, driver.logged("call"))
            again = [token for token in tokens if latest.get(token, number) < number]
            assert not again, f"{len(again)} committed evaluations were run again"
