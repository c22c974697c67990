"""What runs inside a Dask worker.

Each of its threads scores through a local pool of one process, so a time-out or a crash has the
same status as anywhere else, and does no harm to the Dask worker, which may be shared.
"""

import asyncio
import pickle
import secrets
import threading
import time
from contextlib import suppress
from typing import Any

from distributed import get_worker

from evodb.evaluation.pickled import PickledFitness
from evodb.evaluation.pool import Pool
from evodb.evaluation.worker import Reaper, signals_deferred
from evodb.events import Results, Task

_WATCH_SECONDS = 0.5
_lock = threading.Lock()
_pools_by_driver: dict[tuple[str, str], _DriverPools] = {}


def score_chunk(
    key: str, timeout: float | None, chunk: Task, number: int, fitness: PickledFitness
) -> list[Results]:
    """Returns all the results. Those that finish early also go out as events, under `key`."""
    worker = get_worker()
    finished: list[Results] = []
    left = len(chunk)

    def report(results: Results) -> None:
        nonlocal left
        finished.append(results)
        left -= len(results.ids)
        if left:
            worker.log_event(key, (number, pickle.dumps(results)))

    with _lock:
        if (worker.address, key) not in _pools_by_driver:
            _pools_by_driver[worker.address, key] = _DriverPools(worker, key)
        pools = _pools_by_driver[worker.address, key]
        if pools.idle:
            pool = pools.idle.pop()
        else:  # no count is shared across the cluster, so a random number keeps workers apart
            pool = Pool(fitness, 1, timeout, pools.ended, secrets.randbits(63), pools.reaper)
    try:
        pool.score(chunk, report)
    finally:
        with _lock:
            if pools.ended.is_set():
                pool.close()
            else:
                pools.idle.append(pool)
    return finished


class _DriverPools:
    """One driver's pools on one Dask worker.

    They last while the scheduler knows the driver's fitness, which it forgets when the driver
    closes its executor or dies.
    """

    def __init__(self, worker: Any, key: str) -> None:
        self.idle: list[Pool] = []
        self.ended = threading.Event()
        with signals_deferred():
            self.reaper = Reaper()
        threading.Thread(target=self._watch, args=(worker, key), daemon=True).start()

    def _watch(self, worker: Any, key: str) -> None:
        """Dask has no public way to tell a running task that its client has gone."""
        while worker.status.name not in ("closing", "closed", "failed"):
            time.sleep(_WATCH_SECONDS)
            with suppress(Exception):  # a busy scheduler is no reason to stop
                asking = worker.scheduler.who_has(keys=[key])
                answer = asyncio.run_coroutine_threadsafe(asking, worker.loop.asyncio_loop)
                if not answer.result(10)[key]:
                    break
        with _lock:
            self.ended.set()
            del _pools_by_driver[worker.address, key]
            for pool in self.idle:
                pool.close()
        self.reaper.close()  # which also kills any worker that is still scoring
