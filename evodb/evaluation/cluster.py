"""Score on an existing Dask cluster."""

import pickle
import time
from contextlib import suppress
from functools import partial
from itertools import count
from math import inf
from queue import Empty, SimpleQueue
from typing import Any
from uuid import uuid4

import numpy as np
from distributed import Client, Future, KilledWorker

from evodb.errors import EvodbError
from evodb.evaluation.backlog import Backlog
from evodb.evaluation.dask_worker import score_chunk
from evodb.evaluation.executors import Executor, Report
from evodb.evaluation.interrupts import current_watch
from evodb.evaluation.pickled import PickledFitness
from evodb.evaluation.scorer import Fitness
from evodb.events import Results, Status, Task

CONNECT_SECONDS = 10.0
_RECOUNT_SECONDS = 1.0


class Cluster(Executor):
    """Sends chunks to Dask, which runs one again elsewhere if its worker is lost.

    A client that is handed in stays open. The cluster's workers need evodb installed.
    """

    def __init__(self, fitness: Fitness, timeout: float | None, dask: str | Client) -> None:
        pickled = PickledFitness.of(fitness)
        self._timeout = timeout
        self._backlog = Backlog(fitness.objectives, fitness.batch, timeout, overhead=0.05)
        self._owns_client = isinstance(dask, str)
        self._client = _connect(dask) if isinstance(dask, str) else dask
        if self._client.status != "running":
            raise EvodbError("the Dask client is closed")
        self._key = f"evodb-{uuid4().hex}"
        self._inbox: SimpleQueue[Any] = SimpleQueue()  # finished futures, and events
        self._running: dict[Future, tuple[Task, int]] = {}  # each chunk, and its number
        self._unreported: set[int] = set()
        # Each chunk has a number, which tells its events from late ones about an earlier attempt.
        self._numbers, self._chunk_of = count(), dict[int, int]()
        self._threads, self._counted_at = 1, -inf
        self._winding_down = False
        self._client.subscribe_topic(self._key, self._inbox.put)
        # A task, unlike scattered data, is made again if the workers that hold it die.
        self._fitness = self._client.submit(
            PickledFitness, pickled.objectives, pickled.batch, pickled.pickled, key=self._key
        )

    @property
    def workers(self) -> int:
        """With no worker yet, chunks wait at the scheduler, as an adaptive cluster needs."""
        if time.monotonic() > self._counted_at + _RECOUNT_SECONDS:  # it may have grown, or gone
            self._threads, self._counted_at = self._count_threads(), time.monotonic()
        return self._threads

    @property
    def capacity(self) -> int:
        """Half as many again wait at the scheduler, since a result takes a while to get here."""
        return self.workers + self.workers // 2

    def score(self, task: Task, report: Report, leave: int = 0) -> None:
        self._unreported.update(task.ids.tolist())
        self._backlog.add(task)
        watch = current_watch()
        try:
            while self._running if self._winding_down else len(self._unreported) > leave:
                watch.check()
                threads = self.workers
                while self._backlog and len(self._running) < 2 * threads:
                    if self._winding_down:
                        break
                    self._submit(self._backlog.take(threads))
                with suppress(Empty):
                    self._handle(self._inbox.get(timeout=1), report)
        except KeyboardInterrupt:
            with suppress(EvodbError):
                while not self._inbox.empty():
                    self._handle(self._inbox.get(), report)
            self._abandon()
            raise
        except BaseException:
            self._abandon()
            raise

    def wind_down(self) -> None:
        self._winding_down = True

    def close(self) -> None:
        with suppress(Exception):  # the cluster may be gone already
            self._abandon()
            self._client.unsubscribe_topic(self._key)
            self._fitness.release()  # this is what ends the pools on the workers
        if self._owns_client:
            self._client.close()

    def _abandon(self) -> None:
        self._backlog.clear()
        self._unreported.clear()
        while self._running:
            self._running.popitem()[0].release()

    def _count_threads(self) -> int:
        try:
            if self._client.status == "running":
                return max(1, int(sum(self._client.nthreads().values())))
        except OSError:
            pass
        raise EvodbError("the connection to the Dask scheduler was lost")

    def _submit(self, chunk: Task) -> None:
        # Dask would replace a key among its arguments by the value, and look inside the chunk.
        work = partial(score_chunk, self._key, self._timeout, chunk, number := next(self._numbers))
        self._chunk_of |= dict.fromkeys(chunk.ids.tolist(), number)
        future = self._client.submit(work, self._fitness, pure=False)
        self._running[future] = chunk, number
        future.add_done_callback(self._inbox.put)

    def _handle(self, news: Any, report: Report) -> None:
        if not isinstance(news, Future):
            _, (number, pickled) = news
            finished = [self._unheard(pickle.loads(pickled), number)]
        elif news in self._running:
            number = self._running[news][1]
            finished = [self._unheard(each, number) for each in self._collect(news)]
        else:
            return
        for results in finished:
            if ids := results.ids.tolist():
                report(results)
                self._unreported.difference_update(ids)
                self._backlog.observe(results)
                for each in ids:
                    del self._chunk_of[each]

    def _unheard(self, results: Results, chunk: int) -> Results:
        """A result comes as an event, and again with its whole chunk."""
        wanted = [self._chunk_of.get(each) == chunk for each in results.ids.tolist()]
        return results if all(wanted) else results[np.array(wanted)]

    def _collect(self, future: Future) -> list[Results]:
        if future.status in ("lost", "pending"):  # its worker died since; do not wait here
            future.add_done_callback(self._inbox.put)
            return []
        chunk, _ = self._running.pop(future)
        try:
            finished: list[Results] = future.result()
        except KilledWorker:
            left = chunk[np.isin(chunk.ids, list(self._unreported))]
            message = "every Dask worker that tried to score it died"
            crashed = self._backlog.blame(left, Status.CRASHED, message, 0.0)
            return [crashed] if crashed else []
        except EvodbError:
            raise
        except Exception as error:
            reason = " ".join(f"{type(error).__name__}: {error}".split())
            raise EvodbError(f"the Dask cluster could not score: {reason}") from error
        return finished


def _connect(address: str) -> Client:
    try:
        return Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        reason = " ".join(str(error).split())
        raise EvodbError(f"no Dask scheduler answers at {address}: {reason}") from None
