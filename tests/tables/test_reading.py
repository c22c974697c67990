"""Files as people really save them."""

import subprocess
import sys
from datetime import date

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pytest
from openpyxl.chart import BarChart
from pyarrow import parquet

from evodb.errors import EvodbError
from evodb.tables import limits
from evodb.tables.prepare import load

PLAIN = "a,b,y\n1,2.5,3\n2,-4.25,6\n3,1200.5,9\n"
INPUTS = [[1, 2.5], [2, -4.25], [3, 1200.5]]


@pytest.fixture
def write(tmp_path):
    def write(content):
        path = tmp_path / "table.csv"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return write


@pytest.mark.parametrize(
    "text",
    [
        PLAIN,
        *(PLAIN.replace(",", separator) for separator in ("\t", ";", "|", ", ", "  ", " \t")),
        *(PLAIN.replace("\n", end) for end in ("\r", "\r\n", ",\n", "\n\n", "\n,,\n")),
        PLAIN.replace(",", ";").replace(".", ","),
        "a;b;y\n1;2,5;3\n2;−4,25;6\n3;1.200,5;9\n",
        PLAIN.replace("1200.5", '"1,200.5"'),
        "Trial 4\n\n" + PLAIN,
        "Trial 4,,\nRows:,3,\n,,\n" + PLAIN,
        "# measured, then rounded, twice\n" + PLAIN,
        "# a title\n# " + PLAIN.replace(",", " "),
        PLAIN.replace("y\n", "y\nkg,m,s\n"),
        PLAIN.replace("6\n", "6\n# recalibrated\n"),
        PLAIN + "Total,1198.75,18\n",
        PLAIN + "Source: the lab\n",
    ],
)
def test_layouts(write, text):
    data = load(write(text), "y")
    assert data.columns.names == ["a", "b"]
    assert data.inputs.tolist() == INPUTS
    assert data.target.tolist() == [3, 6, 9]


MEASURED = "run;x;y\n1;1,5;20\n2;2,5;41\n3;3,5;-6\n4;4,5;80\n"


@pytest.mark.parametrize(
    "totals", ["Summe;;135", ";12;135", "合計;12,0;135", "10;12;135,1", "Σ;12;135\nMean;3;34"]
)
@pytest.mark.parametrize("features", [["x"], ["run", "x"]])
def test_totals_are_skipped_whatever_they_are_called(write, totals, features):
    data = load(write(MEASURED + totals), "y", features=features)
    assert data.target.tolist() == [20, 41, -6, 80]
    assert "skipped line 6, which has the sums of the columns" in data.notes


@pytest.mark.parametrize(
    "rows",
    [
        [(1.5, -20), (-2.25, 41), (3.5, -6), (-1, -8)],  # the sums are no larger than the rest
        [(1000, 9000), (1, 2), (3, 5), (2, 7)],
        [(4, 10), (2, 5), (1, 3), (1, 2)],  # each sum is twice the largest
        [(5000, 7000)] + [(row % 7 - 3, row % 5 - 2) for row in range(300)] + [(-4980, -7020)],
    ],
)
def test_totals_are_skipped_although_they_do_not_stand_out(write, rows):
    text = "".join(f"{x},{y}\n" for x, y in [("x", "y"), *rows, np.sum(rows, axis=0)])
    assert load(write(text), "y").target.tolist() == [y for _, y in rows]


@pytest.mark.parametrize(
    "text",
    [
        MEASURED + "5;5,5;135",
        "x,y\n-1,-1\n-1,1\n1,-1\n1,1\n0,0\n",
        "x,y\n" + "".join(f"{2**power},{3 * 2**power}\n" for power in range(14)),
        "x,y\n0,0\n0,0\n1,1\n0,0\n1,1\n",
    ],
)
def test_a_row_that_only_looks_like_totals_is_data(write, text):
    assert len(load(write(text), "y").target) == len(text.splitlines()) - 1


def test_skipped_lines_are_reported(write):
    assert load(write("Trial\n" + PLAIN + "\nTotal,1,18\n"), "y").notes == [
        "skipped 1 empty row (line 6)",
        "skipped line 1 above the data",
        "skipped line 7, a summary ('Total')",
    ]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "cp1252"])
@pytest.mark.parametrize("name", ["flow rate (m³/s)", "Größe", "µm", "año", "T (°C)"])
def test_encodings(write, encoding, name):
    assert load(write(PLAIN.replace("a", name).encode(encoding)), "y").columns.names == [name, "b"]


@pytest.mark.parametrize("text", ["1,2.5,3\n2,?,6\n", "1;2,5;3\n2;;6\n", "# a b\n1 2.5 3\n2 NA 6"])
def test_no_header(write, text):
    data = load(write(text), "last")
    assert data.columns.names == ["x1", "x2"]
    assert data.inputs.tolist() == [[1, 2.5], [2, 2.5]]


def test_a_gap_in_the_first_row_does_not_lose_it(write):
    assert load(write("a,b,y\n,,1\n1,2,3\n3,4,5\n"), "y").inputs[0].tolist() == [2, 3]


@pytest.mark.parametrize("text", ["a,y\n1,2\n3,4\n", "Trial\na,y\n1,2\n3,4\n5,\n"])
def test_two_whole_numbers_are_not_one_with_a_decimal_comma(write, text):
    assert load(write(text), "y").inputs.tolist() == [[1], [3]]


def test_numbers_as_names(write):
    data = load(write("400,410,y\n1.5,2,3\n2.5,3,4\n"), "y")
    assert data.columns.names == ["400", "410"]


def test_floats_are_exact(write):
    values = np.random.default_rng(0).normal(size=(200, 2)) * [1e-130, 1e17]
    data = load(write("x,y\n" + "".join(f"{x!r},{y!r}\n" for x, y in values.tolist())), "y")
    assert np.array_equal(np.column_stack([data.inputs, data.target]), values)


def test_workbook(tmp_path):
    book = openpyxl.Workbook()
    sheet = book.create_sheet("Runs")
    sheet.append([])
    sheet.append([None, "Trial 4"])
    sheet.append([None, "a", "b", "day", "y"])
    for day, row in enumerate(INPUTS, 1):
        sheet.append([None, *row, date(2024, 1, day), day])
    book.save(path := tmp_path / "book.xlsx")
    data = load(path, "y")
    assert data.inputs.tolist() == [[1, 2.5, 0], [2, -4.25, 1], [3, 1200.5, 2]]
    assert data.notes[:2] == ["read sheet 'Runs'", "skipped row 2 above the data"]


def test_frames_and_parquet(tmp_path):
    frame = pd.DataFrame(
        {
            "count": pd.array([1, None, 5], "Int64"),
            "on": [True, False, True],
            "kind": pd.Categorical(["p", "q", "q"]),
            "day": pd.to_datetime(["2024-01-01 00:00", None, "2024-01-02 12:00"]),
            "y": [0.1, 0.2, 0.3],
        },
        index=[7, 3, 9],
    )
    frame.to_parquet(path := tmp_path / "table.parquet")
    for source in (frame, path):
        data = load(source, "last")
        assert data.columns.names == ["count", "on=True", "kind=q", "day"]
        assert data.inputs.tolist() == [[1, 1, 0, 0], [3, 0, 1, 0.75], [5, 1, 1, 1.5]]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("a,b,y\n", "no rows of data"),
        ("a,y\n1,2\n", "only one row"),
        ("y\n1\n2\n", "no column to use"),
        (bytes(range(256)) * 4, "is not a table"),
        (b"PK\x03\x04junk", "as a workbook"),
        (b"PAR1\0junk", "as Parquet"),
        ("a,a,y\n1,2,3\n4,5,6\n", "2 columns named 'a'"),
        (PLAIN + "4,5\n", "line 5: 2 cells, but the table has 3"),
        (PLAIN + "4,5,6,7\n", "line 5: 4 cells"),
        (PLAIN + '4,5,"6\n7,8,9\n', "line 5: a quote is never closed"),
        (PLAIN.replace("2.5", "2.5o"), "line 2: '2.5o' in column 'b' is not a number"),
        (PLAIN.replace("2.5", "2_5"), "line 2: '2_5'"),
        (PLAIN.replace("2.5", "inf"), "line 2: 'inf' in column 'b' is not a finite"),
        ("a,y\n5%,1\n6%,2\n", "line 2: '5%'"),
        ("a;y\n1,234;1\n2,500;2\n", "line 2: '1,234' .* could be 1.234 or 1234"),
        ("a;y\n1.234;1,5\n2.500;2,5\n", "'1.234' .* could be 1.234 or 1234"),
        ("a;y\n1.5;1\n2,5;2\n", "line 3: '2,5' .* another decimal mark"),
        ("d,y\n01/02/2024,1\n03/02/2024,2\n", "line 2: .* day first or month first"),
    ],
)
def test_refusals(write, content, message):
    with pytest.raises(EvodbError, match=message) as error:
        load(write(content), "y")
    assert "\n" not in str(error.value)


def test_paths(tmp_path):
    with pytest.raises(EvodbError, match="is a directory"):
        load(tmp_path, "y")
    with pytest.raises(EvodbError, match=r"cannot read .*absent"):
        load(tmp_path / "absent.csv", "y")


def test_limits(write, monkeypatch):
    limits.check_size("tall", 1_000_000, 10)
    limits.check_size("wide", 10_000, 1_000)
    monkeypatch.setattr(limits, "MAX_CELLS", 8)
    with pytest.raises(EvodbError, match="has 9 cells; the limit is 8"):
        load(write(PLAIN), "y")


def test_text_files_need_no_heavy_reader(write):
    script = (
        "import sys; from evodb.tables.prepare import load; load(sys.argv[1], 'y');"
        "assert not {'pandas', 'pyarrow'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script, write(PLAIN)], check=True)


@pytest.mark.parametrize(
    ("encoding", "names"),
    [
        ("cp1252", ["Länge", "Höhe"]),
        ("cp1252", ["preço", "área"]),
        ("cp1252", ["año", "niño"]),
        ("cp1252", ["Größe", "Gewicht"]),
        ("cp932", ["温度", "湿度"]),
        ("cp932", ["①値", "高さ"]),
        ("utf-16-be", ["売上", "上"]),
    ],
)
@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
def test_a_few_letters_above_many_numbers(write, encoding, names, end):
    lines = [";".join(names), *(f"{x};{2 * x}" for x in range(1, 200))]
    assert load(write(end.join(lines).encode(encoding)), "last").columns.header == names


def test_full_width_digits(write):
    assert load(write("x,y\n－１．５,1\n２,2\n"), "y").inputs.tolist() == [[-1.5], [2]]


@pytest.mark.parametrize("state", ["hidden", "veryHidden"])
def test_only_visible_worksheets_are_read(tmp_path, state):
    book = openpyxl.Workbook()
    old, new = book.active, book.create_sheet("New")
    for x in ("x", 1, 2):
        old.append([x, "y" if x == "x" else -1])
    old.sheet_state, book.active = state, 1
    book.create_chartsheet("Chart", 0).add_chart(BarChart())
    book.save(path := tmp_path / "book.xlsx")
    with pytest.raises(EvodbError, match="hidden sheet"):
        load(path, "y")
    for row in (["x", "y"], [1, 5], [2, 6]):
        new.append(row)
    book.save(path)
    assert load(path, "y").target.tolist() == [5, 6]


def test_nanoseconds_in_parquet_need_no_pandas(tmp_path):
    nanoseconds = [1, 43_200_000_000_007]
    columns = {
        "plain": pa.array(nanoseconds, pa.timestamp("ns")),
        "zoned": pa.array(nanoseconds, pa.timestamp("ns", "Asia/Tokyo")),
        "time": pa.array(nanoseconds, pa.time64("ns")),
        "span": pa.array(nanoseconds, pa.duration("ns")),
        "list": pa.array([[1], [2]], pa.list_(pa.timestamp("ns"))),
        "y": [1, None],
        "target": [1, 2],
    }
    parquet.write_table(pa.table(columns), path := tmp_path / "times.parquet")
    script = """if True:
        import sys

        class NoPandas:
            def find_spec(self, name, path, target=None):
                if name == "pandas":
                    raise ModuleNotFoundError(name)

        sys.meta_path.insert(0, NoPandas())
        from evodb.tables.prepare import load
        print(load(sys.argv[1], "target", features=["plain", "zoned"]).inputs.tolist())"""
    printed = subprocess.check_output([sys.executable, "-c", script, path], text=True)
    assert printed.strip() == "[[0.0, 0.0], [0.5, 0.5]]"


@pytest.mark.parametrize("title", ["", "Trial 4\n"])
def test_decimal_commas_do_not_separate_however_evenly_they_fall(write, title):
    rows = "".join(f"{n}66,53;{n};blue;2024-01-{n + 10};1,{n}5\n" for n in range(1, 20))
    table = load(write(f"{title}size;count;colour;day;y\n{rows}"), "y")
    assert (table.inputs[0, 0], table.target[0], len(table.target)) == (166.53, 1.15, 19)
