"""Large tables are read in bulk, and must come out just as they would cell by cell."""

import random
import subprocess
import sys
from datetime import date, datetime, timedelta

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from pyarrow import parquet

from evodb.errors import EvodbError
from evodb.tables import bulk, dates, layout, limits, pieces, typed
from evodb.tables.numeric import read_numbers
from evodb.tables.packed import TEXT, PackedText, pack
from evodb.tables.prepare import inputs_like, load
from evodb.tables.read import read
from evodb.tables.table import Table

ODD_CELLS = [
    *("", " ", "NA", "n/a ", "?", "-", "nan", "-nan", "nan(1)", "inf", "1e999", "#N/A", "1_0"),
    *("1.", ".5", ",5", "5,", "+1", "+-1", "-0", "1,234", "1.234", "1,5", "1.5", "1,234e5", "1.e5"),
    *("1 234", "1.234,5", "1,234.5", " 7", "7 ", "'7'", "−1", "１２", "0x10", "5%", "\ufeff1"),
    *("RED", " red", "Re\u0301d", "\xa0", "a\0b", 'a"b', "a\nb", "a\r\nb", "a\r", "# 1", "Total"),
    *("2024-02-30", "2024-01-01T24:00", "0001-01-01", "20240101", "2024-01-01 10:00+01:00"),
]
ODD_LINES = ["", " ", ",,", ";;", "# checked", "Source: the lab", "1", '"', '1,"2', "\r ", "\t"]


def moment(rng):
    return datetime(2020, 1, 1) + timedelta(microseconds=rng.randrange(10**14))


def cell_makers(rng, mark):
    return [
        lambda row: repr(rng.gauss() * 10 ** rng.randint(-30, 30)).replace(".", mark),
        lambda row: f"{rng.uniform(1, 900):.3f}".replace(".", mark),
        lambda row: f"{rng.gauss():.2f}".replace(".", mark) if rng.random() < 0.9 else "",
        lambda row: str(rng.randint(-3, 3)),
        lambda row: str(row),
        lambda row: rng.choice(["red", "Red", "blue", "grün", "NA"]),
        lambda row: rng.choice(["note", "Note", "nöte", "'note"]) + str(row % 30),
        lambda row: str(moment(rng).date()),
        lambda row: str(moment(rng)),
        lambda row: moment(rng).isoformat("T", "seconds") + rng.choice(["Z", "-03:30"]),
        lambda row: moment(rng).strftime("%d/%m/%Y"),
    ]


def random_file(rng):
    separator = rng.choice([",", ",", ";", ";", "\t", "|", ", ", " ", " \t "])
    makers = cell_makers(rng, rng.choice(".,") if separator == ";" else ".")
    if " " in separator:
        makers = [*makers[:2], *makers[3:5], makers[7]]
    makers = [*rng.choices(makers, k=rng.randint(1, 3)), rng.choice(makers[:4])]
    rows = [[make(row) for make in makers] for row in range(rng.randint(130, 190))]
    for _ in range(rng.choice([0, 0, 1, 1, 3])):
        rng.choice(rows[100:])[rng.randrange(len(makers))] = rng.choice(ODD_CELLS)
    quoted_share = 0 if " " in separator else rng.choice([0, 0, 0.3, 1])

    def spelled(cell):
        if rng.random() < quoted_share or any(it in cell for it in (separator, "\n", "\r")):
            return '"' + cell.replace('"', '""') + '"'
        return cell

    trailer = rng.choice(["", "", "", separator])
    lines = [separator.join(map(spelled, row)) + trailer for row in rows]
    for _ in range(rng.choice([0, 0, 0, 0, 1])):
        lines.insert(rng.randint(90, len(lines)), rng.choice(ODD_LINES))
    names = [rng.choice(["a", "id", "", "index"]), *"bc"[: len(makers) - 2], "y"]
    above = rng.choice([[], ["Trial 4"], [""] * 25])
    below = rng.choice([[], [], ["Source: the lab"], [separator.join(["Total", *rows[0][1:]])]])
    end = rng.choice(["\n", "\n", "\r\n", "\r"])
    text = end.join([*above, separator.join(names), *lines, *below]) + rng.choice([end, ""])
    encoding = rng.choice(["utf-8", "utf-8", "utf-8-sig", "utf-16", "cp1252"])
    return text.encode(encoding, "replace")


def outcome(source, **options):
    """All that a user can see of a training table and of predicting from it, or the refusal."""
    try:
        data = load(source, "last", **options)
        inputs, notes = inputs_like(source, data.columns)
    except EvodbError as error:
        return str(error)
    arrays = [each.tobytes() for each in (data.inputs, data.target, inputs)]
    return repr(data.columns), data.notes, notes, arrays


def cells_and_lines(source):
    try:
        table = read(source)
    except EvodbError as error:
        return str(error)
    return {name: table.texts(name) for name in table.columns}, table.lines.tolist()


def take_as_large(monkeypatch, piece_bytes=300):
    monkeypatch.setattr(pieces, "LARGE_BYTES", 0)
    monkeypatch.setattr(pieces, "PIECE_BYTES", piece_bytes)
    monkeypatch.setattr(pieces, "PIECE_BYTES_PER_COLUMN", 0)
    monkeypatch.setattr(typed, "PACKED_ROWS", 1)


@pytest.mark.parametrize("seed", range(30))
def test_random_files(tmp_path, monkeypatch, seed):
    rng = random.Random(seed)
    (path := tmp_path / "table.csv").write_bytes(random_file(rng))
    classify = rng.random() < 0.2
    plain = cells_and_lines(path), outcome(path, classify=classify)
    take_as_large(monkeypatch, rng.choice([100, 1000]))
    assert (cells_and_lines(path), outcome(path, classify=classify)) == plain


@pytest.mark.parametrize(
    "line",
    [
        *("1.5,red,3\n", '"1.5","a ""b""",3\r\n', '1.5,"a\r\nb",3\r\n', "1.5, red, 3\r"),
        *("1,5;grün;3\n", "  1.5\t red  3 \n", "1.5,,3,\n"),
    ],
)
def test_ordinary_files_are_read_in_bulk(tmp_path, monkeypatch, line):
    separator = next(each for each in ";, " if each in line)
    text = f"{separator.join('aby')}\n{line * 200}Source: the lab\n"
    (path := tmp_path / "table.csv").write_bytes(text.encode())
    plain = cells_and_lines(path)
    take_as_large(monkeypatch)
    assert isinstance(read(path).columns["a"], PackedText)
    assert cells_and_lines(path) == plain


@pytest.mark.parametrize("last", [b'1,"2', b'1,"2\n', b"1," + b"2" * 140_000, b"1,\xff\n", b"1\n"])
def test_a_bad_last_line(tmp_path, monkeypatch, last):
    (path := tmp_path / "table.csv").write_bytes(b"\xef\xbb\xbfa,y\n" + b"1,2\n" * 300 + last)
    plain = outcome(path)
    take_as_large(monkeypatch)
    assert "line 302" in plain
    assert outcome(path) == plain


def test_cells_are_counted_across_blocks(tmp_path, monkeypatch):
    (path := tmp_path / "table.csv").write_text("a,y\n" + "1,2\n" * 300)
    take_as_large(monkeypatch)
    monkeypatch.setattr("evodb.tables.delimited.check_size", lambda *sizes: None)
    for module in (layout, limits):
        monkeypatch.setattr(module, "MAX_CELLS", 500)
    assert "has 502 cells" in outcome(path)


def converted(convert, cells, marks):
    table = Table("t", {"a": cells}, np.arange(len(cells)), decimal_marks=marks)
    try:
        return repr(convert(table)), table.notes
    except EvodbError as error:
        return str(error)


@pytest.mark.parametrize("marks", [set(), {"."}, {","}, {".", ","}])
@pytest.mark.parametrize("usual", ["7", "2.5", "2,5", "1.250", "1,250", "2024-03-01"])
def test_one_odd_cell_that_the_sample_misses(monkeypatch, usual, marks):
    def convert(table):
        is_date = "-" in usual
        return (dates.read_dates(table, "a")[0] if is_date else read_numbers(table, "a")).tolist()

    monkeypatch.setattr("evodb.tables.numeric.SAMPLE_CELLS", 2)
    for odd in ODD_CELLS:
        cells = [usual, odd, usual, usual]
        plain = converted(convert, np.array(cells, TEXT), marks)
        assert converted(convert, PackedText([pack(cells)]), marks) == plain, odd


def test_bulk_conversions_are_exact_or_abstain():
    rng = random.Random(0)
    hard = ["9007199254740993", "2.2250738585072011e-308", "4.9e-324", "0." + "3" * 400]
    numerals = hard + [f"{rng.getrandbits(70)}e{rng.randint(-340, 280)}" for _ in range(2000)]
    assert bulk.plain_floats(PackedText([pack(numerals)])).tolist() == list(map(float, numerals))
    for cell in [*ODD_CELLS, *(str(moment(rng)) for _ in range(100))]:
        column = PackedText([pack([cell])])
        assert np.isnan(value := bulk.plain_floats(column)[0]) or value == float(cell)
        assert np.isnan(days := bulk.iso_days(column)[0]) or days == dates._days(cell, dates.ISO)


TIMES = [datetime(2024, 1, 1), None, datetime(1960, 5, 6, 7, 8, 9, 100), datetime(2024, 2, 1, 12)]
WORDS = ["p", None, "Q ", "grün"]


@pytest.mark.parametrize(
    "series",
    [
        *(pd.Series(WORDS, dtype=kind) for kind in ("str", "string", object, "category")),
        *(pd.Series(TIMES, dtype=kind) for kind in ("M8[s]", "M8[us]", "M8[ns]", "category")),
        pd.Series(TIMES).dt.tz_localize("Asia/Tokyo"),
        pd.Series([1, 2, 10**18, None], dtype="M8[ns]"),
        pd.Series([date(2024, 1, 1), None, date(1999, 1, 2), date(2024, 3, 4)]),
        pd.Series([date(1, 1, 1), None, date(1999, 1, 2), date(9999, 3, 4)]),
        pd.Series(["1.5", "", "2", None]),
        pd.Series([None] * 4, dtype="str"),
    ],
)
def test_frames_and_parquet(tmp_path, monkeypatch, series):
    frame = pd.DataFrame({"a": series, "b": [1, 2, 3, 5], "y": [1, 2, None, 4]})
    parquet.write_table(pa.table(frame), path := tmp_path / "table.parquet", row_group_size=3)
    plain = [(cells_and_lines(source), outcome(source)) for source in (frame, path)]
    take_as_large(monkeypatch)
    assert [(cells_and_lines(source), outcome(source)) for source in (frame, path)] == plain


@pytest.mark.skipif(sys.platform != "linux", reason="workers are forked only on Linux")
def test_no_threads_are_left_to_forbid_a_fork_and_pandas_is_not_imported(tmp_path):
    rows = range(110_000)
    text = "a,b,day,y\n" + "".join(f"{row}.5,{'pq'[row % 2]},2024-01-02,1\n" for row in rows)
    (tmp_path / "table.csv").write_text(text)
    table = pa.table({"a": rows, "b": ["p", None] * 55_000, "y": rows})
    parquet.write_table(table, tmp_path / "table.parquet")
    script = """if True:
        import sys
        from evodb.evaluation.forking import prepare_to_fork
        from evodb.tables.prepare import load

        for path in sys.argv[1:]:
            load(path, "y")
            assert "pyarrow" in sys.modules and "pandas" not in sys.modules, path
            assert prepare_to_fork(), path"""
    subprocess.run([sys.executable, "-c", script, *sorted(tmp_path.iterdir())], check=True)
