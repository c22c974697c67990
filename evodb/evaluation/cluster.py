"""Score on an existing Dask cluster."""

import pickle
from contextlib import suppress
from functools import partial
from queue import Empty, SimpleQueue
from typing import Any
from uuid import uuid4

import numpy as np
from distributed import Client, Future, KilledWorker

from evodb.errors import EvodbError
from evodb.evaluation.backlog import Backlog
from evodb.evaluation.dask_worker import score_chunk
from evodb.evaluation.interrupts import current_watch
from evodb.evaluation.pickled import PickledFitness
from evodb.evaluation.scorer import Fitness, Report
from evodb.events import Results, Status, Task

CONNECT_SECONDS = 10.0


class Cluster:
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
        self._running: dict[Future, Task] = {}
        self._unreported: set[int] = set()
        self._call = 0  # tells this call's events from late ones about the same individuals
        self._client.subscribe_topic(self._key, self._inbox.put)
        # A task, unlike scattered data, is made again if the workers that hold it die.
        self._fitness = self._client.submit(
            PickledFitness, pickled.objectives, pickled.batch, pickled.pickled, key=self._key
        )

    def score(self, task: Task, report: Report) -> None:
        self._call += 1
        self._unreported = set(task.ids.tolist())
        self._backlog.begin(task)
        watch, threads = current_watch(), 0
        try:
            while self._unreported:
                watch.check()
                threads = threads or self._threads()
                while self._backlog and len(self._running) < 2 * threads:
                    self._submit(self._backlog.take(threads))
                try:
                    news = self._inbox.get(timeout=1)
                except Empty:
                    threads = 0  # the cluster may have grown, or gone
                else:
                    self._handle(news, report)
        except KeyboardInterrupt:
            with suppress(EvodbError):
                while not self._inbox.empty():
                    self._handle(self._inbox.get(), report)
            raise
        finally:
            while self._running:
                self._running.popitem()[0].release()

    def close(self) -> None:
        with suppress(Exception):  # the cluster may be gone already
            self._client.unsubscribe_topic(self._key)
            self._fitness.release()  # this is what ends the pools on the workers
        if self._owns_client:
            self._client.close()

    def _threads(self) -> int:
        """With no worker yet, chunks wait at the scheduler, as an adaptive cluster needs."""
        try:
            if self._client.status == "running":
                return max(1, int(sum(self._client.nthreads().values())))
        except OSError:
            pass
        raise EvodbError("the connection to the Dask scheduler was lost")

    def _submit(self, chunk: Task) -> None:
        # Dask would replace a key among its arguments by the value, and look inside the chunk.
        work = partial(score_chunk, self._key, self._timeout, chunk, self._call)
        future = self._client.submit(work, self._fitness, pure=False)
        self._running[future] = chunk
        future.add_done_callback(self._inbox.put)

    def _handle(self, news: Any, report: Report) -> None:
        if not isinstance(news, Future):
            _, (call, pickled) = news
            finished = [pickle.loads(pickled)] if call == self._call else []
        else:
            finished = self._collect(news) if news in self._running else []
        for results in finished:
            if not self._unreported.issuperset(results.ids.tolist()):
                results = results[np.isin(results.ids, list(self._unreported))]
            if len(results.ids):
                report(results)
                self._unreported.difference_update(results.ids.tolist())
                self._backlog.observe(results)

    def _collect(self, future: Future) -> list[Results]:
        if future.status in ("lost", "pending"):  # its worker died since; do not wait here
            future.add_done_callback(self._inbox.put)
            return []
        chunk = self._running.pop(future)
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
