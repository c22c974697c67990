"""Loading the user's code, and noticing when it has changed."""

import os
import py_compile
import subprocess
import sys
import threading

import numpy as np
import pytest

from evodb.errors import EvodbError
from evodb.usercode.fingerprint import of_command, of_files, of_function
from evodb.usercode.loading import load_object

SIBLING = """
LIMIT = 11
def clip(x): return min(x, LIMIT)
def unused(): return 12
"""
MODEL = '''
import dataclasses, enum, functools, logging, pathlib, threading
import numpy as np
import sibling

WEIGHTS = np.array([1.0, 21.0])
NAMES = {"a", "b", "c", frozenset("xyz")}
SIZES = {name: 1 for name in NAMES}
DATA = pathlib.Path(__file__).parent / "data.csv"
ODD = [threading.Lock(), np.random.default_rng(), logging.getLogger("model"), object()]
calls = 0

class Mode(enum.Enum):
    FAST = 22

@dataclasses.dataclass(frozen=True)
class Model:
    """A model."""
    scale: float = 23
    @property
    def double(self): return self.scale * 24
    def __call__(self, x): return self.double * x

@functools.lru_cache
def penalty(x, power=25): return x ** power

def make(offset): return lambda x: x + offset
shift = make(26)
bound = Model(27).__call__
fixed = functools.partial(penalty, power=28)
MODELS = {Model(1), Model(2), Model(3)}

def unrelated(): return 29

def score(x):
    """The score."""
    global calls
    import lazy
    calls += 1
    if x in {"p", "q", "r"}:  # never
        return NAMES, SIZES, DATA, ODD, Mode.FAST, MODELS
    try:
        return sibling.clip(shift(bound(fixed(x)))) + WEIGHTS.sum() + lazy.BONUS + 30
    except OSError:
        return [each * 31 for each in x]
'''


def written(folder, old="", new=""):
    folder.mkdir(exist_ok=True)
    for name, text in {"model": MODEL, "sibling": SIBLING, "lazy": "BONUS = 41"}.items():
        (folder / f"{name}.py").write_text(text.replace(old, new))
    return load_object("model.py:score", folder)


def changes(before, after):
    return {label for label in before | after if before.get(label) != after.get(label)}


@pytest.mark.parametrize(
    ("old", "new", "label"),
    [
        ("11", "99", "value LIMIT"),
        ("min(", "max(", "helper clip"),
        ("21", "99", "value WEIGHTS"),
        ("22", "99", "class Mode"),
        ("24", "99", "method Model.double"),
        ("25", "99", "helper penalty"),
        ("26", "99", "value offset"),
        ("27", "99", "value bound"),
        ("28", "99", "value fixed"),
        ("30", "99", "function score"),
        ("31", "99", "function score"),
        ("41", "99", "value BONUS"),
        ("data.csv", "more.csv", "value DATA"),
        ("12", "99", None),
        ("29", "99", None),
        ('"""The score."""', "", None),
        ("A model.", "Another.", None),
        ("# never", "\n\n        # seldom", None),
    ],
)
def test_an_edit_changes_its_own_label(tmp_path, old, new, label):
    before = of_function(written(tmp_path))
    assert changes(before, of_function(written(tmp_path, old, new))) == {label} - {None}


def test_it_is_the_same_elsewhere_as_main_and_under_other_hash_seeds(tmp_path):
    score = written(tmp_path / "here")
    score(1)
    expected = f"{sorted(of_function(score).items())}\n"
    written(tmp_path / "there")
    script = tmp_path / "there/main.py"
    ending = "from evodb.usercode.fingerprint import *\nprint(sorted(of_function(score).items()))"
    script.write_text(MODEL + ending)
    for seed in "12":
        environment = os.environ | {"PYTHONHASHSEED": seed}
        printed = subprocess.check_output([sys.executable, script], env=environment, text=True)
        assert printed == expected


def test_odd_objects_are_seen_to_their_ends():
    class Hostile:
        def __getattr__(self, name):
            raise RuntimeError(name)

    def odd(end):
        deep = [end]
        for _ in range(5000):
            deep = [deep, deep]
        deep.append(deep)
        return [deep, Hostile(), threading.Lock(), sys.stdout, iter(()), 10**5000, "\ud800"]

    assert of_function(odd(1)) == of_function(odd(1)) != of_function(odd(2))


def test_data_is_compared_by_value():
    pandas = pytest.importorskip("pandas")
    makers = [
        lambda n: pandas.DataFrame({"a": [1.0, 2.0], "b": ["x", str(n)]}),
        lambda n: pandas.DataFrame({str(n): [1]}),
        lambda n: pandas.Series([1], index=[n]),
        lambda n: np.array([{"a": n}, None]),
        lambda n: np.ma.masked_equal([1, 2], n),
        lambda n: np.arange(12).reshape(n, -1).T,
        lambda n: np.datetime64(n, "D"),
        lambda n: np.vectorize(lambda x: x + n),
    ]
    for make in makers:
        assert of_function(make(1)) == of_function(make(1)) != of_function(make(2))


def test_numba_functions_are_seen_through():
    numba = pytest.importorskip("numba")

    def make(offset):
        return numba.njit(lambda x: x + offset)

    compiled = make(1)
    compiled(1)
    assert of_function(compiled) == of_function(make(1))
    assert changes(of_function(compiled), of_function(make(2))) == {"value offset"}


def test_commands_files_and_folders(tmp_path):
    def prints(folder, script="1", data="1", flag="-a"):
        (folder / "data/__pycache__").mkdir(parents=True, exist_ok=True)
        (folder / "data/__pycache__/cached.pyc").write_text(str(folder))
        (folder / "data/cases.csv").write_text(data)
        (folder / "sim.py").write_text(script)
        return of_command([sys.executable, "sim.py", flag], folder) | of_files([folder / "data"])

    before = prints(tmp_path / "here")
    assert before == prints(tmp_path)
    assert changes(before, prints(tmp_path, script="2")) == {"file sim.py"}
    assert changes(before, prints(tmp_path, data="2")) == {"folder data"}
    assert changes(before, prints(tmp_path, flag="-b")) == {"command"}
    with pytest.raises(EvodbError, match=r"cannot read .*missing"):
        of_files([tmp_path / "missing"])


@pytest.mark.parametrize("reference", ["parts/inner.py:VALUE", "parts.inner:VALUE"])
def test_an_edit_is_loaded_despite_cached_bytecode(tmp_path, reference):
    path = tmp_path / "parts/inner.py"
    path.parent.mkdir()
    for value in (1, 2):
        path.write_text(f"VALUE = [{value}]")
        os.utime(path, (1000, 1000))
        if value == 1:
            py_compile.compile(str(path))
        assert load_object(reference, tmp_path) == [value]
        assert load_object(reference, tmp_path) is load_object(reference, tmp_path)


def test_a_file_does_not_replace_a_module_of_the_same_name(tmp_path):
    (tmp_path / "os.py").write_text("VALUE = 1")
    assert load_object("os.py:VALUE", tmp_path) == 1
    assert sys.modules["os"] is os


@pytest.mark.parametrize(
    ("reference", "message"),
    [
        ("model.py", "should look like"),
        ("missing.py:score", "there is no file"),
        ("missing:score", "No module named 'missing'"),
        ("model.py:scor", "the nearest is 'score'"),
        ("broken.py:score", r"ValueError: two lines \(broken.py, line 2\)"),
    ],
)
def test_what_cannot_be_loaded_is_one_line(tmp_path, reference, message):
    (tmp_path / "model.py").write_text("def score(x): pass")
    (tmp_path / "broken.py").write_text("\nraise ValueError('two\\nlines')")
    with pytest.raises(EvodbError, match=message):
        load_object(reference, tmp_path)
