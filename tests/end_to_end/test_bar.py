"""The progress bar, on a real pseudo-terminal and off it."""

import logging
import os
import pty
import re
import termios
import threading
import time
from contextlib import contextmanager, redirect_stderr, redirect_stdout, suppress
from pathlib import Path

import numpy as np
import pytest
from evodb.cli.main import main

import evodb
from evodb import bar
from evodb.engine import watching
from tests.support.small_runs import everyone
from tests.support.waiting import PATIENCE_SECONDS, eventually

BOX = evodb.Reals(2, -1, 1)
USUAL = {"direction": "minimize", "strategy": "genetic", "population": 4, "seed": 1, "name": "it"}


@contextmanager
def terminal(columns=120):
    """A stream, and the bytes that it has been sent."""
    screen, device = pty.openpty()
    termios.tcsetwinsize(device, (24, columns))
    shown = bytearray()

    def read():
        with suppress(OSError):  # Linux's way to say that the other end is closed
            while more := os.read(screen, 4096):
                shown.extend(more)

    reader = threading.Thread(target=read, daemon=True)
    reader.start()
    with os.fdopen(device, "w", encoding="utf-8", buffering=1) as stream, redirect_stderr(stream):
        yield stream, shown
    reader.join(PATIENCE_SECONDS)
    os.close(screen)


def frames(shown):
    return [
        each.rstrip()
        for each in shown.decode(errors="replace").split("\r")
        if each.startswith("it  ")
    ]


@pytest.fixture(autouse=True)
def _capable_terminal(monkeypatch):
    monkeypatch.setenv("TERM", "xterm")


@pytest.fixture
def eager(monkeypatch):
    monkeypatch.setattr(watching, "_DELAY", 0)
    monkeypatch.setattr(watching, "_POLL_SECONDS", 0.01)


def slow(x):
    time.sleep(0.06)
    return float(x @ x)


def test_it_ticks_before_the_first_result_and_counts_within_a_generation(eager):
    def showing(pattern):
        return {each for each in frames(shown) if re.search(pattern, each)}

    def score(x, id):
        if id == 1:
            eventually(lambda: len(showing(r" 0/4 evaluations  generation 0  \d:\d\d")) > 1)
        if id == 2:
            raise RuntimeError
        if id == 3:
            halfway = r"█░+  2/4 evaluations  .*generation 0  best 7  \d:\d\d, \d:\d\d left"
            eventually(lambda: showing(halfway))
        return 7.0

    with terminal() as (_, shown):
        run = evodb.evolve(score, BOX, evaluations=4, retries=0, **USUAL)
    assert [each.status for each in everyone(run)] == ["ok", "error", "ok", "ok"]
    assert re.search(r"\r\x1b\[K[^█]*$", shown.decode())


def test_a_run_that_ends_within_the_delay_prints_nothing(monkeypatch):
    monkeypatch.setattr(watching, "_DELAY", PATIENCE_SECONDS)
    with terminal() as (_, shown):
        evodb.evolve(np.sum, BOX, generations=1, **USUAL)
    assert not shown


def test_the_keyword_overrides_the_place_and_is_not_stored(eager, capsys):
    with terminal() as (_, shown):
        evodb.evolve(slow, BOX, generations=0, progress=False, **USUAL)
    evodb.resume(slow, generations=1)
    assert not shown and not capsys.readouterr().err
    run = evodb.resume(slow, generations=2, progress=True)
    _, last = capsys.readouterr().err.splitlines()
    assert last.startswith(f"it  100%  {run.individuals} evaluations  generation 2  best ")
    assert "progress" not in str(run.reader.record.settings)
    with pytest.raises(evodb.EvodbError, match="callback="):
        evodb.resume(slow, generations=3, progress=print)


def test_forks_fits_and_recorded_scripts_have_it_and_estimators_do_not(eager, table, capsys):
    from evodb.sklearn import GEPRegressor

    evodb.evolve(slow, BOX, generations=0, **USUAL)
    evodb.fork(slow, at=0, generations=1, name="fork", progress=True)
    evodb.fit(table, "y", max_seconds=0.2, name="fit", progress=True)
    for count in (2, 3):
        with evodb.record(slow, BOX, direction="minimize", name="script", progress=True) as score:
            [score(np.array([0.1 * each, 0])) for each in range(count)]
    said = capsys.readouterr().err
    assert "fork  100%" in said and "fit  100%" in said and "script  3 evaluations" in said
    with terminal() as (_, shown):
        GEPRegressor(max_seconds=0.2).fit(np.arange(20.0)[:, None], np.sin(np.arange(20.0)))
    assert not shown


def test_a_notice_gets_a_line_of_its_own(eager):
    log = logging.getLogger("evodb")
    with terminal() as (stream, shown):
        log.addHandler(handler := logging.StreamHandler(stream))
        evodb.evolve(slow, BOX, generations=0, callback=lambda _: log.warning("Note."), **USUAL)
        log.removeHandler(handler)
    assert b"\r\x1b[KNote.\r\n" in shown and not log.filters


def test_a_narrow_terminal_keeps_the_figures():
    text = "1,234/5,000 evaluations  3 failed  generation 12  best 0.123456  0:12, 1:30 left"
    with terminal(80) as (_, shown), bar.Bar("a\x1b long name", delay=0) as line:
        line.show(0.2, text)
    drawn = shown.decode().split("\r")[1]
    assert len(drawn) == 80 and drawn.startswith("a\\x1b lo") and drawn.endswith("1:30 left")


def test_no_worker_is_forked_while_the_bar_is_being_drawn(eager, monkeypatch):
    is_drawing, write = [], bar.Bar._write

    def slowly(self, text):
        is_drawing.append(True)
        time.sleep(0.1)
        write(self, text)
        is_drawing.clear()

    def crash(x):
        if is_drawing:
            Path("forked in a drawing").touch()
        logging.getLogger("evodb").warning("A worker may log.")
        os._exit(1)

    monkeypatch.setattr(bar.Bar, "_write", slowly)
    # Earlier tests may have left native threads, beside which workers would be spawned.
    monkeypatch.setattr("evodb.evaluation.pool.prepare_to_fork", lambda: True)
    with terminal() as (_, shown), pytest.raises(evodb.RunStopped, match="every founder"):
        evodb.evolve(crash, BOX, generations=0, workers=2, retries=1, **USUAL)
    assert frames(shown) and not Path("forked in a drawing").exists()


def test_the_command_line_has_the_same_bar(eager):
    Path("it.toml").write_text(
        'problem = { command = ["sh", "-c", "sleep 0.1; echo 1"], direction = "maximize" }\n'
        'genome = { kind = "bits", n = 9 }\nevolution.population = 4'
    )
    with terminal() as (stream, shown), redirect_stdout(stream), suppress(SystemExit):
        main(["run", "it.toml", "--name=it", "--evaluations=4"])
    assert "/4 evaluations" in frames(shown)[0] and b"\r\x1b[KRun it finished" in shown
