"""A spawned worker scores under the global settings that the driver has."""

import decimal
import json
import locale
import sys
import threading
import warnings
from contextlib import ExitStack
from importlib import import_module
from pathlib import Path

import mpmath
import numpy as np
import pandas
import pytest
import scipy.special
import sklearn
from sklearn.exceptions import ConvergenceWarning

from evodb.evaluation import adoption, library_settings, pool
from evodb.evaluation.adoption import adopting, current_settings
from tests.support.executors import failures, scored


def test_a_spawned_worker_has_the_drivers_settings(monkeypatch):
    monkeypatch.setattr(pool, "fork_preferred", lambda: False)

    def raises(category):
        try:
            warnings.warn("mind", category, stacklevel=1)
        except category:
            return True
        return False

    def score(x):
        needless = sorted({"sklearn", "pandas"} & set(sys.modules))
        seen = {
            "needless imports": needless,
            "numpy": np.geterr()["over"],
            "mpmath": mpmath.mp.prec,
            "decimal": decimal.getcontext().prec,
            "recursion": sys.getrecursionlimit(),
            "locale": locale.setlocale(locale.LC_NUMERIC),
            "scipy": import_module("scipy.special").geterr()["singular"],
            "sklearn": import_module("sklearn").get_config()["transform_output"],
            "pandas": import_module("pandas").get_option("mode.string_storage"),
            "raises": [
                raises(UserWarning),
                raises(sys.modules["sklearn.exceptions"].ConvergenceWarning),
            ],
        }
        Path("seen.json").write_text(json.dumps(seen))
        return x[0]

    with ExitStack() as stack:
        stack.enter_context(np.errstate(over="ignore"))
        stack.enter_context(mpmath.workprec(200))
        stack.enter_context(decimal.localcontext(prec=30))
        stack.callback(sys.setrecursionlimit, sys.getrecursionlimit())
        sys.setrecursionlimit(4321)
        stack.callback(locale.setlocale, locale.LC_NUMERIC, locale.setlocale(locale.LC_NUMERIC))
        numeric = locale.setlocale(locale.LC_NUMERIC, locale.setlocale(locale.LC_CTYPE))
        stack.enter_context(scipy.special.errstate(singular="raise"))
        stack.enter_context(sklearn.config_context(transform_output="pandas"))
        stack.enter_context(pandas.option_context("mode.string_storage", "python"))
        warnings.simplefilter("error", (UserWarning, FutureWarning))
        warnings.simplefilter("ignore", ConvergenceWarning)  # which is a UserWarning
        assert not failures(scored(score, 1, workers=2))
    assert json.loads(Path("seen.json").read_text()) == {
        "needless imports": [],
        "numpy": "ignore",
        "mpmath": 200,
        "decimal": 30,
        "recursion": 4321,
        "locale": numeric,
        "scipy": "raise",
        "sklearn": "pandas",
        "pandas": "python",
        "raises": [True, False],
    }


@pytest.fixture
def library(monkeypatch):
    """The only library with settings, which are `first` and `second`."""
    Path("tunable.py").write_text("first = second = 0")
    monkeypatch.syspath_prepend(Path.cwd())
    monkeypatch.setattr(sys, "meta_path", list(sys.meta_path))

    def accessors(module):
        return {name: library_settings._attribute(module, name) for name in ("first", "second")}

    monkeypatch.setattr(adoption, "LIBRARIES", {"tunable": accessors})
    yield import_module("tunable")
    del sys.modules["tunable"]


class Unloadable:
    def __reduce__(self):
        return int, ("no number",)


@pytest.mark.parametrize("make", [threading.Lock, Unloadable])
def test_a_setting_that_cannot_travel_is_left_behind_alone(library, make, caplog):
    library.first, library.second = make(), 2
    settings = current_settings()
    del sys.modules["tunable"]
    with adopting(settings):
        again = import_module("tunable")
        assert (again.first, again.second) == (0, 2)  # already while the fitness is loading
    assert "do not get the global settings of tunable (first)" in caplog.text
