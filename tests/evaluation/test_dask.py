"""Scoring on a real local Dask cluster."""

import os
import signal
import socket
import time

import numpy as np
import psutil
import pytest

from benchmarks.histories import history
from evodb.errors import EvodbError
from evodb.events import Status
from evodb.usercode.loading import load_object
from tests.support.cluster import local_cluster
from tests.support.executors import executor_of, failures, outcomes, scored, task_of
from tests.support.small_runs import evolve, write_experiment
from tests.support.waiting import eventually, gone

distributed = pytest.importorskip("distributed")


@pytest.fixture(scope="module")
def client():
    with (
        local_cluster(workers=2) as cluster,
        distributed.Client(cluster, set_as_default=False) as client,
    ):
        yield client


def test_statuses_are_those_of_the_pool_for_code_that_workers_cannot_import(client, tmp_path):
    (tmp_path / "trouble.py").write_text(
        "import os, time\n"
        "def cause(value):\n"
        "    if value == 5: raise ValueError('bad')\n"
        "    if value == 9: os._exit(3)\n"
        "    if value == 14: time.sleep(60)\n"
    )
    (tmp_path / "model.py").write_text(
        "import trouble\ndef score(x): return trouble.cause(x[0]) or x[0]"
    )
    score = load_object("model.py:score", tmp_path)
    found = scored(score, 300, timeout=2, dask=client.scheduler.address)
    assert failures(found) == {5: Status.ERROR, 9: Status.CRASHED, 14: Status.TIMEOUT}
    assert "ValueError: bad" in found[5][2]


def test_results_arrive_early_and_closing_kills_a_busy_worker(client, tmp_path):
    def score(x):
        if x[0] == 2 and (tmp_path / "armed").exists():
            (tmp_path / f"{os.getpid()}.stuck").touch()
            time.sleep(60)
        return x[0]

    def report(results):
        if 1 in results.ids:
            eventually(lambda: list(tmp_path.glob("*.stuck")))
            raise KeyboardInterrupt

    with executor_of(score, dask=client) as executor:
        outcomes(executor, task_of(50))  # it proves cheap, so 1 and 2 will share a chunk
        (tmp_path / "armed").touch()
        with pytest.raises(KeyboardInterrupt):
            executor.score(task_of(50), report)
    eventually(lambda: gone(int(next(tmp_path.glob("*.stuck")).stem)))
    assert client.submit(abs, -1).result() == 1


def test_a_killed_dask_worker_fails_nobody(client, tmp_path):
    def score(x):
        if x[0] == 7 and not list(tmp_path.iterdir()):
            (tmp_path / str(os.getpid())).touch()
            psutil.Process().parent().parent().kill()  # between them is the fork server
            time.sleep(60)
        return x[0]

    assert not failures(scored(score, 40, dask=client))
    eventually(lambda: gone(int(next(tmp_path.iterdir()).name)))


def test_an_address_that_does_not_answer(monkeypatch):
    monkeypatch.setattr("evodb.evaluation.cluster.CONNECT_SECONDS", 0.2)
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        with pytest.raises(EvodbError, match="no Dask scheduler answers"):
            executor_of(abs, dask=f"tcp://127.0.0.1:{deaf.getsockname()[1]}")


def test_a_run_that_loses_a_worker_has_the_history_of_a_local_one(client, cli):
    def lose_a_worker(progress):
        if progress.generation == 2:
            os.kill(next(iter(client.run(os.getpid).values())), signal.SIGKILL)

    write_experiment()
    client.wait_for_workers(2)
    evolve(None, name="client", dask=client, callback=lose_a_worker)
    cli("run", "it.toml", "--seed", 1, "--name", "address", "--dask", client.scheduler.address)
    evolve(None, name="local", workers=2)
    local = history("evodb.sqlite", "local")
    assert history("evodb.sqlite", "client") == history("evodb.sqlite", "address") == local
    client.wait_for_workers(2)


def test_workers_do_not_repeat_each_others_draws(client):
    rng = np.random.default_rng(1)
    found = scored(lambda x: time.sleep(0.05) or rng.random(), 8, dask=client)
    assert len({fitness for _, fitness, _ in found.values()}) == 8


def test_pools_last_as_long_as_the_executor(client):
    """This rests on Dask's private way for a worker to ask the scheduler."""
    with executor_of(lambda x: os.getpid(), dask=client) as executor:
        pids = {int(pid) for _, pid, _ in outcomes(executor, task_of(4)).values()}
        time.sleep(2 * 0.5)  # two looks at the scheduler
        assert not any(map(gone, pids))
    eventually(lambda: all(map(gone, pids)))
