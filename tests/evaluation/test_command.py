"""Outside programs as the fitness."""

import json
import os
import signal
import sys
import threading
from contextlib import closing

import pytest

from evodb.errors import EvodbError
from evodb.evaluation.command import CommandFitness
from evodb.evaluation.placement import make_executor
from evodb.events import Status
from tests.support.executors import GENOME, failures, outcomes, task_of
from tests.support.waiting import eventually, gone


def executor_of(folder, command, timeout=None):
    fitness = CommandFitness(command, folder, folder / "attempts", GENOME, 1, seed=5)
    return closing(make_executor(fitness, 1, timeout, None))


def scored(folder, script, count=1, timeout=None):
    (folder / "sim.sh").write_text(f"#!/bin/sh\n{script}\n")
    (folder / "sim.sh").chmod(0o755)
    with executor_of(folder, ["./sim.sh"], timeout) as executor:
        return outcomes(executor, task_of(count))


def test_input_arguments_environment_and_folders(tmp_path):
    (tmp_path / "data.txt").write_text("10")
    (tmp_path / "sim.py").write_text(
        "import json, os, sys\n"
        "genome = json.load(sys.stdin)\n"
        "scale = float(open(sys.argv[1].partition('=')[2]).read())\n"
        "if genome[0] == 2:\n"
        "    seen = [os.environ['EVODB_' + name] for name in ('ID', 'GENERATION', 'SEED')]\n"
        "    json.dump([*seen, sys.argv[2]], open('seen.json', 'w'))\n"
        "print('chatter', json.dumps({'fitness': scale * genome[0]}), '', sep='\\n')\n"
    )
    with executor_of(tmp_path, [sys.executable, "sim.py", "--data=data.txt", "$A; *"]) as executor:
        for _ in range(2):
            found = outcomes(executor, task_of(2))
            assert found == {1: (Status.OK, 10, None), 2: (Status.OK, 20, None)}
    first, second = (tmp_path / "attempts").iterdir()  # the empty ones are removed
    assert first.name.startswith("individual-2-generation-3-")
    seen = json.loads((first / "seen.json").read_text())
    assert seen == json.loads((second / "seen.json").read_text())
    assert seen[:2] == ["2", "3"] and seen[2].isdigit() and seen[3] == "$A; *"


@pytest.mark.parametrize(
    ("script", "status", "message"),
    [
        ("echo careful >&2; echo 1", Status.OK, "exit code 0\ncareful"),
        ("echo 1; echo broken >&2; exit 4", Status.ERROR, "exit code 4\nbroken"),
        ("kill -KILL $$", Status.CRASHED, "SIGKILL"),
        ("echo done", Status.ERROR, "got 'done'"),
        ("true", Status.ERROR, "got no output"),
        ("echo '[1, 2]'", Status.ERROR, "expected a number"),
        ("echo nan", Status.INVALID, ""),
        ("sleep 60 & echo 1", Status.OK, ""),
    ],
)
def test_ways_to_end(tmp_path, script, status, message):
    found = scored(tmp_path, script)[1]
    assert found[0] == status and message in (found[2] or "")


def test_only_the_end_of_a_flood_is_kept(tmp_path):
    flood = "head -c 30000000 /dev/zero"
    script = f"{flood}; {flood} >&2; echo end >&2; echo; echo 1; yes '' | head -n 3000000"
    status, fitness, message = scored(tmp_path, script)[1]
    assert (status, fitness) == (Status.OK, 1)
    assert message.endswith("end") and len(message) < 5000 and "\0" not in message


def test_a_timeout_kills_the_tree_and_keeps_stderr(tmp_path):
    script = """[ $EVODB_ID = 2 ] && echo 2 && exit
    echo meshing >&2; sleep 60 & echo $! > ../pid; wait"""
    found = scored(tmp_path, script, count=2, timeout=2)
    assert failures(found) == {1: Status.TIMEOUT} and "meshing" in found[1][2]
    eventually(lambda: gone(int((tmp_path / "attempts/pid").read_text())))


def test_a_command_killed_by_the_drivers_shutdown_has_not_failed(tmp_path):
    reports = []
    previous = signal.signal(signal.SIGTERM, signal.default_int_handler)
    shutdown = threading.Timer(0.5, os.kill, (os.getpid(), signal.SIGTERM))
    try:
        command = ["sh", "-c", "kill -TERM $$"]
        with executor_of(tmp_path, command) as executor, pytest.raises(KeyboardInterrupt):
            shutdown.start()
            executor.score(task_of(1), reports.append)
    finally:
        shutdown.cancel()
        signal.signal(signal.SIGTERM, previous)
    assert not reports


@pytest.mark.parametrize(
    ("command", "message"),
    [([], "empty"), (["no-such-program"], "nor on the PATH"), (["sim.py"], "not executable")],
)
def test_a_command_that_cannot_run_is_refused(tmp_path, command, message):
    (tmp_path / "sim.py").touch()
    with pytest.raises(EvodbError, match=message):
        executor_of(tmp_path, command)
