"""A SQLite file in the test's folder, and other programs that use it."""

import json
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from functools import cache
from pathlib import Path

import psutil

import evodb
from benchmarks.histories import history
from evodb.store.sqlite import link
from tests.support.small_runs import evolve, sql
from tests.support.waiting import eventually

DB, OTHER = "runs.sqlite", "other.sqlite"

# Another program: it evaluates each line that it is sent, and answers with a line.
PROGRAM = """
import json, os, sqlite3, sys
import evodb
def evolve(db, **settings):
    usual = {"direction": "maximize", "population": 10, "generations": 5, "seed": 1}
    return evodb.evolve(lambda bits: bits.sum(), evodb.Bits(30), db=db, **usual | settings).status
def add(source, db):
    return evodb.copy(db, db=source, name="added").status
def generations(store):
    return [len(run.history()) - 1 for run in store.runs()]
for line in sys.stdin:
    try:
        answer = eval(line)
    except Exception as error:
        answer = f"{type(error).__name__}: {error}"
    print(json.dumps(answer, default=repr), flush=True)
"""


@contextmanager
def program(user=None):
    command = [sys.executable, "-c", PROGRAM]
    if user:  # who may read everything, since Python may lie in root's home
        reading = ["--inh-caps=+dac_read_search", "--ambient-caps=+dac_read_search"]
        identity = [f"--reuid={user}", f"--regid={user}", "--clear-groups"]
        command = ["setpriv", *identity, *reading, *command]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(command, text=True, **pipes) as process:

        def do(expression):
            print(expression, file=process.stdin, flush=True)
            return json.loads(process.stdout.readline() or "null")

        try:
            yield do
        finally:
            process.kill()


def files():
    return sorted(path.name for path in Path().iterdir())


def at(generation, action):
    """A callback that acts once."""

    def callback(progress):
        if progress.generation == generation:
            action()

    return callback


def committed(generation, db=DB):
    eventually(lambda: evodb.open(db).run().generations >= generation)


@cache
def unbroken_history():
    with tempfile.TemporaryDirectory() as folder:
        evolve(f"{folder}/unbroken.sqlite").release()
        return history(f"{folder}/unbroken.sqlite")


def assert_whole(db, run=None):
    """The file is sound, and the run has the history that `evolve` gives by default."""
    assert sql(db, "pragma integrity_check") == [("ok",)]
    assert history(db, run) == unbroken_history()


def keeper():
    """The process at the other end of this one's connections."""
    path = str(Path(DB).resolve())
    for process in psutil.process_iter(["cmdline"]):
        is_keeper = str(link._SCRIPT) in (process.info["cmdline"] or ())
        if is_keeper and path in [each.path for each in process.open_files()]:
            return process
    raise AssertionError("no keeper has the file open")
