"""A large run says how large it will be, and pauses while the disk has room for other work."""

import os
from types import SimpleNamespace

import pytest

import evodb
from benchmarks.histories import history
from evodb.engine.disk import DiskWatch
from evodb.store import writer
from tests.support.small_runs import evolve, ones

GB = 10**9


def simulate(free, rate, seconds, budget=True, keep_free=None, size=0):
    """A run that writes `rate` GB a second to a disk of 200 GB, on which it already has `size`.

    Returns the GB that are free when it pauses, or None if it does not.
    """
    record = SimpleNamespace(name="it", seconds=0, generation=0, individuals=size * 1e6)
    database = SimpleNamespace(
        size=lambda: size * GB,
        room=lambda: (free - rate * record.seconds) * GB,
        capacity=lambda: 200 * GB,
    )
    settings = SimpleNamespace(evolution=SimpleNamespace(strategy="genetic"))
    reader = SimpleNamespace(database=database, record=record, settings=settings)
    watch = DiskWatch(reader, keep_free, lambda now: {"time": now / seconds} if budget else {})
    for record.seconds in range(1, seconds + 1):
        record.individuals += rate * 1e6
        if watch.check((size + rate * record.seconds) * GB, rate * GB / 4):
            return database.room() / GB
    return None


def test_a_large_run_says_so_once(caplog):
    assert simulate(free=100, rate=0.01, seconds=3600) is None
    assert caplog.messages == [
        "Run it will take about 36 GB if it uses up its budget. The disk has 100 GB free."
    ]


def test_a_run_without_a_budget_gives_its_rate(caplog):
    simulate(free=100, rate=0.01, seconds=60, budget=False)
    assert "about 36 GB an hour" in caplog.text


def test_a_small_run_says_nothing_and_goes_on_even_on_a_fairly_full_disk(caplog):
    assert simulate(free=1, rate=0.01, seconds=30) is None
    assert not caplog.messages


@pytest.mark.parametrize(
    ("free", "keep_free", "left"), [(100, None, 20), (10, None, 5), (100, 60, 60), (10, 1, 1)]
)
def test_a_run_pauses_where_it_said_that_it_would(free, keep_free, left, caplog):
    assert simulate(free, 0.01, 20_000, keep_free=keep_free) == pytest.approx(left, abs=0.05)
    assert f"pause with about {left}" in caplog.text


def test_a_resume_goes_on_only_once_there_is_room():
    assert simulate(free=5, rate=0.01, seconds=1000, size=5) > 4.9
    assert simulate(free=50, rate=0.01, seconds=1000, size=5) is None


def test_a_paused_run_resumes_to_the_same_history(db, monkeypatch):
    if "://" in db and os.environ.get("EVODB_TEST_POSTGRES_URL"):
        pytest.skip("the server may be on another machine")
    monkeypatch.setattr(writer, "_INTERVAL", 0.001)
    with monkeypatch.context() as patch:
        patch.setattr("shutil.disk_usage", lambda path: SimpleNamespace(free=20e6))
        with pytest.raises(evodb.RunStopped, match="nearly full, with 20 MB left"):
            evolve(db, generations=50)
        evodb.resume(ones, db=db, keep_free=0.01)
    evolve("unbroken.sqlite", generations=50)
    assert history(db) == history("unbroken.sqlite")
