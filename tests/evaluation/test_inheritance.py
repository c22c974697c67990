"""What a worker inherits: random generators, pools of threads, and a folder."""

import os
import random
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import scipy.stats

from evodb.evaluation import pool
from evodb.events import Status
from tests.support.executors import executor_of, failures, outcomes, scored, task_of


def drawer(seed):
    """A function that draws once from each kind of generator."""
    legacy = np.random.RandomState(seed)
    legacy.normal()  # leaves a spare draw
    frozen = scipy.stats.norm()
    frozen.random_state = np.random.default_rng(seed)
    held = SimpleNamespace(python=random.Random(seed), bits=np.random.Philox(seed))
    rng = np.random.default_rng(seed)
    return lambda: [
        legacy.normal(),
        frozen.rvs(),
        held.python.random(),
        np.random.Generator(held.bits).random(),
        rng.random(),
        rng.spawn(1)[0].random(),
    ]


@pytest.mark.parametrize(("seed", "forked"), [(None, True), (1, True), (1, False)])
def test_no_worker_repeats_anothers_draws(monkeypatch, seed, forked):
    monkeypatch.setattr(pool, "fork_preferred", lambda: forked)
    draw = drawer(seed)

    def score(x):
        Path(f"{os.getpid()}-{x[0]}").write_text(" ".join(map(str, draw())))
        os._exit(1)  # so each individual gets a new worker

    scored(score, 3 if forked else 2, workers=2)
    draws = [path.read_text().split() for path in Path().iterdir()]
    assert len(draws) >= 2
    assert all(len(set(column)) == len(draws) for column in zip(*draws, strict=True))


def test_a_timeout_does_not_change_the_draws_of_a_seeded_generator():
    rng = np.random.default_rng(1)
    assert scored(lambda x: rng.random(), 5, timeout=60) == scored(lambda x: rng.random(), 5)


def test_a_used_thread_pool_works_in_a_worker():
    with ThreadPoolExecutor(1) as threads:
        threads.submit(abs, 1).result()
        assert not failures(scored(lambda x: threads.submit(abs, x[0]).result(), 2, timeout=5))


def test_every_worker_starts_in_the_folder_of_the_run():
    Path("weight").write_text("7")
    Path("elsewhere").mkdir()
    with executor_of(lambda x: int(Path("weight").read_text()), workers=2) as executor:
        os.chdir("elsewhere")
        assert outcomes(executor, task_of(1)) == {1: (Status.OK, 7, None)}
