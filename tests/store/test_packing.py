"""Packed inserts store what plain ones do."""

import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest

from evodb.store.columns import Blobs
from evodb.store.sqlite import packing
from evodb.store.sqlite.link import open_link


def random_columns(rng, count):
    """Each kind of column as it is given, with its plain values."""
    for bits in (1, 11, 13, 31, 60, 62):
        for low in (0, 1 << 40, -(1 << 40)):
            numbers = low + rng.integers(0, 1 << bits, count)
            yield numbers, numbers.tolist()
    for numbers in (np.full(count, 7), np.zeros(count), rng.normal(size=count)):
        yield numbers, numbers.tolist()
    for longest in (0, 3, 12_000):
        strings = [rng.bytes(length) for length in rng.integers(0, longest + 1, count)]
        data = np.frombuffer(b"".join(strings), np.uint8)
        yield Blobs.joined(data, np.array([len(each) for each in strings])), strings
    yield 5, [5] * count
    texts = [None if row % 3 else f"it's {row}" for row in range(count)]
    yield texts, texts


@pytest.mark.parametrize("count", [1, 31, 33, 512, 600])
def test_every_value_comes_back(count):
    given, plain = zip(*random_columns(np.random.default_rng(count), count), strict=True)
    columns = {f"c{place}": column for place, column in enumerate(given)}
    with closing(open_link(Path("it.sqlite").resolve().as_uri(), [], None)) as link:
        link.call("execute", f"create table it ({', '.join(columns)})", ())
        link.call("execute", "begin", ())
        packing.insert(link, "it", columns)
        link.call("execute", "commit", ())
    with closing(sqlite3.connect("it.sqlite")) as connection:
        stored = connection.execute("select * from it order by rowid").fetchall()
    assert stored == list(zip(*plain, strict=True))
