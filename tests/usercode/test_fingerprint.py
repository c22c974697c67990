"""Which label an edit changes, and what is no edit."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path

import numpy as np
import pytest

from evodb.errors import EvodbError
from evodb.usercode.fingerprint import Fingerprint
from evodb.usercode.inspection import Inspection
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


def of_function(function):
    return {label: each.steady for label, each in Inspection(function).readings().items()}


def fingerprint(*fitness, depends_on=(), command=(), folder=Path()):
    data = {"depends_on": depends_on, "command": command, "folder": folder, "table": None}
    return Fingerprint(fitness=list(fitness), search={}, **data)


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
    ending = (
        "from evodb.usercode.inspection import Inspection\n"
        "readings = Inspection(score).readings()\n"
        "print(sorted((label, each.steady) for label, each in readings.items()))"
    )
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
        command = [sys.executable, "sim.py", flag]
        return fingerprint(command=command, folder=folder, depends_on=[folder / "data"]).stored()

    before = prints(tmp_path / "here")
    assert before == prints(tmp_path)
    assert changes(before, prints(tmp_path, script="2")) == {"file sim.py"}
    assert changes(before, prints(tmp_path, data="2")) == {"folder data"}
    assert changes(before, prints(tmp_path, flag="-b")) == {"command"}
    with pytest.raises(EvodbError, match=r"cannot read .*missing"):
        fingerprint(depends_on=[tmp_path / "missing"])


def test_wrapping_lines_is_no_change(tmp_path):
    """From Python 3.13 on, two loads on one line are one instruction."""
    digests = []
    for gap in (" ", "\n        "):
        body = (
            f"c = max(a,{gap}b)\n    if (a and{gap}b):{gap}return c\n    return (b if c{gap}else a)"
        )
        (tmp_path / "wrapped.py").write_text(f"def score(a, b):\n    {body}\n")
        digests.append(of_function(load_object("wrapped.py:score", tmp_path)))
    assert digests[0] == digests[1]


def test_the_loaded_code_counts_and_not_the_file(tmp_path):
    score = written(tmp_path)
    stored = fingerprint(score).stored()
    (tmp_path / "model.py").write_text(MODEL.replace("30", "999"))
    assert fingerprint(score).compare(stored, 0, killed=False).changed == []


@pytest.mark.parametrize(("old", "new"), [("ab", "ba"), ("ba", "ab")])
def test_the_order_of_a_dict_counts(old, new):
    def summing(weights):
        return lambda x: x @ list(weights.values())

    stored = fingerprint(summing({name: ord(name) for name in old})).stored()
    reordered = fingerprint(summing({name: ord(name) for name in new}))
    assert reordered.compare(stored, 0, killed=False).changed == ["value weights"]


def test_realistic_functions_untouched_and_changed(tmp_path):
    script = Path(shutil.copy(Path(__file__).with_name("realistic.py"), tmp_path))
    stored = tmp_path / "stored.json"

    def run(hash_seed, *prefixes):
        command = [sys.executable, script, stored, *prefixes]
        printed = subprocess.check_output(command, env=os.environ | {"PYTHONHASHSEED": hash_seed})
        return [{key: set(names) for key, names in each.items()} for each in json.loads(printed)]

    def cases(*prefixes):
        return {name for name in json.loads(stored.read_text()) if name.startswith(prefixes)}

    run("1")
    untouched, renumbered = run("2")
    doubtful = cases("opaque", "process", "body_callback", "body_low_level_callable")
    doubtful -= {"process_time", "process_counter", "process_folder", "process_path"}
    assert untouched == {"refused": set(), "doubtful": doubtful}
    assert renumbered == {"refused": cases("number"), "doubtful": doubtful}
    script.write_text(script.read_text().replace('len("body")', 'len("edited")'))
    edited, _ = run("3", "body", "opaque", "process", "harmless")
    assert edited == {"refused": cases("body") | doubtful, "doubtful": set()}


def test_a_parameter_that_looks_transient_never_changes_in_silence(tmp_path):
    def holding(value):
        return fingerprint(lambda x: (x, value))

    files = [tempfile.mkstemp(dir=tmp_path)[1] for _ in range(2)]
    generators = [np.random.default_rng(seed) for seed in (1, 2)]
    for old, new in ([int(time.time()), int(time.time()) - 1], files, generators):
        stored = holding(old).stored()
        assert holding(old).compare(stored, 0, killed=False).doubtful == []
        assert holding(new).compare(stored, 0, killed=False).doubtful == ["value value"]
