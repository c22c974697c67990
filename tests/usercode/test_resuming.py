"""Resuming with untouched and with edited code, from end to end."""

import copy
import json
import os
import random
import runpy
import subprocess
import sys
import time
from pathlib import Path

import pytest

import evodb
from tests.support.forked import Forked
from tests.support.small_runs import edit, evolve, ones, sql

SCRIPT = """
import gc, os, sys, tempfile, time
gc.disable()  # for quicker imports
import evodb
{setup}
def score(x):
    return x.sum() + len([value])
evodb.evolve(score, evodb.Bits(4), direction="maximize", population=4, generations=1, seed=1,
             strategy="genetic", name="job", depends_on={depends_on})
"""


def write_script(setup, depends_on=()):
    Path("job.py").write_text(SCRIPT.format(setup=setup, depends_on=list(depends_on)))


def run_forked(*arguments, stdout):
    """The script's exit code, and what it wrote to stderr."""

    def run():
        sys.argv = ["job.py", *arguments]
        runpy.run_path(str(Path("job.py").resolve()), run_name="__main__")

    with Forked(run, stdout) as script:
        return script.finish()


def test_an_untouched_script_resumes_among_its_outputs_but_not_with_other_values():
    setup = (
        "value = time.time() + 60, tempfile.mkdtemp(dir='.'), sys.argv[1]\nprint(value, flush=True)"
    )
    write_script(setup, depends_on=["."])
    with Path("printed.txt").open("w") as output:
        assert run_forked("a", stdout=output) == (0, "")
        exit_code, said = run_forked("a", stdout=output)
        assert exit_code == 0 and "changed: value value. If" in said
        exit_code, said = run_forked("b", stdout=output)
        assert exit_code == 1 and "other code or data (value value)" in said


def test_a_start_time_and_a_scratch_folder_are_no_change_at_all():
    write_script(
        "import datetime\n"
        "value = [time.time(), time.perf_counter(), datetime.datetime.now()]\n"
        "value += [tempfile.mkdtemp(dir=os.getcwd()) + '/input.txt', tempfile.TemporaryDirectory()]"
    )
    for _ in range(2):
        done = subprocess.run([sys.executable, "job.py"], capture_output=True, text=True)
        assert (done.returncode, done.stderr) == (0, "")


def test_what_cannot_be_seen_is_named_and_then_the_source_decides(caplog):
    Path("model.py").write_text(
        "import evodb, sqlite3\n"
        "value = sqlite3.connect(':memory:')\n"
        "def score(x): return x.sum() + len([value])\n"
        "def main(): evodb.evolve(score, evodb.Bits(4), generations=1)\n"
    )
    evolve(None, "model.py:score")
    edit("model.py", "def score", "# A comment.\ndef score")
    edit("model.py", "evolve(score, evodb.Bits(4), generations=1)", "resume(score, generations=6)")
    evodb.resume("model.py:score", generations=6)
    assert "Connection in value value" in caplog.text
    query = "select detail from notes where kind = 'not compared'"
    assert sql("evodb.sqlite", query) == [("Connection in value value",)]
    edit("model.py", ":memory:", "other.db")
    with pytest.raises(evodb.EvodbError, match="no way to check Connection"):
        evodb.resume("model.py:score", generations=7)


def test_a_fork_scores_again_what_is_in_doubt():
    def shifted(seed):
        generator = random.Random(seed)
        return lambda bits: bits.sum() + copy.copy(generator).randrange(1000)

    first = evolve(None, shifted(2))
    fork = evodb.fork(shifted(1), at=first.generations, generations=first.generations + 1)
    assert fork.best.fitness == shifted(1)(fork.best.genome) < first.best.fitness


def test_a_cache_that_an_earlier_run_filled_is_no_change():
    def caching():
        cache = {}
        return lambda bits: cache.setdefault(bits.tobytes(), bits.sum())

    score = caching()
    for seed in (1, 2):
        evolve(None, score, seed=seed)
    assert evodb.resume(caching(), run=2, generations=6).generations == 6


def test_a_variable_that_the_function_assigns_is_compared(caplog):
    def counting(calls):
        def score(bits):
            nonlocal calls
            calls += 1
            return bits.sum()

        return score

    evolve(None, counting(0))
    caplog.clear()
    evodb.resume(counting(0), generations=6)
    assert caplog.text == ""
    evodb.resume(counting(-1), generations=7)
    assert "value calls" in caplog.text


def write_later(name, text):
    """Write a file, plainly after the run however coarse the file system's clock is."""
    Path(name).write_text(text)
    os.utime(name, (time.time() + 1,) * 2)


def test_a_working_folder_may_gain_outputs_but_its_inputs_count(tmp_path, caplog):
    folder = tmp_path / "work"
    (folder / "cases").mkdir(parents=True)
    os.chdir(folder)
    for name in ("cases/1.csv", "slurm-1.out", "best.txt", "wells.log"):
        Path(name).write_text("1")
    Path("cases/loop").symlink_to(folder)
    Path("broken").symlink_to("broken")
    os.mkfifo("pipe")
    evolve(None, name="earlier").report()

    evolve(None, depends_on=["."]).report()
    caplog.clear()
    for name in ("slurm-1.out", "slurm-2.out"):
        write_later(name, "2")
    folder.rename(tmp_path / "moved")
    evodb.resume(
        ones, depends_on=["."], generations=6, callback=lambda _: edit("best.txt", "1", "11")
    )
    assert caplog.text == ""

    for name in ("cases/2.csv", "new.csv", "wells.log"):
        write_later(name, "2")
    for generations in (7, 8):  # a doubt is not forgotten
        caplog.clear()
        evodb.resume(ones, depends_on=["."], generations=generations)
        for name in ("best.txt", "cases/2.csv", "new.csv", "wells.log"):
            assert f"{name} in folder moved" in caplog.text
    write_later("cases/1.csv", "2")
    with pytest.raises(evodb.EvodbError, match=r"\(cases/1.csv in folder moved\)"):
        evodb.resume(ones, depends_on=["."], generations=9)


def test_any_other_folder_must_stay_as_it_is():
    Path("cases").mkdir()
    evolve(None, depends_on=["cases"])
    Path("cases/new.log").write_text("1")
    with pytest.raises(evodb.EvodbError, match="folder cases"):
        evodb.resume(ones, generations=6)


def test_a_folder_that_0_1_0_stored_has_its_reports_in_it():
    Path("data").mkdir()
    Path("data/report.html").write_text("made by evodb")
    evolve(None, depends_on=["data"])
    [(stored,)] = sql("evodb.sqlite", "select fingerprint from run_records")
    stored = json.loads(stored) | {"folder data": ["17767d7e21bef26b75c915c96016cc39"]}
    sql("evodb.sqlite", "update run_records set fingerprint = ?", json.dumps(stored))
    assert evodb.resume(ones, generations=6).generations == 6
    Path("data/new.csv").write_text("1")
    with pytest.raises(evodb.EvodbError, match="folder data"):
        evodb.resume(ones, generations=7)


MODEL = """
import dataclasses
import functools

import numpy as np

TARGET = np.arange(3.0)
OPTIONS = {"power": 2, "names": {"a", "b"}}


@dataclasses.dataclass
class Model:
    weight: float

    def __call__(self, x):
        return self.weight * abs(x - TARGET).sum()


def make(offset):
    return functools.cache(lambda total: total + offset)


model, shift = Model(1.5), make(7)


def score(x):
    return shift(model(x)) ** OPTIONS["power"]


def repair(x):
    return x.clip(0.25)
"""
# What 0.1.0 stored for that model, on Python 3.11.
STORED_BY_0_1_0 = {
    "folder data": ["ddbd9ed59e46068e75f2fd0e0319cc79"],
    "function score": ["b613261f1eb2be74c301dc2b566a3df8"],
    "value shift": ["7d316cd56dfb9cca50424efc0271665f"],
    "value model": ["74dc7c29b5c029c8292c0e6859499f65"],
    "value OPTIONS": ["13405368719ba600edd6f5f008360356"],
    "helper <lambda>": ["2b6dafe12ffe101b833d0ed24b7f113b"],
    "class Model": ["fa533851464a5945d42eee411d7e0f89"],
    "value offset": ["ea7bb22f15465955055591938defe973"],
    "method Model.__call__": ["d50cca552427eaaf763edcaaf7db7be9"],
    "helper __eq__": ["5f65bee90d0bce7d782b3ed1cf65e801"],
    "helper __init__": ["c2c3700a9d104898b98ac980d2ab8b90"],
    "helper __repr__": ["432a4f52c2b6728d736c442a0e32c0fa"],
    "value TARGET": ["315d35a83943d6b5fcd7b0cfb3c60694"],
    "search: object dict": ["0e6fe3a4e2d5171f6b72f713fb6edd7a"],
    "search: helper repair": ["40e433ddcbbbf1484cc2d9dc064a01e3"],
}


def test_a_run_of_0_1_0_has_other_bytecode_but_its_values_are_still_compared():
    Path("model.py").write_text(MODEL)
    Path("data").mkdir()
    Path("data/a.txt").write_text("1\n")
    code = {"score": "model.py:score", "repair": "model.py:repair", "depends_on": ["data"]}
    evolve(None, genome=evodb.Reals(3, 0, 1), generations=1, **code)
    sql("evodb.sqlite", "update run_records set fingerprint = ?", json.dumps(STORED_BY_0_1_0))
    with pytest.raises(evodb.EvodbError, match="function score"):
        evodb.resume(generations=2, **code)
    edit("model.py", "arange(3.0)", "ones(3)")
    evodb.resume(generations=2, accept_changes=True, **code)
    [(changed,)] = sql("evodb.sqlite", "select detail from notes where detail like '%function%'")
    assert "value TARGET" in changed and "value OPTIONS" not in changed
    assert evodb.resume(generations=3, **code).generations == 3


def test_an_annotation_may_name_what_only_a_type_checker_imports():
    def score(x: Missing, rng: AlsoMissing):  # noqa: F821
        return x.sum() + rng.random()

    assert not evolve(None, score, generations=1).failures
