"""The faults. Each is done to a trial, and is counted only if it met a live run."""

import signal
import sqlite3
import time
from collections.abc import Callable
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Any

import psutil
import psycopg

from . import model
from .processes import send
from .trial import FIRST, SECOND, Trial

Fault = Callable[[Trial], None]

_QUERY = "select count(*) from individuals"
_READING_COMMANDS = (
    ("runs",),
    ("sql", _QUERY),
    ("lineage", "best", "--run", FIRST),
    ("replay", "--run", FIRST),
)


def _keepers(trial: Trial) -> list[psutil.Process]:
    return trial.driver.keepers(trial.db) if trial.on_sqlite else []


def _whole_job(trial: Trial) -> list[psutil.Process]:
    """In any order, as a scheduler goes through them, but for a command's own processes.

    Those come last, since nothing can tell evodb of a signal that only they have had.
    """
    driver = trial.driver
    ours = [*_keepers(trial), *driver.itself(), *driver.children()]
    programs = [each for each in driver.children(recursive=True) if each not in ours]
    trial.rng.shuffle(ours)
    return ours + programs


def _stop(trial: Trial, number: signal.Signals, whole_job: bool) -> None:
    driver = trial.driver
    target = "all processes" if whole_job else "the driver"
    trial.note(f"{number.name} to {target}")
    send(number, _whole_job(trial) if whole_job else driver.itself())
    exit_code = driver.wait()
    if exit_code == 0:  # the run was over
        return
    # Outside its run, the command ends as any other does.
    aborted = number == signal.SIGINT and driver.output.endswith("Aborted!\n")
    assert aborted or exit_code in (-number, 128 + number), f"{number.name}: {driver.output}"
    trial.landed[f"{number.name} to {target}"] += 1
    if driver.logged("swallowed"):
        trial.landed["of the signals: swallowed, for a wrong score"] += 1
    if trial.generation < 0:
        trial.landed["of the kills and signals: before the driver closed a generation"] += 1
    elif trial.generation == trial.experiment.generations:
        trial.landed["of the kills and signals: after the last generation"] += 1
    trial.start_driver()


def kill(trial: Trial) -> None:
    _stop(trial, signal.SIGKILL, whole_job=trial.rng.random() < 0.4)


def interrupt(trial: Trial) -> None:
    number = trial.rng.choice([signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
    _stop(trial, number, whole_job=trial.rng.random() < 0.5)


def ask_to_stop(trial: Trial) -> None:
    driver, command = trial.driver, trial.rng.choice([("stop",), ("stop", "--now")])
    trial.note(" ".join(command))
    with trial.dawdling():
        asker = trial.start_evodb(*command, "--run", FIRST)
        asker.wait()
        driver.succeed()
    if "it is finished" not in asker.output:
        asker.succeed()
    if "asked to stop" in driver.output:  # or else the run ended before it saw the request
        trial.landed[f"evodb {' '.join(command)}"] += 1
        trial.start_driver()


def kill_keeper(trial: Trial) -> None:
    """The driver must go on by itself."""
    with trial.dawdling():
        keepers = _keepers(trial)
    send(signal.SIGKILL, keepers)
    if keepers and trial.live:
        trial.landed["SIGKILL to the keeper"] += 1


def copy_from_outside(trial: Trial) -> None:
    model.copy_folder(trial.live_folder)
    if trial.live:
        trial.landed["copies from outside"] += 1


def copy_from_inside(trial: Trial) -> None:
    """A reader follows, which would delete the log if the copy had cost the run its locks."""
    driver = trial.driver
    place = trial.rng.choice(["function", "callback"])
    if not trial.experiment.has_function:
        place = "callback"
    before = driver.logged("copied")
    Path(f"{driver.log}.copy-in-{place}").touch()
    driver.wait_until(lambda: driver.logged("copied") != before)
    if driver.logged("copied") != before:
        trial.landed[f"copies from the {place}"] += 1
        trial.rng.choice([read_with_evodb, read_plainly])(trial)


def read_with_evodb(trial: Trial) -> None:
    command = trial.rng.choice(_READING_COMMANDS)
    with trial.dawdling():
        reader = trial.start_evodb(*command)
        reader.wait()
    if "has no scored generation yet" in reader.output:
        return
    reader.succeed()
    if trial.live:
        trial.landed[f"readers: evodb {command[0]}"] += 1


def read_plainly(trial: Trial) -> None:
    manner = trial.rng.choice(["brief", "in a transaction", "left open"])
    with trial.dawdling():
        reader = trial.start("reader", partial(_read, trial, manner, trial.rng.uniform(0, 0.3)))
        reader.wait_until(lambda: bool(reader.logged("read")))
    trial.readers.append(reader)
    if trial.live:
        trial.landed[f"readers: {'sqlite3' if trial.on_sqlite else 'psycopg'}, {manner}"] += 1


def _read(trial: Trial, manner: str, seconds: float) -> None:
    connection: Any
    if trial.on_sqlite:
        connection = sqlite3.connect(trial.db, timeout=60, isolation_level=None)
    else:
        connection = psycopg.connect(trial.db, autocommit=True)
    with closing(connection):
        if manner == "in a transaction":
            connection.execute("begin" if trial.on_sqlite else "begin isolation level serializable")
        first_answer = connection.execute(_QUERY).fetchall()
        model.log("read")
        if manner == "in a transaction":
            time.sleep(seconds)
            assert connection.execute(_QUERY).fetchall() == first_answer
        elif manner == "left open":
            while not (trial.folder / "finished").exists():
                time.sleep(0.02)
            assert connection.execute(_QUERY).fetchall() >= first_answer


def start_second_run(trial: Trial) -> None:
    if trial.second_driver:
        return
    with trial.dawdling():
        second = trial.second_driver = trial.start_run(SECOND)
        second.wait_until(lambda: bool(second.logged("generation")))
    if trial.live:
        trial.landed["second runs"] += 1


WEIGHTS: dict[Fault, int] = {
    kill: 5,
    interrupt: 5,
    ask_to_stop: 4,
    kill_keeper: 2,
    copy_from_outside: 1,
    copy_from_inside: 3,
    read_with_evodb: 2,
    read_plainly: 2,
    start_second_run: 2,
}
_ALSO_AT_START_UP = (kill, interrupt, kill_keeper, start_second_run)


def inject_faults(trial: Trial) -> None:
    """Each comes a moment after a seeded generation, or else while a driver is starting."""
    rng = trial.rng
    faults = rng.choices(list(WEIGHTS), list(WEIGHTS.values()), k=rng.randint(3, 6))
    generations = sorted(rng.randint(0, trial.experiment.generations) for _ in faults)
    for fault, generation in zip(faults, generations, strict=True):
        if rng.random() < 0.2 and fault in _ALSO_AT_START_UP:
            time.sleep(rng.uniform(0, 0.1))
        else:
            trial.driver.wait_until(lambda due=generation: trial.generation >= due)
            time.sleep(rng.uniform(0, 0.01))
        trial.note(fault.__name__)
        fault(trial)
