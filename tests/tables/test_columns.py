"""What becomes of each column, in training and afterwards."""

import msgspec
import numpy as np
import pandas as pd
import pytest

from evodb.errors import EvodbError
from evodb.tables.dataset import Columns, from_arrays
from evodb.tables.prepare import inputs_like, load, load_like

MIXED = """\
id,a,colour,day,remark,y
11,1,red,13/01/2024,fine,2
12,?,blue,14/01/2024,late,4
13,3,Red,15/01/2024,wet,
14,5,green,16/01/2024,dry,8
15,9,red,17/01/2024,cold,10
"""


@pytest.fixture
def write(tmp_path):
    def write(text):
        (path := tmp_path / "table.csv").write_text(text, "utf-8")
        return path

    return write


@pytest.fixture
def columns(write):
    return msgspec.json.decode(msgspec.json.encode(load(write(MIXED), "y").columns), type=Columns)


def test_every_treatment_is_reported(write):
    data = load(write(MIXED), "Y")
    assert data.columns.names == ["a", "colour=blue", "colour=green", "colour=red", "day"]
    assert data.inputs.tolist() == [
        [1, 0, 0, 1, 0],
        [5, 1, 0, 0, 1],
        [5, 0, 1, 0, 3],
        [9, 0, 0, 1, 4],
    ]
    assert data.notes == [
        "left out 1 row with no 'y' (line 4)",
        "left out column 'id': it looks like an id",
        "encoded column 'colour' as 0/1 inputs for 'blue', 'green', 'red'",
        "read the dates in column 'day' as days after 2024-01-13",
        "left out column 'remark': it is text with 4 different values",
        "filled 1 missing cell in column 'a' with the training median, 5 (line 3)",
    ]


def test_real_inputs_are_not_ids(write):
    data = load(write("a,id,index,y\n1,0,1.33,1\n2,1,1.5,0\n3,0,2.4,1\n"), "y")
    assert (data.columns.names, data.notes) == (["a", "id", "index"], [])


def test_features_and_ignore(write):
    assert load(write(MIXED), "y", features=["ID", "remark"]).inputs[0].tolist() == [11, 0, 0, 1, 0]
    assert load(write(MIXED), "y", ignore=["colour", "4"]).columns.names == ["a"]
    with pytest.raises(EvodbError, match="is the target"):
        load(write(MIXED), "y", features=["y"])


@pytest.mark.parametrize(
    ("target", "name"),
    [("t", "t"), ("c", "C"), (2, "t"), ("-1", "C"), ("first", "T"), ("last",) * 2],
)
def test_finding_the_target(write, target, name):
    assert load(write("T,t,last,C\n1,2,3,4\n5,6,7,8\n"), target).columns.target == name


@pytest.mark.parametrize(
    ("target", "classify", "message"),
    [
        ("color", False, "unknown column 'color'; the nearest is 'colour'"),
        (0, False, "no column 0: they are 1 to 6"),
        ("colour", False, "holds text.*classify=True"),
    ],
)
def test_bad_targets(write, target, classify, message):
    with pytest.raises(EvodbError, match=message):
        load(write(MIXED), target, classify=classify)


@pytest.mark.parametrize(
    ("common", "rare", "labels", "target"),
    [
        ("well", "ill", ["well", "ill"], [0, 0, 1]),
        ("+", "-", ["+", "-"], [0, 0, 1]),
        ("4", "2", [4, 2], [0, 0, 1]),
        ("1", "0", [0, 1], [1, 1, 0]),
        ("'1'", "'-1'", [-1, 1], [1, 1, 0]),
        ("TRUE", "FALSE", ["FALSE", "TRUE"], [1, 1, 0]),
    ],
)
def test_labels(write, common, rare, labels, target):
    path = write(f"x,y\n1,{common}\n2,{common}\n3,{rare}\n")
    data = load(path, "y", classify=True)
    assert (data.columns.labels, data.target.tolist()) == (labels, target)
    assert load_like(path, data.columns).target.tolist() == target
    with pytest.raises(EvodbError, match=r"line 2: '7' .* is neither"):
        load_like(write("x,y\n1,7\n"), data.columns)


@pytest.mark.parametrize("labels", [[False, True], ["0", "1"], [0.5, 2.5]])
def test_labels_keep_their_type(labels):
    from_frame = load(pd.DataFrame({"x": [1, 2], "y": labels}), "y", classify=True)
    for data in (from_frame, from_arrays([1, 2], labels, classify=True)):
        assert repr(data.columns.labels) == repr(labels)
        assert data.target.tolist() == [0, 1]


def test_prediction_follows_the_recipe(write, columns):
    text = "DAY,extra,Colour,A\n01/02/2024,x,RED,\n,y,pink,2\n"
    inputs, notes = inputs_like(write(text), columns)
    assert inputs.tolist() == [[5, 0, 0, 1, 19], [2, 0, 0, 0, 2]]
    assert "set the inputs from column 'colour' to 0 for 1 new value (line 3)" in notes


def test_only_needed_columns_must_be_there(write, columns):
    assert inputs_like(write("a\n7\n"), columns, [0])[0].tolist() == [[7, 0, 0, 0, 0]]
    assert inputs_like(write("a\n1,5\n2,5\n"), columns, [0])[0][:, 0].tolist() == [1.5, 2.5]
    assert inputs_like(write("colour\nred\nblue\n"), columns, [1])[0][:, 1].tolist() == [0, 1]
    assert inputs_like(write("a\n7\n8\n"), columns, [])[0].shape == (2, 5)
    with pytest.raises(EvodbError, match="unknown column 'colour'"):
        inputs_like(write("a\n7\n"), columns)


@pytest.mark.parametrize(
    "text", ["1,2,red,2024-01-14,x,9", "1,2,red,2024-01-14,x", "2,red,2024-01-14"]
)
def test_prediction_by_position(write, columns, text):
    assert inputs_like(write(text), columns)[0].tolist() == [[2, 0, 0, 1, 1]]


def test_a_name_in_another_case_is_not_borrowed(write):
    columns = load(write("T,t,y\n1,2,3\n4,5,6\n"), "y").columns
    with pytest.raises(EvodbError, match="unknown column 't'"):
        inputs_like(write("T\n1\n"), columns)


def test_arrays_are_taken_as_they_are():
    data = from_arrays([[1, 7], [2, 7]], [3, 4])
    assert (data.columns.names, data.inputs.tolist()) == (["x0", "x1"], [[1, 7], [2, 7]])
    with pytest.raises(EvodbError, match=r"infinity in the inputs, at index \[1, 0\]"):
        from_arrays([[1], [np.inf]], [3, 4])
    with pytest.raises(EvodbError, match="2 rows"):
        from_arrays([[1], [2]], [3])
    with pytest.raises(EvodbError, match="only one class"):
        from_arrays([[1], [2]], ["p", "p"], classify=True)


@pytest.mark.parametrize(
    "months",
    [
        ("2024-01", "2024-04", "2024-10"),
        ("2024/1", "2024/4", "2024/10"),
        ("01/2024", "04/2024", "10/2024"),
        ("01.2024", "04.2024", "10.2024"),
        ("Jan 2024", "APR 2024", "Oct 2024"),
        ("January 2024", "April 2024", "October 2024"),
        ("Jan-24", "Apr-24", "Oct-24"),
        ("2024M01", "2024M04", "2024M10"),
        ("2024-Q1", "2024Q2", "Q4 2024"),
        ("2024年1月", "2024年4月", "2024年10月"),
    ],
)
def test_a_month_is_its_first_day(write, months):
    data = load(write("when,y\n" + "".join(f"{month},1\n" for month in months)), "y")
    assert data.inputs.tolist() == [[0], [91], [274]]
    assert inputs_like(write(f"when\n{months[1]}\n"), data.columns)[0].tolist() == [[91]]


@pytest.mark.parametrize("codes", [("2010-11", "2011-12", "2012-13"), ("4711-01", "4711-02", "9")])
def test_seasons_and_codes_are_not_months(write, codes):
    data = load(write("code,y\n" + "".join(f"{code},1\n" for code in codes * 2)), "y")
    assert data.columns.levels == {"code": list(codes)}


@pytest.mark.parametrize(
    ("text", "names"),
    [
        ("1,5,1\n2,3,2\n3,8,3\n", ["x2"]),
        ("0,5,1\n1,3,\n2,8,3\n3,1,4\n", ["x2"]),
        (",a,y\n0,5,1\n1,3,2\n2,8,3\n0,1,4\n1,2,5\n", ["a"]),
        ("...1,a,y\n1,5,1\n2,3,2\n3,8,3\n", ["a"]),
        ("1,2\n2,4\n3,6\n", ["x1"]),
        ("1,5,1\n2,3,2\n3,8,3\n5,1,4\n", ["x1", "x2"]),
        ("2001,5,1\n2002,3,2\n2003,8,3\n", ["x1", "x2"]),
    ],
)
def test_nameless_row_numbers_are_left_out(write, text, names):
    assert load(write(text), "last").columns.names == names


def test_row_numbers_can_be_chosen(write):
    data = load(write("1,5,1\n2,3,2\n3,8,3\n"), "last", features=["x1", "x2"])
    assert data.columns.names == ["x1", "x2"]


@pytest.mark.parametrize("extreme", [1e160, -1e160, 1e-170])
def test_numbers_that_cannot_be_squared_are_refused(write, extreme):
    for inputs, target in (([0, extreme], [1, 2]), ([1, 2], [0, extreme])):
        with pytest.raises(EvodbError, match="change its unit"):
            from_arrays(inputs, target)
        with pytest.raises(EvodbError, match="change its unit"):
            load(pd.DataFrame({"x": inputs, "y": target}), "y")
