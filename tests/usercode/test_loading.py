"""Loading the user's code."""

import os
import py_compile
import sys

import pytest

from evodb.errors import EvodbError
from evodb.usercode.loading import load_object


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
