"""Runs that are killed or signalled, in processes of their own."""

import os
import re
import shlex
import signal
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import psutil
import pytest

import evodb
from benchmarks.histories import history
from tests.support.cases import thorough
from tests.support.forked import forked_command
from tests.support.waiting import eventually

# While the file `trap` exists, call number TRAPPED says so and then hangs. With `hold`, calls
# take a while and keep Python's lock, as some compiled simulators do.
MODEL = """
import ctypes, os, pathlib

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
    with forked_command("run", "it.toml", "--db", db, *options) as driver:
        eventually(lambda: Path("hanging").exists() or not driver.process.is_alive())
        assert Path("hanging").exists(), driver.finish()
        yield driver
    Path("trap").unlink()


def statuses(db):
    with evodb.open(db) as store:
        return [row["status"] for row in store.sql("select status from evaluations")]


# One experiment for each way in which a run uses processes and files. That every strategy resumes
# after a kill is tested in `strategies/test_contract.py` and `engine/test_asynchronous.py`.
ON_SQLITE = [
    "GEP, generational",
    "GA, generational",
    "two objectives",
    "a command",
    "asynchronous command",
    "recorded SciPy",  # two experiments: with a pool, and without
]
ON_POSTGRES = ["GEP, steady state", "GA, steady state", "asynchronous GA"]


@pytest.mark.parametrize("db", ["sqlite", thorough("postgres")], indirect=True)
def test_runs_come_through_a_mix_of_faults_with_the_unbroken_history(db):
    # A trial's number is its seed, and these draw many kinds of fault.
    if "://" in db:
        titles = ON_POSTGRES
        options = ["--first=123", "--trials=3", "--store=postgres", f"--postgres={db}"]
    else:
        titles = ON_SQLITE
        options = ["--first=17", "--trials=7", "--store=sqlite", "--store=sqlite-network"]
    options += [f"--only={title}" for title in titles]
    command = [sys.executable, "-m", "benchmarks.faults", "--jobs=1", *options]
    done = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert all(title in done.stdout for title in titles)
    assert re.search("SIGKILL to (the driver|all processes)", done.stdout)


def test_results_are_committed_while_the_next_evaluation_hangs(db, cli):
    with hanging(db, 16):  # it is killed at the end of the block
        eventually(lambda: len(statuses(db)) == 15)
        assert cli("runs", "--db", db, "--json")[0]["status"] == "running"
        assert "being written by another process" in cli("resume", "it.toml", "--db", db, code=1)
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
    ("number", "workers"), [(signal.SIGINT, 1), thorough(signal.SIGTERM, 1), (signal.SIGTERM, 2)]
)
def test_a_signal_stops_the_run_and_prints_a_command_that_resumes_it(cli, number, workers):
    with hanging("my runs.sqlite", 16, "--workers", str(workers)) as driver:
        # A scheduler signals every process of a job, here the workers first.
        parent = psutil.Process(driver.process.pid)
        for process in (*parent.children(recursive=True), parent):
            os.kill(process.pid, number)
        exit_code, said = driver.finish()
    assert exit_code == 128 + number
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
