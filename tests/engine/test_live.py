"""A run that is under way: its unfinished generation, and `stop`."""

import csv
import io
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import product
from pathlib import Path

import pytest

import evodb
from evodb.store import writer
from tests.support.small_runs import sql
from tests.support.waiting import eventually

BOX = evodb.Reals(2, -1, 1)


@pytest.fixture(autouse=True)
def _quick_heartbeat(monkeypatch):
    monkeypatch.setattr(writer, "_HEARTBEAT", 0.05)


def evolve(score, **settings):
    usual = {"direction": "minimize", "population": 6, "generations": 3, "seed": 1, "name": "it"}
    return evodb.evolve(score, BOX, **usual | settings)


@pytest.mark.parametrize(
    ("closed", "asynchronous", "db"),
    [
        *product([0, 1], [False, True], ["sqlite"]),
        (0, False, "postgres"),
        (1, True, "postgres"),
    ],
    indirect=["db"],
)
def test_results_of_an_unfinished_generation_count(closed, asynchronous, db, cli):
    evolve(None, db=db, asynchronous=asynchronous, workers=2)
    for _ in range(closed):
        evodb.tell({each.id: 5.0 for each in evodb.ask(db=db)}, db=db)
    first, second, *_ = evodb.ask(db=db)
    evodb.tell({second.id: 1.0}, db=db)
    evodb.tell({first.id: 2.0}, db=db)
    run = evodb.open(db).run()
    assert (run.best.id, run.best.fitness) == (second.id, 1)
    assert sql(db, "select best_id, best_fitness from runs") == [(second.id, 1)]
    assert run.lineage()[-1].fitness == 1 and run.origin() and run.blame()
    for format in ("csv", "alife"):
        run.export(format, stream := io.StringIO())
        rows = csv.DictReader(stream.getvalue().splitlines())
        assert {row["id"]: row["fitness"] for row in rows}[str(second.id)] == "1.0"
    assert f"Individual {second.id}" in cli("show", "best", "--db", db)
    run.operators()
    run.report()
    run.replay()


def waits_at_ten(x, id):
    if id == 10:
        Path("reached").touch()
        time.sleep(float(Path("seconds").read_text()))
    time.sleep(0.05 * (id > 10))
    return x.sum()


def stop_when_reached(**how):
    eventually(Path("reached").exists)
    return evodb.stop(**how)


@pytest.mark.parametrize(
    ("settings", "db"),
    [
        ({}, "sqlite"),
        ({}, "postgres"),
        ({"workers": 2}, "sqlite"),
        ({"workers": 2, "asynchronous": True}, "sqlite"),
    ],
    indirect=["db"],
)
def test_stop_waits_for_what_is_in_progress(settings, db):
    Path("seconds").write_text("0.8")
    with ThreadPoolExecutor() as threads:
        asked = threads.submit(stop_when_reached, db=db)
        run = evolve(waits_at_ten, db=db, generations=999, **settings)
    assert (asked.result(), run.status, run.reason) == ("it", "interrupted", "asked to stop")
    assert run.individual(10).fitness is not None
    run = evodb.resume(waits_at_ten, db=db, generations=run.generations + 2)
    assert run.status == "finished"
    assert sql(db, "select count(*) from evaluations") == [(run.individuals,)]
    run.replay()


def test_stop_now_does_not_wait():
    Path("seconds").write_text("600")
    with ThreadPoolExecutor() as threads:
        threads.submit(stop_when_reached, now=True)
        run = evolve(waits_at_ten)
    assert run.reason == "asked to stop" and run.individual(10).fitness is None


def test_a_recorded_script_does_not_go_on_as_if_it_had_finished():
    recording = evodb.record(lambda x: 1.0, BOX, direction="minimize")
    with pytest.raises(evodb.RunStopped, match="asked to stop"), recording as objective:
        evodb.stop()
        with suppress(Exception):  # an optimiser may take it for a failed trial
            for _ in range(3000):
                objective([0, 0])
                time.sleep(0.01)


def test_only_a_live_run_can_be_stopped(cli):
    evolve(sum)
    assert "is not running; it is finished" in cli("stop", code=1)
