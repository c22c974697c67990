"""What runs inside a Dask worker.

Each of its threads scores through a local pool of one process, so a time-out or a crash has the
same status as anywhere else, and does no harm to the Dask worker, which may be shared.
"""

import asyncio
import pickle
import threading
import time
from contextlib import suppress
from typing import Any

from distributed import get_worker

from evodb.evaluation.pickled import PickledFitness
from evodb.evaluation.pool import Pool
from evodb.events import Results, Task

_WATCH_SECONDS = 0.5
_lock = threading.Lock()
_outposts: dict[tuple[str, str], "_Outpost"] = {}


def score_chunk(
    key: str, timeout: float | None, chunk: Task, call: int, parcel: PickledFitness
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
            worker.log_event(key, (call, pickle.dumps(results)))

    with _lock:
        if (worker.address, key) not in _outposts:
            _outposts[worker.address, key] = _Outpost(worker, key)
        outpost = _outposts[worker.address, key]
        pool = outpost.idle.pop() if outpost.idle else Pool(parcel, 1, timeout, outpost.ended)
    try:
        pool.score(chunk, report)
    finally:
        with _lock:
            if outpost.ended.is_set():
                pool.close()
            else:
                outpost.idle.append(pool)
    return finished


class _Outpost:
    """One driver's pools on one Dask worker.

    They last while the scheduler knows the driver's parcel, which it forgets when the driver
    closes its executor or dies.
    """

    def __init__(self, worker: Any, key: str) -> None:
        self.idle: list[Pool] = []
        self.ended = threading.Event()
        threading.Thread(target=self._watch, args=(worker, key), daemon=True).start()

    def _watch(self, worker: Any, key: str) -> None:
        while worker.status.name not in ("closing", "closed", "failed"):
            time.sleep(_WATCH_SECONDS)
            with suppress(Exception):  # a busy scheduler is no reason to stop
                asking = worker.scheduler.who_has(keys=[key])
                answer = asyncio.run_coroutine_threadsafe(asking, worker.loop.asyncio_loop)
                if not answer.result(10)[key]:
                    break
        with _lock:
            self.ended.set()
            del _outposts[worker.address, key]
            for pool in self.idle:
                pool.close()
