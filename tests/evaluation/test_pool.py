"""The worker pool, against functions that hang, crash and start processes."""

import ctypes
import multiprocessing
import os
import random
import signal
import subprocess
import sys
import threading
import time

import multiprocess
import numpy as np
import psutil
import pytest

from evodb.errors import EvodbError
from evodb.evaluation import forking, pool
from evodb.events import Status
from evodb.usercode.loading import load_object
from tests.support.cases import thorough
from tests.support.executors import executor_of, failures, outcomes, scored, task_of
from tests.support.waiting import PATIENCE_SECONDS, eventually, gone

PRELUDE = """
import ctypes, os, signal, subprocess, sys, time
import numpy as np
from evodb.evaluation.placement import make_executor
from evodb.events import Task
from evodb.genomes.vectors import Reals
from evodb.evaluation.function import FunctionFitness

def run(score):
    executor = make_executor(FunctionFitness(score, Reals(1, 0, 9), 1, False, 0), 2, None, None)
    task = Task(0, np.arange(1, 3), np.ones((2, 1)))
    executor.score(task, lambda results: print(*results.scores[:, -1], flush=True))
"""


def start_script(folder, text):
    (folder / "script.py").write_text(PRELUDE + text)
    return subprocess.Popen([sys.executable, "script.py"], cwd=folder, stdout=subprocess.PIPE)


@pytest.fixture
def spawning(monkeypatch):
    monkeypatch.setattr(pool, "fork_preferred", lambda: False)


@pytest.mark.parametrize(("workers", "batch"), [thorough(1, False), (3, False), (2, True)])
def test_each_failure_is_blamed_on_its_own_individual(workers, batch):
    def score(x):
        first = x[..., 0]
        if (first == 20).any():
            os._exit(3)
        if (first == 21).any():
            raise ValueError("bad")
        if (first == 40).any():
            ctypes.PyDLL(None).sleep(60)  # holds the GIL
        if (first == 64).any():
            os.kill(os.getpid(), signal.SIGKILL)
        return first

    found = scored(score, 64, workers=workers, batch=batch, timeout=1)
    crashed = dict.fromkeys([20, 64], Status.CRASHED)
    assert failures(found) == {21: Status.ERROR, 40: Status.TIMEOUT} | crashed
    assert "exit code 3" in found[20][2] and "1 s" in found[40][2] and "SIGKILL" in found[64][2]


@pytest.mark.parametrize("batch", [False, True])
def test_the_timeout_is_for_each_individual(batch):
    def score(x):
        time.sleep(0.1 * x[..., 0].size)
        return x[..., 0]

    assert not failures(scored(score, 12, timeout=1, batch=batch))


def test_a_stuck_worker_is_killed_with_its_children(tmp_path):
    def score(x):
        children = [subprocess.Popen(["sleep", "60"], start_new_session=new) for new in (0, 1)]
        (tmp_path / "pids").write_text(f"{os.getpid()} {children[0].pid} {children[1].pid}")
        time.sleep(60)

    with executor_of(score, timeout=2) as executor:
        assert failures(outcomes(executor, task_of(1))) == {1: Status.TIMEOUT}
        eventually(lambda: all(gone(int(pid)) for pid in (tmp_path / "pids").read_text().split()))


def test_an_idle_worker_that_dies_fails_nobody():
    with executor_of(lambda x: os.getpid(), timeout=60) as executor:
        pid = int(outcomes(executor, task_of(1))[1][1])
        os.kill(pid, signal.SIGKILL)
        eventually(lambda: gone(pid))
        status, replacement, _ = outcomes(executor, task_of(1))[1]
    assert status == Status.OK and replacement != pid and gone(int(replacement))


@pytest.mark.parametrize("library", [multiprocess, multiprocessing])
def test_a_function_may_start_processes(library):
    def score(x):
        with library.get_context("fork").Pool(1) as inner:
            return inner.apply(abs, (-x[0],))

    assert not failures(scored(score, 2, workers=2))


def test_workers_have_their_own_random_state(tmp_path):
    def score(x):
        (tmp_path / str(os.getpid())).write_text(f"{random.random()} {np.random.random()}")
        eventually(lambda: len(list(tmp_path.iterdir())) == 2)

    np.random.seed(1)
    scored(score, 2, workers=2)
    assert len({draw for path in tmp_path.iterdir() for draw in path.read_text().split()}) == 4


def test_spawn_runs_closures_from_a_script_with_no_guard(tmp_path):
    text = """
import multiprocessing
multiprocessing.set_start_method("spawn")
sys.forked = True
class Model:
    weight = 3
def make(offset):
    return lambda x: np.sum(x) * Model.weight + offset + hasattr(sys, "forked")
run(make(4))
"""
    with start_script(tmp_path, text) as script:
        assert script.communicate(timeout=PATIENCE_SECONDS)[0].split() == [b"7.0", b"7.0"]
    assert script.returncode == 0


@pytest.mark.parametrize("prelude", ["", "import threading; LOCK = threading.Lock()\n"])
def test_spawn_runs_a_loaded_file(spawning, tmp_path, prelude):
    (tmp_path / "sibling.py").write_text(f"{prelude}def first(x): return x[0]")
    (tmp_path / "model.py").write_text("import sibling\ndef score(x): return sibling.first(x)")
    with executor_of(load_object("model.py:score", tmp_path), timeout=60) as executor:
        if not prelude:
            (tmp_path / "sibling.py").write_text("def first(x): return 'edited in mid-run'")
        assert not failures(outcomes(executor, task_of(3)))


def test_a_function_that_cannot_reach_a_worker_is_one_error(spawning):
    class Refuses:
        def __reduce__(self):
            return int, ("no number",)

    lock, refuses = threading.Lock(), Refuses()
    with pytest.raises(EvodbError, match=r"cannot be sent to a worker.*lock"):
        scored(lambda x: lock, 2, workers=2)
    with pytest.raises(EvodbError, match=r"could not start.*no number"):
        scored(lambda x: refuses, 2, timeout=60)


def test_workers_that_die_at_their_start_are_one_error(monkeypatch):
    monkeypatch.setattr(pool, "fork_preferred", lambda: True)
    monkeypatch.setattr(pool, "prepare_to_fork", lambda: True)  # earlier tests may leave threads
    monkeypatch.setattr(os, "setsid", lambda: os._exit(7))
    with pytest.raises(EvodbError, match=r"keep dying.*exit code 7"):
        scored(lambda x: 0, 5, workers=2)


STUCK = """
signal.signal(signal.SIGTERM, signal.default_int_handler)
def score(x):
    subprocess.Popen(["sleep", "60"])
    open(f"{os.getpid()}.started", "w").close()
    ctypes.PyDLL(None).sleep(600)
try:
    run(score)
except KeyboardInterrupt:
    print("stopped")
"""


@pytest.fixture
def stuck(tmp_path):
    """A driver, and all the processes under it, once both its workers hold the GIL."""
    with start_script(tmp_path, STUCK) as driver:
        try:
            eventually(lambda: len(list(tmp_path.glob("*.started"))) == 2)
            yield driver, psutil.Process(driver.pid).children(recursive=True)
        finally:
            driver.kill()


def test_no_process_outlives_a_killed_driver(stuck):
    driver, family = stuck
    assert len(family) >= 5
    driver.kill()
    eventually(lambda: all(gone(process.pid) for process in family))


def test_a_shutdown_that_reaches_the_workers_first_fails_nobody(stuck):
    driver, family = stuck
    for process in reversed(family):
        process.terminate()
    time.sleep(0.5)
    driver.terminate()
    assert driver.communicate(timeout=PATIENCE_SECONDS)[0] == b"stopped\n"
    eventually(lambda: all(gone(process.pid) for process in family))


def test_numba_on_openmp_forbids_a_fork(monkeypatch):
    monkeypatch.setattr(forking, "_has_native_threads", lambda: False)
    for layer, safe in [("workqueue", True), ("omp", False)]:
        monkeypatch.setattr("numba.threading_layer", lambda layer=layer: layer)
        assert forking.prepare_to_fork() == safe


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux forks by default")
@pytest.mark.parametrize(("method", "forks"), [("forkserver", True), ("spawn", False)])
def test_workers_are_forked_unless_the_user_chose_a_start_method_other_than_the_default(
    monkeypatch, method, forks
):
    methods = ["forkserver", "fork", "spawn"]
    monkeypatch.setattr(multiprocessing, "get_all_start_methods", lambda: methods)
    monkeypatch.setattr(multiprocessing, "get_start_method", lambda allow_none: method)
    assert forking.fork_preferred() == forks
