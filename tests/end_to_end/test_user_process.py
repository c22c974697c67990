"""Whole runs beside code that catches signals, forks, uses threads and prints."""

import json
import multiprocessing
import os
import signal
import subprocess
import sys
import textwrap
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import pytest

import evodb
from tests.support.cases import thorough
from tests.support.small_runs import EXPERIMENT, evolve, fit, sql
from tests.support.waiting import PATIENCE_SECONDS, eventually

DB = "evodb.sqlite"
HALF_DONE = 1e9  # the score of a call that was cut short


def attempts():
    return sql(DB, "select individual_id, status from evaluations order by individual_id")


def scored_ok(count):
    return [(individual, "ok") for individual in range(1, count + 1)]


def run_script(text, *arguments):
    Path("job.py").write_text(textwrap.dedent(text))
    command = [sys.executable, "-W", "error::DeprecationWarning:multiprocess.popen_fork", "job.py"]
    return subprocess.run(
        [*command, *arguments], capture_output=True, text=True, timeout=PATIENCE_SECONDS
    )


@pytest.fixture
def scheduler():
    """Signals this process a little after the file `shutdown` appears."""
    over = threading.Event()

    def wait():
        eventually(lambda: over.is_set() or Path("shutdown").exists())
        if not over.wait(0.2):
            os.kill(os.getpid(), signal.SIGTERM)

    thread = threading.Thread(target=wait)
    thread.start()
    yield
    over.set()
    thread.join()


def swallow(driver):
    """Signal the driver, and return a wrong score whatever that raises."""
    with suppress(BaseException):
        os.kill(driver, signal.SIGTERM)
        time.sleep(0.05)
    return HALF_DONE


def convert(driver):
    """Signal the driver, and turn the interrupt into an error."""
    swallow(driver)
    raise RuntimeError("the solver was stopped")


def handle(driver):
    """With a handler of its own, and a scheduler that reaches a worker well before its driver."""
    signal.signal(signal.SIGTERM, lambda *_: None)
    if os.getpid() != driver:
        Path("shutdown").touch()
    signal.raise_signal(signal.SIGTERM)
    return HALF_DONE


@pytest.mark.parametrize("timeout", [None, 60])
@pytest.mark.parametrize("react", [swallow, convert, handle])
def test_only_the_calls_before_a_signal_are_recorded(react, timeout, scheduler):
    driver, calls = os.getpid(), []

    def score(bits):
        calls.append(bits)
        return react(driver) if len(calls) == 4 else bits.sum()

    with pytest.raises(SystemExit, match="143"):
        evolve(DB, score, population=4, timeout=timeout)
    assert attempts() == scored_ok(3)


@pytest.mark.parametrize("timeout", [None, 60])
@pytest.mark.parametrize("react", [swallow, convert, handle])
def test_a_batch_that_a_signal_cut_short_is_not_recorded(react, timeout, scheduler):
    driver = os.getpid()
    with pytest.raises(SystemExit, match="143"):
        evolve(DB, lambda rows: [react(driver)] * len(rows), batch=True, timeout=timeout)
    assert attempts() == []


@pytest.mark.parametrize("react", [swallow, convert, handle])
def test_a_metric_that_a_signal_cut_short_is_not_recorded(react, table):
    metric = evodb.Metric(lambda predicted, target: react(os.getpid()), "minimize")
    with pytest.raises(SystemExit, match="143"):
        fit(DB, table, fitness=metric, population=4)
    assert attempts() == []


def run_command(cli, script):
    Path("sim.sh").write_text(textwrap.dedent(script))
    command = f'command = ["sh", "sim.sh", "{os.getpid()}"]'
    Path("it.toml").write_text(EXPERIMENT.replace('function = "model.py:score"', command))
    cli("run", "it.toml", code=143)


def test_a_command_that_is_signalled_first_leaves_no_partial_score(cli, scheduler):
    script = """
        trap 'echo 1e9; exit' TERM
        [ $EVODB_ID = 1 ] && kill $$
        touch ../../../shutdown; kill $PPID; sleep 60
    """
    run_command(cli, script)
    assert attempts() == []


def test_commands_that_finished_before_a_signal_are_kept(cli):
    run_command(cli, "[ $EVODB_ID = 4 ] && kill $1 && sleep 60; echo 1")
    assert attempts() == scored_ok(3)


def test_a_repair_that_swallows_a_second_ctrl_c_leaves_no_births():
    def repair(bits):
        with suppress(KeyboardInterrupt):
            signal.raise_signal(signal.SIGINT)
            signal.raise_signal(signal.SIGINT)
        return bits

    with pytest.raises(KeyboardInterrupt):
        evolve(DB, repair=repair)
    assert sql(DB, "select count(*) from individuals") == [(0,)]


def test_the_driver_takes_back_a_signal_that_a_function_ignored():
    calls = []

    def score(bits):
        calls.append(bits)
        if len(calls) == 1:
            signal.signal(signal.SIGTERM, signal.SIG_IGN)
            time.sleep(0.03)
        if len(calls) == 3:
            signal.raise_signal(signal.SIGTERM)
        return 1

    with pytest.raises(SystemExit, match="143"):
        evolve(DB, score)
    assert attempts() == scored_ok(2)


def test_a_functions_own_signals_stop_nothing():
    def score(bits):
        signal.raise_signal(signal.SIGUSR1)
        return 1

    previous = signal.signal(signal.SIGUSR1, lambda *_: None)
    try:
        evolve(DB, score, generations=0)
    finally:
        signal.signal(signal.SIGUSR1, previous)
    assert attempts() == scored_ok(10)


def test_a_signal_to_a_run_inside_a_function_stops_the_outer_run():
    with pytest.raises(SystemExit, match="143"):
        evolve(DB, lambda _: evolve("inner.sqlite", lambda _: swallow(os.getpid())).best.fitness)
    assert attempts() == []


forks = pytest.mark.filterwarnings("ignore:This process .* is multi-threaded")


@forks
@pytest.mark.parametrize("timeout", [None, 60])
def test_a_function_can_terminate_a_newborn_child(timeout):
    def score(bits):
        child = multiprocessing.get_context("fork").Process(target=time.sleep, args=(5,))
        child.start()
        child.terminate()
        child.join()
        return child.exitcode

    evolve(DB, score, population=3, generations=0, timeout=timeout)
    assert sql(DB, "select fitness from evaluations") == [(-signal.SIGTERM,)] * 3


def fork_and_wait(leave):
    """The exit code of a child that leaves by returning or raising."""
    if pid := os.fork():
        return os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
    return leave()


@forks
@pytest.mark.parametrize("timeout", [None, 60])
@pytest.mark.parametrize(
    ("leave", "exit_code"), [(lambda: 9, 0), (lambda: 1 / 0, 1), (lambda: sys.exit(3), 3)]
)
def test_a_forked_child_ends_where_the_function_does(leave, exit_code, timeout):
    evolve(DB, lambda _: fork_and_wait(leave), population=3, generations=0, timeout=timeout)
    assert sql(DB, "select fitness from evaluations") == [(exit_code,)] * 3


@forks
def test_a_forked_child_of_a_callback_or_a_run_in_a_thread_is_no_driver():
    evolve(DB, generations=1, callback=lambda _: fork_and_wait(sys.exit))
    with ThreadPoolExecutor(1) as thread:
        thread.submit(evolve, DB, lambda _: fork_and_wait(list), generations=0).result()
    assert sql(DB, "select status from runs") == [("finished",)] * 2
    assert sql(DB, "select count(*) from notes") == [(4,)]


def test_a_spawned_child_of_an_unguarded_script_starts_no_run():
    done = run_script("""
        import multiprocessing, evodb
        def score(x):
            child = multiprocessing.get_context("spawn").Process(target=print)
            child.start()
            child.join()
            return [0, 0]
        settings = dict(direction="minimize", generations=0, population=2, batch=True)
        evodb.evolve(score, evodb.Bits(3), **settings)
    """)
    assert done.returncode == 0 and 'if __name__ == "__main__"' in done.stderr
    assert sql(DB, "select count(*) from runs") == [(1,)]


def test_workers_start_after_native_threads_were_used():
    """GNU OpenMP and BLAS still allow a fork. Unknown threads do not."""
    pytest.importorskip("sklearn")
    done = run_script("""
        import gc, os, sys
        gc.disable()  # for quicker imports
        os.environ.update(OMP_NUM_THREADS="2", OPENBLAS_NUM_THREADS="2")
        import ctypes, evodb, numpy as np
        from sklearn.cluster import KMeans
        sys.forked = True
        rows = np.random.default_rng(0).random((600, 200))

        def forked_after(work):
            work()
            def score(x):
                work()
                return hasattr(sys, "forked")
            settings = dict(direction="minimize", generations=0, population=2, timeout=30)
            print(evodb.evolve(score, evodb.Bits(3), **settings).best.fitness)

        forked_after(lambda: KMeans(2, max_iter=1).fit(rows @ rows.T))
        libc = ctypes.CDLL(None)
        libc.pthread_create(ctypes.byref(ctypes.c_void_p()), None, libc.pause, None)
        forked_after(lambda: None)
    """)
    assert (done.stdout.split(), done.stderr) == (["1.0", "0.0"], "")


NOISY = """
import atexit, ctypes, os, sys
print("importing")
atexit.register(print, "leaving")
def score(bits):
    print("python")
    print("original", file=sys.__stdout__)
    ctypes.CDLL(None).puts(b"c")
    os.system("echo child")
    return 1
"""


@pytest.mark.parametrize("workers", [thorough("1"), "2"])
def test_json_survives_code_that_prints(workers):
    Path("model.py").write_text(NOISY)
    Path("it.toml").write_text(EXPERIMENT)
    arguments = ("run", "it.toml", "--json", "--generations", "0", "--workers", workers)
    done = run_script("from evodb.cli.main import main; main()", *arguments)
    assert json.loads(done.stdout)["status"] == "finished"
    assert {"importing", "python", "original", "child", "leaving"} <= set(done.stderr.split())


def test_a_sheet_survives_a_repair_that_prints(cli):
    Path("model.py").write_text("def repair(bits): return print('repairing') or bits")
    Path("it.toml").write_text(EXPERIMENT.replace("function", "repair").replace("score", "repair"))
    cli("run", "it.toml", "--json")
    Path("model.py").write_text("print('importing')\n" + Path("model.py").read_text())
    assert "importing" not in cli("ask", "it.toml")


def test_the_users_objects_are_finalised_at_exit_even_in_a_cycle():
    Path("model.py").write_text(
        "class Diary:\n"
        "    def __init__(self): self.me, self.lines = self, []\n"
        "    def __del__(self, open=open):\n"
        "        with open('diary.log', 'w') as file: file.write(str(len(self.lines)))\n"
        "diary = Diary()\n"
        "def score(bits): return diary.lines.append(bits) or int(bits.sum())\n"
    )
    Path("it.toml").write_text(EXPERIMENT)
    run_script("from evodb.cli.main import main; main()", "run", "it.toml", "--evaluations", "3")
    assert Path("diary.log").read_text() == "3"
