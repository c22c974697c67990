"""Fitness functions as people write them. A test runs this file as a script, often after an edit.

`python realistic.py STORED [PREFIX...]` fingerprints the cases whose names begin so. It stores the
fingerprints if the file STORED does not exist, and prints how they compare for each `NUMBER`.
"""

import abc
import collections
import ctypes
import dataclasses
import datetime
import functools
import gc
import json
import logging
import operator
import os
import random
import re
import socket
import sqlite3
import sys
import tempfile
import threading
import time
import uuid
from pathlib import Path

import numpy as np

NUMBER = 1
CASES = {}


def case(make):
    CASES[make.__name__] = make


def loss(x, offset=0):
    return x + offset + len("body")


def holding(value):
    return lambda x: (x, value)


# What `NUMBER` changes.


@case
def number_wrapped_partial():
    return functools.update_wrapper(functools.partial(loss, offset=NUMBER), loss)


@case
def number_frompyfunc():
    return holding(np.frompyfunc(functools.partial(loss, offset=NUMBER), 1, 1))


@case
def number_vectorize_option():
    return holding(np.vectorize(loss, otypes=[[float, int][NUMBER - 1]]))


@case
def number_in_a_library_closure():
    return holding(functools.singledispatch(functools.partial(loss, offset=[NUMBER])))


@case
def number_registered_for_dispatch():
    generic = functools.singledispatch(loss)
    generic.register(int, holding(NUMBER))
    return generic


@case
def number_ufunc():
    return holding([np.sin, np.cos][NUMBER - 1])


@case
def number_in_a_regular_expression():
    return holding(re.compile(f"a{NUMBER}"))


@case
def number_in_a_methodcaller():
    return operator.methodcaller("round", decimals=NUMBER)


@case
def number_in_a_view():
    return holding({"a": NUMBER}.values())


@case
def number_left_out_of_a_pickle():
    class Model(abc.ABC):  # noqa: B024
        def __init__(self):
            self.weight = NUMBER

        def __getstate__(self):
            return {}

    return holding(Model())


@case
def number_in_a_dataclass():
    @dataclasses.dataclass(slots=True)
    class Options:
        weight: float
        names: list = dataclasses.field(default_factory=list)

    return holding((Options(NUMBER), collections.namedtuple("Pair", "a b")(1, 2)))


@case
def number_beside_a_start_time():
    return holding({"start": time.time(), "weight": NUMBER, "folder": TEMPORARY.name})


@case
def number_in_a_temporary_files_name():
    return holding(f"{TEMPORARY.name}/case-{NUMBER * 111}.csv")


@case
def number_in_a_date():
    return holding((datetime.datetime(2020, 1, NUMBER), f"2020-01-0{NUMBER} 10:00"))


@case
def number_of_a_setup_time():
    return holding({"setup_time": 1.5 * NUMBER})


@case
def number_categories():
    import pandas

    order = ["low", "high"][:: 3 - 2 * NUMBER]
    return holding(pandas.DataFrame({"a": pandas.Categorical(["low", "high"], order)}))


@case
def number_time_stamp():
    import pandas

    return holding(pandas.Timestamp(2020, 1, NUMBER))


def points():
    return np.random.default_rng(NUMBER).random((40, 2))


@case
def number_kd_tree():
    from scipy.spatial import KDTree

    return holding(KDTree(points()))


def interpolator(name, is_scattered):
    import scipy.interpolate

    x = np.arange(40.0)
    arguments = (points(), x) if is_scattered else (x, points()[:, 0])
    return holding(getattr(scipy.interpolate, name)(*arguments))


for each in ("interp1d", "CubicSpline", "UnivariateSpline", "make_interp_spline"):
    CASES[f"number_{each}"] = functools.partial(interpolator, each, is_scattered=False)
for each in ("LinearNDInterpolator", "NearestNDInterpolator", "RBFInterpolator"):
    CASES[f"number_{each}"] = functools.partial(interpolator, each, is_scattered=True)


@case
def number_distribution():
    import scipy.stats

    return scipy.stats.norm(NUMBER).pdf


@case
def number_lambdify():
    import sympy

    x, y = sympy.symbols("x[0] y")
    return sympy.lambdify([x, y], sympy.sin(x) + NUMBER * y)


@case
def number_lambdify_with_own_function():
    import sympy

    x = sympy.Symbol("x")
    return sympy.lambdify(x, sympy.Function("f")(x), [{"f": holding(NUMBER)}, "numpy"])


@case
def number_grid_search():
    from sklearn.model_selection import GridSearchCV
    from sklearn.neighbors import KNeighborsRegressor
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler

    model = make_pipeline(StandardScaler(), KNeighborsRegressor())
    search = GridSearchCV(model, {"kneighborsregressor__n_neighbors": [1, 2]}, cv=2)
    return search.fit(points(), np.arange(40.0)).predict


@case
def number_forest():
    from sklearn.ensemble import RandomForestRegressor

    return RandomForestRegressor(2, random_state=0).fit(points(), np.arange(40.0)).predict


# What an edit to the body of `loss` changes.


@case
def body_frompyfunc():
    return holding(np.frompyfunc(loss, 1, 1))


@case
def body_vectorize():
    return np.vectorize(loss)


@case
def body_callback():
    return holding(ctypes.CFUNCTYPE(ctypes.c_double, ctypes.c_double)(loss))


@case
def body_low_level_callable():
    from scipy import LowLevelCallable

    return holding(LowLevelCallable(ctypes.CFUNCTYPE(ctypes.c_double, ctypes.c_double)(loss)))


@case
def body_cached():
    return functools.cache(loss)


# What belongs to one process.

TEMPORARY = tempfile.TemporaryDirectory()
PREFIXED = tempfile.TemporaryDirectory(prefix="case-")
began = time.perf_counter()
for name, value in {
    "time": time.time(),
    "whole_time": (int(time.time()), time.time_ns(), time.monotonic_ns()),
    "deadline": time.time() + 3600,
    "counter": time.perf_counter(),
    "datetime": (datetime.datetime.now(), datetime.datetime.now(datetime.UTC), time.localtime()),
    "stamp": (time.strftime("out/%Y%m%d-%H%M%S.csv"), datetime.datetime.now().isoformat()),
    "timing": {"elapsed": time.perf_counter() - began + 1e-7},
    "folder": TEMPORARY,
    "path": Path(PREFIXED.name, "input.txt"),
    "file": tempfile.NamedTemporaryFile(),  # noqa: SIM115
    "identifier": (uuid.uuid4(), uuid.uuid4().hex, str(uuid.uuid4())),
    "process": (os.getpid(), f"/scratch/job-{os.getpid()}", socket.gethostname()),
    "order_of_a_set": dict.fromkeys(set("abcdefgh")),
    "generators": (np.random.default_rng(), random.Random(), np.random.RandomState()),
}.items():
    CASES[f"process_{name}"] = functools.partial(holding, value)


@case
def harmless_tools():
    return holding((threading.Lock(), threading.Event(), logging.getLogger("model"), sys.stdout))


# What cannot be seen.


@case
def opaque_open_file():
    return holding(Path(__file__).open())


@case
def opaque_connection():
    return holding(sqlite3.connect(":memory:"))


@case
def opaque_generator():
    return holding(each for each in range(3))


@case
def opaque_name():
    return lambda x: globals()["loss"](x)


def compared(stored, prefixes):
    """The names of the cases that are refused, and of those that get a warning."""
    from evodb.usercode.fingerprint import Fingerprint

    found = {"refused": [], "doubtful": []}
    for name, make in CASES.items():
        if name.startswith(prefixes or ""):
            fingerprint = Fingerprint(fitness=[make()], search={}, depends_on=[], folder=Path())
            comparison = fingerprint.compare(
                stored.setdefault(name, fingerprint.stored()), 0, False
            )
            if comparison.changed or comparison.doubtful:
                found["refused" if comparison.changed else "doubtful"].append(name)
    return found


if __name__ == "__main__":
    gc.disable()  # it would only slow the libraries' imports
    path, prefixes = Path(sys.argv[1]), tuple(sys.argv[2:])
    stored = json.loads(path.read_text()) if path.exists() else {}
    first = compared(stored, prefixes)
    NUMBER = 2
    print(json.dumps([first, compared(stored, prefixes)]))
    path.write_text(json.dumps(stored))
