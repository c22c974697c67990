import os
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from benchmarks.histories import history
from tests.support.cases import thorough
from tests.support.small_runs import EXPERIMENT, write_experiment


@pytest.mark.parametrize(
    ("db", "pause", "end"), [("sqlite", 11, 30), thorough("postgres", 2, 4)], indirect=["db"]
)
def test_a_resumed_fit_has_the_history_of_an_unbroken_one(cli, db, table, pause, end):
    fit = ("fit", table, "--target", "y", "--seed", 1, "--population", 40, "--db", db, "--json")
    whole = cli(*fit, "--generations", end, "--name", "whole")
    cli(*fit, "--generations", pause, "--name", "parts", "--workers", 2)
    parts = cli("resume", "--generations", end, "--db", db, "--json")
    assert parts["best"] == whole["best"]
    assert history(db, "parts") == history(db, "whole")
    assert cli("replay", "--recompute", "--db", db, "--json")["rescored"] == whole["individuals"]


@pytest.mark.parametrize("options", [(), thorough(("--repeat", "2"))])
def test_a_run_that_finishes_has_not_failed_if_nobody_reads_its_output(options):
    write_experiment()
    reading, writing = os.pipe()
    os.close(reading)
    command = [sys.executable, "-u", "-m", "evodb", "run", "it.toml", *options]
    with os.fdopen(writing, "w") as output:
        done = subprocess.run(command, stdout=output, stderr=subprocess.PIPE, text=True)
    assert done.returncode == 0 and "pipe" not in done.stderr


def test_a_run_that_a_broken_pipe_cuts_short_has_failed(cli):
    write_experiment()
    Path("hook.py").write_text("def report(progress): raise BrokenPipeError('the logger left')")
    said = cli("run", "it.toml", "--set", "stop.callback=hook.py:report", code=1)
    assert "the logger left" in said


@pytest.mark.parametrize("options", [(), ("--repeat", 2)])
@pytest.mark.parametrize("path", ["evodb.sqlite", "my runs.sqlite"])
def test_the_next_command_finds_the_same_database(cli, monkeypatch, path, options):
    monkeypatch.setenv("EVODB_DB", "another.sqlite")
    write_experiment()
    said = cli("run", "it.toml", "--db", path, *options)
    assert cli(*shlex.split(said.partition("Next: evodb ")[2]))


@pytest.mark.parametrize("name", ["'tis", "=lab"])
def test_a_sheet_is_told_to_its_own_run_whatever_that_is_called(cli, name):
    Path("lab.toml").write_text(EXPERIMENT.replace('function = "model.py:score"', ""))
    cli("run", "lab.toml", "--name", name)
    sheet = cli("ask").replace(",\n", ",1\n")
    assert cli("tell", "-", "--json", stdin=sheet)["recorded"] == 10
