"""Places unlike a developer's machine: read-only installs, other locales, Windows."""

import os
import pty
import shutil
import subprocess
import sys
import warnings
from pathlib import Path

import pytest

import evodb

ASCII_LOCALE = {"LC_ALL": "C", "PYTHONUTF8": "0"}

# Libraries are imported first, since on Windows they load modules that are missing here.
ON_WINDOWS = """
import click, importlib.metadata, numpy, runpy, shutil, signal, subprocess, sys, tempfile
sys.platform, sys.modules["fcntl"] = "win32", None
del signal.SIGHUP, signal.SIGKILL
"""
WINDOWS_REFUSAL = "evodb runs on Linux and macOS; on Windows, install it inside WSL"


def python(*arguments, stdout=subprocess.PIPE, **environment):
    return subprocess.run(
        [sys.executable, *arguments],
        env=os.environ | environment,
        stdout=stdout,
        stderr=subprocess.PIPE,
        encoding="utf-8",
    )


def test_kernels_run_where_no_cache_can_be_written(tmp_path):
    # A file in place of each folder stops root too, which permissions would not.
    shutil.copytree(evodb.__path__[0], "evodb", ignore=shutil.ignore_patterns("__pycache__"))
    for package in Path("evodb").rglob("__init__.py"):
        package.with_name("__pycache__").touch()
    Path("tmp").mkdir()
    script = """
import evodb.api, evodb.jit
from evodb.operators.draws import distinct
print("distinct" in evodb.jit.uncached_kernels, *distinct(1, 2, 1))
"""
    homeless = {"HOME": os.devnull, "XDG_CACHE_HOME": os.devnull, "NUMBA_CACHE_DIR": ""}
    result = python("-c", script, TMPDIR=str(tmp_path / "tmp"), **homeless)
    assert result.stdout == "True [0] [1]\n", result.stderr
    assert not list(Path("tmp").iterdir())


@pytest.fixture
def greek_run():
    evodb.evolve(None, evodb.Bits(4), direction="maximize", population=4, name="Höhe-λ")


@pytest.mark.parametrize(
    ("command", "environment"),
    [("runs", ASCII_LOCALE), ("ask", {"PYTHONIOENCODING": "latin-1"})],
)
def test_pipes_get_utf8_in_any_locale(greek_run, command, environment):
    result = python("-m", "evodb", command, **environment)
    assert "Höhe-λ" in result.stdout, result.stderr


def test_piped_errors_get_utf8_too(greek_run, cli):
    result = python("-m", "evodb", "show", "best", **ASCII_LOCALE)
    assert result.stderr == cli("show", "best", code=1)


def test_a_terminal_gets_escapes_for_what_it_cannot_show(greek_run):
    screen, terminal = pty.openpty()
    with os.fdopen(screen, "rb", 0) as shown, os.fdopen(terminal, "wb") as stdout:
        result = python("-m", "evodb", "runs", stdout=stdout, PYTHONIOENCODING="latin-1")
        assert result.returncode == 0, result.stderr
        assert "Höhe-\\u03bb" in shown.read(4096).decode("latin-1")


def test_on_windows_a_command_prints_one_line():
    result = python("-c", ON_WINDOWS + "runpy.run_module('evodb')", "runs")
    assert (result.returncode, result.stderr) == (1, f"Error: {WINDOWS_REFUSAL}\n")


def test_on_windows_python_gets_the_same_line():
    uses = ["evodb.evolve", "evodb.open()", "from evodb import fit", "import evodb.sklearn"]
    tries = [f"try: {use}\nexcept evodb.EvodbError as error: print(error)" for use in uses]
    result = python("-c", "\n".join([ON_WINDOWS, "import evodb", *tries]))
    assert result.stdout.splitlines() == [WINDOWS_REFUSAL] * len(uses), result.stderr


def test_help_imports_nothing_heavy():
    result = python("-X", "importtime", "-m", "evodb", "--help")
    imported = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert "click" in imported
    assert not imported & {"numba", "numpy", "sqlalchemy"}


def test_every_public_name_loads():
    assert [getattr(evodb, name).__name__ for name in evodb.__all__] == dir(evodb)


@pytest.mark.parametrize("category", [DeprecationWarning, PendingDeprecationWarning, FutureWarning])
def test_a_deprecation_that_evodb_causes_fails_its_test(category):
    with pytest.raises(category):
        warnings.warn_explicit("going away", category, "run.py", 1, module="evodb.run")
