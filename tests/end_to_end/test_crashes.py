"""Runs that are killed or signalled, in processes of their own."""

import os
import shlex
import signal
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import psutil
import pytest

import evodb
from benchmarks.histories import history
from tests.support.waiting import eventually

# While the file `trap` exists, call number TRAPPED says so and then hangs. With `hold`, calls
# take a while and keep Python's lock, as some compiled simulators do.
MODEL = """
import ctypes, os, pathlib, time

def score(bits):
    with open("calls", "a") as calls:
        calls.write(".")
    library = (ctypes.PyDLL if os.path.exists("hold") else ctypes.CDLL)(None)
    if os.path.exists("trap") and os.path.getsize("calls") >= TRAPPED:
        pathlib.Path("hanging").touch()
        library.sleep(60)
    if os.path.exists("hold"):
        library.usleep(2_200_000)
    return bits.sum()
"""
EXPERIMENT = """
seed = 1
problem = { function = "model.py:score", direction = "maximize" }
genome = { kind = "bits", n = 30 }
evolution.population = 10
stop.generations = 4
"""


@contextmanager
def hanging(db, call, *options):
    """A driver that is stuck in this call of the fitness."""
    Path("model.py").write_text(f"{MODEL}TRAPPED = {call}")
    Path("it.toml").write_text(EXPERIMENT)
    Path("trap").touch()
    command = [sys.executable, "-m", "evodb", "run", "it.toml", "--db", db, *options]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as driver:
        try:
            while not Path("hanging").exists():  # it may have to compile first
                assert driver.poll() is None, driver.stderr.read()
                time.sleep(0.01)
            yield driver
        finally:
            driver.kill()
            Path("trap").unlink()


def statuses(db):
    with evodb.open(db) as store:
        return [row["status"] for row in store.sql("select status from evaluations")]


def test_runs_come_through_a_mix_of_faults_with_the_unbroken_history(db):
    sqlite = ["--store", "sqlite", "--store", "sqlite-network"]
    where = ["--store", "postgres", "--postgres", db] if "://" in db else sqlite
    trials = 7 if "://" in db else 17  # on SQLite, one for each experiment
    command = [sys.executable, "-m", "benchmarks.faults", f"--trials={trials}", "--jobs=1", *where]
    done = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert f"{trials} of {trials} trials passed" in done.stdout
    assert "SIGKILL to the driver" in done.stdout


def test_results_are_committed_while_the_next_evaluation_hangs(db, cli):
    with hanging(db, 16) as driver:
        eventually(lambda: len(statuses(db)) == 15)
        assert cli("runs", "--db", db, "--json")[0]["status"] == "running"
        assert "being written by another process" in cli("resume", "it.toml", "--db", db, code=1)
        driver.kill()
        driver.wait()
    eventually(lambda: cli("runs", "--db", db, "--json")[0]["status"] == "interrupted")
    assert cli("replay", "--db", db, "--json")["ok"]
    Path("calls").write_text("")
    assert cli("resume", "it.toml", "--db", db, "--json")["status"] == "finished"
    assert len(Path("calls").read_text()) == 10 + 4 * 10 - 15


def test_a_result_is_committed_before_a_call_that_lets_no_other_thread_run():
    Path("hold").touch()
    with hanging("runs.sqlite", 2):
        eventually(lambda: statuses("runs.sqlite") == ["ok"])


@pytest.mark.parametrize(
    ("number", "workers"), [(signal.SIGINT, 1), (signal.SIGTERM, 1), (signal.SIGTERM, 2)]
)
def test_a_signal_stops_the_run_and_prints_a_command_that_resumes_it(cli, number, workers):
    with hanging("my runs.sqlite", 16, "--workers", str(workers)) as driver:
        # A scheduler signals every process of a job, here the workers first.
        for process in (*psutil.Process(driver.pid).children(recursive=True), driver):
            os.kill(process.pid, number)
        said = driver.communicate(timeout=30)[1]
    assert driver.returncode == 128 + number
    assert "Traceback" not in said
    assert set(statuses("my runs.sqlite")) == {"ok"}
    cli(*shlex.split(said.partition("Go on with: evodb ")[2]))
    cli("run", "it.toml", "--db", "unbroken.sqlite")
    assert history("my runs.sqlite") == history("unbroken.sqlite")


def test_ctrl_c_in_python_raises_and_keeps_what_was_scored(db):
    def score(bits):
        os.environ["CALLS"] += "."
        if len(os.environ["CALLS"]) == 15:
            signal.raise_signal(signal.SIGINT)
        return bits.sum()

    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("CALLS", "")
        with pytest.raises(KeyboardInterrupt):
            evodb.evolve(score, evodb.Bits(9), direction="maximize", population=10, db=db)
        assert statuses(db) == ["ok"] * 14
        assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
        assert evodb.resume(score, db=db, generations=3).status == "finished"
